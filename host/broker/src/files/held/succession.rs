//! Tells a file that a tool saves from a new one that only takes an old one's name.
//!
//! A tool saves by removing the old file and putting a new one there, so the commit gives the new one the old one's mode.
//! When separate calls of a transaction do the two steps, the result has to be what they would leave one by one.

use std::io;
use std::path::{Path, PathBuf};

use super::overlay::{Draft, Node, Overlay};
use crate::files::disk;
use crate::files::tree::Kind;

impl Overlay {
    pub(super) fn note_handled(&mut self, path: Option<PathBuf>) {
        if let Some(handled) = self.handled.last_mut() {
            handled.extend(path);
        }
    }

    /// Lets a new file that has just come to `path` keep its mode, unless the running call has done both steps of a save.
    pub(super) fn keep_own_mode(&mut self, path: &Path) -> io::Result<()> {
        let Some(Node::File(Draft {
            file, origin: None, ..
        })) = self.nodes.get(path)
        else {
            return Ok(());
        };
        let Some(old) = (self.underneath(path)).filter(|old| self.was(old, Kind::File)) else {
            return Ok(());
        };
        let is_save =
            (self.handled.last()).is_some_and(|it| it.contains(file) && it.contains(&old));
        if is_save || self.modes.contains_key(path) {
            return Ok(());
        }
        let mode = disk::glance(file)?.mode;
        // A mode that is set shows in the diff, so one that stays the same is left alone.
        if self.first_seen(&old).map(|it| it.mode) != Some(mode) {
            self.modes.insert(path.to_owned(), mode & 0o777);
        }
        Ok(())
    }
}
