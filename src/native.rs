//! The runner for an embedder's function. It runs in this process, so nothing confines it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use toolcell_broker::{Broker, Guarantees, Runner};
use toolcell_core::{ErrorKind, Output, Tool, ToolError};

type Function = Box<dyn Fn(Value) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync>;

pub struct Native {
    function: Function,
    /// The embedder's word that the function changes nothing.
    is_read_only: bool,
}

impl Native {
    pub fn new<F>(tool: &Tool, function: impl Fn(Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        Self {
            function: Box::new(move |arguments| function(arguments).boxed()),
            is_read_only: tool.read_only,
        }
    }
}

#[async_trait::async_trait]
impl Runner for Native {
    fn guarantees(&self) -> Guarantees {
        Guarantees {
            dry_runs: self.is_read_only,
            ..Guarantees::default()
        }
    }

    async fn run(&self, arguments: Value, broker: &Arc<Broker>) -> Result<Output, ToolError> {
        let limits = &broker.authority().limits;
        let work = AssertUnwindSafe(async { (self.function)(arguments).await }).catch_unwind();
        let ended = tokio::time::timeout(limits.timeout, work)
            .await
            .map_err(|_| limits.timed_out())?;
        ended.map_err(|_| ToolError::new(ErrorKind::Crashed, "the tool panicked"))?
    }
}
