//! `git_blame`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use common::TextPage;
use gix_blame::{Options, Start};
use gix_diff::blob::{Algorithm, Pipeline, Platform, pipeline};
use gix_hash::Kind::Sha1;
use gix_hash::ObjectId;
use gix_object::bstr::{BStr, BString};
use gix_object::tree::EntryKind;
use gix_worktree::stack::State;
use toolcell_sdk::prelude::*;

use crate::changes::{Version, version_at};
use crate::history::{Commit, SHORT_ID, Words};
use crate::index::Index;
use crate::repository::Repository;
use crate::{renames, revisions, show};

pub fn show(
    repository: &Repository,
    path: &BStr,
    revision: Option<&str>,
    mut page: TextPage,
) -> Result<String> {
    let Repository {
        layout, objects, ..
    } = repository;
    let commit = revisions::commit(repository, revision.unwrap_or("HEAD"))?;
    let is_on_disk = revision.is_none()
        && layout
            .on_disk(path)
            .symlink_metadata()
            .is_ok_and(|it| it.is_file());
    let version = if is_on_disk {
        let stored = version_at(objects, commit.tree, path)?.filter(|it| it.is_regular_file());
        let id = repository
            .cleaner
            .borrow_mut()
            .id(objects, path, stored.map(|it| it.id))?;
        Version {
            kind: EntryKind::Blob,
            id,
            is_on_disk,
        }
    } else {
        show::version_in(repository, &commit, path)?
    };
    if !version.is_regular_file() {
        return Err(Error::invalid_arguments(format!(
            "{} is not a file",
            layout.shown(path)
        )));
    }
    let text = show::shown_text(repository, &commit, path, version)?;
    let start = match is_on_disk {
        true => Start::Contents {
            first_suspect: commit.id,
            contents: repository
                .contents(path, version, version_at(objects, commit.tree, path)?)?
                .unwrap_or_default()
                .to_vec()
                .into(),
        },
        false => Start::Commit(commit.id),
    };
    let options = Options {
        diff_algorithm: Algorithm::Myers,
        rewrites: Some(Default::default()),
        ..Options::default()
    };
    let earlier_path = is_on_disk.then(|| name_before_staged_rename(repository, path));
    let earlier_path = earlier_path.transpose()?.flatten().unwrap_or(path.into());
    let blame = gix_blame::file(
        objects,
        start,
        None,
        &mut differ(),
        earlier_path.as_ref(),
        options,
    )?;

    let lines = Vec::from_iter(text.lines());
    let mut labels = HashMap::new();
    for entry in &blame.entries {
        let label = match labels.entry(entry.commit_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(label(repository, entry.commit_id)?),
        };
        for at in entry.range_in_blamed_file() {
            page.push_line(format!(
                "{label} {}) {}",
                at + 1,
                lines.get(at).unwrap_or(&"")
            ))?;
        }
    }
    page.finish("The file is empty.")
}

fn name_before_staged_rename(repository: &Repository, path: &BStr) -> Result<Option<BString>> {
    let mut staged = repository.staged(&Index::read(&repository.layout)?)?;
    renames::join(repository, &mut staged)?;
    Ok(staged.remove(path).and_then(|change| change.old_path))
}

fn label(repository: &Repository, id: ObjectId) -> Result<String> {
    let short = id.to_hex_with_len(SHORT_ID);
    if id.is_null() {
        return Ok(format!("{short} (Not committed yet"));
    }
    let Words { name, date, .. } = Commit::read(&repository.objects, &id)?.words()?;
    let is_end = repository.objects.is_end_of_shallow_clone(&id);
    Ok(format!(
        "{short} ({name:.100} {date:.10}{}",
        if is_end { " or before" } else { "" }
    ))
}

/// What compares two versions. It has no attributes and no drivers, so it reads no file and names no program.
fn differ() -> Platform {
    let filters = gix_filter::Pipeline::new(Default::default(), Sha1, Default::default());
    let pipeline = Pipeline::new(Default::default(), filters, Vec::new(), Default::default());
    let no_attributes = State::AttributesStack(Default::default());
    let stack = gix_worktree::Stack::new(
        "",
        no_attributes,
        Default::default(),
        Vec::new(),
        Vec::new(),
    );
    Platform::new(Default::default(), pipeline, pipeline::Mode::ToGit, stack)
}
