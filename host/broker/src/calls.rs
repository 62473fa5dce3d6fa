//! A tool's way to other tools. The broker only passes each request up to the path of the call, which answers it.

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolcell_core::{ErrorKind, Output, ToolError};

/// How each call of a batch has ended.
pub type Ended = Vec<Result<Output, ToolError>>;

/// What a tool asks, with the place for the answer.
pub enum CallRequest {
    /// The name and description of each tool that its plugin may call.
    List(oneshot::Sender<Vec<(String, String)>>),
    Describe(String, oneshot::Sender<Option<Value>>),
    /// Each is a tool's name, and its arguments as JSON.
    CallAll(Vec<(String, String)>, oneshot::Sender<Ended>),
}

/// The default reaches no tool.
#[derive(Clone, Default)]
pub struct Calls(pub(crate) Option<mpsc::Sender<CallRequest>>);

impl Calls {
    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> CallRequest) -> Option<T> {
        let (place, answer) = oneshot::channel();
        self.0.as_ref()?.send(request(place)).await.ok()?;
        answer.await.ok()
    }

    pub async fn list(&self) -> Vec<(String, String)> {
        self.ask(CallRequest::List).await.unwrap_or_default()
    }

    pub async fn describe(&self, tool: String) -> Option<Value> {
        self.ask(|place| CallRequest::Describe(tool, place)).await?
    }

    pub async fn call_all(&self, calls: Vec<(String, String)>) -> Result<Ended, ToolError> {
        let ended = self.ask(|place| CallRequest::CallAll(calls, place)).await;
        ended.ok_or_else(|| {
            ToolError::new(
                ErrorKind::Denied,
                "the tool called another, and its plugin declares no need for `calls`",
            )
        })
    }
}
