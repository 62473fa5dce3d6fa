//! The error that a tool returns. Its message is what the model reads, so it includes the whole
//! chain of causes.

use std::fmt::{self, Display};

/// What a tool that can fail returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, in words for a model. `?` makes one from any error or string.
pub struct Error {
    message: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Other,
    InvalidArguments,
    Timeout,
    Denied,
    Status(u16),
}

impl Error {
    /// A failure of kind `failed`.
    pub fn msg(message: impl Display) -> Self {
        Self::new(Kind::Other, message)
    }

    pub(crate) fn new(kind: Kind, message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            kind,
        }
    }

    pub(crate) fn timed_out() -> Self {
        Self::new(Kind::Timeout, "the request timed out")
    }

    /// A failure of kind `invalid-arguments`: the caller should change what it sent.
    pub fn invalid_arguments(message: impl Display) -> Self {
        Self::new(Kind::InvalidArguments, message)
    }

    /// Whether its kind is `invalid-arguments`.
    pub fn is_invalid_arguments(&self) -> bool {
        self.kind == Kind::InvalidArguments
    }

    /// Puts what was being done in front of the message.
    pub fn context(self, context: impl Display) -> Self {
        Self {
            message: format!("{context}: {}", self.message),
            ..self
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `Error` cannot implement `std::error::Error` itself, because this conversion would then overlap
// with `From<T> for T`.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !message.ends_with(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self {
            message,
            kind: Kind::Other,
        }
    }
}

/// Adds words to a failed `Result`, or to a `None`.
pub trait Context<T>: Sized {
    /// Fails with `context` in front of the cause.
    fn context(self, context: impl Display) -> Result<T> {
        self.with_context(|| context)
    }

    /// As [`context`](Self::context), but makes the words only on failure.
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|error| error.into().context(context()))
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.ok_or_else(|| Error::msg(context()))
    }
}

/// Returns an [`Error`](crate::Error) with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($format:tt)+) => {
        return ::core::result::Result::Err($crate::Error::msg(::core::format_args!($($format)+)))
    };
}
