use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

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
}

impl Call {
    /// A call of `tool` with these arguments.
    pub fn new(tool: impl Into<String>, arguments: Value) -> Self {
        Self { tool: tool.into(), arguments, cancel: None, observer: None }
    }

    /// Lets `token` cancel the call.
    #[must_use]
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.cancel = Some(token);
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
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CallEvent {
    /// What the guest wrote to its stdout and stderr, sent once when the call ends.
    Printed(String),
}
