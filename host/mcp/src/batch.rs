//! Splits a JSON-RPC batch into its messages. Revision 2025-03-26 lets a client send batches.

use serde_json::Value;

const MAX_MESSAGES: usize = 64;

/// The text of each message in `text`, or None if it is not a JSON array. The caller has bounded the
/// values in `text`.
pub(crate) fn split(text: &[u8]) -> Option<Result<Vec<String>, String>> {
    if !text.trim_ascii_start().starts_with(b"[") {
        return None;
    }
    let messages: Vec<Value> = serde_json::from_slice(text).ok()?;
    if !(1..=MAX_MESSAGES).contains(&messages.len()) || !messages.iter().all(Value::is_object) {
        return Some(Err(format!(
            "a JSON-RPC batch has to hold from 1 to {MAX_MESSAGES} objects"
        )));
    }
    Some(Ok(messages.iter().map(Value::to_string).collect()))
}
