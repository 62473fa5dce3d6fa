//! Decides whose contents may be shown.
//!
//! A path that the call may not read is closed in every commit. For a denied or protected one that is not enough, since the
//! same text may be in the history under another name. So every name that it was renamed to or from is closed too, and so
//! is every exact copy of it.

use std::collections::{HashMap, HashSet};

use gix_hash::ObjectId;
use gix_object::bstr::{BStr, BString};
use toolcell_sdk::files::Standing;
use toolcell_sdk::prelude::*;

use crate::changes::{self, Changes, Version};
use crate::history::{Commit, Walk};
use crate::renames::{self, File, MAX_PAIRS};
use crate::repository::Repository;

/// How many of the newest commits are searched for renames. Each call that shows contents pays for this.
const SEARCHED_COMMITS: usize = 10_000;

pub struct Secrecy<'a> {
    repository: &'a Repository,
    standings: HashMap<BString, Standing>,
    closed_contents: HashSet<ObjectId>,
    /// The changes of each commit that both deletes and adds, and so may rename.
    steps: Vec<Changes>,
}

impl<'a> Secrecy<'a> {
    /// Searches the history of every ref, and that of the `commits` about to be shown. `shown` are their changes.
    pub fn learn(
        repository: &'a Repository,
        commits: &[ObjectId],
        shown: &[&Changes],
    ) -> Result<Self> {
        let mut secrecy = Self {
            repository,
            standings: HashMap::new(),
            closed_contents: HashSet::new(),
            steps: Vec::new(),
        };
        shown
            .iter()
            .for_each(|changes| secrecy.note(Changes::clone(changes)));
        let objects = &repository.objects;
        let mut walk = Walk::default();
        walk.add(objects, commits)?;
        let head = repository.head()?.map(|head| head.id);
        let tips = repository.refs.all()?.into_values();
        for id in tips.chain(head).chain(repository.refs.stashes()?) {
            // git too passes over a ref whose object is gone.
            if let Ok(Some(tip)) = Commit::peel(objects, id) {
                walk.add(objects, &[tip.id])?;
            }
        }
        for _ in 0..SEARCHED_COMMITS {
            let Some(commit) = walk.pop() else { break };
            walk.add(objects, &commit.parents)?;
            // A merge may rename a file of any of its parents.
            let mut earlier_trees = vec![commit.tree_before(objects)?];
            for parent in commit.parents.iter().skip(1) {
                earlier_trees.push(Commit::read(objects, parent)?.tree);
            }
            for earlier in earlier_trees {
                secrecy.note(changes::between_trees(objects, &earlier, &commit.tree)?);
            }
        }
        secrecy.follow_renames();
        Ok(secrecy)
    }

    fn standing(&mut self, path: &BStr) -> Standing {
        let known = self.standings.get(path).copied();
        known.unwrap_or_else(|| {
            *self
                .standings
                .entry(path.to_owned())
                .or_insert(self.repository.layout.standing(path))
        })
    }

    fn note(&mut self, mut changes: Changes) {
        for (path, change) in &changes {
            if self.standing(path.as_ref()) == Standing::Closed {
                let versions = change.old.into_iter().chain(change.new);
                self.closed_contents
                    .extend(versions.filter(|it| it.has_contents()).map(|it| it.id));
            }
        }
        if renames::candidates(&changes)
            .iter()
            .all(|side| !side.is_empty())
        {
            changes.retain(|_, change| change.old.is_none() || change.new.is_none());
            self.steps.push(changes);
        }
    }

    /// Closes the other name of each rename of a closed file, until that closes no more.
    fn follow_renames(&mut self) {
        let steps = std::mem::take(&mut self.steps);
        let mut followed = HashSet::new();
        loop {
            let earlier = followed.len();
            for (step, changes) in steps.iter().enumerate() {
                let [deleted, added] = renames::candidates(changes);
                for (ours, theirs) in [(&deleted, &added), (&added, &deleted)] {
                    let mut closed = ours.clone();
                    closed.retain(|(path, _)| {
                        self.standing(path) == Standing::Closed && followed.insert((step, *path))
                    });
                    self.close_those_alike(&closed, theirs);
                }
            }
            if followed.len() == earlier {
                return;
            }
        }
    }

    fn close_those_alike(&mut self, closed: &[File<'_>], others: &[File<'_>]) {
        let mut open = others.to_vec();
        open.retain(|(path, _)| !closed.is_empty() && self.standing(path) != Standing::Closed);
        // If they are too many to compare, or a partial clone lacks one, then any of them may be the other name.
        if closed.len().saturating_mul(open.len()) <= MAX_PAIRS
            && let Ok(pairs) = renames::alike(self.repository, closed, &open)
        {
            open = pairs.into_iter().map(|(.., at)| open[at]).collect();
        }
        for (path, version) in open {
            self.standings.insert(path.to_owned(), Standing::Closed);
            self.closed_contents.insert(version.id);
        }
    }

    /// Whether all of these `versions` of the file at `path` may be shown.
    pub fn allows(&mut self, path: &BStr, versions: impl IntoIterator<Item = Version>) -> bool {
        self.repository.layout.note_read(path);
        self.standing(path) == Standing::Readable
            && (versions.into_iter()).all(|version| !self.closed_contents.contains(&version.id))
    }

    /// Fails unless this `version` of the file may be shown.
    pub fn require(&mut self, path: &BStr, version: Version) -> Result<()> {
        if !self.allows(path, [version]) {
            bail!("{} {WITHHELD}", self.repository.layout.shown(path));
        }
        Ok(())
    }
}

/// Follows the name of a file that the call may read, and whose contents are closed all the same.
pub const WITHHELD: &str = "is not shown, since a closed file has had its name or its contents";
