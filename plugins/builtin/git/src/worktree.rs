//! Compares the working tree with the index. A file is read only if its size or times differ from those that git noted.

use common::show::{self, Attempt};
use gix_hash::Kind::Sha1;
use gix_index::entry::stat::Time;
use gix_index::entry::{Flags, Mode};
use gix_object::Kind;
use gix_object::bstr::{BStr, BString, ByteSlice};
use gix_object::tree::EntryKind;
use toolcell_sdk::files::{self, Entry, Standing};
use toolcell_sdk::prelude::*;

use crate::changes::{Change, Changes, Version};
use crate::index::{Index, version_of};
use crate::layout::read_if_there;
use crate::repository::Repository;

#[derive(Default)]
pub struct Worktree {
    pub changes: Changes,
    /// A folder that git knows nothing of is one entry, which ends in a slash.
    pub untracked: Vec<BString>,
    /// The tracked files that the call may not read.
    pub hidden: Vec<BString>,
    /// What could not be compared, and why, in sentences.
    pub gaps: Vec<String>,
}

pub fn compare(repository: &Repository, index: &Index) -> Result<Worktree> {
    let mut search = Search {
        repository,
        index,
        tracked: index.files().collect(),
        seen: vec![false; index.0.entries().len()],
        ignored: gix_ignore::Search::default(),
        found: Worktree::default(),
    };
    let file = repository.layout.shared.join("info/exclude");
    let rules = read_if_there(&file)?.unwrap_or_default();
    (search.ignored).add_patterns_buffer(&rules, file, None, Default::default())?;
    search.tracked_folder(b"".into(), false)?;
    let Search {
        tracked,
        seen,
        mut found,
        ..
    } = search;
    for ((path, entry), _) in tracked
        .into_iter()
        .zip(seen)
        .filter(|(_, is_seen)| !is_seen)
    {
        if repository.layout.standing(path) != Standing::Readable {
            found.hidden.push(path.to_owned());
        } else if !is_left_alone(entry) {
            found
                .changes
                .insert(path.to_owned(), Change::new(version_of(entry), None));
        }
    }
    found.untracked.sort();
    found.gaps.sort();
    Ok(found)
}

/// Whether git has been told not to look at the file, as it is outside a sparse checkout.
fn is_left_alone(entry: &gix_index::Entry) -> bool {
    entry
        .flags
        .intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
}

/// None for a device, a pipe or a socket, which git passes over.
fn kind_of(entry: &Entry) -> Option<EntryKind> {
    match entry.mode & 0o170000 {
        0o040000 => Some(EntryKind::Tree),
        0o120000 => Some(EntryKind::Link),
        0o100000 if entry.mode & 0o100 == 0 => Some(EntryKind::Blob),
        0o100000 => Some(EntryKind::BlobExecutable),
        _ => None,
    }
}

fn nanoseconds(time: Time) -> i64 {
    i64::from(time.secs) * 1_000_000_000 + i64::from(time.nsecs)
}

struct Search<'a> {
    repository: &'a Repository,
    index: &'a Index,
    /// Sorted by path.
    tracked: Vec<(&'a BStr, &'a gix_index::Entry)>,
    /// Whether each of `tracked` has been met on the disk.
    seen: Vec<bool>,
    ignored: gix_ignore::Search,
    found: Worktree,
}

