//! The two errors: [`Error`] for setting things up, and [`ToolError`] for one call.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A problem with configuration, a plugin or toolcell's own data. The text names the cause and the fix.
///
/// Two errors are equal if their texts are.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ProblemKind,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What an [`Error`] is about. A program tells errors apart by this, and never by their text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProblemKind {
    /// There is no `toolcell.toml` where one was looked for.
    NoProject,
    /// A configuration or a ceiling does not parse, or names something that cannot be granted.
    Configuration,
    /// The configuration asks for more than a ceiling allows.
    Ceiling,
    /// A person has to approve something first.
    Unapproved,
    /// A plugin differs from its entry in the lock file, or has none and may not be given one, or
    /// the lock file is damaged.
    Pin,
    /// A plugin could not be fetched, its source gave no whole component, or its signature does not hold.
    Source,
    /// A plugin does not compile, link or describe itself.
    Plugin,
    /// A file could not be read or written. [`std::error::Error::source`] gives the [`std::io::Error`].
    Io,
    /// A model's provider could not be used or refused a request, or a conversation cannot be
    /// continued.
    Model,
    /// A model's provider refused a request as too long. A shorter history may be accepted.
    ContextFull,
    /// A model's provider refused a request for an image in it. It may be accepted without that image.
    ImageRefused,
    /// Anything else.
    Other,
}

impl Error {
    /// An error with this text, of kind [`ProblemKind::Other`].
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ProblemKind::Other, message)
    }

    /// An error with this kind and text.
    pub fn of_kind(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            source: None,
        }
    }

    /// An error of kind [`ProblemKind::Io`], whose `message` already states the `cause`.
    #[doc(hidden)]
    pub fn io(message: impl Into<String>, cause: std::io::Error) -> Self {
        Self::of_kind(ProblemKind::Io, message).with_source(cause)
    }

    /// What the error is about.
    pub fn kind(&self) -> ProblemKind {
        self.kind
    }

    /// Puts what was being done in front of the text. The kind and the source stay.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self {
            message: format!("{context}: {}", self.message),
            ..self
        }
    }

    /// Gives the error this kind, unless it already has a more exact one than [`ProblemKind::Other`].
    #[must_use]
    pub fn or_kind(self, kind: ProblemKind) -> Self {
        if self.kind == ProblemKind::Other {
            Self { kind, ..self }
        } else {
            self
        }
    }

    /// Replaces the text. The kind and the source stay.
    #[doc(hidden)]
    #[must_use]
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }

    /// Keeps the error that caused this one. The text is left as it is, and should already state the cause.
    #[must_use]
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self {
            source: Some(Arc::new(source)),
            ..self
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

impl Eq for Error {}

// The source is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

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
    /// The error of a call that was turned away before it ran, and may succeed later.
    #[doc(hidden)]
    pub fn overloaded(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Overloaded, message).with_hint("nothing was run; try again shortly")
    }

    /// An error with no hint.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
        }
    }

    /// An error of kind `failed`.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message.to_string())
    }

    /// An error of kind `limit`, for the size that `key` sets.
    #[doc(hidden)]
    pub fn past_limit(what: &str, key: &str, bytes: u64) -> Self {
        let size = crate::text::size(bytes);
        Self::new(
            ErrorKind::Limit,
            format!("{what} than the {key} limit of {size}"),
        )
        .with_limit_hint(key)
    }

    /// An error of kind `limit`, for a limit that no setting raises.
    #[doc(hidden)]
    pub fn fixed_limit(what: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::Limit,
            format!("the call passed the limit of {what}"),
        )
    }

    /// Adds the hint that the user can raise `key` in a `limits` table.
    #[doc(hidden)]
    #[must_use]
    pub fn with_limit_hint(self, key: &str) -> Self {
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
