//! Keeps the keys with which the issuer signs tokens.
//!
//! They are fetched in the background from time to time, so that a withdrawn key stops working, and when a token names
//! one that is not known, so that a new key works at once. A failure leaves the keys as they were.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind, Header};
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde_json::Value;
use toolcell_core::{Error, text};
use toolcell_policy::secret::is_loopback;
use url::Url;

const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// Tokens can cause no more than one fetch in this time, however many name unknown keys.
const COOL_DOWN: Duration = Duration::from_secs(10);
/// How long one fetch may take, with all its requests.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_KEYS: usize = 64;
/// RFC 7518 demands 2,048 bits.
const MIN_RSA_BYTES: usize = 256;

pub struct Key {
    id: Option<String>,
    /// The one algorithm that the key is for, if the issuer has named one.
    algorithm: Option<Algorithm>,
    pub decoding: DecodingKey,
}

impl Key {
    /// None for a key that is not for checking signatures, or that is a shared secret or too short.
    fn of(published: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(published).ok()?;
        let decoding = DecodingKey::from_jwk(&jwk).ok()?;
        let is_for_signatures = matches!(
            jwk.common.public_key_use,
            None | Some(PublicKeyUse::Signature)
        );
        let algorithm = published
            .get("alg")
            .map(Algorithm::deserialize)
            .transpose()
            .ok()?;
        let is_weak = match decoding.kind() {
            DecodingKeyKind::RsaModulusExponent { n, .. } => n.len() < MIN_RSA_BYTES,
            _ => decoding.family() == AlgorithmFamily::Hmac,
        };
        (is_for_signatures && !is_weak).then_some(Self {
            id: jwk.common.key_id,
            algorithm,
            decoding,
        })
    }

    pub fn may_have_signed(&self, header: &Header) -> bool {
        (header.kid.is_none() || header.kid == self.id)
            && self.decoding.family() == header.alg.family()
            && self.algorithm.is_none_or(|it| it == header.alg)
    }
}

pub type Keys = Arc<[Key]>;

#[derive(Default)]
struct Known {
    keys: Keys,
    /// Whether the last fetch has failed, so that the issuer may have keys that are not here.
    is_down: bool,
}

