//! The settings of a client that sending a request, and explaining its failure, depend on.

use std::time::Duration;

use super::endpoint::Endpoint;
use super::wire::Wire;

#[derive(Clone)]
pub struct Settings {
    pub wire: &'static Wire,
    pub endpoint: Endpoint,
    /// The most tokens of one reply, or None to leave that to the server.
    pub max_tokens: Option<u32>,
    /// How long the server may send nothing.
    pub idle_timeout: Duration,
}
