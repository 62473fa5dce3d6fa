//! `git_log`. It shows no contents.

use common::ListPage;
use gix_hash::ObjectId;
use toolcell_sdk::ByCaller;
use toolcell_sdk::prelude::*;

use crate::changes::version_at;
use crate::history::{self, Commit, SHORT_ID, Walk, Words};
use crate::objects::Objects;
use crate::repository::Repository;
use crate::revisions::Range;

#[derive(Serialize, JsonSchema)]
pub struct Logged {
    id: String,
    date: String,
    author: String,
    subject: String,
    /// Whether a shallow clone ends here, and lacks the older commits.
    shallow_end: bool,
}

pub fn show(
    repository: &Repository,
    revision: Option<&str>,
    path: &[u8],
    mut page: ListPage<Logged>,
) -> Result<ByCaller<Vec<Logged>>> {
    let objects = &repository.objects;
    let (tips, hidden) = match revision
        .map(|text| Range::parse(repository, text))
        .transpose()?
    {
        None => (
            Vec::from_iter(repository.head()?.map(|head| head.id)),
            Vec::new(),
        ),
        Some(Range::One(tip)) => (vec![tip.id], Vec::new()),
        Some(Range::Since(from, to)) => (vec![to.id], vec![from.id]),
        Some(Range::SinceParting(one, other)) => (
            vec![one.id, other.id],
            history::merge_bases(objects, one.id, other.id)?,
        ),
    };
    let range = (!hidden.is_empty()).then(|| history::only_in(objects, &tips, &hidden));
    let range = range.transpose()?;
    let is_in_range = |id: &ObjectId| range.as_ref().is_none_or(|range| range.contains(id));
    let mut walk = Walk::default();
    walk.add(objects, &tips)?;
    while !page.is_full()
        && let Some(commit) = walk.pop()
    {
        if !is_in_range(&commit.id) {
            continue;
        }
        let is_relevant = |id: &ObjectId| is_in_range(id) || hidden.contains(id);
        if let Some(parents) = parents_if_unchanged(objects, &commit, path, is_relevant)? {
            walk.add(objects, parents)?;
            continue;
        }
        walk.add(objects, &commit.parents)?;
        let Words {
            date,
            name,
            subject,
            ..
        } = commit.words()?;
        let shallow_end = objects.is_end_of_shallow_clone(&commit.id);
        let end = if shallow_end {
            " [This shallow clone ends here.]"
        } else {
            ""
        };
        let line = format!(
            "{} {date} {name:.100}: {subject:.1000}{end}",
            commit.id.to_hex_with_len(SHORT_ID)
        );
        let logged = Logged {
            id: commit.id.to_string(),
            date,
            author: name,
            subject,
            shallow_end,
        };
        page.push(line, logged)?;
    }
    page.finish("No commits.")
}

/// Where the history of `path` goes on, if the commit did not change it. As git does, this follows only the side of a
/// merge that the merge took the path from, unless that side is not relevant to the range that is listed.
fn parents_if_unchanged<'a>(
    objects: &Objects,
    commit: &'a Commit,
    path: &[u8],
    is_relevant: impl Fn(&ObjectId) -> bool,
) -> Result<Option<&'a [ObjectId]>> {
    if path.is_empty() {
        return Ok(None);
    }
    let version = version_at(objects, commit.tree, path)?;
    let mut is_changed = commit.parents.is_empty() && version.is_some();
    for parent in &commit.parents {
        let is_same = version_at(objects, Commit::read(objects, parent)?.tree, path)? == version;
        if is_same && is_relevant(parent) {
            return Ok(Some(std::slice::from_ref(parent)));
        }
        is_changed |= !is_same;
    }
    Ok((!is_changed).then_some(&[]))
}
