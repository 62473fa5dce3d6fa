//! Calls other tools, which the operator grants with `calls`.
//!
//! ```
//! use toolcell_sdk::calls;
//! use toolcell_sdk::prelude::*;
//!
//! struct Headings;
//!
//! #[agent_tools]
//! impl Headings {
//!     /// Put a heading at the top of a file.
//!     #[requires(calls = "read_file", calls = "write_file")]
//!     fn add_heading(path: String, heading: String) -> Result<String> {
//!         let text: String = calls::call("read_file", json!({"path": path}))?;
//!         let content = format!("# {heading}\n\n{text}");
//!         Ok(calls::call("write_file", json!({"path": path, "content": content}))?)
//!     }
//! }
//! ```
//!
//! Each such call has its own tool's authority. What it writes is held back with this call's own changes: later calls
//! see it, and it takes effect only when this call succeeds.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::host;
pub use crate::host::{Failure, Summary};

/// Calls one tool. Text comes back as a string, and content as an array of parts.
pub fn call<T: DeserializeOwned>(tool: &str, arguments: Value) -> Result<T, Failure> {
    let ended = call_all([(tool, arguments)]).pop();
    let output = ended.expect("the host answers each call")?;
    serde_json::from_value(output).map_err(|error| {
        Failure::new(
            "failed",
            format!("the result of {tool} is of another type: {error}"),
        )
    })
}

/// Makes several calls, and gives how each ended. They take effect in order, and neighbours that only read run side
/// by side.
pub fn call_all<'a>(
    calls: impl IntoIterator<Item = (&'a str, Value)>,
) -> Vec<Result<Value, Failure>> {
    host::calls::call_all(calls.into_iter().collect())
}

/// The tools that the plugin's grant lets it call.
pub fn list() -> Vec<Summary> {
    host::calls::list()
}

/// One of those tools: `{"name", "description", "input_schema", "output_schema"?, "read_only"}`.
pub fn describe(tool: &str) -> Option<Value> {
    host::calls::describe(tool)
}
