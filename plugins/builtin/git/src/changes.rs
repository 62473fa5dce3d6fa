//! How two states of the files differ.

use std::collections::BTreeMap;

use gix_diff::tree::recorder::Change as Recorded;
use gix_diff::tree::{Recorder, State};
use gix_hash::Kind::Sha1;
use gix_hash::{ObjectId, oid};
use gix_object::bstr::{BString, ByteSlice};
use gix_object::tree::{EntryKind, EntryMode};
use gix_object::{Kind, TreeRefIter};
use toolcell_sdk::prelude::*;

use crate::objects::Objects;

/// What is at a path in a commit, in the index or in the working tree.
#[derive(Clone, Copy)]
pub struct Version {
    pub kind: EntryKind,
    pub id: ObjectId,
    /// Whether its contents are in the working tree, and not among the objects.
    pub is_on_disk: bool,
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.id) == (other.kind, other.id)
    }
}

impl Version {
    pub fn stored(mode: EntryMode, id: ObjectId) -> Self {
        Self {
            kind: mode.kind(),
            id,
            is_on_disk: false,
        }
    }

    pub fn is_regular_file(self) -> bool {
        matches!(self.kind, EntryKind::Blob | EntryKind::BlobExecutable)
    }

    /// Whether a rename could carry its contents. Empty files are all alike, and a submodule has none.
    pub fn has_contents(self) -> bool {
        self.kind != EntryKind::Commit && self.id != ObjectId::empty_blob(Sha1)
    }
}

#[derive(Clone, Default)]
pub struct Change {
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// The path that `old` had, if the file was renamed.
    pub old_path: Option<BString>,
}

impl Change {
    pub fn new(old: Option<Version>, new: Option<Version>) -> Self {
        Self {
            old,
            new,
            old_path: None,
        }
    }

    /// The letter that `git status` has for it.
    pub fn letter(&self) -> char {
        match (self.old, self.new) {
            _ if self.old_path.is_some() => 'R',
            (None, _) => 'A',
            (_, None) => 'D',
            (Some(old), Some(new))
                if old.kind == new.kind || (old.is_regular_file() && new.is_regular_file()) =>
            {
                'M'
            }
            _ => 'T',
        }
    }
}

/// The change at each path of a file. Folders have none of their own.
pub type Changes = BTreeMap<BString, Change>;

pub fn between_trees(objects: &Objects, old: &oid, new: &oid) -> Result<Changes> {
    let (old, new) = (
        objects.read_as(Kind::Tree, old)?,
        objects.read_as(Kind::Tree, new)?,
    );
    let [old, new] = [&old, &new].map(|bytes| TreeRefIter::from_bytes(bytes, Sha1));
    let mut recorder = Recorder::default();
    gix_diff::tree(old, new, State::default(), objects, &mut recorder)?;
    let file = |mode: EntryMode, id| mode.is_no_tree().then(|| Version::stored(mode, id));
    let mut changes = Changes::new();
    for record in recorder.records {
        let (path, old, new) = match record {
            Recorded::Addition {
                entry_mode,
                oid,
                path,
                ..
            } => (path, None, file(entry_mode, oid)),
            Recorded::Deletion {
                entry_mode,
                oid,
                path,
                ..
            } => (path, file(entry_mode, oid), None),
            Recorded::Modification {
                previous_entry_mode,
                previous_oid,
                entry_mode,
                oid,
                path,
            } => (
                path,
                file(previous_entry_mode, previous_oid),
                file(entry_mode, oid),
            ),
        };
        if old != new {
            changes.insert(path, Change::new(old, new));
        }
    }
    Ok(changes)
}

/// What the `later` changes and the `earlier` ones come to together.
pub fn combined(mut earlier: Changes, later: Changes) -> Changes {
    for (path, change) in later {
        let new = change.new;
        earlier.entry(path).or_insert(change).new = new;
    }
    earlier.retain(|_, change| change.old != change.new);
    earlier
}

/// What the tree has at `path`, which may be a folder.
pub fn version_at(objects: &Objects, tree: ObjectId, path: &[u8]) -> Result<Option<Version>> {
    let mut found = Version::stored(EntryKind::Tree.into(), tree);
    for name in path.split_str("/").filter(|name| !name.is_empty()) {
        if found.kind != EntryKind::Tree {
            return Ok(None);
        }
        let bytes = objects.read_as(Kind::Tree, &found.id)?;
        let mut entries = TreeRefIter::from_bytes(&bytes, Sha1);
        match entries
            .find(|entry| entry.as_ref().map_or(true, |entry| entry.filename == name))
            .transpose()?
        {
            Some(entry) => found = Version::stored(entry.mode, entry.oid.to_owned()),
            None => return Ok(None),
        }
    }
    Ok(Some(found))
}
