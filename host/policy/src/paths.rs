//! What a list of `read` and `write` paths allows, and whether one list is within another.
//!
//! Grants, approvals and ceilings are all such lists, and all are judged here, so that the same two lines
//! mean the same in each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::access::is_within;
use crate::{Access, AtPath, ByPath, is_protected, path_covers};

/// One entry of `read` or `write`: a directory or a single file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PathEntry {
    pub access: Access,
    pub real: PathBuf,
    /// The protected name that the entry opens by naming it. That is `real` itself, or a link that leads there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifts: Option<PathBuf>,
}

impl AtPath for PathEntry {
    fn path(&self) -> &Path {
        &self.real
    }
}

impl PathEntry {
    /// Makes the entry for `real`. `aliases` are the names that the path had on its way through
    /// links.
    pub fn new(access: Access, real: PathBuf, aliases: &[PathBuf], root: &Path) -> Self {
        let mut names = std::iter::once(&real).chain(aliases.iter().rev());
        let lifts = names
            .find(|name| is_protected(name, shared_with(root, name), access))
            .cloned();
        Self {
            access,
            real,
            lifts,
        }
    }

    /// Whether a project may grant this entry with no approval, because it is inside `root` and
    /// lifts no protection.
    pub fn is_own(&self, root: &Path) -> bool {
        is_within(&self.real, root) && self.lifts.is_none()
    }

    /// Whether `other` lies at or below this entry, with no more access. It may still be protected
    /// there.
    pub fn contains(&self, other: &Self) -> bool {
        path_covers((self.access, &self.real), (other.access, &other.real))
    }

    /// Whether this entry allows `access` to `path`. Any of `reads` that lies inside the entry is
    /// read-only.
    pub fn opens<'a>(
        &self,
        path: &Path,
        access: Access,
        mut reads: impl Iterator<Item = &'a PathBuf>,
    ) -> bool {
        let shields = |read: &PathBuf| {
            is_within(path, read) && is_within(read, &self.real) && *read != self.real
        };
        path_covers((self.access, &self.real), (access, path))
            && !is_protected(path, &self.real, access)
            && !(access == Access::Write && reads.any(shields))
    }
}

/// The part of `path` in which protected names do not count, since a project may itself lie below one.
pub fn shared_with<'a>(root: &'a Path, path: &Path) -> &'a Path {
    if is_within(path, root) {
        root
    } else {
        Path::new("")
    }
}

/// The `read` and `write` lists of one table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PathList {
    /// The entries that are in force.
    pub entries: ByPath<PathEntry>,
    /// Every `read` path, in force or not. Each is read-only inside a `write` directory.
    pub reads: ByPath<PathBuf>,
}

impl FromIterator<PathEntry> for PathList {
    fn from_iter<I: IntoIterator<Item = PathEntry>>(entries: I) -> Self {
        let entries = ByPath::from_iter(entries);
        let reads = entries.iter().filter(|entry| entry.access == Access::Read);
        Self {
            reads: reads.map(|entry| entry.real.clone()).collect(),
            entries,
        }
    }
}

impl PathList {
    /// The first entry that allows `access` to `path`.
    pub fn opener(&self, path: &Path, access: Access) -> Option<&PathEntry> {
        let opens = |entry: &PathEntry| entry.opens(path, access, self.reads.above(path));
        self.entries.first_above(path, opens)
    }

    /// Whether this list allows all that `entry` does, in a table whose `read` paths are `reads`.
    pub fn covers(&self, entry: &PathEntry, reads: &ByPath<PathBuf>) -> bool {
        self.first_uncovered(entry, reads).is_none()
    }

    /// Whether this list allows all that `other` does.
    pub fn covers_all(&self, other: &Self) -> bool {
        // Most entries are in both lists, and to find those by hash keeps a long list quick to load.
        let ours: HashSet<_> = self.entries.iter().collect();
        let their_reads: HashSet<_> = other.reads.iter().collect();
        let shields_no_more = self.reads.iter().all(|read| their_reads.contains(read));
        other.entries.iter().all(|entry| {
            let is_same = ours.contains(entry) && (entry.access == Access::Read || shields_no_more);
            is_same || self.covers(entry, &other.reads)
        })
    }

    /// A path that `entry` opens and this list does not. `reads` are as for [`Self::covers`].
    pub fn first_uncovered<'a>(
        &'a self,
        entry: &'a PathEntry,
        reads: &ByPath<PathBuf>,
    ) -> Option<&'a Path> {
        let lifts_it = |ours: &PathEntry| ours.lifts.is_some() && ours.contains(entry);
        if let Some(name) = entry
            .lifts
            .as_ref()
            .filter(|_| !self.entries.above(&entry.real).any(lifts_it))
        {
            return Some(name);
        }
        // Going down from the top of `entry`, this list can begin to refuse only at one of its `read` paths.
        let mut edges = [&entry.real]
            .into_iter()
            .chain(self.reads.below(&entry.real))
            .map(PathBuf::as_path);
        edges.find(|path| {
            entry.opens(path, entry.access, reads.above(path))
                && self.opener(path, entry.access).is_none()
        })
    }
}
