//! Lists a call's changes for a person or a program to read, with diffs that are bounded in size
//! and time.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use similar::TextDiff;
use toolcell_core::{Change, ChangeKind, ToolError};
use toolcell_store::Digest;

use super::failure::conflict;
use super::overlay::Overlay;
use super::plan::{Plan, Source};
use super::writes::HeldWrites;
use crate::files::disk;
use crate::files::tree::{Kind, OpenOptions};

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
        let mut differ = Differ {
            room: MAX_SHOWN_BYTES,
            deadline: Instant::now() + DIFF_TIME,
        };
        let changes = list(&plan, &self.overlay, Some(&mut differ));
        // Checked last, so that no diff is of a file that the call never saw.
        let unreadable = |error| ToolError::failed(format!("the changes cannot be shown: {error}"));
        match plan.find_conflict(&self.overlay).map_err(unreadable)? {
            Some(path) => Err(conflict(&path)),
            None => changes.map_err(unreadable),
        }
    }
}

/// Lists the changes of `plan`. They have diffs and digests only if a `differ` is given.
pub(super) fn list(
    plan: &Plan,
    overlay: &Overlay,
    mut differ: Option<&mut Differ>,
) -> io::Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut add = |kind, path: &Path, directory, origin: Option<&Path>, draft: Option<&Path>| {
        let mut change = Change::new(kind, path.to_string_lossy());
        change.directory = directory;
        change.from = origin
            .filter(|_| kind == ChangeKind::Move)
            .map(|origin| origin.to_string_lossy().into());
        let has_text =
            draft.is_some() || (kind == ChangeKind::Delete && overlay.was(path, Kind::File));
        if let Some(differ) = differ.as_mut().filter(|_| has_text) {
            change.diff = Some(if overlay.swept.contains(path) && draft.is_none() {
                "[not shown, as it is closed to this tool]\n".into()
            } else {
                differ.diff(origin, draft)?
            });
            change.digest = draft
                .map(|draft| File::open(draft).and_then(Digest::of_reader))
                .transpose()?
                .map(|digest| digest.to_string());
        }
        let mode = overlay
            .modes
            .get(path)
            .filter(|_| kind != ChangeKind::Delete);
        if let Some(mode) = mode.filter(|_| differ.is_some()) {
            let diff = change.diff.get_or_insert_default();
            diff.insert_str(0, &format!("[its mode becomes {mode:03o}]\n"));
        }
        changes.push(change);
        io::Result::Ok(())
    };
    let lives_on: HashSet<_> = plan
        .placed
        .values()
        .filter_map(|source| match source {
            Source::Moved(origin)
            | Source::Draft {
                origin: Some(origin),
                ..
            } => Some(origin),
            _ => None,
        })
        .collect();
    for origin in plan
        .vacated
        .iter()
        .rev()
        .filter(|origin| !lives_on.contains(origin))
    {
        add(
            ChangeKind::Delete,
            origin,
            overlay.was(origin, Kind::Directory),
            Some(origin),
            None,
        )?;
    }
    for (path, source) in &plan.placed {
        match source {
            Source::Directory => add(ChangeKind::Create, path, true, None, None),
            Source::Moved(origin) => add(
                ChangeKind::Move,
                path,
                overlay.was(origin, Kind::Directory),
                Some(origin),
                None,
            ),
            Source::Draft { file, origin } => {
                let kind = match origin {
                    None => ChangeKind::Create,
                    Some(_) if *origin == overlay.underneath(path) => ChangeKind::Modify,
                    Some(_) => ChangeKind::Move,
                };
                add(kind, path, false, origin.as_deref(), Some(file))
            }
        }?;
    }
    overlay
        .times
        .keys()
        .try_for_each(|path| add(ChangeKind::Touch, path, false, None, None))?;
    Ok(changes)
}

pub(super) struct Differ {
    room: usize,
    deadline: Instant,
}

/// Reads a file as text. For one that is binary or too large, gives its size as the inner error.
fn text(file: Option<File>) -> io::Result<Result<String, u64>> {
    let Some(file) = file else {
        return Ok(Ok(String::new()));
    };
    let size = file.metadata()?.len();
    if size > MAX_DIFFED_BYTES {
        return Ok(Err(size));
    }
    let mut bytes = Vec::new();
    file.take(MAX_DIFFED_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .ok_or(size))
}

impl Differ {
    fn diff(&mut self, origin: Option<&Path>, draft: Option<&Path>) -> io::Result<String> {
        let old = text(
            origin
                .map(|origin| disk::open_file(origin, OpenOptions::default()))
                .transpose()?,
        )?;
        let new = text(draft.map(File::open).transpose()?)?;
        let size = |text: &Result<String, u64>| {
            text.as_ref()
                .map_or_else(|size| *size, |text| text.len() as u64)
        };
        let sizes = format!("{} bytes become {}", size(&old), size(&new));
        let (Ok(old), Ok(new)) = (old, new) else {
            return Ok(format!("[not shown, as it is binary or large: {sizes}]\n"));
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
            return Ok(format!("[not shown, as the diffs pass 4 MiB: {sizes}]\n"));
        };
        self.room = room;
        Ok(shown)
    }
}
