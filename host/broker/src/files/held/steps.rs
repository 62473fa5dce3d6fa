//! What the history keeps of a commit's changes to files: enough to show them, and to take them back.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, RawMode};
use serde::{Deserialize, Serialize};
use toolcell_core::{Change, ChangeKind, Error};
use toolcell_store::history::{Entry, History, OldFiles, follow_move};

use super::fingerprint::Fingerprint;
use super::journal::Journal;
use super::moves::{Mark, MoveKind, mark};
use super::overlay::Overlay;
use super::plan::Item;
use super::preview::{self, CLOSED, Differ, LINK};
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, OpenOptions, Tree};

/// How much of the text that one call wrote is kept.
pub(super) const MAX_TEXT_BYTES: u64 = 4 << 20;

/// One change. This form is stored.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub change: Change,
    /// Where the thing was that it deleted, replaced or moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) origin: Option<String>,
    /// The number of the old file or tree that has what it deleted or replaced, and the way down from that.
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<(usize, PathBuf)>,
    /// How it left its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) left: Option<Mark>,
    /// The text that it wrote, since the file may have changed by the time that someone asks for the diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
    /// For a folder's move: what the folder held before the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) held: Option<Fingerprint>,
    /// For a change of times: when the file was last modified before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) was_modified: Option<(i64, i64)>,
    /// Whether it deleted something that was closed to the tool.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_closed: bool,
}

/// The steps of a commit that has been prepared, and what it will leave to the history.
pub(super) fn steps(
    items: &[Item<'_>],
    overlay: &Overlay,
    journal: &Journal,
) -> (Vec<Step>, OldFiles) {
    let old: HashMap<_, _> = (journal.old_files().enumerate())
        .map(|(number, it)| (&*it.to, number))
        .collect();
    let discards: HashMap<_, _> = journal.discards().map(|it| (&*it.from, it)).collect();
    let kept = |origin: &Path| {
        // A pipe, a socket or a device cannot be made again.
        let holding = &discards
            .get(origin)
            .filter(|_| !overlay.was(origin, Kind::Special))?
            .to;
        let below = |top: &Path| Some((*old.get(top)?, holding.strip_prefix(top).ok()?.to_owned()));
        holding.ancestors().find_map(below)
    };
    let new_files = journal
        .moves
        .iter()
        .filter(|it| it.kind == MoveKind::PlaceNew);
    let new_files: HashMap<_, _> = new_files.map(|it| (&*it.to, it)).collect();

    let mut room = MAX_TEXT_BYTES;
    let mut step = |item: &Item<'_>| {
        let new_file = new_files.get(item.path).filter(|_| item.draft.is_some());
        let left = match item.kind {
            ChangeKind::Delete | ChangeKind::Touch => None,
            _ if item.draft.is_some() => new_file.and_then(|it| it.mark),
            _ => (item.origin).and_then(|it| mark(overlay.first_seen(it)?)),
        };
        let left = left.map(|(size, mode, time)| (size, mode, overlay.modified(item.path, time)));
        let text = new_file.zip(left).and_then(|(new_file, (size, ..))| {
            let room_after = room.checked_sub(size)?;
            let file = disk::open_file(&new_file.from, OpenOptions::default()).ok()?;
            let text = preview::text(Some(file)).ok()?.ok()?;
            room = room_after;
            Some(text)
        });
        let touched = (item.kind == ChangeKind::Touch).then(|| overlay.backing(item.path));
        let change = item.change();
        let moves_folder = change.kind == ChangeKind::Move && change.directory;
        Step {
            change,
            held: item
                .origin
                .filter(|_| moves_folder)
                .map(Fingerprint::of_disk),
            origin: item
                .origin
                .map(|origin| origin.to_string_lossy().into_owned()),
            kept: item.origin.and_then(kept),
            left,
            text,
            was_modified: touched
                .flatten()
                .and_then(|it| Some(disk::glance(&it).ok()?.modified)),
            was_closed: item.kind == ChangeKind::Delete && overlay.swept.contains_key(item.path),
        }
    };
    let steps = items.iter().map(&mut step).collect();
    let sizes = discards.values().filter_map(|it| Some(it.mark?.0));
    (
        steps,
        OldFiles {
            count: old.len(),
            bytes: sizes.fold(0, u64::saturating_add),
        },
    )
}

impl Step {
    /// The steps of `entry`, with the paths that they have in the project at `root`.
    pub fn of_entry(mut steps: Vec<Self>, entry: &Entry, root: &Path) -> Vec<Self> {
        for step in steps.iter_mut().filter(|_| entry.root != root) {
            let paths = step.change.paths_mut().chain(&mut step.origin);
            paths.for_each(|path| follow_move(path, &entry.root, root));
        }
        steps
    }

    /// Where the history has what this step of the call `id` deleted or replaced.
    pub(super) fn kept(&self, history: &History, id: &str) -> Option<PathBuf> {
        let (number, below) = self.kept.as_ref()?;
        Some(history.old_file(id, *number).iter().chain(below).collect())
    }

    fn with_diff(self, kept: Option<PathBuf>, differ: &mut Differ) -> io::Result<Change> {
        let old = kept.filter(|kept| Disk.peek(kept).is_ok_and(|kind| kind == Kind::File));
        let old_mode = old
            .as_deref()
            .map(disk::glance)
            .transpose()?
            .map(|it| it.mode);
        let new = self
            .left
            .filter(|_| old.is_some() || self.change.kind != ChangeKind::Move);
        let mut change = self.change;
        let file_type = new.map(|(_, mode, _)| FileType::from_raw_mode(mode as RawMode));
        if file_type == Some(FileType::Symlink) {
            change.diff = Some(LINK.into());
            return Ok(change);
        }
        if self.was_closed && old.is_some() {
            change.diff = Some(CLOSED.into());
        } else if old.is_some() || new.is_some() {
            let new_text = new.map_or(Ok(String::new()), |(size, ..)| self.text.ok_or(size));
            let old_text = preview::text(old.map(File::open).transpose()?)?;
            change.diff = Some(differ.diff(old_text, new_text));
        }
        if let Some((_, mode, _)) =
            new.filter(|(_, mode, _)| old_mode.is_some_and(|old| old != *mode))
        {
            preview::note_mode(&mut change, mode & 0o7777);
        }
        Ok(change)
    }
}

/// What the call of `entry` changed, with the diffs.
pub fn changes_in_history(
    history: &History,
    entry: &Entry,
    root: &Path,
) -> Result<Vec<Change>, Error> {
    let mut differ = Differ::new();
    let steps = Step::of_entry(history.details(&entry.id)?.steps, entry, root);
    let changes = steps.into_iter().map(|step| {
        let kept = step.kept(history, &entry.id);
        step.with_diff(kept, &mut differ)
    });
    let mut changes: Vec<_> = (changes.collect::<io::Result<_>>()).map_err(|error| {
        Error::io(
            format!("cannot read what the history keeps: {error}"),
            error,
        )
    })?;
    let states = history.states(&entry.id, "")?;
    changes.extend(states.first().map(|_| Change::new(ChangeKind::State, "")));
    Ok(changes)
}
