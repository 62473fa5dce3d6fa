//! Lists a call's changes for a person or a program to read, with diffs that are bounded in size
//! and time.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use similar::TextDiff;
use toolcell_core::{Change, ChangeKind, ToolError};
use toolcell_store::Digest;
use toolcell_store::files::SET_ID_BITS;

use super::failure::conflict;
use super::overlay::Overlay;
use super::plan::{Item, Plan};
use super::writes::HeldWrites;
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, OpenOptions, Tree};

pub(super) const CLOSED: &str = "[not shown, as it is closed to this tool]\n";
pub(super) const LINK: &str = "[it becomes a link]\n";
const MAX_DIFFED_BYTES: u64 = 4 << 20;
/// The limit on all of a call's diffs together.
const MAX_SHOWN_BYTES: usize = 4 << 20;
/// How long the search for the shortest diffs may take. After that a diff is still correct, but may
/// be longer.
const DIFF_TIME: Duration = Duration::from_secs(2);

impl HeldWrites {
    /// Lists the changes with their diffs. Fails if a file has changed since the call saw it.
    pub fn preview(&mut self) -> Result<Vec<Change>, ToolError> {
        let plan = Plan::new(&mut self.overlay);
        let mut differ = Differ::new();
        let items = plan.items(&self.overlay);
        let changes = items
            .iter()
            .map(|item| previewed(item, &self.overlay, &mut differ));
        let changes: io::Result<Vec<_>> = changes.collect();
        // Checked last, so that no diff is of a file that the call never saw.
        let unreadable = |error| ToolError::failed(format!("the changes cannot be shown: {error}"));
        match plan.find_conflict(&self.overlay).map_err(unreadable)? {
            Some(path) => Err(conflict(&path)),
            None => changes.map_err(unreadable),
        }
    }
}

/// The change, with its diff and the digest of its new contents.
fn previewed(item: &Item<'_>, overlay: &Overlay, differ: &mut Differ) -> io::Result<Change> {
    let mut change = item.change();
    // An undo's draft can be a link, which must not be followed.
    let draft_is = |kind| (item.draft).filter(|draft| Disk.peek(draft).is_ok_and(|it| it == kind));
    let draft = draft_is(Kind::File);
    let is_deletion = item.kind == ChangeKind::Delete;
    if is_deletion && overlay.was(item.path, Kind::File) && overlay.swept.contains_key(item.path) {
        change.diff = Some(CLOSED.into());
    } else if draft_is(Kind::Link).is_some() {
        change.diff = Some(LINK.into());
    } else if draft.is_some() || (is_deletion && overlay.was(item.path, Kind::File)) {
        let old = item
            .origin
            .map(|origin| disk::open_file(origin, OpenOptions::default()));
        let (old, new) = (
            text(old.transpose()?)?,
            text(draft.map(File::open).transpose()?)?,
        );
        change.diff = Some(differ.diff(old, new));
        let digest = draft.map(|draft| File::open(draft).and_then(Digest::of_reader));
        change.digest = digest.transpose()?.map(|digest| digest.to_string());
    }
    if let Some(mode) = new_mode(item, draft, overlay)?.filter(|_| !is_deletion) {
        note_mode(&mut change, mode);
    }
    Ok(change)
}

/// The mode that a tool has set, or that an undo brings back with the old file.
fn new_mode(item: &Item<'_>, draft: Option<&Path>, overlay: &Overlay) -> io::Result<Option<u32>> {
    let replaced = item.origin.and_then(|origin| overlay.first_seen(origin));
    let Some((kept, replaced)) = draft.zip(replaced).filter(|_| overlay.is_undo) else {
        return Ok(overlay.modes.get(item.path).copied());
    };
    // A set-id bit does not come back.
    let mode = disk::glance(kept)?.mode & !SET_ID_BITS;
    Ok((mode != replaced.mode).then_some(mode & 0o7777))
}

pub(super) fn note_mode(change: &mut Change, mode: u32) {
    let diff = change.diff.get_or_insert_default();
    diff.insert_str(0, &format!("[its mode becomes {mode:03o}]\n"));
}

/// A file's text or, if it is binary or too large, its size.
pub(super) type Text = Result<String, u64>;

pub(super) struct Differ {
    room: usize,
    deadline: Instant,
}

/// No file reads as empty.
pub(super) fn text(file: Option<File>) -> io::Result<Text> {
    let Some(file) = file else {
        return Ok(Ok(String::new()));
    };
    let size = file.metadata()?.len();
    if size > MAX_DIFFED_BYTES {
        return Ok(Err(size));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_DIFFED_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or(size))
}

impl Differ {
    pub fn new() -> Self {
        Self {
            room: MAX_SHOWN_BYTES,
            deadline: Instant::now() + DIFF_TIME,
        }
    }

    pub fn diff(&mut self, old: Text, new: Text) -> String {
        let size = |text: &Text| {
            text.as_ref()
                .map_or_else(|size| *size, |text| text.len() as u64)
        };
        let sizes = format!("{} bytes become {}", size(&old), size(&new));
        let (Ok(old), Ok(new)) = (old, new) else {
            return format!("[not shown, as it is binary or large: {sizes}]\n");
        };
        // Lines end at `\n` alone, so that a carriage return cannot begin a line that has no mark.
        let [old, new] = [&old, &new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let diff = TextDiff::configure()
            .deadline(self.deadline)
            .diff_slices(&old, &new);
        let mut shown = String::new();
        for hunk in diff.unified_diff().iter_hunks() {
            shown += &format!("{}\n", hunk.header());
            for line in hunk.iter_changes() {
                let ending = if line.value().ends_with('\n') {
                    ""
                } else {
                    "\n\\ No newline at end of file\n"
                };
                shown += &format!("{}{}{ending}", line.tag(), line.value());
            }
        }
        let Some(room) = self.room.checked_sub(shown.len()) else {
            return format!("[not shown, as the diffs pass 4 MiB: {sizes}]\n");
        };
        self.room = room;
        shown
    }
}
