//! One change that a call made or would make, and how it is shown to a person.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

/// One thing that a call changed, or would change. Its text may be a plugin's, unescaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The kind of change.
    pub kind: ChangeKind,
    /// The real path. It is empty for [`ChangeKind::State`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// Where a moved file or directory was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Whether `path` is a directory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub directory: bool,
    /// In a preview: the hunks of a unified diff or, in square brackets, why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// In a preview: the digest of the new contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

/// What a [`Change`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// Makes a file or a directory.
    Create,
    /// Replaces a file's contents.
    Modify,
    /// Removes a file, a link or a directory.
    Delete,
    /// Moves a file, perhaps with new contents, or a directory with all that is in it.
    Move,
    /// Sets a file's or a directory's times.
    Touch,
    /// Replaces the plugin's state.
    State,
}

impl Change {
    /// A change with no details.
    pub fn new(kind: ChangeKind, path: impl Into<String>) -> Self {
        Self {
            kind,
            path: path.into(),
            from: None,
            directory: false,
            diff: None,
            digest: None,
        }
    }

    /// The change's real paths.
    #[doc(hidden)]
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.from.iter_mut().chain([&mut self.path])
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Shows the change to a person, with its text escaped. Each line of a file's text has a diff's
/// mark in front, so that none can pass for a heading.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind == ChangeKind::State {
            return writeln!(f, "change the plugin's state");
        }
        write!(f, "{}", self.kind)?;
        if let Some(from) = &self.from {
            write!(f, " {} ->", text::one_line(from))?;
        }
        writeln!(
            f,
            " {}{}",
            text::one_line(&self.path),
            if self.directory { "/" } else { "" }
        )?;
        // A carriage return stays visible, since adding or dropping one is a change.
        let mut lines = self
            .diff
            .iter()
            .flat_map(|diff| diff.split_terminator('\n'));
        lines.try_for_each(|line| writeln!(f, "{}", text::multi_line(line)))
    }
}
