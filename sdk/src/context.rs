//! The call that is running.

use std::fmt::Display;
use std::path::PathBuf;

use serde::Deserialize;

use crate::host;

/// Reports how far the call has come. An empty message is left out.
pub fn progress(done: f64, total: Option<f64>, message: impl Display) {
    let message = message.to_string();
    host::progress(done, total, Some(message.as_str()).filter(|message| !message.is_empty()));
}

/// How much a line of the log matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Detail for the plugin's author.
    Debug,
    /// What the tool is doing.
    Info,
    /// Something that the tool worked around.
    Warn,
    /// Something that failed.
    Error,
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

/// What a call may reach. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Reach {
    /// The project's directory, where relative paths start.
    pub root: PathBuf,
    /// What it may read, including all that it may write.
    pub read: Vec<PathBuf>,
    /// What it may write.
    pub write: Vec<PathBuf>,
    /// The HTTP rules that hold.
    pub http: Vec<String>,
    /// The names of its environment variables.
    pub env: Vec<String>,
}

/// What this call may reach: the operator's grant, narrowed to the tool's needs.
pub fn reach() -> Reach {
    host::reach()
}
