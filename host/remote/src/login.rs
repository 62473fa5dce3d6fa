//! A project's sign-in to one server: what is saved of it, and a token that is fresh enough to send.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolcell_broker::Broker;
use toolcell_core::scrub::Scrubber;
use toolcell_core::{Error, ErrorKind, ToolError};
use toolcell_policy::RemoteServer;
use toolcell_store::LoginFile;

use crate::errand::Token;
use crate::issuer::{Issuer, explained};

pub const VERSION: u32 = 1;
/// A token is renewed this long before it expires, or halfway if it lasts less than twice that.
const MARGIN_SECONDS: u64 = 30;

/// The file's contents.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Saved {
    pub version: u32,
    /// Whether a person has let a server's clients use it.
    pub shared: bool,
    /// What the tokens were asked for, as in RFC 8707.
    pub resource: String,
    /// The issuer's metadata (RFC 8414) at sign-in, so that a server cannot later send a refresh token elsewhere.
    pub issuer: AuthorizationMetadata,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// The issuer's last answer (RFC 6749), and when that came, in seconds since 1970.
    pub tokens: Value,
    pub received: u64,
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

impl Saved {
    fn access_token(&self) -> &str {
        self.tokens["access_token"].as_str().unwrap_or_default()
    }

    /// Whether to ask for a new token. `refused` is one that the server has just turned away.
    fn is_due(&self, refused: Option<&str>) -> bool {
        let expires_soon = self.tokens["expires_in"].as_u64().is_some_and(|lifetime| {
            now().saturating_sub(self.received) >= lifetime - MARGIN_SECONDS.min(lifetime / 2)
        });
        self.tokens["refresh_token"].is_string()
            && (expires_soon || refused == Some(self.access_token()))
    }

    async fn renewed_tokens(&self, issuer: Issuer) -> Result<Result<Value, AuthError>, Error> {
        let mut client = issuer.client(&self.resource).await?;
        let tokens = serde_json::from_value(self.tokens.clone()).map_err(damaged)?;
        let issued_by = (self.issuer.issuer.as_ref()).unwrap_or(&self.issuer.token_endpoint);
        let stored = StoredCredentials::new(self.client_id.clone(), tokens, Vec::new(), None);
        let mut config = OAuthClientConfig::new(&self.client_id, &self.resource);
        config.client_secret.clone_from(&self.client_secret);
        let renewing = async {
            let store = InMemoryCredentialStore::new();
            store
                .save(stored.with_issuer(Some(issued_by.clone())))
                .await?;
            client.set_credential_store(store);
            client.set_metadata(self.issuer.clone());
            client.configure_client(config)?;
            Ok(json!(client.refresh_token().await?))
        };
        Ok(renewing.await)
    }
}

/// The parser's own words could quote a token.
fn damaged(_: serde_json::Error) -> Error {
    Error::new("the saved sign-in is damaged")
}

pub struct Login {
    pub(crate) server: RemoteServer,
    file: LoginFile,
    /// The command that signs in, for messages.
    command: String,
    /// The token that was last sent, since its scrubber takes a while to build.
    last: Mutex<Option<Arc<Token>>>,
}

impl Login {
    pub fn new(server: RemoteServer, file: LoginFile, command: String) -> Self {
        Self {
            server,
            file,
            command,
            last: Mutex::default(),
        }
    }

    fn read(&self) -> Result<Option<Saved>, Error> {
        let Some(bytes) = self.file.read()? else {
            return Ok(None);
        };
        let saved: Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if saved["version"].as_u64() > Some(VERSION.into()) {
            return Err(Error::new("the saved sign-in is from a newer toolcell"));
        }
        serde_json::from_value(saved).map(Some).map_err(damaged)
    }

    fn write(&self, saved: &Saved) -> Result<(), Error> {
        self.file.write(json!(saved).to_string().as_bytes())
    }

