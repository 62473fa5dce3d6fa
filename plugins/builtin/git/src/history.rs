//! Commits, and walks through them in git's order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use gix_hash::Kind::Sha1;
use gix_hash::{ObjectId, oid};
use gix_object::bstr::ByteSlice;
use gix_object::date::time::format::ISO8601;
use gix_object::{CommitRef, Kind, TagRefIter};
use gix_traverse::commit::Simple;
use gix_traverse::commit::simple::Sorting;
use toolcell_sdk::prelude::*;

use crate::objects::{Bytes, Objects};

/// How many digits of an id are shown. Twelve are unique even in Linux's repository.
pub const SHORT_ID: usize = 12;
const MAX_NESTED_TAGS: usize = 10;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    committed: i64,
    bytes: Bytes,
}

/// What a commit says, as text.
pub struct Words {
    pub name: String,
    pub email: String,
    /// When its author made it, in the author's own zone.
    pub date: String,
    pub subject: String,
    pub message: String,
}

impl Commit {
    pub fn read(objects: &Objects, id: &oid) -> Result<Self> {
        let bytes = objects.read_as(Kind::Commit, id)?;
        let commit = CommitRef::from_bytes(&bytes, Sha1)
            .with_context(|| format!("the commit {id} is damaged"))?;
        Ok(Self {
            id: id.to_owned(),
            tree: commit.tree(),
            parents: commit.parents().collect(),
            committed: commit
                .committer()
                .map_or(0, |committer| committer.seconds()),
            bytes: bytes.clone(),
        })
    }

    /// The commit that `id` is, or that its tag leads to. None if it leads to a file or a folder.
    pub fn peel(objects: &Objects, mut id: ObjectId) -> Result<Option<Self>> {
        for _ in 0..MAX_NESTED_TAGS {
            match objects.read(&id)? {
                (Kind::Commit, _) => return Self::read(objects, &id).map(Some),
                (Kind::Tag, Some(bytes)) => {
                    id = TagRefIter::from_bytes(&bytes, Sha1).target_id()?
                }
                _ => break,
            }
        }
        Ok(None)
    }

    /// The tree of its first parent, or the empty one.
    pub fn tree_before(&self, objects: &Objects) -> Result<ObjectId> {
        let parent = self
            .parents
            .first()
            .map(|parent| Self::read(objects, parent));
        Ok(parent
            .transpose()?
            .map_or(ObjectId::empty_tree(Sha1), |parent| parent.tree))
    }

    pub fn words(&self) -> Result<Words> {
        let commit = CommitRef::from_bytes(&self.bytes, Sha1)?;
        let author = commit.author()?.trim();
        let on_one_line = |text: &[u8]| text.to_str_lossy().replace(char::is_control, " ");
        Ok(Words {
            name: on_one_line(author.name),
            email: on_one_line(author.email),
            date: author.time().unwrap_or_default().format_or_unix(ISO8601),
            subject: on_one_line(&commit.message().summary()),
            message: commit.message.to_str_lossy().into_owned(),
        })
    }
}

/// Gives the newest of the commits that it has been given, each only once.
#[derive(Default)]
pub struct Walk {
    /// Of two commits with one time, the one that was added first comes first.
    queue: BinaryHeap<(i64, Reverse<usize>, Commit)>,
    seen: HashSet<ObjectId>,
}

impl Walk {
    pub fn add(&mut self, objects: &Objects, ids: &[ObjectId]) -> Result<()> {
        for id in ids {
            if self.seen.insert(*id) {
                let commit = Commit::read(objects, id)?;
                self.queue
                    .push((commit.committed, Reverse(self.seen.len()), commit));
            }
        }
        Ok(())
    }

    pub fn pop(&mut self) -> Option<Commit> {
        self.queue.pop().map(|(.., commit)| commit)
    }
}

/// The commits that `tips` have, and `hidden` have not.
pub fn only_in(
    objects: &Objects,
    tips: &[ObjectId],
    hidden: &[ObjectId],
) -> Result<HashSet<ObjectId>> {
    let walk = Simple::new(tips.iter().copied(), objects)
        .sorting(Sorting::ByCommitTime(Default::default()))?;
    walk.hide(hidden.iter().copied())?
        .map(|found| Ok(found?.id))
        .collect()
}

/// The newest commits that both have.
pub fn merge_bases(objects: &Objects, one: ObjectId, other: ObjectId) -> Result<Vec<ObjectId>> {
    let graph = &mut gix_revision::Graph::new(objects, None);
    let found = Vec::from_iter(
        gix_revision::merge_base(one, &[other], graph)?
            .into_iter()
            .flatten(),
    );
    // Among commits that were made in the same second, gitoxide may also give an ancestor of a true base.
    let mut bases = found.clone();
    for (older, newer) in found
        .iter()
        .flat_map(|older| found.iter().map(move |newer| (older, newer)))
    {
        if older != newer && gix_revision::merge_base::is_ancestor(*older, *newer, graph)? {
            bases.retain(|base| base != older);
        }
    }
    Ok(bases)
}
