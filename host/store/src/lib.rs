//! The data that toolcell keeps for itself, and the fetching of plugins from other machines.
//!
//! Nearly all of it lies under a [`Home`], outside any project, so that a cloned repository cannot
//! supply it. The exception is the [`Lock`] file, which is committed with a project and is
//! therefore read as untrusted input. Any number of toolcell processes may share one home: files
//! are replaced in one step, or changed under a lock.
//!
//! What is kept:
//!
//! - [`PluginStore`] holds a copy of each component, by its [`Digest`]. [`Cache`] holds compiled
//!   code, which is authenticated before it is used.
//! - [`Approvals`] holds what a person has allowed in a project.
//! - [`StateStore`] holds plugins' state in SQLite, and [`StateServer`] holds it in Redis for
//!   replicas.
//! - [`AuditLog`] holds a record of each call, and [`history`] what each commit replaced. [`moves`] takes both along
//!   with their project.
//! - [`Marks`] says which files and state may hold strangers' text, and [`Clearings`] carries `flow:clear`.
//! - [`Questions`] holds the calls that wait for an answer from the page.
//!
//! [`sources`] downloads components and checks their signatures, [`tidy`] removes what is no longer needed, and
//! [`files`] has the file operations that the rest is built on. Everything but the downloads blocks.
//!
//! This crate is internal to toolcell. Embedders use the `toolcell` crate.

mod approvals;
mod audit;
mod cache;
mod clearings;
mod database;
mod digest;
pub mod files;
pub mod history;
mod home;
mod lock;
mod logins;
mod marks;
pub mod moves;
mod plugins;
pub mod project_id;
mod questions;
pub mod sources;
mod state;
#[cfg_attr(not(feature = "redis"), path = "no_state_server.rs")]
mod state_server;
pub mod tidy;
mod uses;

pub use approvals::Approvals;
pub use audit::{AuditLog, Cursor, RunningCall, Sieve};
pub use cache::{CODE, Cache, DESCRIPTIONS, Sealed};
pub use clearings::Clearings;
pub use digest::Digest;
pub use home::Home;
pub use lock::{LOCK_FILE, Lock, Pin, PinnedTool, PinnedTypes};
pub use logins::LoginFile;
pub use marks::{LoadedMarks, Markable, Marks};
pub use plugins::{MAX_PLUGIN_BYTES, PluginStore};
pub use questions::{Presence, Question, Questions};
pub use state::{KeyLock, MAX_STATE_BYTES, StateKey, StateStore, Stored, Update};
pub use state_server::StateServer;
