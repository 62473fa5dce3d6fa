//! Tells a file that a tool saves from a new one that only takes an old one's name.
//!
//! A tool saves by removing the old file and putting a new one there, so the commit gives the new one the old one's mode,
//! owner and attributes. When separate calls of a transaction do the two steps, the result has to be what they would leave
//! one by one.

use std::io;
use std::path::Path;

use super::overlay::{Draft, Node, Overlay, SaveSteps};
use crate::files::disk;
use crate::files::tree::Kind;

impl Overlay {
    /// Is told before what is at `path` is removed or moved away.
    pub(super) fn note_clearing(&mut self, path: &Path) {
        let Some(old) = self.underneath(path) else {
            return;
        };
        let stands_for_old = match self.nodes.get(path) {
            None => true,
            Some(Node::Existing(origin)) => *origin == old,
            Some(Node::File(draft)) => draft.is_save || draft.origin.as_ref() == Some(&old),
            Some(Node::Gone | Node::Directory(_)) => false,
        };
        if stands_for_old {
            self.save_steps.cleared.insert(old);
        }
    }

    /// Is told once a file has come to `path`. It is a save if the running call has taken both steps.
    pub(super) fn note_arrival(&mut self, path: &Path) -> io::Result<()> {
        let Some(Node::File(draft @ Draft { origin: None, .. })) = self.nodes.get(path) else {
            return Ok(());
        };
        let mut draft = draft.clone();
        let old = (self.underneath(path)).filter(|old| self.was(old, Kind::File));
        let SaveSteps { drafts, cleared } = &self.save_steps;
        draft.is_save =
            drafts.contains(&draft.file) && old.as_ref().is_some_and(|old| cleared.contains(old));
        if let Some(old) = old.filter(|_| !draft.is_save && !self.modes.contains_key(path)) {
            // A mode that is set shows in the diff, where a person can see that a private file no longer is.
            let mode = disk::glance(&draft.file)?.mode;
            if self.first_seen(&old).map(|it| it.mode) != Some(mode) {
                self.modes.insert(path.to_owned(), mode & 0o777);
            }
        }
        self.nodes.insert(path.to_owned(), Node::File(draft));
        Ok(())
    }
}
