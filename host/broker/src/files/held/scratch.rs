//! The directory that holds one writing call's drafts.

use std::path::Path;
use std::{fs, io};

use super::claimed::Claimed;

/// A directory that has held more files than this stays large, so it is not used again.
const MAX_FILES_FOR_REUSE: usize = 32;

/// Dropping this removes the directory.
pub struct Scratch(Claimed);

impl Scratch {
    pub fn create(parent: &Path) -> io::Result<Self> {
        Claimed::create(parent).map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn is_in_place(&self) -> bool {
        self.0.is_in_place()
    }

    /// Deletes the drafts, and says whether another call can use the directory.
    pub fn empty(&mut self) -> bool {
        let Ok(mut entries) = self.path().read_dir() else {
            return false;
        };
        let remove = |entry: io::Result<fs::DirEntry>| fs::remove_file(entry?.path());
        let removed = entries
            .by_ref()
            .take(MAX_FILES_FOR_REUSE)
            .try_for_each(remove);
        removed.is_ok() && entries.next().is_none()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.remove();
    }
}
