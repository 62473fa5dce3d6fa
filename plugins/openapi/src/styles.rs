//! Writes a value in one of OpenAPI's styles.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::plan::Style;

const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// How names and values are escaped in the place that they go to.
pub type Escape = fn(&str) -> String;

pub fn for_url(text: &str) -> String {
    utf8_percent_encode(text, NOT_UNRESERVED).to_string()
}

/// A string as it is, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// The names and values that `value` makes, escaped. A separator is not, so that it differs from one within an item.
pub fn pairs(name: &str, value: &Value, style: &Style, escape: Escape) -> Vec<(String, String)> {
    let item = |value: &Value| escape(&plain(value));
    let one = |text: String| vec![(escape(name), text)];
    let below =
        |key: &str, value| pairs(&format!("{name}[{key}]"), value, &Style::Bracketed, escape);
    let joined = |items: Vec<String>, mark: &str| {
        one(items.join(&if mark == "," {
            mark.into()
        } else {
            escape(mark)
        }))
    };
    match (style, value) {
        (Style::Json, _) => one(escape(&value.to_string())),
        (Style::Repeated, Value::Array(items)) => {
            items.iter().flat_map(|it| one(item(it))).collect()
        }
        (Style::Repeated, Value::Object(members)) => {
            let member = |(key, value): (&String, &Value)| match value {
                Value::Object(_) => pairs(key, value, &Style::Bracketed, escape),
                _ => pairs(key, value, style, escape),
            };
            members.iter().flat_map(member).collect()
        }
        (Style::Bracketed, Value::Array(items)) => (0..)
            .zip(items)
            .flat_map(|(at, it): (u32, _)| below(&at.to_string(), it))
            .collect(),
        (Style::Bracketed, Value::Object(members)) => members
            .iter()
            .flat_map(|(key, it)| below(key, it))
            .collect(),
        (Style::Joined(mark), Value::Array(items)) => {
            joined(items.iter().map(item).collect(), mark)
        }
        (Style::Joined(mark), Value::Object(members)) => joined(
            members
                .iter()
                .flat_map(|(key, it)| [escape(key), item(it)])
                .collect(),
            mark,
        ),
        (Style::Assigned, Value::Array(items)) => joined(items.iter().map(item).collect(), ","),
        (Style::Assigned, Value::Object(members)) => joined(
            members
                .iter()
                .map(|(key, it)| format!("{}={}", escape(key), item(it)))
                .collect(),
            ",",
        ),
        _ => one(item(value)),
    }
}

pub fn assignments(pairs: Vec<(String, String)>, between: &str) -> String {
    Vec::from_iter(
        pairs
            .into_iter()
            .map(|(name, value)| format!("{name}={value}")),
    )
    .join(between)
}
