//! The `[server]` and `[clients]` tables as values, which say who may use the HTTP server.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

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
    pub clients: Vec<ClientConfig>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClientConfig {
    pub name: String,
    pub token_env: String,
    /// The whole names of the tools that the client sees, or None for all.
    pub only: Option<Vec<String>>,
    /// The most calls that the client may make in the given time.
    pub rate: Option<(u32, Duration)>,
    pub concurrency: usize,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            name: DEFAULT_CLIENT.into(),
            token_env: TOKEN_VARIABLE.into(),
            only: None,
            rate: None,
            concurrency: MAX_CONCURRENCY,
        }
    }
}
