//! The features whose every test needs more than Rust.

mod languages;
mod mcp_clients;
mod replicas;
