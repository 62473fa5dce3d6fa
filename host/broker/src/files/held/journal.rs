//! The stored description of a commit. It has all that another process needs to finish or undo that
//! commit.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolcell_policy::HOLDING_PREFIX;

use super::moves::{Move, MoveKind};
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Tree};

/// The version of the stored format. A commit of version 2 may have stopped halfway through an
/// exchange. Version 3 adds `root`, `state_project` and carried moves.
const VERSION: u32 = 3;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    /// The project whose call this was.
    pub root: Option<PathBuf>,
    /// Whether the call also changes state. The commit then stands exactly if that state was
    /// stored.
    pub with_state: bool,
    /// The project in whose database that state is. None for the database that all projects once shared.
    pub state_project: Option<String>,
    /// The holding names of new files and directories, which are deleted if the commit is undone.
    pub prepared: Vec<PathBuf>,
    /// The holding names of what the call deletes or replaces, which are deleted once the commit
    /// stands. What is in a directory comes before it.
    pub discarded: Vec<PathBuf>,
    pub moves: Vec<Move>,
    /// The name of the history that takes what is discarded, and the call's id there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<(String, String)>,
}

/// Why stored bytes give no journal.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has version {0}; upgrade toolcell")]
    Newer(u32),
    #[error("{0}")]
    Damaged(String),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// Reads a stored journal and works out all that a recovery would, without touching the disk.
pub fn check_journal(bytes: &[u8]) -> Result<(), String> {
    let journal = Journal::parse(bytes).map_err(|error| error.to_string())?;
    drop((journal.replacements(), journal.directories()));
    Ok(())
}

/// Whether `path` is a holding name, or lies below one.
fn is_held(path: &Path) -> bool {
    let is_holding =
        |name: &OsStr| (name.as_encoded_bytes()).starts_with(HOLDING_PREFIX.as_bytes());
    is_plain(path) && path.iter().any(is_holding)
}

fn is_plain(path: &Path) -> bool {
    path.is_absolute() && !path.components().any(|part| part == Component::ParentDir)
}

