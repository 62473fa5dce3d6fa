//! Stands in for other tools, with those that a test has provided.

use serde_json::{Value, json};

use super::native::HOST;
use super::values::{Failure, Summary};

pub(crate) fn call_all(calls: Vec<(&str, Value)>) -> Vec<Result<Value, Failure>> {
    let call = |(name, arguments): (&str, Value)| {
        // The stand-in is not borrowed while the tool runs, since that may use the host too.
        let tool = HOST.with_borrow(|host| host.tools.get(name).cloned());
        let missing = || format!("the test gave `provide_tool` no tool named {name}");
        tool.ok_or_else(|| Failure::new("unknown-tool", missing()))?(arguments)
    };
    calls.into_iter().map(call).collect()
}

pub(crate) fn list() -> Vec<Summary> {
    let summary = |name: &String| Summary {
        name: name.clone(),
        description: String::new(),
    };
    HOST.with_borrow(|host| host.tools.keys().map(summary).collect())
}

pub(crate) fn describe(name: &str) -> Option<Value> {
    let schema = json!({"type": "object"});
    HOST.with_borrow(|host| host.tools.contains_key(name)).then(
        || json!({"name": name, "description": "", "input_schema": schema, "read_only": false}),
    )
}
