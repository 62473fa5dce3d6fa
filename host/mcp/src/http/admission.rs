//! Says who a request is from, by its token, and tells a client that has none how to sign in.
//!
//! This is the OAuth resource server of MCP's specification. Every request is judged, since a session proves nothing.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use hashlink::LruCache;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolcell_core::{Subject, text};
use toolcell_policy::{ClientConfig, Roster, TokenDigest, token_digest};

use super::access::bearer_token;
use super::issuer::{Issuer, Keys};
use super::jwt::{self, Rejection};
use super::refusal::Refusal;

/// Where the server describes itself (RFC 9728). The path of its public URL follows this.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Checking a signature takes longer than a call, so this many of the latest tokens are remembered.
const MAX_REMEMBERED: usize = 1024;

#[derive(Clone, Default)]
pub struct Identity {
    pub client: Arc<ClientConfig>,
    pub subject: Option<Subject>,
}

/// The verdict on a token, which holds until it expires or the issuer's keys are fetched again.
struct Remembered {
    identity: Identity,
    expires: u64,
    keys: Keys,
}

/// Who gets in under one version of the settings.
pub struct Admission {
    pub roster: Arc<Roster>,
    issuer: Option<Arc<Issuer>>,
    remembered: Mutex<LruCache<TokenDigest, Remembered>>,
}

impl Admission {
    /// The keys of the `former` version are kept, so that an edit locks nobody out while the issuer is down.
    pub fn new(roster: Arc<Roster>, former: Option<&Self>) -> Self {
        let known = former.and_then(|former| former.issuer.clone());
        let issuer = roster.config.oauth.as_ref().map(|oauth| {
            (known.filter(|known| known.name == oauth.issuer))
                .unwrap_or_else(|| Issuer::follow(oauth.issuer.clone()))
        });
        Self {
            roster,
            issuer,
            remembered: Mutex::new(LruCache::new(MAX_REMEMBERED)),
        }
    }

    pub async fn identify(&self, headers: &HeaderMap) -> Result<Identity, Refusal> {
        let Some(token) = bearer_token(headers) else {
            let problem = "send a token, as `Authorization: Bearer TOKEN`";
            return Err(self.refusal(StatusCode::UNAUTHORIZED, None, None, problem));
        };
        let invalid = |problem| {
            self.refusal(
                StatusCode::UNAUTHORIZED,
                Some("invalid_token"),
                None,
                problem,
            )
        };
        let digest = token_digest(token);
        if let Some(client) = self.roster.holder_of(&digest).cloned() {
            return Ok(Identity {
                client,
                subject: None,
            });
        }
        let Some((oauth, issuer)) = self
            .roster
            .config
            .oauth
            .as_ref()
            .zip(self.issuer.as_deref())
        else {
            return Err(invalid("this token is not known"));
        };
        if let Some(known) = self.remembered.lock().get(&digest)
            && known.expires > jsonwebtoken::get_current_timestamp()
            && Arc::ptr_eq(&known.keys, &issuer.keys())
        {
            return Ok(known.identity.clone());
        }
        let verified = Box::pin(jwt::verify(token, oauth, issuer)).await.map_err(|rejection| match rejection {
            Rejection::Invalid(problem) => invalid(problem),
            Rejection::CannotTell => Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "this token cannot be checked while the issuer's keys cannot be fetched; see the server's log",
            ),
        })?;
        let Some(client) = self.roster.client_with(&verified.claims).cloned() else {
            return Err(self.unmatched(&verified.subject, &verified.claims));
        };
        let identity = Identity {
            client,
            subject: Some(verified.subject),
        };
        let remembered = Remembered {
            identity: identity.clone(),
            expires: verified.expires,
            keys: verified.keys,
        };
        self.remembered.lock().insert(digest, remembered);
        Ok(identity)
    }

    /// The refusal of a good token whose claims are those of no client.
    fn unmatched(&self, subject: &Subject, claims: &Value) -> Refusal {
        let name = text::one_line(&subject.name);
        match self.roster.missing_scope(claims) {
            Some(scope) => {
                let problem = format!("the token of {name:?} lacks the scope {scope}");
                self.refusal(
                    StatusCode::FORBIDDEN,
                    Some("insufficient_scope"),
                    Some(scope),
                    &problem,
                )
            }
            None => Refusal::new(
                StatusCode::FORBIDDEN,
                format!(
                    "the token of {name:?} has the `claims` of no approved client; ask the server's operator"
                ),
            ),
        }
    }

    /// A refusal with a challenge. `scope` takes the place of those that a client usually asks for.
    fn refusal(
        &self,
        status: StatusCode,
        error: Option<&str>,
        scope: Option<&str>,
        problem: &str,
    ) -> Refusal {
        let oauth = self.roster.config.oauth.as_ref();
        let metadata = oauth.map(|it| {
            let (origin, path) = (
                it.resource.origin(),
                it.resource.path().trim_end_matches('/'),
            );
            format!("{}{METADATA_PATH}{path}", origin.ascii_serialization())
        });
        let scopes = scope.map_or_else(|| self.roster.scopes().join(" "), str::to_owned);
        let parameters = [
            ("resource_metadata", metadata.as_deref()),
            ("scope", Some(&*scopes).filter(|it| !it.is_empty())),
            ("error", error.filter(|_| oauth.is_some())),
        ];
        let given = parameters
            .iter()
            .filter_map(|(name, value)| Some(format!(" {name}=\"{}\"", (*value)?)));
        Refusal {
            challenge: HeaderValue::try_from(format!("Bearer{}", Vec::from_iter(given).join(",")))
                .ok(),
            ..Refusal::new(status, problem)
        }
    }

    /// The server's description of itself, or None if nobody can sign in.
    pub fn metadata(&self) -> Option<Value> {
        let oauth = self.roster.config.oauth.as_ref()?;
        let mut metadata = json!({
            "resource": oauth.resource.as_str().trim_end_matches('/'),
            "authorization_servers": [oauth.issuer],
            "bearer_methods_supported": ["header"],
        });
        let scopes = self.roster.scopes();
        if !scopes.is_empty() {
            metadata["scopes_supported"] = json!(scopes);
        }
        Some(metadata)
    }
}
