//! Calls other tools through the real host.

use serde_json::Value;

use super::component::bindings::toolcell::plugin::calls::{self, Answer, Call};
use super::values::{Failure, Summary};

pub(crate) fn call_all(calls: Vec<(&str, Value)>) -> Vec<Result<Value, Failure>> {
    let calls = Vec::from_iter(calls.into_iter().map(|(tool, arguments)| Call {
        tool: tool.to_owned(),
        arguments: arguments.to_string(),
    }));
    let read = |ended| match ended {
        Ok(Answer::Text(text)) => Ok(Value::String(text)),
        Ok(Answer::Json(json)) => {
            serde_json::from_str(&json).map_err(|error| Failure::new("failed", error))
        }
        Err(calls::Failure {
            kind,
            message,
            hint,
        }) => Err(Failure {
            kind,
            message,
            hint,
        }),
    };
    calls::call_all(&calls).into_iter().map(read).collect()
}

pub(crate) fn list() -> Vec<Summary> {
    let tools = calls::list_tools().into_iter();
    tools
        .map(|calls::Summary { name, description }| Summary { name, description })
        .collect()
}

pub(crate) fn describe(tool: &str) -> Option<Value> {
    serde_json::from_str(&calls::describe_tool(tool)?).ok()
}
