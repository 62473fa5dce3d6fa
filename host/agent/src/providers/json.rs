//! Helpers for reading and writing providers' JSON.
//!
//! Servers differ in what they leave out or send as null, so no reader here fails: a missing value
//! is read as empty.

use serde_json::Value;

/// The value as a string, or the empty string if it is anything else.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of the counts under `keys`, leaving out any that is missing.
pub fn count(usage: &Value, keys: &[&str]) -> u64 {
    keys.iter()
        .filter_map(|key| usage[key].as_u64())
        .fold(0, u64::saturating_add)
}

/// A call's arguments as JSON text. Most servers send text, and some send the object itself.
pub fn json_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// An object without its members that are null or an empty array, which providers refuse.
pub fn without_blanks(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
        });
    }
    object
}

pub fn data_url(mime_type: &str, data: &str) -> String {
    format!("data:{mime_type};base64,{data}")
}