impl Search<'_> {
    /// Lists `folder`, which is empty or ends in a slash, and keeps its ignore rules in force during `work`.
    fn within<T>(
        &mut self,
        folder: &BStr,
        work: impl FnOnce(&mut Self, Vec<Entry>) -> Result<T>,
    ) -> Result<T> {
        let layout = &self.repository.layout;
        let absolute = layout.on_disk(folder);
        let entries = files::list_directory(&absolute).attempt("list", &absolute)?;
        let earlier_rules = self.ignored.patterns.len();
        let is_rules =
            |entry: &Entry| entry.name == b".gitignore" && kind_of(entry) != Some(EntryKind::Link);
        if entries.iter().any(is_rules) {
            let file = absolute.join(".gitignore");
            let rules = read_if_there(&file)?.unwrap_or_default();
            (self.ignored).add_patterns_buffer(
                &rules,
                file,
                Some(&layout.top),
                Default::default(),
            )?;
        }
        let done = work(self, entries);
        self.ignored.patterns.truncate(earlier_rules);
        done
    }

    fn is_ignored(&self, path: &[u8], kind: EntryKind) -> bool {
        let (is_folder, case) = (
            Some(kind == EntryKind::Tree),
            self.repository.settings.case(),
        );
        let decisive = self
            .ignored
            .pattern_matching_relative_path(path.into(), is_folder, case);
        decisive.is_some_and(|found| !found.pattern.is_negative())
    }

    fn tracked_folder(&mut self, folder: &BStr, is_ignored: bool) -> Result<()> {
        let start = self.tracked.partition_point(|(path, _)| *path < folder);
        let end =
            start + self.tracked[start..].partition_point(|(path, _)| path.starts_with(folder));
        self.within(folder, |search, entries| {
            for entry in entries.iter().filter(|entry| entry.name != b".git") {
                let Some(kind) = kind_of(entry) else { continue };
                let at = search.tracked[start..end]
                    .binary_search_by(|(path, _)| path[folder.len()..].cmp(entry.name.as_bstr()));
                let is_tracked = |at: &usize| {
                    kind != EntryKind::Tree || search.tracked[*at].1.mode == Mode::COMMIT
                };
                match at.ok().map(|at| start + at).filter(is_tracked) {
                    Some(at) => search.tracked_file(at, entry, kind)?,
                    None => search.other_entry(
                        [folder.as_bytes(), &entry.name].concat(),
                        kind,
                        is_ignored,
                    )?,
                }
            }
            Ok(())
        })
    }

    /// Looks at a folder, or at a file that has no ordinary entry in the index.
    fn other_entry(&mut self, path: Vec<u8>, kind: EntryKind, is_in_ignored: bool) -> Result<()> {
        let is_ignored = is_in_ignored || self.is_ignored(&path, kind);
        if kind != EntryKind::Tree {
            let has_conflict = self.index.0.entry_range(path.as_bstr()).is_some();
            self.found
                .untracked
                .extend((!is_ignored && !has_conflict).then(|| path.into()));
            return Ok(());
        }
        let folder = BString::from([&path[..], b"/"].concat());
        if self.index.0.prefixed_entries(folder.as_bstr()).is_some() {
            return self.tracked_folder(folder.as_bstr(), is_ignored);
        }
        if is_ignored {
            return Ok(());
        }
        match self.has_untracked(folder.as_bstr()) {
            Ok(has_any) => self.found.untracked.extend(has_any.then_some(folder)),
            // git too goes on past a folder that another user owns.
            Err(error) => self.found.gaps.push(format!("Not searched: {error}.")),
        }
        Ok(())
    }

    fn has_untracked(&mut self, folder: &BStr) -> Result<bool> {
        self.within(folder, |search, entries| {
            for entry in &entries {
                let path = [folder.as_bytes(), &entry.name].concat();
                let is_found = match kind_of(entry).filter(|kind| !search.is_ignored(&path, *kind))
                {
                    Some(EntryKind::Tree) if entry.name != b".git" => {
                        search.has_untracked([&path[..], b"/"].concat().as_bstr())?
                    }
                    kind => kind.is_some(),
                };
                if is_found {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    fn tracked_file(&mut self, at: usize, entry: &Entry, kind: EntryKind) -> Result<()> {
        self.seen[at] = true;
        let Repository {
            layout,
            settings,
            objects,
            cleaner,
            ..
        } = self.repository;
        let (path, noted) = self.tracked[at];
        if is_left_alone(noted) {
            return Ok(());
        }
        if kind == EntryKind::Tree {
            self.found.gaps.push(format!(
                "The submodule {} was not looked into.",
                layout.shown(path)
            ));
            return Ok(());
        }
        let old = version_of(noted);
        // Some file systems have no bit for executing.
        let kind = match old {
            Some(old) if old.kind == kind || kind == EntryKind::Link => kind,
            Some(old) if old.is_regular_file() && settings.flag("core.filemode") == Some(false) => {
                old.kind
            }
            _ => kind,
        };
        let written = self.index.0.timestamp();
        let index_written =
            written.unix_seconds() * 1_000_000_000 + i64::from(written.nanoseconds());
        // A file as new as the index may have changed again within one tick of the clock.
        let is_as_noted = (entry.size as u32, entry.modified, entry.changed)
            == (
                noted.stat.size,
                nanoseconds(noted.stat.mtime),
                nanoseconds(noted.stat.ctime),
            )
            && entry.modified < index_written;
        let id = match old {
            Some(old) if is_as_noted => old.id,
            _ if path.to_str().is_err() => {
                self.found.gaps.push(format!(
                    "{} was not compared: its name is not UTF-8.",
                    layout.shown(path)
                ));
                return Ok(());
            }
            _ if kind == EntryKind::Link => match layout.on_disk(path).read_link() {
                Ok(target) => gix_object::compute_hash(
                    Sha1,
                    Kind::Blob,
                    target.as_os_str().as_encoded_bytes(),
                )?,
                Err(error) => {
                    self.found.gaps.push(format!(
                        "The link {} was not compared: {}.",
                        layout.shown(path),
                        show::reason(&error)
                    ));
                    return Ok(());
                }
            },
            _ => cleaner.borrow_mut().id(
                objects,
                path,
                old.filter(|it| it.is_regular_file()).map(|it| it.id),
            )?,
        };
        // Where there are no links, git writes a link's target into a file.
        let stands_for_link = old.is_some_and(|old| old.kind == EntryKind::Link && old.id == id)
            && settings.flag("core.symlinks") == Some(false);
        let new = Some(Version {
            kind,
            id,
            is_on_disk: true,
        });
        if old == new || stands_for_link {
            return Ok(());
        }
        if let Some(filter) = cleaner.borrow_mut().filter_of(path)? {
            let shown = layout.shown(path);
            self.found.gaps.push(format!(
                "{shown} may only have been touched: its filter {filter:?} is not run."
            ));
        }
        self.found
            .changes
            .insert(path.to_owned(), Change::new(old, new));
        Ok(())
    }
}
