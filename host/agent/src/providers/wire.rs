//! What each provider's module supplies.

use serde_json::Value;
use toolcell_schema::dialect::Dialect;

use super::retry::Retries;
use crate::{Finish, Message, Part, Reasoning, Usage};

pub struct Wire {
    /// What comes before the slash in a model's name.
    pub provider: &'static str,
    pub dialect: Dialect,
    pub hosted_url: &'static str,
    /// The segment that is added to a base URL that lacks one.
    pub version: &'static str,
    /// Whether the version has to be a base URL's last segment.
    pub version_is_last: bool,
    /// What follows the version, for a model.
    pub path: fn(&str) -> String,
    pub query: &'static [(&'static str, &'static str)],
    pub headers: &'static [(&'static str, &'static str)],
    /// The variables that name another server in place of `hosted_url`. The key in `key_variables` is then that server's.
    pub url_variables: &'static [&'static str],
    pub key_variables: &'static [&'static str],
    /// The header's name, and what comes before the key.
    pub key_header: (&'static str, &'static str),
    pub retries: Retries,
    /// Whether some of its servers call a reply complete when it ran out of tokens.
    pub hides_truncation: bool,
    pub takes_id: fn(&str) -> bool,
    pub encode: fn(&Prompt) -> Value,
    pub decoder: fn() -> Box<dyn Decoder>,
}

pub struct Prompt<'a> {
    pub model: &'a str,
    pub system: Option<&'a str>,
    /// As [`super::history::replay`] leaves them.
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
    pub max_tokens: Option<u32>,
    pub is_hosted: bool,
}

/// Reads the events of one reply.
pub trait Decoder: Send {
    fn read(&mut self, event: &Value, reply: &mut Draft);

    /// Adds the parts that were still growing when the reply ended.
    fn close(self: Box<Self>, reply: &mut Draft);
}

/// A reply so far.
#[derive(Default)]
pub struct Draft {
    /// Whose reasoning it holds.
    pub provider: String,
    /// Text that has yet to be shown.
    pub unshown: String,
    pub parts: Vec<Part>,
    pub usage: Option<Usage>,
    pub finish: Option<Finish>,
    /// Whether the last event has come.
    pub is_over: bool,
}

impl Draft {
    pub fn keep_text(&mut self, text: String) {
        self.parts.extend((!text.is_empty()).then(|| Part::text(text)));
    }

    pub fn keep_reasoning(&mut self, text: &str, data: Value) {
        self.parts.push(Part::Reasoning(Reasoning::new(&self.provider, text, data)));
    }
}

/// A string, or nothing for any other value: servers differ in what they leave out or send as null.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of those of these counts that are there.
pub fn count(usage: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| usage[key].as_u64()).fold(0, u64::saturating_add)
}

/// Arguments as JSON text, though some servers send the object itself.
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
        members.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    }
    object
}

pub fn data_url(mime_type: &str, data: &str) -> String {
    format!("data:{mime_type};base64,{data}")
}
