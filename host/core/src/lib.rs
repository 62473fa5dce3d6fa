//! The vocabulary of toolcell: tools, calls, outcomes, receipts and errors. It does no I/O.
//!
//! A way in, such as MCP or the agent loop, sees tools only as a [`Toolbox`]. It hands over a [`Call`] and gets an
//! [`Outcome`]. Inside, each stage of the call either passes a value on or ends it with a [`Halt`], and the last
//! stage sums it all up in a [`Receipt`], of which the outcome and the [`AuditRecord`] are views.
//!
//! Much of the text in these types comes from a plugin or a model. [`text`] shows it safely, and [`scrub`] takes
//! secrets out of it.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod activity;
mod approval;
mod audit;
mod backlog;
mod call;
mod change;
pub mod changes;
mod error;
mod flow;
mod folders;
mod halt;
mod id;
pub mod json;
mod label;
mod limits;
mod outcome;
mod owner;
mod pause;
mod receipt;
mod room;
mod sandbox;
pub mod scrub;
mod share;
mod shown;
pub mod text;
mod tool;
pub mod trace;

pub use activity::{Activity, Listed, Touch};
pub use approval::{
    APPROVAL_LIFETIME, AllowedTools, Answer, Approval, ApprovalRequest, Approver, TicketStore,
};
pub use audit::AuditRecord;
pub use backlog::{Backlog, MAX_BACKLOG_BYTES, Unread};
pub use call::{Call, CallEvent, Caller, LogLevel, Observer};
pub use change::{Change, ChangeKind};
pub use error::{Error, ErrorKind, ProblemKind, ToolError};
pub use flow::{Fact, Flow, Standing};
pub use halt::{Halt, HaltReason};
pub use id::new_id;
pub use label::{Effect, Label, Returns};
pub use limits::{LimitOverrides, Limits, MAX_CALL_DEPTH, MAX_TRANSACTIONS};
pub use outcome::{Capability, Cause, Content, Denial, EmbeddedResource, Outcome, Output};
pub use owner::Owner;
pub use pause::Pause;
pub use receipt::Receipt;
pub use room::{Seat, WaitingRoom};
pub use sandbox::Sandbox;
pub use share::{Share, Subject, ToolFilter};
pub use shown::ShownFiles;
pub use tokio_util::sync::CancellationToken;
pub use tool::{Tool, Toolbox};
