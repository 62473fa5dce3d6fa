//! What lets a commit be finished or undone by whoever comes next.
//!
//! Each writing call has a directory, which it keeps locked while it lives. The journal's name there says how far
//! the commit has come: `applying`, and then `done` or `undone`.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolcell_core::Error;
use toolcell_store::{Home, StateStore, files};

use super::writers;
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Stat, Tree};

/// Version 2 has the same fields as version 1, but its commit may have stopped halfway through an exchange.
/// A reader of version 1 would then delete the old file.
const VERSION: u32 = 2;
const APPLYING: &str = "applying";
const DONE: &str = "done";
const UNDONE: &str = "undone";

/// Every call's directory.
pub struct Journals {
    directory: PathBuf,
    pub(super) state: Arc<StateStore>,
}

/// One call's directory. Dropping it removes it, unless a commit in it is unsettled.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    /// Whether the transaction that stores the call's state decides the commit.
    pub with_state: bool,
    /// The holding names of new files and directories, which go if the commit is undone.
    pub prepared: Vec<PathBuf>,
    /// The holding names of what is deleted or replaced, which go once it is done.
    pub discarded: Vec<PathBuf>,
    pub moves: Vec<Move>,
}

/// One rename, and how to recognise what it moves.
#[derive(Serialize, Deserialize)]
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
    pub kind: MoveKind,
    /// The holding name of the file that this one succeeds.
    pub backup: Option<PathBuf>,
    inode: u64,
    /// None for a directory.
    mark: Option<Mark>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MoveKind {
    /// To a holding name.
    Vacate,
    /// From a holding name, of something that existed before.
    Place,
    /// From a holding name, of something new.
    PlaceNew,
}

/// A file's size, mode and modification time.
type Mark = (u64, u32, (i64, i64));

fn mark(stat: Stat) -> Option<Mark> {
    (stat.kind != Kind::Directory).then_some((stat.size, stat.mode, stat.modified))
}

impl Move {
    pub fn new(kind: MoveKind, from: PathBuf, to: PathBuf, stat: Stat) -> Self {
        Self { from, to, kind, backup: None, inode: stat.identity.1, mark: mark(stat) }
    }

    pub fn is_of_directory(&self) -> bool {
        self.mark.is_none()
    }

    /// Whether deleting what is at `path` could lose something other than what this move recorded.
    pub fn is_disturbed_at(&self, path: &Path) -> io::Result<bool> {
        // Writers are looked for first, so that one that finishes meanwhile shows in the size or time.
        let has_writer = writers::has_writer(path);
        let Some(now) = disk::stat_if_there(path)? else { return Ok(false) };
        let is_filled = now.kind == Kind::Directory && writers::has_entries(path)?;
        Ok(has_writer || is_filled || now.identity.1 != self.inode || mark(now) != self.mark)
    }

