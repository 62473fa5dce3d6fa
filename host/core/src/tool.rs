//! A tool as an agent sees it, and [`Toolbox`], through which every way in lists and calls tools.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Call, Error, Outcome, Sandbox};

/// A tool as an agent sees it, in no provider's dialect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tool {
    /// The tool's name, which matches `^[a-z_][a-z0-9_]{0,63}$`.
    pub name: String,
    /// What the tool does, for a model to read.
    pub description: String,
    /// The JSON Schema of the arguments, always an object.
    pub input_schema: Value,
    /// The JSON Schema of the result, which may be of any type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// The plugin that provides it. A native tool has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// What confines it.
    #[serde(default, skip_serializing_if = "Sandbox::is_none")]
    pub sandbox: Sandbox,
    /// Whether a call is unable to change anything.
    pub read_only: bool,
    /// Whether a call can reach the network.
    pub open_world: bool,
    /// The most characters that a result can have, if the tool says so. Some clients then show a long one whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest_result: Option<u32>,
}

impl Tool {
    /// A tool that is assumed to change things and to reach the network.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema,
            output_schema: None,
            plugin: None,
            sandbox: Sandbox::None,
            read_only: false,
            open_world: true,
            largest_result: None,
        }
    }
}

/// Anything that lists and calls tools.
#[async_trait::async_trait]
pub trait Toolbox: Send + Sync {
    /// The tools, in a stable order.
    async fn list(&self) -> Result<Arc<[Tool]>, Error>;

    /// Runs one call. Dropping the future cancels it.
    async fn call(&self, call: Call) -> Outcome;

    /// Waits until the list may have changed. A fixed toolbox waits forever.
    async fn changed(&self) {
        std::future::pending().await
    }
}
