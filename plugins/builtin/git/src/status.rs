//! `git_status`. It shows no contents.

use std::collections::BTreeSet;

use common::{TextPage, show};
use gix_object::bstr::ByteSlice;
use toolcell_sdk::files::Standing;
use toolcell_sdk::prelude::*;

use crate::changes::Change;
use crate::history::{self, SHORT_ID};
use crate::index::Index;
use crate::repository::Repository;
use crate::{patch, renames, revisions, worktree};

pub fn show(repository: &Repository, mut page: TextPage) -> Result<String> {
    let layout = &repository.layout;
    let index = Index::read(layout)?;
    let found = worktree::compare(repository, &index)?;
    let mut conflicts = index.conflicts();
    conflicts.retain(|path, _| layout.standing(path) == Standing::Readable);
    let mut staged = repository.staged(&index)?;
    let hidden_staged = patch::drop_unreadable(repository, &mut staged);
    staged.retain(|path, _| !conflicts.contains_key(path.as_bstr()));
    renames::join(repository, &mut staged)?;

    page.push_line(format!("## {}", branch(repository)?))?;
    let changed = staged
        .keys()
        .chain(found.changes.keys())
        .map(|path| path.as_bstr());
    for path in BTreeSet::from_iter(changed.chain(conflicts.keys().copied())) {
        let changes = [staged.get(path), found.changes.get(path)];
        let letters = String::from_iter(changes.map(|change| change.map_or(' ', Change::letter)));
        let names = patch::names(repository, path, changes[0].unwrap_or(&Change::default()));
        page.push_line(format!(
            "{} {names}",
            conflicts.get(path).copied().unwrap_or(&letters)
        ))?;
    }
    for path in &found.untracked {
        page.push_line(format!("?? {}", layout.shown(path)))?;
    }
    if let Some(files) = show::counted(found.hidden.len(), "tracked file is", "tracked files are") {
        page.push_line(format!(
            "[{files} closed to this plugin, and not compared.]"
        ))?;
    }
    if let Some(files) = show::counted(hidden_staged, "staged file is", "staged files are") {
        page.push_line(format!("[{files} closed to this plugin, and left out.]"))?;
    }
    found
        .gaps
        .iter()
        .try_for_each(|gap| page.push_line(format!("[{gap}]")))?;
    page.finish("")
}

fn branch(repository: &Repository) -> Result<String> {
    let (name, head) = repository.refs.follow("HEAD")?;
    let branch = name.strip_prefix("refs/heads/");
    let (branch, head) = match (branch, head) {
        (Some(branch), Some(head)) => (branch, head),
        (Some(branch), None) => return Ok(format!("No commits yet on {branch}")),
        (None, Some(head)) => {
            return Ok(format!(
                "HEAD (no branch), at {}",
                head.to_hex_with_len(SHORT_ID)
            ));
        }
        (None, None) => bail!("the repository's HEAD is damaged"),
    };
    let (upstream, theirs) = match revisions::upstream(repository)? {
        Some((upstream, Some(theirs))) => (upstream, theirs),
        Some((upstream, None)) => return Ok(format!("{branch}...{upstream} [gone]")),
        None => return Ok(branch.into()),
    };
    let mut counts = Vec::new();
    for (word, tip, hidden) in [("ahead", head, theirs), ("behind", theirs, head)] {
        let count = history::only_in(&repository.objects, &[tip], &[hidden])?.len();
        counts.extend((count > 0).then(|| format!("{word} {count}")));
    }
    Ok(match counts.is_empty() {
        true => format!("{branch}...{upstream}"),
        false => format!("{branch}...{upstream} [{}]", counts.join(", ")),
    })
}
