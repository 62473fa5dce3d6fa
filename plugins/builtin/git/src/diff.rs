//! `git_diff`.

use common::{TextPage, show};
use toolcell_sdk::prelude::*;

use crate::changes::{self, Changes};
use crate::history::{self, Commit};
use crate::index::Index;
use crate::layout::is_within;
use crate::patch::{Detail, Patch};
use crate::repository::Repository;
use crate::revisions::{self, Range};
use crate::worktree;

/// What is compared.
pub enum Sides {
    Commits(Commit, Commit),
    /// The index, with a commit or else with `HEAD`.
    Staged(Option<Commit>),
    /// The working tree, with a commit or else with the index.
    Worktree(Option<Commit>),
}

impl Sides {
    pub fn new(
        repository: &Repository,
        from: Option<&str>,
        to: Option<&str>,
        is_staged: bool,
    ) -> Result<Self> {
        let from = from
            .or(to.and(Some("HEAD")))
            .map(|from| Range::parse(repository, from));
        let to = to.map(|to| revisions::commit(repository, to));
        Ok(match (from.transpose()?, to.transpose()?, is_staged) {
            (None, _, true) => Self::Staged(None),
            (None, _, false) => Self::Worktree(None),
            (Some(Range::One(from)), None, true) => Self::Staged(Some(from)),
            (Some(Range::One(from)), None, false) => Self::Worktree(Some(from)),
            (Some(Range::One(from)), Some(to), false)
            | (Some(Range::Since(from, to)), None, false) => Self::Commits(from, to),
            (Some(Range::SinceParting(from, to)), None, false) => {
                let bases = history::merge_bases(&repository.objects, from.id, to.id)?;
                let base = bases.first().context("the two have no commit in common")?;
                Self::Commits(Commit::read(&repository.objects, base)?, to)
            }
            _ => {
                return Err(Error::invalid_arguments(
                    "give only one of `to`, `staged` and a range in `from`",
                ));
            }
        })
    }
}

pub fn show(
    repository: &Repository,
    sides: Sides,
    within: &[u8],
    detail: Detail,
    mut page: TextPage,
) -> Result<String> {
    let patch = match sides {
        Sides::Commits(from, to) => Patch {
            changes: changes::between_trees(&repository.objects, &from.tree, &to.tree)?,
            commits: vec![from.id, to.id],
            beside: Changes::new(),
        },
        Sides::Staged(from) => uncommitted(repository, from, true, within, &mut page)?,
        Sides::Worktree(from) => uncommitted(repository, from, false, within, &mut page)?,
    };
    patch.write(repository, within, detail, &mut page)?;
    page.finish("No differences.")
}

fn uncommitted(
    repository: &Repository,
    from: Option<Commit>,
    is_staged: bool,
    within: &[u8],
    page: &mut TextPage,
) -> Result<Patch> {
    let (index, objects) = (Index::read(&repository.layout)?, &repository.objects);
    let staged = repository.staged(&index)?;
    let mut changes = match &from {
        Some(from) => index.changes_since(objects, from.tree)?,
        None if is_staged => staged.clone(),
        None => Changes::new(),
    };
    let mut conflicts = index
        .conflicts()
        .into_keys()
        .filter(|path| is_within(path, within));
    if conflicts.next().is_some() {
        page.push_line(
            "[Some files have conflicts. For those, our side stands for what is staged.]",
        )?;
    }
    if !is_staged {
        let found = worktree::compare(repository, &index)?;
        let hidden = found
            .hidden
            .iter()
            .filter(|path| is_within(path, within))
            .count();
        if let Some(files) = show::counted(hidden, "tracked file is", "tracked files are") {
            page.push_line(format!(
                "[{files} closed to this plugin, and not compared.]"
            ))?;
        }
        found
            .gaps
            .iter()
            .try_for_each(|gap| page.push_line(format!("[{gap}]")))?;
        changes = changes::combined(changes, found.changes);
    }
    Ok(Patch {
        changes,
        commits: Vec::from_iter(from.map(|from| from.id)),
        beside: staged,
    })
}
