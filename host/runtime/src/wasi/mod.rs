//! The WASI interfaces that differ from wasmtime's own. Each only translates, and leaves the decision to the broker.

pub mod config;
mod file_streams;
pub mod files;
pub mod http;
pub mod logging;
pub mod seed;
pub mod sockets;
pub mod stdio;
