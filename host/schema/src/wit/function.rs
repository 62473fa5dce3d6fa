//! An exported function seen as a tool: its schemas, and the conversion of its arguments and
//! result.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toolcell_core::ToolError;

use super::json_schema::{Side, object_schema, schema};
use super::{WitType, WitValue, from_json, to_json};
use crate::mismatch::Mismatch;

/// Where a function is exported, and its type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The exact export name of its instance, as in `acme:shop/orders@1.0.0`.
    pub interface: Option<String>,
    /// Its exact export name.
    pub export: String,
    pub params: Vec<(String, WitType)>,
    pub result: Option<WitType>,
}

impl Function {
    /// The parameters, in order, from an object of arguments.
    pub fn arguments(&self, arguments: Value) -> Result<Vec<WitValue>, ToolError> {
        let arguments = if arguments.is_null() {
            Value::Object(Map::new())
        } else {
            arguments
        };
        let params = self.params.iter().map(|(name, ty)| (name.as_str(), ty));
        from_json::members(params, arguments).map_err(Mismatch::in_arguments)
    }

    /// What the function returned, as JSON. An `err` is a failed call, with its payload as the message.
    pub fn output(&self, result: Option<WitValue>) -> Result<Value, ToolError> {
        let json = |ty, value| to_json::payload(ty, value).map_err(Mismatch::in_result);
        match (self.result.as_ref().map(WitType::unnamed), result) {
            (Some(WitType::Result { ok, .. }), Some(WitValue::Result(Ok(value)))) => {
                json(ok.as_deref(), value.map(|value| *value))
            }
            (Some(WitType::Result { err, .. }), Some(WitValue::Result(Err(value)))) => {
                Err(match json(err.as_deref(), value.map(|value| *value))? {
                    Value::String(message) if !message.is_empty() => ToolError::failed(message),
                    Value::Null | Value::String(_) => {
                        ToolError::failed("the tool failed and gave no reason")
                    }
                    payload => ToolError::failed(payload),
                })
            }
            (ty, value) => json(ty, value),
        }
    }

    /// Whether the result holds a list anywhere.
    pub fn returns_list(&self) -> bool {
        self.result.as_ref().is_some_and(WitType::contains_list)
    }

    /// The JSON Schema of the arguments.
    pub fn input_schema(&self) -> Value {
        object_schema(
            self.params
                .iter()
                .map(|(name, ty)| (name.as_str(), None, ty)),
            Side::Input,
        )
    }

    /// The JSON Schema of a successful result, unless that holds nothing.
    pub fn output_schema(&self) -> Option<Value> {
        let result = self.result.as_ref()?;
        let success = match result.unnamed() {
            WitType::Result { ok, .. } => ok.as_deref()?,
            _ => result,
        };
        Some(schema(success, Side::Output))
    }

    /// The function as WIT declares it.
    pub fn signature(&self) -> String {
        let params: Vec<_> = self
            .params
            .iter()
            .map(|(name, ty)| format!("{name}: {ty}"))
            .collect();
        let result = self
            .result
            .as_ref()
            .map(|ty| format!(" -> {ty}"))
            .unwrap_or_default();
        format!("{}: func({}){result}", self.export, params.join(", "))
    }
}
