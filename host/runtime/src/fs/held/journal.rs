//! What lets a commit be finished or undone by whoever comes next.
//!
//! Each writing call has a directory, which it keeps locked while it lives. The journal's name there says how far
//! the commit has come: `applying`, and then `done` or `undone`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use toolcell_core::Error;
use toolcell_store::{Home, StateStore, files};

use crate::fs::disk::{self, Disk};
use crate::fs::tree::{Kind, Stat, Tree};

const VERSION: u32 = 1;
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

    /// Takes the rename back, if it was made. What has been edited since is kept, and reported.
    fn undo(&self) -> io::Result<Option<String>> {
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
        let is_filled = || Disk.list(&self.to, &mut |_, _| Err(Errno::NOTEMPTY.into())).is_err();
        let is_edited = !is_ours
            || mark(there) != self.mark
            || (self.kind == MoveKind::PlaceNew && there.kind == Kind::Directory && is_filled());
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
        disk::rename_new(&self.to, &self.from).map(|()| None)
    }
}

fn remove_holdings(holdings: &[PathBuf]) -> io::Result<()> {
    holdings.iter().try_for_each(|holding| match disk::stat_if_there(holding)?.map(|stat| stat.kind) {
        Some(Kind::Directory) => Disk.remove_dir(holding),
        Some(_) => Disk.remove_file(holding),
        None => Ok(()),
    })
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

    pub fn finish(&self, journal: &Journal, state: &StateStore) -> io::Result<()> {
        remove_holdings(&journal.discarded)?;
        if journal.with_state {
            state.forget_commit(&self.id()).map_err(io::Error::other)?;
        }
        fs::remove_file(self.path.join(DONE))
    }

    /// Returns a line for each thing that could not be put back.
    pub fn undo(&self, journal: &Journal) -> io::Result<Vec<String>> {
        let kept = journal
            .moves
            .iter()
            .rev()
            .filter_map(|step| step.undo().transpose())
            .collect::<io::Result<_>>()?;
        // Nothing is left to put back, so what fails from here on is only litter for the next recovery.
        let _ =
            fs::rename(self.path.join(APPLYING), self.path.join(UNDONE)).and_then(|()| self.sweep(journal));
        Ok(kept)
    }

    fn sweep(&self, journal: &Journal) -> io::Result<()> {
        remove_holdings(&journal.prepared)?;
        fs::remove_file(self.path.join(UNDONE))
    }

    fn stage(&self) -> Option<&'static str> {
        [APPLYING, DONE, UNDONE]
            .into_iter()
            .find(|name| !matches!(self.path.join(name).try_exists(), Ok(false)))
    }

    fn recover(&self, state: &StateStore) -> io::Result<Vec<String>> {
        let Some(stage) = self.stage() else { return Ok(Vec::new()) };
        let journal: Journal = serde_json::from_slice(&fs::read(self.path.join(stage))?)?;
        if journal.version != VERSION {
            return Err(io::Error::other(format!("it has version {}; upgrade toolcell", journal.version)));
        }
        match stage {
            UNDONE => self.sweep(&journal)?,
            DONE => self.finish(&journal, state)?,
            _ if journal.with_state && state.has_commit(&self.id()).map_err(io::Error::other)? => {
                self.mark_done().and_then(|()| self.finish(&journal, state))?;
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
                return Ok(kept
                    .iter()
                    .map(|line| format!("an interrupted call was undone, but {line}"))
                    .collect());
            }
        }
        Ok(Vec::new())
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
