//! The `[server]` and `[clients]` tables as values, which say who may use the HTTP server.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::ToolFilter;
use url::Url;

use crate::{Access, ToolPattern};

/// The name of the client that holds `TOOLCELL_TOKEN`, or that needs no token.
pub const DEFAULT_CLIENT: &str = "default";
pub const TOKEN_VARIABLE: &str = "TOOLCELL_TOKEN";
/// The most calls that one client may run at once. It is below the number that the server can run,
/// so that no one client takes them all.
pub const MAX_CONCURRENCY: usize = 24;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerConfig {
    /// The hosts that a request may name, in lower case, each with or without a port.
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub state_url: Option<Url>,
    pub oauth: Option<OauthConfig>,
    /// In the order of the file, which decides among those with `claims`.
    pub clients: Vec<ClientConfig>,
}

/// The `[server.oauth]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct OauthConfig {
    /// Exactly what a token's `iss` has to be.
    pub issuer: String,
    pub audience: String,
    /// The URL at which clients reach the server.
    pub resource: Url,
    /// The scopes that clients are told to ask for, or None for those that the clients' `claims` name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_scopes: Option<Vec<String>>,
}

/// How a caller is known to be a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Credential {
    TokenEnv(String),
    TokenFile(String),
    /// The value that each claim has to have. A name may lead into an object, as `realm_access.roles` does.
    Claims(BTreeMap<String, Value>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClientConfig {
    pub name: String,
    #[serde(flatten)]
    pub credential: Credential,
    /// The tools that the client sees, as [`ToolPattern`]s, or None for all.
    pub only: Option<Vec<String>>,
    /// The most calls that each of the client's subjects may make in the given time.
    pub rate: Option<(u32, Duration)>,
    pub concurrency: usize,
    // These three are as they were written, and may hold `{subject}`. With `read` or `write`, the client's files are
    // narrowed to the two together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Vec<String>>,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            name: DEFAULT_CLIENT.into(),
            credential: Credential::TokenEnv(TOKEN_VARIABLE.into()),
            only: None,
            rate: None,
            concurrency: MAX_CONCURRENCY,
            read: None,
            write: None,
            http: None,
        }
    }
}

impl ClientConfig {
    pub fn token_env(&self) -> Option<&str> {
        match &self.credential {
            Credential::TokenEnv(variable) => Some(variable),
            _ => None,
        }
    }

    pub fn token_file(&self) -> Option<&str> {
        match &self.credential {
            Credential::TokenFile(file) => Some(file),
            _ => None,
        }
    }

    pub fn claims(&self) -> Option<&BTreeMap<String, Value>> {
        match &self.credential {
            Credential::Claims(claims) => Some(claims),
            _ => None,
        }
    }

    pub fn has_main_token(&self) -> bool {
        self.token_env() == Some(TOKEN_VARIABLE)
    }

    /// None if the client sees every tool. An entry of `only` that is no pattern matches nothing.
    pub fn tool_filter(&self) -> Option<ToolFilter> {
        let entries = self.only.as_ref()?.iter();
        let patterns: Vec<ToolPattern> = entries.filter_map(|it| it.parse().ok()).collect();
        Some(Arc::new(move |tool| {
            patterns.iter().any(|it| it.matches(tool))
        }))
    }

    /// The entries of `read` and then of `write`, or None if the client's files are not narrowed.
    pub fn paths(&self) -> Option<Vec<(Access, &str)>> {
        let reads = (self.read.iter().flatten()).map(|path| (Access::Read, &**path));
        let writes = (self.write.iter().flatten()).map(|path| (Access::Write, &**path));
        (self.read.is_some() || self.write.is_some()).then(|| reads.chain(writes).collect())
    }
}

/// Who the client is and what it may do, in a line for a person to approve.
impl fmt::Display for ClientConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "client {}: whoever ", self.name)?;
        match &self.credential {
            Credential::TokenEnv(variable) => write!(f, "has the value of {variable}")?,
            Credential::TokenFile(file) => write!(f, "has the contents of {file}")?,
            Credential::Claims(claims) => {
                let each = claims
                    .iter()
                    .map(|(name, value)| format!("{name} = {value}"));
                write!(f, "signs in with {}", Vec::from_iter(each).join(" and "))?
            }
        }
        match self.only.as_deref() {
            None => f.write_str(" may call every tool")?,
            Some([]) => f.write_str(" may call no tool")?,
            Some(tools) => write!(f, " may call {}", tools.join(", "))?,
        }
        for (key, entries) in [
            ("read", &self.read),
            ("write", &self.write),
            ("http", &self.http),
        ] {
            match entries.as_deref() {
                None => {}
                Some([]) => write!(f, "; {key} nothing")?,
                Some(entries) => write!(f, "; {key} {}", entries.join(", "))?,
            }
        }
        Ok(())
    }
}
