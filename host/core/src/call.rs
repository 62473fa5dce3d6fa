//! A request to run a tool, and the events that the tool reports while it runs.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    AllowedTools, Approval, ApprovalRequest, Approver, Backlog, Flow, Pause, Share, ShownFiles,
    trace,
};

/// Receives a call's events as they happen. It must not block.
pub type Observer = Arc<dyn Fn(CallEvent) + Send + Sync>;

/// A request to run one tool once.
#[derive(Clone)]
#[non_exhaustive]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// A JSON object, or null for no arguments.
    pub arguments: Value,
    /// Ends the call as `cancelled`.
    pub cancel: Option<CancellationToken>,
    /// Receives the call's events.
    pub observer: Option<Observer>,
    /// Answers for a tool that has `ask` set, and for the rule across calls. With none, such a call is denied.
    pub approver: Option<Approver>,
    /// Whether the call's changes are only reported, and not applied.
    pub dry_run: bool,
    /// The client that the call is made for. Each client has state of its own, and its name is in
    /// the audit log.
    pub client: Option<String>,
    /// Makes a repeat safe: once a call with this key has had an effect, the same call gets its result again.
    pub idempotency_key: Option<String>,
    /// Names the run that the call is part of, which a person can undo as a whole. With none, it is that of the toolbox.
    pub run: Option<String>,
    /// The conversation that the call belongs to, for the rule across calls. With none, it is one of its own.
    pub flow: Option<Arc<Flow>>,
    /// What a person has allowed for the rest of the call's conversation. None outside a conversation.
    #[doc(hidden)]
    pub allowed: Option<Arc<AllowedTools>>,
    /// Whether a person makes the call, who may name a tool that has `listed = false`.
    #[doc(hidden)]
    pub reaches_unlisted: bool,
    /// The limits of the server's client that makes the call.
    #[doc(hidden)]
    pub share: Option<Arc<Share>>,
    /// What the server's client has yet to read.
    #[doc(hidden)]
    pub backlog: Option<Arc<Backlog>>,
    /// When the server's client next waits for nothing, where that can be told.
    #[doc(hidden)]
    pub pause: Option<Arc<Pause>>,
    /// The files that the call's connection or run has been shown.
    #[doc(hidden)]
    pub shown: Option<Arc<ShownFiles>>,
    /// The MCP request that the call came as, if traces are on.
    #[doc(hidden)]
    pub request: Option<Box<trace::McpRequest>>,
    /// The id that a model has given to the call, for its span.
    #[doc(hidden)]
    pub model_id: Option<String>,
}

/// Whom a run is for, which decides its turn among other runs.
pub struct Caller {
    /// Tells a server's clients, and each one's subjects, apart. None where there is only one client.
    pub client: Option<String>,
    pub backlog: Option<Arc<Backlog>>,
    pub pause: Option<Arc<Pause>>,
    pub shown: Option<Arc<ShownFiles>>,
}

impl From<&Call> for Caller {
    fn from(call: &Call) -> Self {
        Self {
            client: (call.share.as_ref())
                .map_or_else(|| call.client.clone(), |share| Some(share.id().to_owned())),
            backlog: call.backlog.clone(),
            pause: call.pause.clone(),
            shown: call.shown.clone(),
        }
    }
}

impl Call {
    /// A call of `tool` with these arguments.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        Self {
            tool: tool.into(),
            arguments,
            cancel: None,
            observer: None,
            approver: None,
            dry_run: false,
            client: None,
            idempotency_key: None,
            run: None,
            flow: None,
            allowed: None,
            reaches_unlisted: false,
            share: None,
            backlog: None,
            pause: None,
            shown: None,
            request: None,
            model_id: None,
        }
    }

    /// Whose state the call uses, where there are several clients.
    #[doc(hidden)]
    pub fn state_owner(&self) -> Option<&str> {
        (self.share.as_deref()).map_or(self.client.as_deref(), |share| Some(share.state_owner()))
    }

    /// Who has signed in to make the call.
    #[doc(hidden)]
    pub fn subject(&self) -> Option<&crate::Subject> {
        self.share.as_ref()?.subject()
    }

    /// Lets `token` cancel the call.
    #[must_use]
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = Some(token);
        self
    }

    /// Runs the tool with its writes and state held back and only GET and HEAD allowed, and applies nothing.
    #[must_use]
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Makes the call a part of the conversation whose calls share `flow`.
    #[must_use]
    pub fn in_conversation(mut self, flow: Arc<Flow>) -> Self {
        self.flow = Some(flow);
        self
    }

    /// Lets `approver` ask a person, if the call needs their yes.
    #[must_use]
    pub fn approve_with<F>(
        mut self,
        approver: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Approval> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |request| Box::pin(approver(request))));
        self
    }

    /// Sends the call's events to `observer`.
    #[must_use]
    pub fn observe(mut self, observer: impl Fn(CallEvent) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }
}

/// Something that a running tool reported. Its text is the plugin's own, and unescaped.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallEvent {
    /// What the guest wrote to its stdout and stderr, sent once when the call ends.
    Printed(String),
    /// How far the call has come.
    #[non_exhaustive]
    Progress {
        /// The work that is done, in any unit.
        done: f64,
        /// All the work, if the tool knows it.
        total: Option<f64>,
        /// What the tool is doing.
        message: Option<String>,
    },
    /// A line for the caller's log.
    #[non_exhaustive]
    Log {
        /// How much the line matters.
        level: LogLevel,
        /// The line.
        message: String,
    },
}

impl CallEvent {
    /// A report of progress.
    pub fn progress(done: f64, total: Option<f64>, message: Option<String>) -> Self {
        Self::Progress {
            done,
            total,
            message,
        }
    }

    /// A line for the log.
    pub fn log(level: LogLevel, message: impl Into<String>) -> Self {
        Self::Log {
            level,
            message: message.into(),
        }
    }
}

/// How much a line of a log matters, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogLevel {
    /// For the plugin's author.
    Debug,
    /// The normal course of things.
    Info,
    /// Something unexpected.
    Warn,
    /// Something went wrong.
    Error,
}

impl fmt::Display for LogLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