    pub(crate) fn replace(&self, saved: &Saved) -> Result<(), Error> {
        let _lock = self.file.lock()?;
        self.write(saved)
    }

    /// Lets a server's clients use the sign-in. Gives false if there is none.
    pub fn share(&self) -> Result<bool, Error> {
        let _lock = self.file.lock()?;
        let Some(saved) = self.read()? else {
            return Ok(false);
        };
        self.write(&Saved {
            shared: true,
            ..saved
        })
        .map(|()| true)
    }

    /// The error for a call that cannot be made until a person signs in.
    pub(crate) fn needed(&self, cause: impl std::fmt::Display) -> ToolError {
        ToolError::new(ErrorKind::Denied, cause.to_string()).with_hint(format!(
            "only the user can give it a token as a secret, or sign in with: {}",
            self.command
        ))
    }

    /// The token for the call of `broker`, if anyone has signed in. The file is read each time, so that signing
    /// out holds at once. `refused` is a token that the server has just turned away.
    pub(crate) async fn token(
        self: &Arc<Self>,
        broker: &Broker,
        refused: Option<&Token>,
    ) -> Result<Option<Arc<Token>>, ToolError> {
        let Some(mut saved) = self.read().map_err(|error| self.needed(error))? else {
            return Ok(None);
        };
        if !saved.shared
            && broker
                .caller()
                .is_some_and(|caller| caller.client.is_some())
        {
            let problem =
                "the sign-in to this server is one person's, and is not approved for clients";
            let hint = format!(
                "only that person can allow this, with: {} --share",
                self.command
            );
            return Err(ToolError::new(ErrorKind::Denied, problem).with_hint(hint));
        }
        let refused = refused.map(|token| token.value.clone());
        let http = &broker.authority().grant().http;
        // A grant that waits for approval has no rule, and nothing is sent for it, not even to the issuer.
        if saved.is_due(refused.as_deref()) && !http.rules.is_empty() {
            let issuer = Issuer {
                server: self.server.clone(),
                http: http.clone(),
                services: broker.services().clone(),
                announce: Box::new(|_| {}),
            };
            // A refresh token may work only once, so its successor is saved even if the call is dropped.
            let renewing = tokio::spawn(self.clone().renew(issuer, refused));
            saved = renewing.await.map_err(ToolError::failed)??;
        }
        let (value, mut last) = (saved.access_token(), self.last.lock());
        if last.as_ref().is_none_or(|token| token.value != value) {
            *last = Some(Arc::new(Token {
                value: value.to_owned(),
                scrubber: Scrubber::new([value])?,
            }));
        }
        Ok(last.clone())
    }

    async fn renew(
        self: Arc<Self>,
        issuer: Issuer,
        refused: Option<String>,
    ) -> Result<Saved, ToolError> {
        let file = self.file.clone();
        let locking = tokio::task::spawn_blocking(move || file.lock());
        let _lock = locking.await.map_err(ToolError::failed)??;
        let mut saved = self
            .read()?
            .ok_or_else(|| self.needed("the user has signed out"))?;
        // Another call or process may have renewed it meanwhile.
        if saved.is_due(refused.as_deref()) {
            saved.tokens = match saved.renewed_tokens(issuer).await? {
                Ok(tokens) => tokens,
                Err(AuthError::TokenRefreshRejected(_)) => {
                    return Err(self.needed("the sign-in has expired"));
                }
                Err(error) => {
                    let tokens =
                        ["access_token", "refresh_token"].map(|it| saved.tokens[it].as_str());
                    let said = explained(error).context("the sign-in could not be renewed");
                    let said = Scrubber::new(tokens.into_iter().flatten())?
                        .bytes(said.to_string().as_bytes());
                    return Err(ToolError::failed(String::from_utf8_lossy(&said)));
                }
            };
            saved.received = now();
            self.write(&saved)?;
        }
        Ok(saved)
    }
}