    /// Takes the rename back, if it was made. What has been edited since is kept, and reported.
    /// `replaced` is the move of the file whose name this one took in a single step.
    fn undo(&self, replaced: Option<&Move>) -> io::Result<Option<String>> {
        if let Some(replaced) = replaced
            && disk::stat_if_there(&self.from)?.is_some_and(|prepared| prepared.identity.1 != self.inode)
        {
            // The exchange was made, so the old file has the new one's holding name, and must not be swept away.
            disk::rename_new(&self.from, &replaced.to)?;
        }
        let (Some(there), back) = (disk::stat_if_there(&self.to)?, disk::stat_if_there(&self.from)?) else {
            return Ok(None);
        };
        let (from, to, is_ours) = (self.from.display(), self.to.display(), there.identity.1 == self.inode);
        if self.kind == MoveKind::Vacate {
            // A file that is replaced in one step is given its holding name as a second one.
            if back.is_some_and(|back| back.identity == there.identity) {
                return Disk.remove_file(&self.to).map(|()| None);
            }
            return match disk::rename_new(&self.to, &self.from) {
                Err(error) if disk::is_missing(&error) || error.kind() == io::ErrorKind::AlreadyExists => {
                    Ok(Some(format!("what was at {from} before the call is now at {to}")))
                }
                renamed => renamed.map(|()| None),
            };
        }
        if back.is_some() {
            return Ok(None);
        }
        let is_edited = match self.kind {
            MoveKind::PlaceNew => self.is_disturbed_at(&self.to)?,
            _ => !is_ours || mark(there) != self.mark,
        };
        if is_edited {
            return Ok(Some(format!("{to} has been edited since, and is kept")));
        }
        if let Some(backup) = &self.backup
            && disk::stat_if_there(backup)?.is_none()
        {
            return Ok(Some(format!(
                "{to} is kept as the call wrote it, since its old contents have been deleted"
            )));
        }
        // An exchange leaves no moment in which a program that appends would start a new file under the name.
        if let Some(replaced) = replaced
            && disk::stat_if_there(&replaced.to)?.is_some()
        {
            disk::rename_new(&replaced.to, &self.from)?;
            if disk::exchange(&self.from, &self.to)? {
                return Ok(None);
            }
            disk::rename_new(&self.from, &replaced.to)?;
        }
        disk::rename_new(&self.to, &self.from).map(|()| None)
    }
}

impl Journal {
    /// The moves that take away what is deleted or replaced.
    pub fn discards(&self) -> impl Iterator<Item = &Move> {
        let discarded: HashSet<_> = self.discarded.iter().collect();
        self.moves.iter().filter(move |step| step.kind == MoveKind::Vacate && discarded.contains(&step.to))
    }

    /// The discards whose name a new file takes in a single step, by that name.
    pub fn replacements(&self) -> HashMap<&Path, &Move> {
        let new_files =
            self.moves.iter().filter(|step| step.kind == MoveKind::PlaceNew && !step.is_of_directory());
        let taken: HashSet<_> = new_files.map(|step| &step.to).collect();
        // A holding name in another directory means that the file's own directory moves too.
        let is_replaced = |step: &&Move| {
            !step.is_of_directory() && taken.contains(&step.from) && step.from.parent() == step.to.parent()
        };
        self.discards().filter(is_replaced).map(|step| (step.from.as_path(), step)).collect()
    }

    /// The holding names of what was to be moved and is in its old place. Whatever is in its new one is not ours.
    fn unmoved(&self) -> io::Result<HashSet<&PathBuf>> {
        let places = self.moves.iter().filter(|step| step.kind == MoveKind::Place);
        let holdings: HashSet<_> = places.clone().map(|step| &step.from).collect();
        // Another hard link to the same file may have been moved to that old place.
        let arrivals: HashSet<_> = places.map(|step| (&step.to, step.inode)).collect();
        let mut unmoved = HashSet::new();
        for step in self.moves.iter().filter(|step| holdings.contains(&step.to)) {
            let is_there =
                disk::stat_if_there(&step.from)?.is_some_and(|there| there.identity.1 == step.inode);
            if is_there && !arrivals.contains(&(&step.from, step.inode)) {
                unmoved.insert(&step.to);
            }
        }
        Ok(unmoved)
    }

