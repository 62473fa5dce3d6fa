//! Reads a revision. It always names a commit, so no file can be reached by its id alone.

use gix_hash::{ObjectId, Prefix};
use toolcell_sdk::prelude::*;

use crate::history::Commit;
use crate::repository::Repository;

const NAMED_BRANCHES: usize = 20;

/// One commit, or two with dots between them.
pub enum Range {
    One(Commit),
    /// `a..b`
    Since(Commit, Commit),
    /// `a...b`
    SinceParting(Commit, Commit),
}

impl Range {
    pub fn parse(repository: &Repository, text: &str) -> Result<Self> {
        let side = |text: &str| {
            commit(
                repository,
                if text.trim().is_empty() { "HEAD" } else { text },
            )
        };
        Ok(match (text.split_once("..."), text.split_once("..")) {
            (Some((left, right)), _) => Self::SinceParting(side(left)?, side(right)?),
            (_, Some((left, right))) => Self::Since(side(left)?, side(right)?),
            _ => Self::One(side(text)?),
        })
    }
}

/// A name or an id, and then any number of `~N` and `^N`.
pub fn commit(repository: &Repository, revision: &str) -> Result<Commit> {
    let text = revision.trim().replace("^{commit}", "").replace("^{}", "");
    let (name, mut steps) = text.split_at(text.find(['~', '^']).unwrap_or(text.len()));
    let mut commit = named(repository, name)?;
    while let Some(rest) = steps.get(1..) {
        let (digits, next) = rest.split_at(rest.find(['~', '^']).unwrap_or(rest.len()));
        let number = if digits.is_empty() {
            Ok(1)
        } else {
            digits.parse::<usize>()
        };
        let number = number.map_err(|_| unknown(repository, revision))?;
        let (times, parent) = match steps.starts_with('~') {
            true => (number, 0),
            false => (number.min(1), number.saturating_sub(1)),
        };
        for _ in 0..times {
            let Some(id) = commit.parents.get(parent) else {
                let is_shallow = repository.objects.is_end_of_shallow_clone(&commit.id);
                let why = if is_shallow {
                    "this shallow clone ends there"
                } else {
                    "it has no such parent"
                };
                bail!("{revision} leads past {}: {why}", commit.id);
            };
            commit = Commit::read(&repository.objects, id)?;
        }
        steps = next;
    }
    Ok(commit)
}

fn named(repository: &Repository, name: &str) -> Result<Commit> {
    let stash = (name.strip_prefix("stash@{"))
        .and_then(|rest| rest.strip_suffix('}')?.parse::<usize>().ok());
    let ids = match name {
        _ if let Some(number) = stash => {
            Vec::from_iter(repository.refs.stashes()?.get(number).copied())
        }
        "@" => Vec::from_iter(repository.refs.find("HEAD")?),
        "@{u}" | "@{upstream}" => Vec::from_iter(upstream(repository)?.and_then(|(_, id)| id)),
        _ => match (repository.refs.find(name)?, Prefix::from_hex(name)) {
            (None, Ok(prefix)) => Vec::from_iter(repository.objects.with_prefix(prefix)),
            (found, _) => Vec::from_iter(found),
        },
    };
    let mut commits = Vec::new();
    for id in &ids {
        commits.extend(Commit::peel(&repository.objects, *id)?);
    }
    let problem = match commits.pop() {
        Some(commit) if commits.is_empty() => return Ok(commit),
        Some(_) => "is the start of several commits' ids; give more digits",
        None if ids.is_empty() => return Err(unknown(repository, name)),
        None => "is not a commit; a file is shown by a commit and its path",
    };
    Err(Error::invalid_arguments(format!("{name} {problem}")))
}

fn unknown(repository: &Repository, revision: &str) -> Error {
    let refs = repository.refs.all().unwrap_or_default();
    let branches = refs
        .keys()
        .filter_map(|name| name.strip_prefix("refs/heads/"));
    let branches = match Vec::from_iter(branches.take(NAMED_BRANCHES)).join(", ") {
        none if none.is_empty() => "No branch has a commit yet".into(),
        branches => format!("Branches include {branches}"),
    };
    Error::invalid_arguments(format!(
        "\"{revision:.200}\" is not a revision here; give HEAD, a branch, a tag or a commit's id, and perhaps ~N or ^N. {branches}"
    ))
}

/// The short name of the branch that the present one follows, and its commit unless that branch is gone.
pub fn upstream(repository: &Repository) -> Result<Option<(String, Option<ObjectId>)>> {
    let (head, _) = repository.refs.follow("HEAD")?;
    let setting = |key| {
        let branch = head.strip_prefix("refs/heads/")?;
        repository.settings.get(&format!("branch.{branch}.{key}"))
    };
    let (Some(remote), Some(followed)) = (setting("remote"), setting("merge")) else {
        return Ok(None);
    };
    let followed = followed.trim_start_matches("refs/heads/");
    let (place, name) = match remote {
        "." => ("heads", followed.to_owned()),
        remote => ("remotes", format!("{remote}/{followed}")),
    };
    let (_, id) = repository.refs.follow(&format!("refs/{place}/{name}"))?;
    Ok(Some((name, id)))
}
