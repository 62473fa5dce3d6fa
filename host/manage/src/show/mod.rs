//! Views of a project that change nothing: what each tool can do, what a plugin is, and what calls did.

mod audit;
mod audit_filter;
mod client;
mod explain;
mod exposure;
mod flow;
mod inspect;
mod launch;
mod overview;
mod serving;
pub mod story;

pub use audit::{AuditReader, Found};
pub use audit_filter::AuditFilter;
pub use client::{ClientSummary, find_client};
pub(crate) use explain::PluginTool;
pub use explain::{PluginSummary, ToolAuthority, explain, plugins};
pub use exposure::{Exposure, Link};
pub use flow::FlowOverview;
pub use inspect::{InspectedTool, Inspection, inspect};
pub use launch::{Launch, launch};
pub use overview::{Overview, overview};
pub use serving::{problems, serving};
