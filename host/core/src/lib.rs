//! Tools, errors, configuration and every policy decision, with no I/O.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod approval;
mod audit;
mod call;
mod change;
pub mod config;
mod error;
pub mod json;
mod limits;
mod outcome;
pub mod policy;
pub mod scrub;
pub mod text;
mod tool;

pub use approval::{APPROVAL_LIFETIME, Approval, ApprovalRequest, Approver, TicketStore};
pub use audit::AuditRecord;
pub use call::{Call, CallEvent, LogLevel, Observer};
pub use change::{Change, ChangeKind};
pub use error::{Error, ErrorKind, ToolError};
pub use limits::{LimitOverrides, Limits};
pub use outcome::{Capability, Cause, Content, Denial, EmbeddedResource, Outcome, Output};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Tool, Toolbox};
