//! Who may use the HTTP server: `[server]` and `[clients]` as values.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

/// Whoever holds `TOOLCELL_TOKEN`, or needs no token.
pub const DEFAULT_CLIENT: &str = "default";
pub const TOKEN_VARIABLE: &str = "TOOLCELL_TOKEN";
/// Below the number of calls that can run, so that no one client fills them all.
pub const MAX_CONCURRENCY: usize = 24;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerConfig {
    /// In lower case, each with or without a port.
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
    /// Tools' whole names. None for all.
    pub only: Option<Vec<String>>,
    /// So many calls in so long.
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
