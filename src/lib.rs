//! Runs an agent's tools as WebAssembly components, each call in a new sandbox that holds only
//! what it was granted.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
#![warn(missing_docs)]

mod approvals;
mod ask;
mod audit;
mod builder;
mod call;
mod ceiling;
mod closed;
mod commit;
mod grant;
mod host;
#[doc(hidden)]
pub mod internal;
mod links;
mod load;
mod network;
mod pins;
mod plugins;
mod project;
mod published;
mod registry;
mod replay;
mod secrets;
mod state;
mod watch;

pub use builder::{Builder, LoadEvent};
pub use host::Toolcell;
pub use toolcell_core::{
    Approval, ApprovalRequest, AuditRecord, Call, CallEvent, CancellationToken, Capability, Cause, Change,
    ChangeKind, Content, Denial, EmbeddedResource, Error, ErrorKind, LogLevel, Outcome, Output, Tool,
    ToolError, Toolbox,
};
pub use toolcell_schema::dialect::{Adapted, Dialect, Withheld};

/// A loop that lets a model use any [`Toolbox`], and a client for each provider.
///
/// ```no_run
#[doc = include_str!("../examples/agent.rs")]
/// ```
pub mod agent {
    pub use toolcell_agent::{
        Agent, Conversation, Event, Finish, Message, Model, ModelClient, ModelEvent, ModelStream, Part,
        Reasoning, Role, Stop, ToolRequest, ToolResult, Usage,
    };
}
