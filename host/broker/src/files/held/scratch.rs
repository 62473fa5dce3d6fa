//! One writing call's directory, which holds its drafts and its journal.
//!
//! The call keeps the directory locked, so one that is not locked belongs to a dead process. The
//! journal's file name says how far the commit has come: `applying`, and then `done` or `undone`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use toolcell_store::StateStore;

use super::journal::{Journal, VERSION};

const APPLYING: &str = "applying";
const DONE: &str = "done";
const UNDONE: &str = "undone";

/// A locked directory. Dropping this removes it, unless it still has a journal for a recovery to
/// act on.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Locks the directory at `path`. None if a live call has it locked, or if it is gone.
    pub fn claim(path: PathBuf) -> io::Result<Option<Self>> {
        let lock = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match lock.try_lock() {
            Ok(()) if lock.metadata()?.nlink() > 0 && path.exists() => {
                Ok(Some(Self { path, _lock: lock }))
            }
            Ok(()) | Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Stores the journal durably. A journal with no moves yet only names temporary files, so it is
    /// not synced.
    pub fn write(&self, journal: &mut Journal) -> io::Result<()> {
        journal.version = VERSION;
        let mut file = File::create(self.path.join("next"))?;
        file.write_all(&serde_json::to_vec(journal)?)?;
        if journal.moves.is_empty() {
            return fs::rename(self.path.join("next"), self.path.join(APPLYING));
        }
        file.sync_data()?;
        fs::rename(self.path.join("next"), self.path.join(APPLYING))?;
        self.path
            .ancestors()
            .take(2)
            .try_for_each(|directory| File::open(directory)?.sync_all())
    }

    /// Decides the commit. After this a recovery finishes it, and no longer undoes it.
    pub fn mark_done(&self) -> io::Result<()> {
        fs::rename(self.path.join(APPLYING), self.path.join(DONE))?;
        // The rename has decided it, whether or not it reaches the disk.
        let _ = File::open(&self.path).and_then(|directory| directory.sync_all());
        Ok(())
    }

    /// Clears up after a commit that stands. Returns a line for each thing that had to be kept.
    pub fn finish(&self, journal: &Journal, state: &StateStore) -> io::Result<Vec<String>> {
        let kept = journal.remove(&journal.discarded)?;
        if journal.with_state {
            state.forget_commit(&self.id()).map_err(io::Error::other)?;
        }
        fs::remove_file(self.path.join(DONE))?;
        Ok(kept)
    }

    /// Takes back every move that was made. Returns a line for each thing that could not be put
    /// back.
    pub fn undo(&self, journal: &Journal) -> io::Result<Vec<String>> {
        let replacements = journal.replacements();
        let unmoved = journal.unmoved()?;
        let mut kept = Vec::new();
        for step in journal
            .moves
            .iter()
            .rev()
            .filter(|step| !unmoved.contains(&step.from))
        {
            kept.extend(step.undo(replacements.get(step.to.as_path()).copied())?);
        }
        // Nothing is left to put back, so what fails from here on is only litter for the next recovery.
        let swept = fs::rename(self.path.join(APPLYING), self.path.join(UNDONE))
            .and_then(|()| self.sweep(journal));
        kept.extend(swept.unwrap_or_default());
        Ok(kept)
    }

    /// Deletes the new files of a commit that was undone, and then its journal.
    fn sweep(&self, journal: &Journal) -> io::Result<Vec<String>> {
        let kept = journal.remove(&journal.prepared)?;
        fs::remove_file(self.path.join(UNDONE))?;
        Ok(kept)
    }

    fn stage(&self) -> Option<&'static str> {
        [APPLYING, DONE, UNDONE]
            .into_iter()
            .find(|name| !matches!(self.path.join(name).try_exists(), Ok(false)))
    }

    /// Finishes or undoes the commit that a dead process left here. Returns what a person should
    /// know of that.
    pub fn recover(&self, state: &StateStore) -> io::Result<Vec<String>> {
        let Some(stage) = self.stage() else {
            return Ok(Vec::new());
        };
        let journal: Journal = serde_json::from_slice(&fs::read(self.path.join(stage))?)?;
        if !(1..=VERSION).contains(&journal.version) {
            return Err(io::Error::other(format!(
                "it has version {}; upgrade toolcell",
                journal.version
            )));
        }
        match stage {
            UNDONE => self.sweep(&journal),
            DONE => self.finish(&journal, state),
            _ if journal.with_state
                && state.has_commit(&self.id()).map_err(io::Error::other)? =>
            {
                self.mark_done().and_then(|()| self.finish(&journal, state))
            }
            _ => {
                let holdings = journal.prepared.iter().chain(&journal.discarded);
                let gone = holdings
                    .filter_map(|holding| holding.parent())
                    .find(|directory| !directory.exists());
                let mut kept = self.undo(&journal)?;
                kept.extend(gone.map(|gone| {
                    format!(
                        "{} is gone; if it was moved, it may hold half of the call's changes",
                        gone.display()
                    )
                }));
                Ok(kept
                    .iter()
                    .map(|line| format!("an interrupted call was undone, but {line}"))
                    .collect())
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.stage().is_none() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}
