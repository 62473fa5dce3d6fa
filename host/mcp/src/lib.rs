//! An MCP server over any [`Toolbox`](toolcell_core::Toolbox).
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod approval;
mod catalog;
mod events;
#[cfg(feature = "http")]
pub mod http;
mod reply;
mod server;
mod stdio;

pub use stdio::serve_stdio;
