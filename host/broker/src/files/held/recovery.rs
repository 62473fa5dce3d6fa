//! Hands out scratch directories, and settles the commits that dead processes have left in theirs.
//!
//! Commits and recoveries take one lock, so no two of them run at once under the same home.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use toolcell_core::Error;
use toolcell_store::{Home, StateStore, files};

use super::scratch::Scratch;

/// The directory that holds every writing call's scratch directory.
pub struct Journals {
    directory: PathBuf,
    pub(super) state: Arc<StateStore>,
}

impl Journals {
    pub fn new(home: &Home, state: Arc<StateStore>) -> Self {
        Self {
            directory: home.data.join("commits"),
            state,
        }
    }

    pub(super) fn scratch(&self) -> io::Result<Scratch> {
        files::create_private_dir(&self.directory).map_err(io::Error::other)?;
        loop {
            let path = tempfile::Builder::new()
                .prefix("")
                .rand_bytes(16)
                .tempdir_in(&self.directory)?
                .keep();
            // Until it is locked, a recovery may take it for abandoned.
            if let Some(scratch) = Scratch::claim(path)? {
                return Ok(scratch);
            }
        }
    }

    /// The lock under which commits are checked, applied and recovered.
    pub(super) fn lock(&self) -> Result<File, Error> {
        files::lock(&self.directory.with_extension("lock"))
    }

    /// Settles what dead processes have left, and returns what a person should know of that.
    pub fn recover(&self) -> Vec<String> {
        if !self
            .directory
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some())
        {
            return Vec::new();
        }
        self.lock().map_or_else(
            |error| vec![error.to_string()],
            |_lock| self.recover_locked(),
        )
    }

    pub(super) fn recover_locked(&self) -> Vec<String> {
        let paths = self
            .directory
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let recover = |path: PathBuf| {
            let recovered = Scratch::claim(path.clone())
                .and_then(|dead| dead.map_or(Ok(Vec::new()), |dead| dead.recover(&self.state)));
            recovered.unwrap_or_else(|error| {
                vec![format!(
                    "an interrupted call's changes may be half applied, as {} cannot be recovered: {error}",
                    path.display()
                )]
            })
        };
        paths.flat_map(recover).collect()
    }
}
