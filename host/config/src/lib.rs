//! Parses toolcell's three kinds of file into the values of `toolcell_policy`. It does no I/O.
//!
//! [`parse`] reads a project's `toolcell.toml`, [`ceiling`] an operator's ceiling, and [`manifest`] a plugin's
//! `toolcell-plugin.toml`. In all three an unknown key is an error, and every error names its line and the fix.
//! [`values`] checks single values, so that a flag is held to the same rules as a key. [`edit`] changes a
//! `toolcell.toml` and keeps its comments.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

pub mod ceiling;
mod client;
mod command;
mod common;
mod deny;
pub mod edit;
mod flow;
pub mod manifest;
mod network;
mod oauth;
mod project;
mod reader;
mod retention;
mod secret;
pub mod server;
pub mod values;

pub use project::{FILE_NAME, all_problems, parse};
