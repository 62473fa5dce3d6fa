//! Grants as values, and every decision about them as a pure function. It does no I/O.
//!
//! The rule is that a call may do the operator's grant, cut down to its tool's declared needs and table, filled in
//! with that call's arguments. Read it in this order:
//!
//! 1. [`Config`] is what the operator wrote, and [`Ceilings`] say whether that is too much.
//! 2. [`Approved`] says which [`Approvable`] parts of it a person has agreed to, and on which [`Terms`].
//! 3. What is left is a plugin's [`Grant`]. [`ToolPolicy`] narrows it by a tool's [`Need`]s to one call's [`Authority`].
//!    On a server, the [`Roster`] says which client a caller is, and its [`ClientScope`] narrows the call too.
//! 4. The broker asks that authority about each operation: [`FileAuthority::check`] and [`HttpAuthority::check`].
//! 5. [`flow`] is the rule across calls, which says when a person has to approve what the authority allows.
//!
//! Each capability has one test of "is this within that?", shared by grants, needs, approvals and ceilings:
//! [`path_covers`] and [`PathList::covers`] for files, [`HttpRule::covers`] for requests,
//! [`ToolPattern::covers`] for calls, and [`SourcePrefix::covers`] for sources. Unless a type says otherwise, its paths are real: absolute, with no links
//! and no `..`.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod access;
mod address;
mod authority;
mod by_path;
mod calls;
mod ceiling;
mod client_scope;
mod command_line;
mod deny;
mod files;
mod filled_need;
pub mod flow;
mod folders;
pub mod git_settings;
mod http;
mod http_rule;
mod links;
pub mod names;
mod narrow;
mod need;
mod network;
mod on_disk;
mod origins;
mod path_names;
mod paths;
mod project_trust;
mod protected;
mod remedy;
mod remote;
mod retention;
mod roster;
pub mod secret;
mod server;
mod source;
mod table;
mod terms;
mod tool_pattern;
mod trust;

pub use access::{Access, path_covers};
pub use address::is_reachable;
pub use authority::{Authority, Grant};
pub use by_path::{AtPath, ByPath};
pub use ceiling::{Ceiling, Ceilings, Excess};
pub use client_scope::{ClientBounds, ClientScope, SUBJECT, static_segment, subject_segment};
pub use command_line::{CommandLine, Word};
pub use deny::{Anchors, DenyRules};
pub use files::{FileAuthority, FileGrant, GrantedPath, SCRATCH_DIRECTORY, Scope};
pub use http::{HttpAuthority, HttpGrant, HttpScope, Redirects, request_line};
pub use http_rule::HttpRule;
pub use links::{FindLinks, Links};
pub use narrow::{Refusal, ToolPolicy};
pub use need::{Bounds, Delivery, MAX_NEEDS, Need, Target};
pub use network::{Network, NetworkConfig, Proxy, mask_credentials};
pub use on_disk::{Locate, Located, OnDisk};
pub use origins::{MovedOrigin, Origins};
pub use path_names::appearance;
pub use paths::{PathEntry, PathList};
pub use project_trust::{ProjectApprovable, approved_server};
pub use protected::{
    HOLDING_PREFIX, OffLimits, fold, holds_history, is_protected, may_lead_to_protected,
    protected_entries,
};
pub use remedy::Remedy;
pub use remote::{RemoteServer, check_remote_table};
pub use retention::{Retention, Retentions};
pub use roster::{METRICS_TOKEN_VARIABLE, Roster, TokenDigest, is_scope, token_digest};
pub use server::{
    ClientConfig, Credential, DEFAULT_CLIENT, MAX_CONCURRENCY, OauthConfig, ServerConfig,
    TOKEN_VARIABLE,
};
pub use source::{Source, SourcePrefix};
pub use table::{Ask, Config, PluginConfig, SecretConfig, SecretSource, ToolTable};
pub use terms::Terms;
pub use tool_pattern::{CallGrant, ToolPattern};
pub use trust::{Approvable, Approved, HISTORY_WARNING, InForce};
