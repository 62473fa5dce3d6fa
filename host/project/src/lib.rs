//! Finds and reads a project, and turns it into a snapshot that calls run under.
//!
//! It goes in three steps, and a command takes only as many as it needs:
//!
//! 1. A [`Host`] is where the project is, and the stores and services that outlast any edit of it.
//! 2. [`Settings`] are its configuration, ceilings, lock file and approvals, read together. They are read nowhere
//!    else, and the ceilings are applied there.
//! 3. A [`Snapshot`] adds the loaded plugins: each tool, with its runner and with what it may do.
//!
//! A [`Project`] holds the latest snapshot, and makes a new one when a file has changed, a plugin has arrived or a
//! failure may have passed. The decisions themselves are `toolcell_policy`'s. This crate tells it what is on the disk.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

pub mod approvals;
mod arrivals;
mod builtins;
mod callers;
mod ceiling;
mod client;
mod clients;
pub mod closed;
pub mod component;
mod entry;
mod fit;
pub mod flow;
pub mod grant;
mod host;
mod job;
mod links;
mod load;
mod location;
mod masks;
mod network;
mod options;
pub mod pins;
mod plugin;
mod project;
pub mod published;
mod rates;
mod readiness;
mod remote;
pub mod secrets;
mod settings;
mod snapshot;
mod sources;
pub mod state;
mod text_file;
mod watch;

pub use builtins::{BUILTINS, Builtin};
pub use ceiling::check_ceilings;
pub use entry::Entry;
pub use fit::check_fit;
pub use host::Host;
pub use load::Loader;
pub use location::{Location, Origin, absolute_from};
pub use options::{LoadEvent, Options};
pub use pins::Obtained;
pub use plugin::{LoadedPlugin, Plugin};
pub use project::Project;
pub use remote::Remote;
pub use settings::Settings;
pub use snapshot::Snapshot;
