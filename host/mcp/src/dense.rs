//! Keeps a call's many values away from rmcp's parser, which holds several copies of what it reads.

use rmcp::model::JsonObject;
use serde_json::Value;
use toolcell_core::json;

/// The most values that rmcp is given in one message.
const MAX_OTHER_VALUES: usize = json::MAX_VALUES / 10;

/// A message whose values are within the limit.
pub(crate) struct Counted<'a> {
    text: &'a [u8],
    pub(crate) values: usize,
}

/// Counts the values in a message. An error says what the message holds.
pub(crate) fn count(text: &[u8]) -> Result<Counted<'_>, String> {
    let values = json::check_values(text, json::MAX_VALUES).map_err(|error| error.to_string())?;
    Ok(Counted { text, values })
}

impl Counted<'_> {
    /// For a call with many values, its text with the arguments emptied, and those arguments. None if
    /// rmcp can be given the message as it is.
    pub(crate) fn split(&self) -> Result<Option<(String, JsonObject)>, String> {
        if self.values <= MAX_OTHER_VALUES {
            return Ok(None);
        }
        // rmcp finds the fault in a text that is not JSON before it copies anything.
        let Ok(mut tree) = serde_json::from_slice::<Value>(self.text) else {
            return Ok(None);
        };
        let is_call = tree["method"] == "tools/call";
        let arguments = tree.pointer_mut("/params/arguments").filter(|_| is_call);
        let arguments = arguments.and_then(Value::as_object_mut).map(std::mem::take);
        let rest = tree.to_string();
        json::check_values(rest.as_bytes(), MAX_OTHER_VALUES)
            .map_err(|error| format!("{error} outside a call's arguments"))?;
        Ok(Some((rest, arguments.unwrap_or_default())))
    }
}