pub struct Issuer {
    pub name: String,
    known: Mutex<Known>,
    /// When a token last caused a fetch. It is locked during every fetch, so that there is one at a time.
    asked_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Issuer {
    /// Begins to fetch the keys, and goes on refreshing them until the issuer is dropped.
    pub fn follow(name: String) -> Arc<Self> {
        let issuer = Arc::new(Self {
            name,
            known: Mutex::default(),
            asked_at: Default::default(),
        });
        tokio::spawn(keep_fresh(Arc::downgrade(&issuer)));
        issuer
    }

    pub fn keys(&self) -> Keys {
        self.known.lock().keys.clone()
    }

    /// The keys by which to judge a token with this `header`. None if it names a key that is not here, and the issuer
    /// cannot be asked. A token whose key is here never waits.
    pub async fn keys_for(&self, header: &Header) -> Option<Keys> {
        let has_its_key = || self.keys().iter().any(|key| key.may_have_signed(header));
        if !has_its_key() {
            let mut asked_at = self.asked_at.lock().await;
            if !has_its_key() && asked_at.is_none_or(|at| at.elapsed() >= COOL_DOWN) {
                // This comes first, since a client that hangs up would otherwise start the next fetch at once.
                *asked_at = Some(Instant::now());
                self.known.lock().is_down = true;
                self.refresh().await;
            }
        }
        (has_its_key() || !self.known.lock().is_down).then(|| self.keys())
    }

    async fn refresh(&self) -> bool {
        let fetched = fetch_keys(&self.name).await;
        let mut known = self.known.lock();
        known.is_down = fetched.is_err();
        match fetched {
            Ok(keys) => known.keys = keys,
            Err(error) => tracing::error!("{}", text::one_line(&error.to_string())),
        }
        !known.is_down
    }
}

async fn keep_fresh(issuer: Weak<Issuer>) {
    while let Some(issuer) = issuer.upgrade() {
        let turn = issuer.asked_at.lock().await;
        let pause = if issuer.refresh().await {
            REFRESH_INTERVAL
        } else {
            COOL_DOWN
        };
        drop(turn);
        drop(issuer);
        tokio::time::sleep(pause).await;
    }
}

/// Fails with the cause if no token of `issuer` could be checked now.
pub async fn check_issuer(issuer: &str) -> Result<(), Error> {
    fetch_keys(issuer).await.map(drop)
}

async fn fetch_keys(issuer: &str) -> Result<Keys, Error> {
    let fetching = async {
        let url = Url::parse(issuer).map_err(|error| error.to_string())?;
        let http = http_client(&url).map_err(cause_of)?;
        let place = find_key_set(&http, issuer, &url).await?;
        let set = get(&http, place).await?;
        let keys = set["keys"].as_array().into_iter().flatten();
        let keys: Keys = keys.filter_map(Key::of).take(MAX_KEYS).collect();
        // An empty set is more likely a fault than the issuer's wish to lock everybody out.
        match keys.is_empty() {
            true => Err(
                "it has published no key for signatures: EC, Ed25519, or RSA of 2,048 bits or more"
                    .to_owned(),
            ),
            false => Ok(keys),
        }
    };
    let fetched = tokio::time::timeout(PATIENCE, fetching).await;
    (fetched.unwrap_or_else(|_| Err(format!("it gave no answer within {PATIENCE:?}")))).map_err(
        |cause| {
            Error::new(format!(
                "cannot get the keys of the issuer {issuer}: {cause}"
            ))
        },
    )
}

/// The places where an issuer may describe itself, in the order that MCP gives.
fn metadata_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut paths = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    paths.dedup();
    let at = |path: &String| {
        let mut url = issuer.clone();
        url.set_path(path);
        url
    };
    paths.iter().map(at).collect()
}

async fn find_key_set(http: &reqwest::Client, issuer: &str, url: &Url) -> Result<Url, String> {
    let (mut wrong_issuer, mut last_failure) = (None, String::new());
    for place in metadata_urls(url) {
        let metadata = match get(http, place).await {
            Ok(metadata) => metadata,
            Err(cause) => {
                last_failure = cause;
                continue;
            }
        };
        if metadata["issuer"] != issuer {
            let found = text::shorten(&metadata["issuer"].to_string(), 256).into_owned();
            wrong_issuer = Some(format!(
                "it calls itself {found}, and `issuer` has to be exactly that"
            ));
            continue;
        }
        let is_safe =
            |keys: &Url| keys.scheme() == "https" || (is_loopback(keys) && is_loopback(url));
        match metadata["jwks_uri"]
            .as_str()
            .and_then(|it| Url::parse(it).ok())
        {
            Some(keys) if is_safe(&keys) => return Ok(keys),
            _ => last_failure = "its metadata has no `jwks_uri` with https".into(),
        }
    }
    Err(wrong_issuer.unwrap_or(last_failure))
}

fn http_client(issuer: &Url) -> reqwest::Result<reqwest::Client> {
    #[expect(deprecated, reason = "it is the one provider that toolcell builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none());
    if is_loopback(issuer) {
        builder = builder.no_proxy();
    }
    builder.build()
}

async fn get(http: &reqwest::Client, url: Url) -> Result<Value, String> {
    let mut response = http.get(url.clone()).send().await.map_err(cause_of)?;
    if !response.status().is_success() {
        return Err(format!("{url} gave {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause_of)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("{url} is larger than the limit of 1 MiB"));
        }
    }
    serde_json::from_slice(&body).map_err(|_| format!("{url} is not JSON"))
}

fn cause_of(error: reqwest::Error) -> String {
    let first: &dyn std::error::Error = &error;
    let innermost = std::iter::successors(Some(first), |&cause| cause.source()).last();
    innermost.unwrap_or(first).to_string()
}
