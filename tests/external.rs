//! The features whose every test needs more than Rust.

mod built_servers;
mod coding_clients;
mod languages;
mod mcp_clients;
mod one_file;
mod replicas;
