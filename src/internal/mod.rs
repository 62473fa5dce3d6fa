//! What the command line needs beyond the public API. It may change in any release.

mod agent;
mod dev_tools;
mod edit;
mod explain;
mod flags;
mod inspect;
mod launch;
mod trust;

pub use agent::{chat_history, lock_session};
pub use dev_tools::with_dev_tools;
pub use edit::{GrantEdit, edit_grants};
pub use flags::{GrantFlags, with_flag_plugins};
pub use inspect::{InspectedTool, Inspection, inspect};
pub use launch::{Launch, launch};
pub use toolcell_runtime::compiler_main;
pub use toolcell_schema::wit::Withheld;
pub use trust::{PendingTrust, approve, check_plugin_is_loaded, pending_trust};
