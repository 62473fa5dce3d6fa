//! On a machine that fails, what was acknowledged is kept, and a failure that has passed is forgotten.

#[cfg(target_os = "linux")]
mod audit;
mod data;

use crate::support::{HttpServer, Project};

fn team(fixture: &str, table: &str) -> Project {
    Project::with(fixture, table)
        .trusted()
        .with_env("TOOLCELL_TOKEN", "token-of-client-a")
}

fn readiness(server: &HttpServer) -> u16 {
    server.send("GET /readyz", "", "").0
}
