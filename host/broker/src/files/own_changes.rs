//! Keeps a conversation's record of shown files current through its own calls' changes, whichever tool makes them.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::ShownFiles;

use super::disk;
use super::tree::Stat;

/// What tells one version of a file from another.
fn version(stat: Stat) -> impl Hash {
    (stat.identity, stat.size, stat.modified, stat.changed)
}

/// The shown files that one call changes.
pub struct OwnChanges {
    /// None outside a conversation.
    pub(super) shown: Option<Arc<ShownFiles>>,
    paths: HashSet<PathBuf>,
    /// Where it moves files that were out of date.
    outdated: HashSet<PathBuf>,
    /// The file that the tool has last said it replaces. Once written, it counts as shown.
    pub(super) replacing: Option<PathBuf>,
    /// The file that the call has last opened for reading, as it was then.
    pub(super) last_read: Option<(PathBuf, Stat)>,
}

impl OwnChanges {
    pub(super) fn new(shown: Option<Arc<ShownFiles>>) -> Self {
        Self {
            shown,
            paths: HashSet::new(),
            outdated: HashSet::new(),
            replacing: None,
            last_read: None,
        }
    }

    /// Adds those of a later call in the same transaction.
    pub(super) fn extend(&mut self, later: Self) {
        self.paths.extend(later.paths);
        self.outdated.extend(later.outdated);
    }

    /// Notes that `path` is about to change. A file that was out of date stays so, since editing one part of it does
    /// not show the others.
    pub(super) fn note(&mut self, path: &Path) {
        let Some(shown) = &self.shown else { return };
        // Most files were never shown, and those need no look at the disk.
        let was_shown = shown.is_current(path, ()).is_some();
        if self.replacing.as_deref() == Some(path) || (was_shown && !self.is_outdated(path)) {
            self.paths.insert(path.to_owned());
        }
    }

    /// Notes that a file is about to move. Whether it is out of date goes with it.
    pub(super) fn note_move(&mut self, from: &Path, to: &Path) {
        let was_shown = |shown: &Arc<ShownFiles>| shown.is_current(from, ()).is_some();
        if !self.shown.as_ref().is_some_and(was_shown) {
            self.note(to);
        } else if self.is_outdated(from) {
            self.outdated.insert(to.to_owned());
        } else {
            self.paths.insert(to.to_owned());
        }
    }

    pub(super) fn is_outdated(&self, path: &Path) -> bool {
        let is_current =
            |shown: &Arc<ShownFiles>| shown.is_current(path, version(disk::glance(path).ok()?));
        !self.paths.contains(path) && self.shown.as_ref().and_then(is_current) == Some(false)
    }

    /// Takes the file for shown as it was when the call opened it, since a change after that may have come too late.
    pub(super) fn show_as_read(&self, path: &Path) {
        match (&self.shown, &self.last_read) {
            (Some(shown), Some((read, stat))) if read == path && !self.paths.contains(path) => {
                shown.note(path, version(*stat));
            }
            _ => self.show(path),
        }
    }

    fn show(&self, path: &Path) {
        if let Some(shown) = &self.shown
            && let Ok(stat) = disk::glance(path)
        {
            shown.note(path, version(stat));
        }
    }

    /// Takes the changed files as they now are on the disk for shown.
    pub(crate) fn have_taken_effect(&self) {
        self.paths.iter().for_each(|path| self.show(path));
        if let Some(shown) = &self.shown {
            // No file has the empty version.
            self.outdated.iter().for_each(|path| shown.note(path, ()));
        }
    }
}
