//! Runs the tools of a remote MCP server, through rmcp's client.
//!
//! Nothing confines such a server, so its runner guarantees nothing, and the path of a call refuses dry runs and
//! narrowing. What this crate does see to:
//!
//! - Every request passes a broker's gate, which adds the secrets and checks the address (`errand`, `transport`).
//! - A tool is called only while the server describes it as the lock file does (`server`).
//! - A call is sent again only if the server has turned it away unread (`server`).
//! - The server can ask for nothing: no sampling, no elicitation and no roots (`session`).
//! - Tokens stay in toolcell's own data, and are masked in all that the server says (`login`, `sign_in`).
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod errand;
mod events;
mod issuer;
mod login;
mod server;
mod session;
mod sign_in;
mod translate;
mod transport;

pub use login::Login;
pub use server::Server;
pub use session::finish;
pub use sign_in::{SignIn, Step};
