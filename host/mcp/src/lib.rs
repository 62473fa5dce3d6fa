//! A Model Context Protocol (MCP) server, over stdio or HTTP.
//!
//! The server offers the tools of any [`Toolbox`](toolcell_core::Toolbox). It knows nothing of
//! plugins or grants: the toolbox judges every call. This crate decides who may connect, bounds
//! what a client may send, and translates between MCP and toolcell's own types. The `rmcp` crate
//! supplies the protocol's messages.
//!
//! Two generations of the protocol are served. An "older" client, in these modules, speaks a
//! revision from before 2026 and holds a session. A newer client's requests each stand alone.
//!
//! The modules, in reading order:
//!
//! - `server` answers requests, whatever the transport. It lists tools with `catalog`, asks the
//!   user with `approval`, passes on progress with `events`, and words results with `reply`.
//!   `traced` finds the trace that a request is part of.
//! - `dense` bounds a message's values before it is parsed, and `outline` finds the id of one that is
//!   refused. `batch` splits a batch into its messages.
//! - `stdio` serves one client, which started the process. Its entry is [`serve_stdio`].
//! - `http` serves many clients, each with its own token and limits.
//!
//! This crate is internal to toolcell. Embedders use the `toolcell` crate.

mod approval;
mod batch;
mod catalog;
mod dense;
mod events;
#[cfg(feature = "http")]
pub mod http;
mod outline;
mod reply;
mod server;
mod stdio;
mod traced;

pub use stdio::serve_stdio;
