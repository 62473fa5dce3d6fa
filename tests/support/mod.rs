//! What the tests share: temporary projects, a loopback server and an MCP client.

mod fixtures;
mod mcp;
mod output;
mod project;
pub mod provider;
mod redis;
mod registry;
mod server;

use std::thread;
use std::time::{Duration, Instant};

pub use fixtures::{fixture, test_tool};
pub use mcp::{McpClient, text_of};
pub use output::{Outcome, Run, assert_contains};
pub use project::Project;
pub use redis::{Redis, free_port};
pub use registry::Registry;
pub use server::Server;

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
