//! What the tests share: temporary projects, servers on loopback, MCP clients and a terminal.

mod building;
mod fixtures;
mod issuer;
mod manual;
mod mcp;
mod mcp_http;
mod older_client;
mod output;
mod project;
pub mod provider;
mod redis;
mod registry;
mod server;
mod terminal;

use std::thread;
use std::time::{Duration, Instant};

pub use fixtures::{fixture, system_program, test_tool};
pub use issuer::{AUDIENCE, Issuer, SigningKey};
pub use manual::{Manual, Shell};
pub use mcp::{McpClient, text_of};
pub use mcp_http::{Client, HttpServer, call_of, total};
pub use older_client::OlderClient;
pub use output::{Outcome, Run, assert_contains};
pub use project::Project;
pub use redis::{Redis, free_port};
pub use registry::Registry;
pub use server::{Request, Server, Stream, body, head};

/// How long a test waits before it calls something hung. It says nothing about speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
