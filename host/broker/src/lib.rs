//! A sandboxed call's only door to files, HTTP, state and other tools. There is no WebAssembly in it.
//!
//! The path of a call makes one [`Broker`] for each run, with that call's authority, and hands it to a [`Runner`].
//! Whatever the tool asks for comes here. The broker holds it against the authority, does it or refuses, and notes
//! both in a ledger. Writes and state are only drafted. When the run has ended the broker gives up its [`Effects`],
//! and the path decides whether what is [`Uncommitted`] takes effect. A commit leaves what it replaced to the history,
//! and an [`Undo`] is a commit that is drafted from there.
//!
//! Each capability has a module of its own: [`files`], [`http`] and [`state`]. A tool reaches others through
//! [`Calls`], and their runs then share one [`Transaction`]. The rule across calls sees all of it as a [`FlowWatch`].
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod blame;
mod broker;
mod calls;
mod clock;
pub mod files;
pub mod http;
mod keeping;
mod ledger;
mod memory;
mod part;
mod reports;
mod runner;
pub mod state;
mod transaction;
mod uncommitted;
mod undo;
mod watch;

pub use broker::{Broker, Effects, Services};
pub use calls::{CallRequest, Calls, Ended};
pub use keeping::{Committed, Keeping};
pub use ledger::{Effect, Ledger, Witness};
pub use memory::Memory;
pub use reports::{Reports, Stream};
pub use runner::{Guarantees, Runner};
pub use transaction::Transaction;
pub use uncommitted::{Footprint, Uncommitted};
pub use undo::Undo;
pub use watch::FlowWatch;
