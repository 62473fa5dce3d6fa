//! Decides which client a caller is, from a static token or from the claims of a checked one.
//!
//! A static token admits a client only if it is long enough, and exactly one client has it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};
use toolcell_core::Error;

use crate::{ClientConfig, Credential, DEFAULT_CLIENT, ServerConfig, TOKEN_VARIABLE};

/// Holds the token with which a scraper is shown the names of tools and clients.
pub const METRICS_TOKEN_VARIABLE: &str = "TOOLCELL_METRICS_TOKEN";

const MIN_TOKEN_BYTES: usize = 16;

/// Tokens are compared by their digests, so that the time taken says nothing about one.
pub type TokenDigest = [u8; 32];

pub fn token_digest(token: &str) -> TokenDigest {
    Sha256::digest(token).into()
}

/// The server's settings, with the tokens that its clients have now.
pub struct Roster {
    pub config: Arc<ServerConfig>,
    /// None stands for a token that several clients have.
    by_token: HashMap<TokenDigest, Option<Arc<ClientConfig>>>,
    by_claims: Vec<Arc<ClientConfig>>,
    metrics_token: Option<TokenDigest>,
    /// Why some client cannot get in. None of these quotes a token.
    pub problems: Vec<String>,
}

impl Roster {
    /// `read` gives the text of a variable or a file. That of a variable that is not set is empty.
    pub fn new(
        config: Arc<ServerConfig>,
        read: impl Fn(&Credential) -> Result<String, Error>,
    ) -> Self {
        let mut roster = Self {
            config: config.clone(),
            by_token: HashMap::new(),
            by_claims: Vec::new(),
            metrics_token: None,
            problems: Vec::new(),
        };
        let is_taken = config.clients.iter().any(ClientConfig::has_main_token);
        let default = (!is_taken).then(ClientConfig::default);
        for client in config.clients.iter().cloned().chain(default).map(Arc::new) {
            let place = match &client.credential {
                Credential::TokenEnv(place) | Credential::TokenFile(place) => place,
                Credential::Claims(_) => {
                    roster.by_claims.push(client);
                    continue;
                }
            };
            let name = &client.name;
            match read(&client.credential).and_then(|text| checked_token(place, &text)) {
                Ok(Some(token)) => roster.add(token, client),
                Ok(None) if name == DEFAULT_CLIENT => {}
                Ok(None) => roster
                    .problems
                    .push(format!("client `{name}` has no token; set {place}")),
                Err(error) => roster.problems.push(format!("client `{name}`: {error}")),
            }
        }
        let of_metrics = read(&Credential::TokenEnv(METRICS_TOKEN_VARIABLE.into()));
        match of_metrics.and_then(|text| checked_token(METRICS_TOKEN_VARIABLE, &text)) {
            Ok(token) => roster.metrics_token = token,
            Err(error) => roster.problems.push(error.to_string()),
        }
        roster
    }

    fn add(&mut self, token: TokenDigest, client: Arc<ClientConfig>) {
        match self.by_token.entry(token) {
            Entry::Vacant(free) => _ = free.insert(Some(client)),
            Entry::Occupied(mut taken) => self.problems.extend(taken.insert(None).map(|other| {
                format!(
                    "clients `{}` and `{}` have the same token; give each its own",
                    other.name, client.name
                )
            })),
        }
    }

    /// Refuses settings under which some client, or everybody, could not get in.
    pub fn check(&self) -> Result<(), Error> {
        if !self.problems.is_empty() {
            return Err(Error::new(self.problems.join("\n")));
        }
        if self.by_token.is_empty() && (self.config.oauth.is_none() || self.by_claims.is_empty()) {
            return Err(Error::new(format!(
                "--http needs a token: set {TOKEN_VARIABLE}, name and approve [clients] in toolcell.toml or, on loopback, pass --no-auth"
            )));
        }
        Ok(())
    }

    pub fn holder_of(&self, token: &TokenDigest) -> Option<&Arc<ClientConfig>> {
        self.by_token.get(token)?.as_ref()
    }

    /// Whether the holder of `token` may be shown what every client does.
    pub fn shows_metrics_to(&self, token: &TokenDigest) -> bool {
        let has_everything = |client: &Arc<ClientConfig>| **client == ClientConfig::default();
        self.metrics_token == Some(*token) || self.holder_of(token).is_some_and(has_everything)
    }

    /// The first client whose claims all match those of a token.
    pub fn client_with(&self, token: &Value) -> Option<&Arc<ClientConfig>> {
        (self.by_claims.iter()).find(|client| unmet_claims(client, token).next().is_none())
    }

    /// The scope with which the token would match a client, if that is all that it lacks.
    pub fn missing_scope(&self, token: &Value) -> Option<&str> {
        self.by_claims.iter().find_map(|client| {
            match Vec::from_iter(unmet_claims(client, token))[..] {
                [(name, value)] if is_scope(name) => value.as_str(),
                _ => None,
            }
        })
    }

    /// The scopes that a client should ask the issuer for.
    pub fn scopes(&self) -> Vec<&str> {
        if let Some(scopes) = (self.config.oauth.as_ref()).and_then(|it| it.request_scopes.as_ref())
        {
            return scopes.iter().map(String::as_str).collect();
        }
        let claims = self.by_claims.iter().filter_map(|it| it.claims()).flatten();
        let named = claims.filter_map(|(name, value)| value.as_str().filter(|_| is_scope(name)));
        Vec::from_iter(BTreeSet::from_iter(named))
    }
}

/// The digest of the token that `place` holds, or None if it holds nothing.
fn checked_token(place: &str, text: &str) -> Result<Option<TokenDigest>, Error> {
    let token = text.trim();
    let problem = match token.len() {
        0 => return Ok(None),
        1..MIN_TOKEN_BYTES => format!("is too short, at under {MIN_TOKEN_BYTES} characters"),
        _ if !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            "is not one line of ASCII".to_owned()
        }
        _ => return Ok(Some(token_digest(token))),
    };
    Err(Error::new(format!(
        "the token in {place} {problem}; make one with `openssl rand -hex 32`"
    )))
}

/// Issuers put a token's scopes under either of these names.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];

pub fn is_scope(claim: &str) -> bool {
    SCOPE_CLAIMS.contains(&claim)
}

fn unmet_claims<'a>(
    client: &'a ClientConfig,
    token: &Value,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let wanted = client.claims().into_iter().flatten();
    wanted.filter(|(name, value)| !has_claim(token, name, value))
}

fn has_claim(token: &Value, name: &str, wanted: &Value) -> bool {
    let holds =
        |found: &Value| found == wanted || found.as_array().is_some_and(|it| it.contains(wanted));
    if is_scope(name) {
        let lists = |scopes: &str| scopes.split(' ').any(|scope| wanted == scope);
        let mut found = SCOPE_CLAIMS.iter().filter_map(|name| token.get(name));
        return found.any(|it| holds(it) || it.as_str().is_some_and(lists));
    }
    let nested = || {
        name.split('.')
            .try_fold(token, |outer, name| outer.get(name))
    };
    token.get(name).or_else(nested).is_some_and(holds)
}
