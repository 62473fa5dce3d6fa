//! Writes changes as git's diff does, without what is closed.

use std::io;

use common::{TextPage, show};
use gix_diff::blob::unified_diff::{ConsumeHunk, ContextSize, DiffLineKind, HunkHeader};
use gix_diff::blob::{Algorithm, InternedInput, UnifiedDiff, diff_with_slider_heuristics, sources};
use gix_hash::ObjectId;
use gix_object::bstr::{BStr, ByteSlice};
use toolcell_sdk::files::Standing;
use toolcell_sdk::prelude::*;

use crate::changes::{Change, Changes, Version};
use crate::layout::is_within;
use crate::renames;
use crate::repository::Repository;
use crate::secrecy::{Secrecy, WITHHELD};

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Names,
    Lines,
}

impl Detail {
    pub fn new(names_only: Option<bool>) -> Self {
        if names_only == Some(true) {
            Self::Names
        } else {
            Self::Lines
        }
    }
}

/// The changes to show, with what they were worked out from.
pub struct Patch {
    pub changes: Changes,
    pub commits: Vec<ObjectId>,
    /// Other changes in which a closed file may have been renamed, such as staged ones.
    pub beside: Changes,
}

/// Drops the changes at paths that the call may not read, and says how many they were.
pub fn drop_unreadable(repository: &Repository, changes: &mut Changes) -> usize {
    let all = changes.len();
    changes.retain(|path, _| repository.layout.standing(path) == Standing::Readable);
    all - changes.len()
}

/// The path, after the one that it had if the file was renamed.
pub fn names(repository: &Repository, path: &BStr, change: &Change) -> String {
    let old = change
        .old_path
        .as_ref()
        .map(|old| repository.layout.shown(old) + " -> ");
    old.unwrap_or_default() + &repository.layout.shown(path)
}

impl Patch {
    pub fn write(
        self,
        repository: &Repository,
        within: &[u8],
        detail: Detail,
        page: &mut TextPage,
    ) -> Result<()> {
        let mut shown = self.changes.clone();
        shown.retain(|path, _| is_within(path, within));
        if let Some(files) = show::counted(
            drop_unreadable(repository, &mut shown),
            "changed file is",
            "changed files are",
        ) {
            page.push_line(format!("[{files} closed to this plugin, and left out.]"))?;
        }
        renames::join(repository, &mut shown)?;
        if detail == Detail::Names || shown.is_empty() {
            let mut lines = (shown.iter()).map(|(path, change)| {
                format!(
                    "{} {}",
                    change.letter(),
                    names(repository, path.as_ref(), change)
                )
            });
            return lines.try_for_each(|line| page.push_line(line));
        }
        let mut secrecy =
            Secrecy::learn(repository, &self.commits, &[&self.changes, &self.beside])?;
        for (path, change) in &shown {
            let old_path = change.old_path.as_ref().unwrap_or(path).as_bstr();
            if secrecy.allows(old_path, change.old) && secrecy.allows(path.as_ref(), change.new) {
                write_file(repository, [old_path, path.as_ref()], change, page)?;
            } else {
                page.push_line(format!(
                    "[{} {WITHHELD}.]",
                    names(repository, path.as_ref(), change)
                ))?;
            }
            if page.is_full() {
                break;
            }
        }
        Ok(())
    }
}

fn write_file(
    repository: &Repository,
    paths: [&BStr; 2],
    change: &Change,
    page: &mut TextPage,
) -> Result<()> {
    let [old_name, new_name] = paths.map(|path| repository.layout.shown(path));
    page.push_line(format!("diff --git a/{old_name} b/{new_name}"))?;
    let mode = |version: Option<Version>| version.map(|version| version.kind.as_octal_str());
    match (mode(change.old), mode(change.new)) {
        (None, Some(new)) => page.push_line(format!("new file mode {new}"))?,
        (Some(old), None) => page.push_line(format!("deleted file mode {old}"))?,
        (Some(old), Some(new)) if old != new => {
            page.push_line(format!("old mode {old}\nnew mode {new}"))?
        }
        _ => {}
    }
    if change.old_path.is_some() {
        page.push_line(format!("rename from {old_name}\nrename to {new_name}"))?;
    }
    if change.old.map(|old| old.id) == change.new.map(|new| new.id) {
        return Ok(());
    }
    let text = |path, version: Option<Version>| match version {
        Some(version) => repository.text(path, version, change.old),
        None => Ok(Ok(Default::default())),
    };
    let (old, new) = match (text(paths[0], change.old)?, text(paths[1], change.new)?) {
        (Ok(old), Ok(new)) if old == new => return Ok(()),
        (Ok(old), Ok(new)) => (old, new),
        (Err(why), _) | (_, Err(why)) => return page.push_line(format!("[{new_name} {why}.]")),
    };
    let label =
        |version: Option<Version>, name: String| version.map_or("/dev/null".into(), |_| name);
    let labels = [
        label(change.old, format!("a/{old_name}")),
        label(change.new, format!("b/{new_name}")),
    ];
    page.push_line(format!("--- {}\n+++ {}", labels[0], labels[1]))?;
    let input = InternedInput::new(sources::byte_lines(&old), sources::byte_lines(&new));
    let diff = diff_with_slider_heuristics(Algorithm::Myers, &input);
    Ok(UnifiedDiff::new(&diff, &input, Hunks(page), ContextSize::symmetrical(3)).consume()?)
}

struct Hunks<'a>(&'a mut TextPage);

/// As git writes it, a side with no lines has the number of the line before.
fn span(start: u32, lines: u32) -> String {
    match lines {
        0 => format!("{},0", start.saturating_sub(1)),
        1 => start.to_string(),
        _ => format!("{start},{lines}"),
    }
}

impl ConsumeHunk for Hunks<'_> {
    type Out = ();

    fn consume_hunk(
        &mut self,
        header: HunkHeader,
        lines: &[(DiffLineKind, &[u8])],
    ) -> io::Result<()> {
        let old = span(header.before_hunk_start, header.before_hunk_len);
        let new = span(header.after_hunk_start, header.after_hunk_len);
        let lines = lines.iter().map(|(kind, line)| {
            let ending = if line.ends_with(b"\n") {
                ""
            } else {
                "\n\\ No newline at end of file\n"
            };
            format!("{}{}{ending}", kind.to_prefix(), line.to_str_lossy())
        });
        let mut all = [format!("@@ -{old} +{new} @@\n")].into_iter().chain(lines);
        (all.try_for_each(|line| self.0.push(&line)))
            .map_err(|error| io::Error::other(error.to_string()))
    }

    fn finish(self) {}
}
