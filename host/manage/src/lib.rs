//! What the commands do to a project, apart from calling its tools.
//!
//! [`plugins`] adds, updates, lists and removes plugins. [`edit_grants`], [`suggest`](mod@suggest) and [`trust`] change what
//! they may do, [`changes`] takes back what calls did, and [`show`] only looks. None of it prints or asks: each gives the command line values to show, and
//! takes back the answer.
//!
//! A command approves just its own change, and a command that fails leaves the project's files as they were. It
//! reads the project through `toolcell_project::Settings`, so it cannot overlook a ceiling.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

pub mod changes;
pub mod check;
mod edit;
mod entries;
mod export;
mod flags;
pub mod flow;
mod on_record;
pub mod plugins;
mod push;
mod revoke;
mod schema;
pub mod show;
pub mod suggest;
pub mod trust;

pub use edit::{GrantEdit, edit_grants};
pub use entries::project_path;
pub use export::export;
pub use flags::{GrantFlags, with_flag_plugins};
pub use push::{Pushed, push};
pub use schema::{AddedTypes, add_types, check_types};
