//! toolcell's own data: stored plugins, the cache, approvals, state and the audit log.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod approvals;
mod audit;
mod cache;
mod digest;
pub mod files;
mod home;
mod lock;
mod plugins;
pub mod project_id;
pub mod sources;
mod state;
#[cfg_attr(not(feature = "redis"), path = "no_state_server.rs")]
mod state_server;

pub use approvals::Approvals;
pub use audit::{AuditLog, Cursor, RunningCall};
pub use cache::Cache;
pub use digest::Digest;
pub use home::Home;
pub use lock::{LOCK_FILE, Lock, Pin, PinnedTool, PinnedTypes};
pub use plugins::{MAX_PLUGIN_BYTES, PluginStore};
pub use state::{KeyLock, MAX_STATE_BYTES, StateKey, StateStore, Stored, Update};
pub use state_server::StateServer;
