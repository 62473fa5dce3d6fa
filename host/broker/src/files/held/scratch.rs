//! One writing call's directory, which holds its drafts and what it writes down about its commit.
//!
//! Its owner keeps it locked, so one that is not locked belongs to a dead process. It begins under `drafts/`, where a
//! recovery only deletes leftovers. A commit of several steps moves it to `commits/`, and from then on its journal
//! counts. The journal's file name says how far the commit has come: `applying`, and then `done` or `undone`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolcell_policy::HOLDING_PREFIX;
use toolcell_store::{StateStore, files};

use super::journal::Journal;
use crate::files::disk::Disk;
use crate::files::tree::Tree;

/// The file whose last whole line names the commit's holding names. It is never synced, since nothing but tidiness
/// depends on it.
const NOTES: &str = "notes";
const APPLYING: &str = "applying";
const DONE: &str = "done";
const UNDONE: &str = "undone";
/// A directory that has held more files than this stays large, so it is not used again.
const MAX_FILES_FOR_REUSE: usize = 32;

/// A locked directory. Dropping this removes it, unless a recovery still has something to do.
pub struct Scratch {
    path: PathBuf,
    directory: File,
    /// Whether the directory is under `commits/`.
    is_journalled: bool,
    /// Whether the project may hold files that only this directory's notes or journal name.
    is_unsettled: bool,
    holding_count: u64,
    /// The notes, once this commit has made any.
    notes: Option<File>,
}

/// The stored journal in `directory`, if there is one, and how far its commit has come.
pub fn stored_journal(directory: &Path) -> io::Result<Option<(&'static str, Vec<u8>)>> {
    for stage in [APPLYING, DONE, UNDONE] {
        match fs::read(directory.join(stage)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            bytes => return Ok(Some((stage, bytes?))),
        }
    }
    Ok(None)
}

/// What a commit last noted in `directory`, if anything.
pub fn last_note(directory: &Path) -> io::Result<Option<Journal>> {
    let notes = match fs::read(directory.join(NOTES)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        notes => notes?,
    };
    let mut lines = notes.rsplit(|byte| *byte == b'\n');
    Ok(lines.find_map(|line| Journal::parse(line).ok()))
}

impl Scratch {
    /// Locks the directory at `path`. None if it is gone, or if someone else still has it locked after `patience`.
    pub fn claim(path: PathBuf, patience: Duration) -> io::Result<Option<Self>> {
        let directory = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        if !files::wait_for_lock(&directory, patience)? {
            return Ok(None);
        }
        let scratch = Self {
            path,
            directory,
            is_journalled: false,
            is_unsettled: true,
            holding_count: 0,
            notes: None,
        };
        Ok(scratch.is_in_place().then_some(scratch))
    }

    /// Makes a new one in `parent`.
    pub fn create(parent: &Path) -> io::Result<Self> {
        files::create_private_dir(parent).map_err(io::Error::other)?;
        loop {
            let mut names = tempfile::Builder::new();
            let path = names.prefix("").rand_bytes(16).tempdir_in(parent)?.keep();
            // Until it is locked, a recovery may take it for abandoned.
            if let Some(mut scratch) = Self::claim(path, Duration::ZERO)? {
                scratch.is_unsettled = false;
                return Ok(scratch);
            }
        }
    }

    /// Whether the path still leads to the locked directory, which it does not once toolcell's data has been replaced.
    pub fn is_in_place(&self) -> bool {
        files::is_at(&self.directory, &self.path)
    }

