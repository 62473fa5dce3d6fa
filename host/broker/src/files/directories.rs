//! Where each directory that the guest holds open is now.
//!
//! A handle is only a path, so that every use of it is checked under the directory's present name. The guest's
//! renames and removals are applied to those paths here.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

#[derive(Debug)]
pub struct OpenDirectory(Mutex<Option<PathBuf>>);

impl OpenDirectory {
    /// The directory's present path. None once it has been removed, even if another has taken its
    /// name.
    pub fn path(&self) -> Option<PathBuf> {
        self.0.lock().clone()
    }
}

#[derive(Default)]
pub struct OpenDirectories(Vec<Weak<OpenDirectory>>);

impl OpenDirectories {
    pub fn open(&mut self, path: PathBuf) -> Arc<OpenDirectory> {
        let directory = Arc::new(OpenDirectory(Mutex::new(Some(path))));
        self.0.retain(|open| open.strong_count() > 0);
        self.0.push(Arc::downgrade(&directory));
        directory
    }

    pub fn note_removed(&self, removed: &Path) {
        for directory in self.0.iter().filter_map(Weak::upgrade) {
            directory.0.lock().take_if(|path| path.starts_with(removed));
        }
    }

    pub fn note_renamed(&self, from: &Path, to: &Path) {
        if from == to {
            return;
        }
        self.note_removed(to);
        for directory in self.0.iter().filter_map(Weak::upgrade) {
            let mut path = directory.0.lock();
            if let Some(rest) = path.as_ref().and_then(|path| path.strip_prefix(from).ok()) {
                *path = Some(to.iter().chain(rest).collect());
            }
        }
    }
}
