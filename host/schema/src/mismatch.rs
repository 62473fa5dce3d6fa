//! Says where and how a value differs from what was expected, in a message that is short and on one
//! line.

use std::fmt::{Display, Write as _};

use serde_json::Value;
use toolcell_core::{ErrorKind, ToolError, json, text};

const MAX_SHOWN_BYTES: usize = 80;
const MAX_LISTED: usize = 20;

/// One difference. Its path is built while the error is returned, so that a value that fits pays
/// nothing for it.
#[derive(Debug)]
pub(crate) struct Mismatch {
    /// The keys and indexes that lead to the difference, innermost first.
    path: Vec<String>,
    problem: String,
}

impl Mismatch {
    pub fn new(problem: impl Into<String>) -> Self {
        Self {
            path: Vec::new(),
            problem: problem.into(),
        }
    }

    pub fn expected(what: impl Display, got: &Value) -> Self {
        Self::new(format!("expected {what}, got {}", show(got)))
    }

    pub fn missing(key: &str, what: impl Display) -> Self {
        Self::new(format!("expected {what}, but it is missing")).in_key(key)
    }

    pub fn unknown_key(key: &str, known: &[&str]) -> Self {
        let advice = match text::nearest(key, known.iter().copied()) {
            Some(nearest) => format!(
                "the nearest known key is `{}` (known: {})",
                clip(nearest),
                list(known.iter().map(|key| clip(key)), ", ")
            ),
            None if known.is_empty() => "no keys are taken here".to_owned(),
            None => format!(
                "the known keys are {}",
                list(known.iter().map(|key| clip(key)), ", ")
            ),
        };
        Self::new(format!("unknown key; {advice}")).in_key(key)
    }

    pub fn in_key(mut self, key: &str) -> Self {
        self.path.push(format!(".{}", clip(key)));
        self
    }

    pub fn in_item(mut self, index: usize) -> Self {
        self.path.push(format!("[{index}]"));
        self
    }

    /// How many levels down the difference lies.
    pub fn depth(&self) -> usize {
        self.path.len()
    }

    pub fn in_arguments(self) -> ToolError {
        let place = self.field().unwrap_or_else(|| "the arguments".to_owned());
        ToolError::new(
            ErrorKind::InvalidArguments,
            format!("{place}: {}", self.problem),
        )
    }

    pub fn in_result(self) -> ToolError {
        let place = self
            .field()
            .map(|field| format!(" at {field}"))
            .unwrap_or_default();
        ToolError::failed(format!(
            "the tool's result does not match its schema{place}: {}",
            self.problem
        ))
    }

    fn field(&self) -> Option<String> {
        let path: String = self.path.iter().rev().map(String::as_str).collect();
        (!path.is_empty()).then(|| format!("`{}`", path.strip_prefix('.').unwrap_or(&path)))
    }
}

/// Untrusted text, shortened and on one line.
pub(crate) fn clip(text: &str) -> String {
    text::one_line(&text::shorten(text, MAX_SHOWN_BYTES)).into_owned()
}

/// A value, short and on one line.
pub(crate) fn show(value: &Value) -> String {
    let large = || json::larger_than(value, MAX_SHOWN_BYTES);
    match value {
        Value::String(string) => {
            text::one_line(&Value::from(text::shorten(string, MAX_SHOWN_BYTES)).to_string())
                .into_owned()
        }
        Value::Array(items) if large() => format!("an array of length {}", items.len()),
        Value::Object(map) if large() => {
            format!(
                "an object with the keys {}",
                list(map.keys().map(|key| clip(key)), ", ")
            )
        }
        _ => text::one_line(&value.to_string()).into_owned(),
    }
}

/// The first few of `items`, and how many more there are.
pub(crate) fn list(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let left_out = items.len().saturating_sub(MAX_LISTED);
    let mut listed = items.take(MAX_LISTED).collect::<Vec<_>>().join(separator);
    if left_out > 0 {
        let _ = write!(listed, "{separator}{left_out} more");
    }
    listed
}