impl Journal {
    pub fn new(root: &Path, state_project: Option<&str>) -> Self {
        Self {
            version: VERSION,
            root: Some(root.to_owned()),
            with_state: state_project.is_some(),
            state_project: state_project.map(str::to_owned),
            prepared: Vec::new(),
            discarded: Vec::new(),
            moves: Vec::new(),
            history: None,
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(bytes)?;
        if version > VERSION {
            return Err(Unreadable::Newer(version));
        }
        serde_json::from_slice::<Self>(bytes)?.checked()
    }

    /// Refuses a stored journal that would have a recovery delete anything but holding names.
    pub fn checked(self) -> Result<Self, Unreadable> {
        let is_sound = |step: &Move| {
            step.names()
                .is_some_and(|(holding, name)| is_held(holding) && is_plain(name))
        };
        let mut holdings = self.prepared.iter().chain(&self.discarded);
        let is_hex = |name: &str| name.bytes().all(|it| it.is_ascii_hexdigit());
        if self.version == 0
            || !(self.history.iter()).all(|(name, id)| is_hex(name) && is_hex(id))
            || !holdings.all(|path| is_held(path))
            || !self.moves.iter().all(is_sound)
        {
            return Err(Unreadable::Damaged("no commit writes what it holds".into()));
        }
        Ok(self)
    }

    /// Whether the commit gives an existing file or directory a new place.
    pub fn moves_existing(&self) -> bool {
        self.moves.iter().any(|step| step.kind == MoveKind::Place)
    }

    /// Whether one rename makes the whole commit. A crash then leaves all of it or none, with no journal.
    pub fn is_one_step(&self) -> bool {
        !self.with_state
            && (self.moves.len() <= 1 || (self.moves.len() == 2 && !self.replacements().is_empty()))
    }

    /// The directories whose entries the commit changes, but for those that it makes, moves or deletes.
    pub fn directories(&self) -> BTreeSet<&Path> {
        let mut names = Vec::new();
        for step in &self.moves {
            match step.names() {
                _ if step.kind == MoveKind::Carried => {}
                Some((holding, _)) => names.push(holding),
                None => names.extend([step.from.as_path(), step.to.as_path()]),
            }
        }
        names.into_iter().filter_map(Path::parent).collect()
    }

    /// What the commit and its recovery lock: the project first, and then those directories.
    pub fn places(&self) -> Vec<&Path> {
        let root = self.root.as_deref();
        root.into_iter().chain(self.directories()).collect()
    }

    /// The moves that take away what is deleted or replaced.
    pub fn discards(&self) -> impl Iterator<Item = &Move> {
        let discarded: HashSet<_> = self.discarded.iter().collect();
        self.moves
            .iter()
            .filter(move |step| discarded.contains(&step.to))
    }

    /// The discards that have a holding name of their own. Each is one old file or tree for the history.
    pub fn old_files(&self) -> impl Iterator<Item = &Move> {
        self.discards().filter(|step| step.kind == MoveKind::Vacate)
    }

    /// The moves of old files that a new file replaces in a single step, by the path that both
    /// have.
    pub fn replacements(&self) -> HashMap<&Path, &Move> {
        let new_files = self
            .moves
            .iter()
            .filter(|step| step.kind == MoveKind::PlaceNew && !step.is_of_directory());
        let taken: HashSet<_> = new_files.map(|step| &step.to).collect();
        if taken.is_empty() {
            return HashMap::new();
        }
        // A holding name in another directory means that the file's own directory moves too.
        let is_replaced = |step: &&Move| {
            !step.is_of_directory()
                && taken.contains(&step.from)
                && step.from.parent() == step.to.parent()
        };
        self.discards()
            .filter(is_replaced)
            .map(|step| (step.from.as_path(), step))
            .collect()
    }

    /// The holding names of files that were to be moved and are still in their old place. An undo
    /// skips them, since whatever is in their new place was not put there by this commit.
    pub fn unmoved(&self) -> io::Result<HashSet<&PathBuf>> {
        let places = self
            .moves
            .iter()
            .filter(|step| step.kind == MoveKind::Place);
        let holdings: HashSet<_> = places.clone().map(|step| &step.from).collect();
        // Another hard link to the same file may have been moved to that old place.
        let arrivals: HashSet<_> = places.map(|step| (&step.to, step.inode)).collect();
        let mut unmoved = HashSet::new();
        for step in self.moves.iter().filter(|step| holdings.contains(&step.to)) {
            let is_there = disk::stat_if_there(&step.from)?
                .is_some_and(|there| there.identity.1 == step.inode);
            if is_there && !arrivals.contains(&(&step.from, step.inode)) {
                unmoved.insert(&step.to);
            }
        }
        Ok(unmoved)
    }

    /// Deletes `holdings`, except for each that another program has written to. Returns a line for each that stays.
    pub fn remove(&self, holdings: &[PathBuf]) -> io::Result<Vec<String>> {
        let by_holding: HashMap<_, _> = (self.moves.iter())
            .filter_map(|step| Some((step.names()?.0.as_os_str(), step)))
            .collect();
        let mut kept = Vec::new();
        for holding in holdings {
            let step = by_holding.get(holding.as_os_str()).copied();
            kept.extend(remove(holding, step)?);
        }
        Ok(kept)
    }

    /// Deletes what is left under the holding names of a commit whose journal was not in force. That has made no move, or
    /// its only one. After an exchange the old file has the new one's name, so each file is known by what it is.
    pub fn remove_leftovers(&self) -> io::Result<Vec<String>> {
        if !self.is_one_step() {
            return self.remove(&self.prepared);
        }
        let mut kept = Vec::new();
        for holding in self.prepared.iter().chain(&self.discarded) {
            if let Some(found) = disk::stat_if_there(holding)? {
                let own = self.moves.iter().find(|step| step.is_of(found));
                kept.extend(remove(holding, own.or(self.moves.first()))?);
            }
        }
        Ok(kept)
    }
}

/// Deletes `holding`, unless it is no longer what `step` recorded. Returns a line if it has to stay.
fn remove(holding: &Path, step: Option<&Move>) -> io::Result<Option<String>> {
    let Some(found) = disk::stat_if_there(holding)? else {
        return Ok(None);
    };
    if let Some((step, (_, name))) = step.and_then(|step| Some((step, step.names()?))) {
        let is_disturbed = match step.kind {
            // The commit found no writer of this file once it was out of reach, and a tree can hold many.
            MoveKind::Carried if found.kind == Kind::File => !step.is_of(found),
            _ => step.is_disturbed(holding, found, |_| false)?,
        };
        if is_disturbed {
            let (name, holding) = (name.display(), holding.display());
            return Ok(Some(format!(
                "what another program wrote to {name} is in {holding}"
            )));
        }
    }
    let removed = match found.kind {
        Kind::Directory => Disk.remove_dir(holding),
        _ => Disk.remove_file(holding),
    };
    match removed {
        // Trying again would not help with these.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ResourceBusy
            ) =>
        {
            Ok(Some(format!(
                "{} is left for you to delete: {error}",
                holding.display()
            )))
        }
        removed => removed.map(|()| None),
    }
}
