//! The values that pass between the SDK and a host, whether the real one or the stand-in.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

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

/// What a call may reach. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Reach {
    /// The project's directory, where relative paths start.
    pub root: PathBuf,
    /// The paths that the call may read, including all that it may write.
    pub read: Vec<PathBuf>,
    /// The paths that the call may write.
    pub write: Vec<PathBuf>,
    /// Those of `read` that the plugin's grant lets its tools write, whether or not this one may.
    #[serde(default)]
    pub granted_write: Vec<PathBuf>,
    /// The HTTP rules that the call's requests must fit.
    pub http: Vec<String>,
    /// The names of the environment variables that the call may read.
    pub env: Vec<String>,
}

/// Who gets a call's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Caller {
    /// A model or a person, for whom a long result may come in pages.
    #[default]
    Model,
    /// Another tool, which would take a page for the whole.
    Program {
        /// The largest result that it can be given.
        most_bytes: u64,
    },
}

/// A tool that the plugin may call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Its whole name.
    pub name: String,
    /// What it does.
    pub description: String,
}

/// Why another tool's call failed. A tool that passes on its message ends with the same kind, if that is a refusal
/// or a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The kind, as in an outcome: `denied`, `failed`, `limit` and so on.
    pub kind: String,
    /// What went wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

impl Failure {
    /// A failure with no hint.
    pub fn new(kind: &str, message: impl fmt::Display) -> Self {
        Self {
            kind: kind.to_owned(),
            message: message.to_string(),
            hint: None,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// How much a deleted directory held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// Its files and links, at any depth.
    pub files: u64,
    /// Their size in all.
    pub bytes: u64,
}

/// What a read of a path would meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// The call may read it.
    Readable,
    /// It lies outside what the call may read.
    NotGranted,
    /// It is denied or protected.
    Closed,
}

/// An entry of a directory. A link is described itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its name, which may not be UTF-8.
    pub name: Vec<u8>,
    /// Its type and permissions, as `stat` gives them.
    pub mode: u32,
    /// Its size in bytes.
    pub size: u64,
    /// When its contents last changed, in nanoseconds since 1970.
    pub modified: i64,
    /// When its contents or its metadata last changed.
    pub changed: i64,
}

/// HTTP headers, as lower-case names and their values.
pub(crate) type Headers = Vec<(String, String)>;

/// One request, with no redirects.
pub(crate) struct Outgoing {
    pub method: String,
    pub url: url::Url,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub deadline: Option<std::time::Instant>,
}

/// A response whose body has not been read. Each host has its own type of body.
pub(crate) struct Incoming<Body> {
    pub status: u16,
    pub headers: Headers,
    pub body: Body,
}
