//! Lets a tool report on the running call, and ask what that call may reach.

use std::fmt::Display;

use crate::Error;
use crate::host::{self, Caller, Level, Reach};

/// Reports how far the call has come. An empty message is left out.
pub fn progress(done: f64, total: Option<f64>, message: impl Display) {
    let message = message.to_string();
    host::progress(
        done,
        total,
        Some(message.as_str()).filter(|message| !message.is_empty()),
    );
}

/// Writes a line to the caller's log.
pub fn log(level: Level, message: impl Display) {
    host::log(level, &message.to_string());
}

/// Logs a formatted line at [`Level::Debug`].
#[macro_export]
macro_rules! debug {
    ($($format:tt)+) => { $crate::log($crate::Level::Debug, ::core::format_args!($($format)+)) };
}

/// Logs a formatted line at [`Level::Info`].
#[macro_export]
macro_rules! info {
    ($($format:tt)+) => { $crate::log($crate::Level::Info, ::core::format_args!($($format)+)) };
}

/// Logs a formatted line at [`Level::Warn`].
#[macro_export]
macro_rules! warn {
    ($($format:tt)+) => { $crate::log($crate::Level::Warn, ::core::format_args!($($format)+)) };
}

/// Logs a formatted line at [`Level::Error`].
#[macro_export]
macro_rules! error {
    ($($format:tt)+) => { $crate::log($crate::Level::Error, ::core::format_args!($($format)+)) };
}

/// What this call may reach: the operator's grant, narrowed to the tool's needs.
pub fn reach() -> Reach {
    host::reach()
}

/// Who gets this call's result.
pub fn caller() -> Caller {
    host::caller()
}

/// The error for a result that a [`Caller::Program`] cannot be given whole. The call ends with the kind `limit`.
pub fn result_too_large() -> Error {
    host::result_too_large();
    Error::msg("the whole result is too large")
}

/// A result that is text for a model, and data for a program. Give the one that [`caller`] asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum ByCaller<T> {
    /// The result for a [`Caller::Model`].
    Model(String),
    /// The result for a [`Caller::Program`].
    Program(T),
}
