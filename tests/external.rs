//! The features whose every test needs more than Rust.

mod coding_clients;
mod languages;
mod mcp_clients;
mod replicas;
