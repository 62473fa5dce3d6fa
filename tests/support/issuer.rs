//! An issuer on loopback that only publishes keys. Tests sign their own tokens with those.

use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use super::{Server, body, head};

pub const AUDIENCE: &str = "https://tools.example.com/mcp";

#[derive(Clone)]
pub struct SigningKey {
    id: String,
    key: EncodingKey,
}

impl SigningKey {
    pub fn new(id: &str) -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self {
            id: id.into(),
            key: EncodingKey::from_ec_der(&pair.serialize_der()),
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.id.clone());
        jsonwebtoken::encode(&header, claims, &self.key).unwrap()
    }

    pub fn published(&self) -> Value {
        let mut key = json!(Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap());
        key["kid"] = json!(self.id);
        key
    }
}

pub struct Issuer {
    server: Server,
    /// None while the issuer is down.
    keys: Arc<Mutex<Option<Vec<Value>>>>,
    pub key: SigningKey,
}

impl Issuer {
    pub fn start() -> Self {
        let key = SigningKey::new("first");
        let keys = Arc::new(Mutex::new(Some(vec![key.published()])));
        let published = keys.clone();
        let server = Server::answering(move |request, stream| {
            let own = format!("http://{}", request.header("host").unwrap());
            let document = match (request.path(), &*published.lock().unwrap()) {
                (_, None) => return Ok(()),
                ("/realm/.well-known/openid-configuration", _) => {
                    json!({"issuer": format!("{own}/realm"), "jwks_uri": format!("{own}/keys")})
                }
                ("/keys", Some(keys)) => json!({"keys": keys}),
                _ => return head(stream, "404 Not Found", 0),
            };
            body(stream, document.to_string())
        });
        Self { server, keys, key }
    }

    pub fn name(&self) -> String {
        self.server.url("/realm")
    }

    pub fn table(&self) -> String {
        format!(
            "[server.oauth]\nissuer = '{}'\naudience = '{AUDIENCE}'\n",
            self.name()
        )
    }

    /// With None the issuer goes down.
    pub fn publish(&self, keys: Option<Vec<Value>>) {
        *self.keys.lock().unwrap() = keys;
    }

    pub fn requests(&self) -> Vec<super::Request> {
        self.server.requests()
    }

    /// Good claims for a member of `staff`, with `changes` made. A null takes a claim out.
    pub fn claims(&self, subject: &str, changes: Value) -> Value {
        let expires = get_current_timestamp() + 3600;
        let mut claims = json!({"iss": self.name(), "aud": AUDIENCE, "sub": subject, "exp": expires, "groups": ["all", "staff"]});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    pub fn token(&self, subject: &str) -> String {
        self.key.sign(&self.claims(subject, json!({})))
    }
}
