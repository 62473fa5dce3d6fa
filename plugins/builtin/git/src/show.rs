//! `git_show`.

use common::TextPage;
use gix_hash::Kind::Sha1;
use gix_object::bstr::{BStr, ByteSlice};
use gix_object::tree::EntryKind;
use gix_object::{Kind, TreeRefIter};
use toolcell_sdk::files::Standing;
use toolcell_sdk::prelude::*;

use crate::changes::{self, Version, version_at};
use crate::history::{Commit, SHORT_ID, Words};
use crate::index::Index;
use crate::patch::{Detail, Patch};
use crate::repository::Repository;
use crate::revisions;
use crate::secrecy::Secrecy;

pub fn show(
    repository: &Repository,
    revision: &str,
    path: Option<&str>,
    detail: Detail,
    mut page: TextPage,
) -> Result<String> {
    let layout = &repository.layout;
    // As for git, the path in `REVISION:PATH` starts at the top, unless it starts with a dot.
    let (revision, path) = match revision.split_once(':').filter(|_| path.is_none()) {
        Some((revision, path)) if path.starts_with("./") || path.starts_with("../") => {
            (revision, Some(path.to_owned()))
        }
        Some((revision, path)) => (
            revision,
            Some(layout.top.join(path).to_string_lossy().into_owned()),
        ),
        None => (revision, path.map(String::from)),
    };
    let commit = revisions::commit(repository, revision)?;
    let Some(path) = path else {
        write_commit(repository, &commit, detail, &mut page)?;
        return page.finish("");
    };
    let path = layout.path_of(Some(&path))?;
    let version = version_in(repository, &commit, path.as_ref())?;
    if version.kind == EntryKind::Tree {
        write_folder(repository, path.as_ref(), version, &mut page)?;
        return page.finish("The directory has nothing that this plugin may read.");
    }
    page.push(&shown_text(repository, &commit, path.as_ref(), version)?)?;
    page.finish("")
}

pub fn version_in(repository: &Repository, commit: &Commit, path: &BStr) -> Result<Version> {
    version_at(&repository.objects, commit.tree, path)?.with_context(|| {
        let commit = commit.id.to_hex_with_len(SHORT_ID);
        format!(
            "{} is not in the commit {commit}",
            repository.layout.shown(path)
        )
    })
}

/// The whole text of one file, if it may be shown. `commit` has it, or is the one that it was changed from.
pub fn shown_text(
    repository: &Repository,
    commit: &Commit,
    path: &BStr,
    version: Version,
) -> Result<String> {
    let objects = &repository.objects;
    // A rename may be only staged as yet, or have been made in a merge.
    let staged = repository.staged(&Index::read(&repository.layout)?)?;
    let own = changes::between_trees(objects, &commit.tree_before(objects)?, &commit.tree)?;
    Secrecy::learn(repository, &[commit.id], &[&own, &staged])?.require(path, version)?;
    match repository.text(path, version, version_at(objects, commit.tree, path)?)? {
        Ok(text) => Ok(text.to_str_lossy().into_owned()),
        Err(why) => bail!("{} {why}", repository.layout.shown(path)),
    }
}

fn write_commit(
    repository: &Repository,
    commit: &Commit,
    detail: Detail,
    page: &mut TextPage,
) -> Result<()> {
    let objects = &repository.objects;
    let Words {
        name,
        email,
        date,
        message,
        ..
    } = commit.words()?;
    page.push_line(format!("commit {}", commit.id))?;
    if commit.parents.len() > 1 {
        let parents = commit
            .parents
            .iter()
            .map(|id| id.to_hex_with_len(SHORT_ID).to_string());
        page.push_line(format!(
            "Merge: {} (the diff is from the first)",
            Vec::from_iter(parents).join(" ")
        ))?;
    }
    page.push_line(format!("Author: {name} <{email}>\nDate:   {date}\n"))?;
    // The indent keeps a message from passing for a diff.
    (message.lines()).try_for_each(|line| page.push_line(format!("    {line}")))?;
    page.push_line("")?;
    if objects.is_end_of_shallow_clone(&commit.id) {
        page.push_line("[This shallow clone ends here, so every file shows as new.]")?;
    }
    let patch = Patch {
        changes: changes::between_trees(objects, &commit.tree_before(objects)?, &commit.tree)?,
        commits: vec![commit.id],
        beside: repository.staged(&Index::read(&repository.layout)?)?,
    };
    patch.write(repository, b"", detail, page)
}

fn write_folder(
    repository: &Repository,
    path: &BStr,
    folder: Version,
    page: &mut TextPage,
) -> Result<()> {
    let bytes = repository.objects.read_as(Kind::Tree, &folder.id)?;
    for entry in TreeRefIter::from_bytes(&bytes, Sha1) {
        let entry = entry?;
        let below = [
            path.as_bytes(),
            if path.is_empty() { b"" } else { b"/" },
            entry.filename,
        ]
        .concat();
        // Only files are judged, so a folder is asked about through a name in it.
        let (slash, inside) = if entry.mode.is_tree() {
            ("/", "/_")
        } else {
            ("", "")
        };
        if (repository.layout).standing(&[&below[..], inside.as_bytes()].concat())
            == Standing::Readable
        {
            page.push_line(repository.layout.shown(&below) + slash)?;
        }
    }
    Ok(())
}
