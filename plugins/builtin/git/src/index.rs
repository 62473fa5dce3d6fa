//! The index, which holds what is staged.

use std::collections::BTreeMap;

use common::disk::OpenFile;
use common::show::Attempt;
use filetime::FileTime;
use gix_hash::Kind::Sha1;
use gix_hash::ObjectId;
use gix_index::entry::{Flags, Stage};
use gix_index::{Entry, State};
use gix_object::bstr::BStr;
use toolcell_sdk::prelude::*;

use crate::changes::{self, Change, Changes, Version};
use crate::layout::Layout;
use crate::objects::Objects;

const MAX_BYTES: usize = 100 << 20;

pub struct Index(pub State);

pub fn version_of(entry: &Entry) -> Option<Version> {
    // `git add -N` stages only the name.
    let mode = entry
        .mode
        .to_tree_entry_mode()
        .filter(|_| !entry.flags.contains(Flags::INTENT_TO_ADD));
    mode.map(|mode| Version::stored(mode, entry.id))
}

impl Index {
    pub fn read(layout: &Layout) -> Result<Self> {
        let path = layout.own.join("index");
        let Some(file) = OpenFile::open_if_there(&path).attempt("read", &path)? else {
            return Ok(Self(State::new(Sha1)));
        };
        let written = file
            .stat()?
            .data_modification_timestamp
            .context("the index has no time")?;
        let written = FileTime::from_unix_time(written.seconds as i64, written.nanoseconds);
        let bytes = file.read_all(MAX_BYTES).attempt("read", &path)?;
        let (state, _) = State::from_bytes(&bytes, written, Sha1, Default::default())
            .context("the index is damaged")?;
        if state.link().is_some() {
            bail!("a split index cannot be read; `git update-index --no-split-index` joins it");
        }
        if state.is_sparse() {
            bail!(
                "a sparse index cannot be read; `git sparse-checkout reapply --no-sparse-index` fills it in"
            );
        }
        Ok(Self(state))
    }

    /// One entry for each path. For a file with a conflict, that is our side.
    pub fn files(&self) -> impl Iterator<Item = (&BStr, &Entry)> {
        let entries = self.0.entries().iter();
        let ours =
            entries.filter(|entry| matches!(entry.stage(), Stage::Unconflicted | Stage::Ours));
        ours.map(|entry| (entry.path(&self.0), entry))
    }

    /// The two letters that `git status` has for each file with a conflict.
    pub fn conflicts(&self) -> BTreeMap<&BStr, &'static str> {
        const BY_STAGES: [&str; 8] = ["", "DD", "AU", "UD", "UA", "DU", "AA", "UU"];
        let mut stages = BTreeMap::<_, usize>::new();
        for entry in self
            .0
            .entries()
            .iter()
            .filter(|entry| entry.stage_raw() > 0)
        {
            *stages.entry(entry.path(&self.0)).or_default() |= 1 << (entry.stage_raw() - 1);
        }
        stages
            .into_iter()
            .map(|(path, stages)| (path, BY_STAGES[stages]))
            .collect()
    }

    /// How the index differs from `tree`.
    pub fn changes_since(&self, objects: &Objects, tree: ObjectId) -> Result<Changes> {
        // git notes the tree that the index would make, until something is staged.
        if (self.0.tree()).is_some_and(|noted| noted.num_entries.is_some() && noted.id == tree) {
            return Ok(Changes::new());
        }
        let removal = changes::between_trees(objects, &tree, &ObjectId::empty_tree(Sha1))?;
        let addition = self
            .files()
            .map(|(path, entry)| (path.to_owned(), Change::new(None, version_of(entry))));
        Ok(changes::combined(removal, addition.collect()))
    }
}
