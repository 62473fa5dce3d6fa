//! One rename of a commit, and how to take it back.
//!
//! A move records enough to recognise its file, so an undo never destroys what another program has
//! written since.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::writers;
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Stat, Tree};

/// One rename, and how to recognise what it moves.
#[derive(Serialize, Deserialize)]
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
    pub kind: MoveKind,
    /// The holding name of the old file that this one replaces.
    pub backup: Option<PathBuf>,
    pub inode: u64,
    /// How the file looked when the move was planned, or None for a directory.
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MoveKind {
    /// Moves an existing file or directory out of its place, to a holding name.
    Vacate,
    /// Moves a vacated file or directory from its holding name to its new place.
    Place,
    /// Moves a new file or directory from its holding name to its place.
    PlaceNew,
    /// Stands for what is in a deleted directory. It has no rename of its own, since it goes with that directory.
    Carried,
    /// Moves an existing file or directory straight to its new place. It is the only move of its commit.
    Direct,
}

/// A file's size, mode and modification time.
pub type Mark = (u64, u32, (i64, i64));

pub fn mark(stat: Stat) -> Option<Mark> {
    (stat.kind != Kind::Directory).then_some((stat.size, stat.mode, stat.modified))
}

impl Move {
    pub fn new(kind: MoveKind, from: PathBuf, to: PathBuf, stat: Stat) -> Self {
        Self {
            from,
            to,
            kind,
            backup: None,
            inode: stat.identity.1,
            mark: mark(stat),
        }
    }

    pub fn is_of_directory(&self) -> bool {
        self.mark.is_none()
    }

    /// The move's holding name, and the name that its file has or had in the project. None for a direct move.
    pub fn names(&self) -> Option<(&Path, &Path)> {
        match self.kind {
            MoveKind::Vacate | MoveKind::Carried => Some((&self.to, &self.from)),
            MoveKind::Place | MoveKind::PlaceNew => Some((&self.from, &self.to)),
            MoveKind::Direct => None,
        }
    }

    /// Whether `found` is the file that this move recorded, as it was then.
    pub fn is_of(&self, found: Stat) -> bool {
        found.identity.1 == self.inode && mark(found) == self.mark
    }

    /// Whether deleting what is at `path` could lose something other than what this move recorded. A directory may
    /// hold only the entries that are `expected`.
    pub fn is_disturbed_at(
        &self,
        path: &Path,
        expected: impl Fn(&Path) -> bool,
    ) -> io::Result<bool> {
        let found = disk::stat_if_there(path)?;
        found.map_or(Ok(false), |found| self.is_disturbed(path, found, expected))
    }

    /// The same, for what was just `found` at `path`.
    pub fn is_disturbed(
        &self,
        path: &Path,
        found: Stat,
        expected: impl Fn(&Path) -> bool,
    ) -> io::Result<bool> {
        match found.kind {
            _ if !self.is_of(found) => Ok(true),
            Kind::Directory => writers::has_other_entries(path, expected),
            Kind::File => {
                Ok(!writers::stat_at_rest(path, found).is_some_and(|now| self.is_of(now)))
            }
            Kind::Link | Kind::Special => Ok(false),
        }
    }

    /// Takes the rename back, if it was made. A file that has been edited since is kept, and a line
    /// that says so is returned. `replaced` is the move of the old file that this one replaced in a
    /// single step.
    pub fn undo(&self, replaced: Option<&Move>) -> io::Result<Option<String>> {
        // A direct move is the last step of its commit that can fail.
        if matches!(self.kind, MoveKind::Carried | MoveKind::Direct) {
            return Ok(None);
        }
        if let Some(replaced) = replaced
            && disk::stat_if_there(&self.from)?
                .is_some_and(|prepared| prepared.identity.1 != self.inode)
        {
            // The exchange was made, so the old file has the new one's holding name, and must not be swept away.
            disk::rename_new(&self.from, &replaced.to)?;
        }
        let there = disk::stat_if_there(&self.to)?;
        let back = disk::stat_if_there(&self.from)?;
        let Some(there) = there else { return Ok(None) };
        let from = self.from.display();
        let to = self.to.display();
        if self.kind == MoveKind::Vacate {
            // A file that is replaced in one step is given its holding name as a second one.
            if back.is_some_and(|back| back.identity == there.identity) {
                return Disk.remove_file(&self.to).map(|()| None);
            }
            return match disk::rename_new(&self.to, &self.from) {
                Err(error)
                    if disk::is_missing(&error) || error.kind() == io::ErrorKind::AlreadyExists =>
                {
                    Ok(Some(format!(
                        "what was at {from} before the call is now at {to}"
                    )))
                }
                renamed => renamed.map(|()| None),
            };
        }
        if back.is_some() {
            return Ok(None);
        }
        let is_edited = match self.kind {
            MoveKind::PlaceNew => self.is_disturbed_at(&self.to, |_| false)?,
            _ => !self.is_of(there),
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
