//! The stored description of a commit. It has all that another process needs to finish or undo that
//! commit.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::moves::{Move, MoveKind};
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Tree};

/// The version of the stored format. Version 2 has the same fields as version 1, but its commit may
/// have stopped halfway through an exchange. A reader of version 1 would then delete the old file.
pub const VERSION: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    pub version: u32,
    /// Whether the call also changes state. The commit then stands exactly if that state was
    /// stored.
    pub with_state: bool,
    /// The holding names of new files and directories, which are deleted if the commit is undone.
    pub prepared: Vec<PathBuf>,
    /// The holding names of what the call deletes or replaces, which are deleted once the commit
    /// stands.
    pub discarded: Vec<PathBuf>,
    pub moves: Vec<Move>,
}

impl Journal {
    /// The moves that take away what is deleted or replaced.
    pub fn discards(&self) -> impl Iterator<Item = &Move> {
        let discarded: HashSet<_> = self.discarded.iter().collect();
        self.moves
            .iter()
            .filter(move |step| step.kind == MoveKind::Vacate && discarded.contains(&step.to))
    }

    /// The moves of old files that a new file replaces in a single step, by the path that both
    /// have.
    pub fn replacements(&self) -> HashMap<&Path, &Move> {
        let new_files = self
            .moves
            .iter()
            .filter(|step| step.kind == MoveKind::PlaceNew && !step.is_of_directory());
        let taken: HashSet<_> = new_files.map(|step| &step.to).collect();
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

    /// Deletes `holdings`, except for each that another program has written to. Returns a line for each of those.
    pub fn remove(&self, holdings: &[PathBuf]) -> io::Result<Vec<String>> {
        let by_holding: HashMap<_, _> = (self.moves.iter())
            .map(|step| match step.kind {
                MoveKind::Vacate => (&step.to, (step, &step.from)),
                MoveKind::Place | MoveKind::PlaceNew => (&step.from, (step, &step.to)),
            })
            .collect();
        let mut kept = Vec::new();
        for holding in holdings {
            let Some(found) = disk::stat_if_there(holding)? else {
                continue;
            };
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
