//! Paths and errors, in words for a model.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::LazyLock;

use toolcell_sdk::Reach;
use toolcell_sdk::prelude::*;

/// Each call has an instance of its own, so the host is asked once.
pub fn reach() -> &'static Reach {
    static REACH: LazyLock<Reach> = LazyLock::new(toolcell_sdk::reach);
    &REACH
}

/// A path as a model is shown it, which is relative to the project if it lies inside.
pub fn path(path: &Path) -> String {
    one_line(&relative(path)).into_owned()
}

/// What goes in front of the paths below `directory`.
pub fn prefix(directory: &Path) -> String {
    match relative(directory).as_str() {
        "." => String::new(),
        shown => format!("{}/", shown.trim_end_matches('/')),
    }
}

fn relative(path: &Path) -> String {
    match path
        .strip_prefix(&reach().root)
        .unwrap_or(path)
        .to_string_lossy()
        .as_ref()
    {
        "" => ".".into(),
        shown => shown.into(),
    }
}

/// Quotes a name that could otherwise pass for several results. A program gets each name apart, and as it is.
pub fn one_line(name: &str) -> Cow<'_, str> {
    if name.contains(char::is_control) && !crate::is_for_program() {
        format!("{name:?}").into()
    } else {
        name.into()
    }
}

pub fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// A count with its noun, unless it is zero.
pub fn counted(number: usize, one: &str, many: &str) -> Option<String> {
    (number > 0).then(|| count(number as u64, one, many))
}

pub fn bytes(size: u64) -> String {
    count(size, "byte", "bytes")
}

pub fn amount(files: u64, size: u64) -> String {
    format!("{}, {}", count(files, "file", "files"), bytes(size))
}

pub fn reason(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "it does not exist".into(),
        ErrorKind::PermissionDenied => "permission denied".into(),
        ErrorKind::IsADirectory => "it is a directory".into(),
        ErrorKind::NotADirectory => "a file stands where a directory is needed".into(),
        _ => error.to_string(),
    }
}

pub trait Attempt<T> {
    /// Words a failure as "cannot VERB PATH: REASON".
    fn attempt(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Attempt<T> for io::Result<T> {
    fn attempt(self, verb: &str, subject: &Path) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => bail!("cannot {verb} {}: {}", path(subject), reason(&error)),
        }
    }
}
