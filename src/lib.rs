//! Runs an agent's tools as WebAssembly components, each call in a new sandbox that holds only
//! what it was granted.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! # Errors
//!
//! A call that fails ends with a [`ToolError`], in words that a model can act on. Everything else
//! fails with an [`Error`], whose text names the cause and the fix. The text may change between
//! releases, so a program should match on [`Error::kind`], which gives a [`ProblemKind`] such as
//! `NoProject`, `Unapproved` or `Model`. For `Io`, the error's `source` is the [`std::io::Error`].
//! [`Error::context`] keeps both the kind and the source.
#![warn(missing_docs)]

// A call takes one path, in `path`, through these stages: admit, approve, run, review, commit and record.
mod admit;
mod approve;
mod arrival;
mod ask;
mod builder;
mod commit;
mod context;
mod inner;
mod inquiry;
mod native;
mod notes;
mod path;
mod record;
mod review;
mod run;
mod tally;
mod toolbox;
mod watch;
mod witness;

pub use builder::Builder;
pub use toolbox::Toolcell;
pub use toolcell_core::{
    Answer, Approval, ApprovalRequest, AuditRecord, Call, CallEvent, CancellationToken, Capability,
    Cause, Change, ChangeKind, Content, Denial, Effect, EmbeddedResource, Error, ErrorKind, Flow,
    Label, LogLevel, Outcome, Output, ProblemKind, Returns, Sandbox, Tool, ToolError, Toolbox,
};
pub use toolcell_project::LoadEvent;
pub use toolcell_schema::dialect::{Adapted, Dialect, Withheld};

/// A loop that lets a model use any [`Toolbox`], and a client for each provider.
///
/// ```no_run
#[doc = include_str!("../examples/agent.rs")]
/// ```
pub mod agent {
    pub use toolcell_agent::{
        Agent, Conversation, Event, Finish, Message, Model, ModelClient, ModelEvent, ModelStream,
        Part, Reasoning, Role, Stop, ToolRequest, ToolResult, Usage,
    };
}