    /// Deletes `holdings`, except for each that another program has written to. Returns a line for each of those.
    fn remove(&self, holdings: &[PathBuf]) -> io::Result<Vec<String>> {
        let by_holding: HashMap<_, _> = (self.moves.iter())
            .map(|step| match step.kind {
                MoveKind::Vacate => (&step.to, (step, &step.from)),
                MoveKind::Place | MoveKind::PlaceNew => (&step.from, (step, &step.to)),
            })
            .collect();
        let mut kept = Vec::new();
        for holding in holdings {
            let Some(found) = disk::stat_if_there(holding)? else { continue };
            match by_holding.get(holding) {
                Some((step, name)) if step.is_disturbed_at(holding)? => kept.push(format!(
                    "what another program wrote to {} is in {}",
                    name.display(),
                    holding.display()
                )),
                _ if found.kind == Kind::Directory => Disk.remove_dir(holding)?,
                _ => Disk.remove_file(holding)?,
            }
        }
        Ok(kept)
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Stores the journal. One with no moves only names litter, and need not outlast a power cut.
    pub fn write(&self, journal: &mut Journal) -> io::Result<()> {
        journal.version = VERSION;
        let mut file = File::create(self.path.join("next"))?;
        file.write_all(&serde_json::to_vec(journal)?)?;
        if journal.moves.is_empty() {
            return fs::rename(self.path.join("next"), self.path.join(APPLYING));
        }
        file.sync_data()?;
        fs::rename(self.path.join("next"), self.path.join(APPLYING))?;
        self.path.ancestors().take(2).try_for_each(|directory| File::open(directory)?.sync_all())
    }

    /// From here on the commit stands.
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

    /// Returns a line for each thing that could not be put back.
    pub fn undo(&self, journal: &Journal) -> io::Result<Vec<String>> {
        let replacements = journal.replacements();
        let unmoved = journal.unmoved()?;
        let mut kept = Vec::new();
        for step in journal.moves.iter().rev().filter(|step| !unmoved.contains(&step.from)) {
            kept.extend(step.undo(replacements.get(step.to.as_path()).copied())?);
        }
        // Nothing is left to put back, so what fails from here on is only litter for the next recovery.
        let swept =
            fs::rename(self.path.join(APPLYING), self.path.join(UNDONE)).and_then(|()| self.sweep(journal));
        kept.extend(swept.unwrap_or_default());
        Ok(kept)
    }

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

    fn recover(&self, state: &StateStore) -> io::Result<Vec<String>> {
        let Some(stage) = self.stage() else { return Ok(Vec::new()) };
        let journal: Journal = serde_json::from_slice(&fs::read(self.path.join(stage))?)?;
        if !(1..=VERSION).contains(&journal.version) {
            return Err(io::Error::other(format!("it has version {}; upgrade toolcell", journal.version)));
        }
        match stage {
            UNDONE => self.sweep(&journal),
            DONE => self.finish(&journal, state),
            _ if journal.with_state && state.has_commit(&self.id()).map_err(io::Error::other)? => {
                self.mark_done().and_then(|()| self.finish(&journal, state))
            }
            _ => {
                let mut directories =
                    journal.prepared.iter().chain(&journal.discarded).filter_map(|holding| holding.parent());
                let gone = directories.find(|directory| !directory.exists());
                let mut kept = self.undo(&journal)?;
                kept.extend(gone.map(|gone| {
                    format!(
                        "{} is gone; if it was moved, it may hold half of the call's changes",
                        gone.display()
                    )
                }));
                Ok(kept.iter().map(|line| format!("an interrupted call was undone, but {line}")).collect())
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

impl Journals {
    pub fn new(home: &Home, state: Arc<StateStore>) -> Self {
        Self { directory: home.data.join("commits"), state }
    }

    pub(super) fn scratch(&self) -> io::Result<Scratch> {
        files::create_private_dir(&self.directory).map_err(io::Error::other)?;
        loop {
            let path = tempfile::Builder::new().prefix("").rand_bytes(16).tempdir_in(&self.directory)?.keep();
            // Until it is locked, a recovery may take it for abandoned.
            if let Some(scratch) = claim(path)? {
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
        if !self.directory.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Vec::new();
        }
        self.lock().map_or_else(|error| vec![error.to_string()], |_lock| self.recover_locked())
    }

    pub(super) fn recover_locked(&self) -> Vec<String> {
        let paths = self.directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let recover = |path: PathBuf| {
            let recovered = claim(path.clone())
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

/// None if its owner is alive, or it is gone.
fn claim(path: PathBuf) -> io::Result<Option<Scratch>> {
    let lock = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match lock.try_lock() {
        Ok(()) if lock.metadata()?.nlink() > 0 && path.exists() => Ok(Some(Scratch { path, _lock: lock })),
        Ok(()) | Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
