//! What the command line needs beyond the public API. It may change in any release.

mod agent;
mod audit;
mod dev_tools;
mod edit;
mod explain;
mod export;
mod exposure;
mod flags;
mod inspect;
mod launch;
pub mod manage;
mod overview;
mod push;
mod revoke;
mod schema;
mod serving;
mod suggest;
mod trust;

pub use crate::ceiling::check_ceilings;
pub use agent::{chat_history, lock_session, seal_session};
pub use audit::AuditReader;
pub use dev_tools::with_dev_tools;
pub use edit::{GrantEdit, edit_grants, project_path};
pub use explain::{PluginSummary, ToolAuthority};
pub use export::export;
pub use exposure::{Exposure, Link};
pub use flags::{GrantFlags, with_flag_plugins};
pub use inspect::{InspectedTool, Inspection, inspect};
pub use launch::{Launch, launch};
pub use overview::{Overview, overview};
pub use push::{Pushed, push};
pub use schema::{AddedTypes, add_types, check_types};
pub use serving::{problems, serving};
pub use suggest::{LeftOut, Proposal, SuggestOptions, Suggestion, suggest};
pub use toolcell_runtime::compiler_main;
pub use toolcell_schema::wit::Withheld;
pub use trust::{
    PendingProjectTrust, PendingTrust, ProjectTrust, approve, check_plugin_is_loaded, pending_trust,
};
