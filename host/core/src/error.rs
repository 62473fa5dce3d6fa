use std::fmt;

use serde::{Deserialize, Serialize};

/// A problem with configuration, a plugin or toolcell's own data. The text names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

impl Error {
    /// An error with this text.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }

    /// Puts what was being done in front of the text.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self::new(format!("{context}: {}", self.message))
    }
}

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// No tool has that name.
    UnknownTool,
    /// The arguments do not match the tool's schema.
    InvalidArguments,
    /// The call was refused, or the tool failed because something was refused to it.
    Denied,
    /// The call ran out of time.
    Timeout,
    /// The call passed a limit other than time.
    Limit,
    /// The guest trapped, panicked or exited.
    Crashed,
    /// The tool returned an error, or could not be run.
    Failed,
    /// Something else changed what the call was changing.
    Conflict,
    /// Too many calls are waiting.
    Overloaded,
    /// The caller cancelled it.
    Cancelled,
    /// Whether the call's changes took effect is not known.
    Uncertain,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A failed call, in words that a model can act on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{kind}: {message}")]
#[non_exhaustive]
pub struct ToolError {
    /// The class of failure.
    pub kind: ErrorKind,
    /// What went wrong.
    pub message: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl ToolError {
    /// An error with no hint.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    /// An error of kind `failed`.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message.to_string())
    }

    /// An error of kind `limit`, for the size that `key` sets.
    #[doc(hidden)]
    pub fn past_limit(what: &str, key: &str, bytes: u64) -> Self {
        let size = bytesize::ByteSize(bytes).display().iec();
        Self::new(ErrorKind::Limit, format!("{what} than the {key} limit of {size}")).with_limit_hint(key)
    }

    pub(crate) fn with_limit_hint(self, key: &str) -> Self {
        self.with_hint(format!(
            "ask for less, or the user can raise `{key}` in a toolcell.toml: in the tool's or the plugin's \
             `limits` if they set it, otherwise under [limits]"
        ))
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl From<Error> for ToolError {
    fn from(error: Error) -> Self {
        Self::failed(error)
    }
}