    /// Deletes the drafts, and says whether another call can use the directory.
    pub fn empty(&mut self) -> bool {
        self.notes = None;
        if self.is_unsettled || self.is_journalled {
            return false;
        }
        let Ok(mut entries) = self.path.read_dir() else {
            return false;
        };
        let remove = |entry: io::Result<fs::DirEntry>| fs::remove_file(entry?.path());
        let removed = entries
            .by_ref()
            .take(MAX_FILES_FOR_REUSE)
            .try_for_each(remove);
        removed.is_ok() && entries.next().is_none()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> String {
        let name = self.path.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// A holding name in `directory` that no commit has used.
    pub fn holding_name(&mut self, directory: &Path) -> PathBuf {
        self.holding_count += 1;
        let (id, count) = (self.id(), self.holding_count);
        directory.join(format!("{HOLDING_PREFIX}{id}-{count}"))
    }

    /// Writes down the holding names in `journal`, so that they are deleted even if this process is killed.
    pub fn note(&mut self, journal: &Journal) -> io::Result<()> {
        if journal.prepared.is_empty() && journal.discarded.is_empty() {
            return Ok(());
        }
        // The line break comes first, so that a note that was cut short cannot spoil this one.
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, journal)?;
        self.is_unsettled = true;
        let notes = match &mut self.notes {
            Some(notes) => notes,
            none => none.insert(File::create(self.path.join(NOTES))?),
        };
        notes.write_all(&line)
    }

    /// Stores the journal durably. It has no effect until [`Self::begin`], so this needs no lock on the project.
    pub fn store(&self, journal: &Journal) -> io::Result<()> {
        let mut file = File::create(self.path.join(APPLYING))?;
        file.write_all(&serde_json::to_vec(journal)?)?;
        file.sync_data()?;
        files::sync_directory(&self.directory)
    }

    /// Puts the stored journal in force. From here on a recovery undoes the commit.
    pub fn begin(&mut self, commits: &Path) -> io::Result<()> {
        files::create_private_dir(commits).map_err(io::Error::other)?;
        let path = commits.join(self.id());
        fs::rename(&self.path, &path)?;
        self.path = path;
        self.is_journalled = true;
        self.is_unsettled = true;
        files::sync_directory(&File::open(commits)?)
    }

    pub fn is_journalled(&self) -> bool {
        self.is_journalled
    }

    /// Decides a journalled commit. After this a recovery finishes it, and no longer undoes it.
    pub fn mark_done(&self) -> io::Result<()> {
        fs::rename(self.path.join(APPLYING), self.path.join(DONE))?;
        files::sync_directory(&self.directory).or_else(|error| {
            // A power cut could take this mark back, so the commit must not be acknowledged.
            match fs::rename(self.path.join(DONE), self.path.join(APPLYING)) {
                Ok(()) => Err(error),
                Err(_) => Ok(()),
            }
        })
    }

    /// Clears up after a commit that stands. Returns a line for each thing that had to be kept.
    pub fn finish(&mut self, journal: &Journal, state: &StateStore) -> io::Result<Vec<String>> {
        let kept = journal.remove(&journal.discarded)?;
        if journal.with_state {
            let project = journal.state_project.as_deref();
            let forgotten = state.forget_commit(project, &self.id());
            forgotten.map_err(io::Error::other)?;
        }
        self.is_unsettled = false;
        Ok(kept)
    }

    /// Takes back every move that was made. Returns a line for each thing that could not be put
    /// back.
    pub fn undo(&mut self, journal: &Journal) -> io::Result<Vec<String>> {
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
        // A power cut must not bring back what the caller is told has failed. The failure may be this disk's.
        for directory in journal.directories() {
            let _ = Disk.sync_dir(directory);
        }
        // Nothing is left to put back, so what fails from here on is only litter for the next recovery.
        if !self.is_journalled
            || fs::rename(self.path.join(APPLYING), self.path.join(UNDONE)).is_ok()
        {
            kept.extend(self.sweep(journal).unwrap_or_default());
        }
        Ok(kept)
    }

    /// Deletes the new files of a commit that was undone, or that never made a move.
    pub fn sweep(&mut self, journal: &Journal) -> io::Result<Vec<String>> {
        let kept = journal.remove(&journal.prepared)?;
        self.is_unsettled = false;
        Ok(kept)
    }

    /// Deletes the holding names that a dead process had noted here, under `drafts/`.
    pub fn remove_leftovers(&mut self) -> io::Result<Vec<String>> {
        let noted = last_note(&self.path)?;
        let kept = noted.map_or(Ok(Vec::new()), |noted| noted.remove_leftovers())?;
        self.is_unsettled = false;
        Ok(kept)
    }

    /// Finishes or undoes the commit that a dead process left here, under `commits/`. Returns what a person should
    /// know of that.
    pub fn recover(
        &mut self,
        journal: Option<&Journal>,
        state: &StateStore,
    ) -> io::Result<Vec<String>> {
        self.is_journalled = true;
        // Another recovery may have got further since the journal was read.
        let Some((journal, (stage, _))) = journal.zip(stored_journal(&self.path)?) else {
            self.is_unsettled = false;
            return Ok(Vec::new());
        };
        let was_stored = |id: &str| {
            let found = state.has_commit(journal.state_project.as_deref(), id);
            found.map_err(io::Error::other)
        };
        match stage {
            UNDONE => self.sweep(journal),
            DONE => self.finish(journal, state),
            _ if journal.with_state && was_stored(&self.id())? => {
                self.mark_done().and_then(|()| self.finish(journal, state))
            }
            _ => {
                let mut directories = journal.directories().into_iter();
                let gone = directories.find(|directory| !directory.exists());
                let mut kept = self.undo(journal)?;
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
        if !self.is_unsettled && self.is_in_place() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}
