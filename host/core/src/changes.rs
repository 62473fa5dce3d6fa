//! Makes a list of changes short enough for a person: counts first, then names, then as much of each diff as fits.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::text::counted;
use crate::{Change, ChangeKind};

/// How much of each end of a line is shown, at least, in a diff that has to be cut.
const MIN_LINE_END_BYTES: usize = 80;

/// The kinds, with those first that can lose something.
const BY_WEIGHT: [ChangeKind; 6] = [
    ChangeKind::Delete,
    ChangeKind::Modify,
    ChangeKind::Move,
    ChangeKind::Create,
    ChangeKind::Touch,
    ChangeKind::State,
];

/// The changes in counts, such as `delete 3 files and 1 folder, modify 2 files`.
pub fn summary(changes: &[Change]) -> String {
    let of_kind = |kind: ChangeKind| {
        let found = changes.iter().filter(|change| change.kind == kind);
        let folders = found.clone().filter(|change| change.directory).count();
        let counts = [(found.count() - folders, "file"), (folders, "folder")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let counts = Vec::from_iter(counts.map(|(count, noun)| counted(count, noun)));
        match kind {
            _ if counts.is_empty() => None,
            ChangeKind::State => Some("change the plugin's state".to_owned()),
            _ => Some(format!("{kind} {}", counts.join(" and "))),
        }
    };
    let parts = Vec::from_iter(BY_WEIGHT.into_iter().filter_map(of_kind));
    if parts.is_empty() {
        return "change nothing".to_owned();
    }
    parts.join(", ")
}

/// The changes, without the deletions that go with a deleted folder.
pub fn outline(changes: &[Change]) -> Vec<&Change> {
    outline_and_rest(changes).0
}

fn outline_and_rest(changes: &[Change]) -> (Vec<&Change>, Vec<&Change>) {
    let deletions = changes.iter().filter(|it| it.kind == ChangeKind::Delete);
    let folders: HashSet<&str> = (deletions.filter(|it| it.directory))
        .map(|folder| &*folder.path)
        .collect();
    let goes_with_folder = |change: &Change| {
        let folder = change.path.rsplit_once('/').unwrap_or_default().0;
        change.kind == ChangeKind::Delete && folders.contains(folder)
    };
    let (rest, mut outline): (Vec<_>, Vec<_>) = changes.iter().partition(|it| goes_with_folder(it));
    outline.sort_by_key(|change| BY_WEIGHT.iter().position(|kind| *kind == change.kind));
    (outline, rest)
}

/// A line without its middle, so that a long one that is removed leaves room for the one that is added.
fn both_ends(line: &str, bytes: usize) -> Cow<'_, str> {
    if line.len() <= 3 * bytes {
        return line.into();
    }
    let (start, end) = (
        line.floor_char_boundary(bytes),
        line.floor_char_boundary(line.len() - bytes),
    );
    format!(
        "{}[{} bytes are not shown]{}",
        &line[..start],
        end - start,
        &line[end..]
    )
    .into()
}

/// What is shown of a list of changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Excerpt {
    pub summary: String,
    pub changes: Vec<Change>,
    /// How many more there are to name.
    pub more: usize,
}

impl Excerpt {
    /// The changes share `diff_bytes` evenly, so that a long diff cannot push another out of sight.
    pub fn new(changes: &[Change], max_changes: usize, diff_bytes: usize) -> Self {
        let (mut outline, rest) = outline_and_rest(changes);
        // Where there is room for diffs, what a deleted folder holds is shown too, after all else.
        if diff_bytes > 0 {
            outline.extend(rest);
        }
        let mut shown = Vec::from_iter(outline.iter().take(max_changes).copied().cloned());
        let mut diffs = Vec::from_iter(shown.iter_mut().filter_map(|it| it.diff.as_mut()));
        diffs.sort_by_key(|diff| diff.len());
        let (mut room, count) = (diff_bytes, diffs.len());
        for (done, diff) in diffs.into_iter().enumerate() {
            let share = room / (count - done);
            if share < diff.len() {
                let ends = |line| both_ends(line, MIN_LINE_END_BYTES.max(share / 8));
                *diff = diff.split_inclusive('\n').map(ends).collect();
            }
            let share = diff.floor_char_boundary(share);
            room -= share;
            if share < diff.len() {
                let left_out = diff.len() - share;
                diff.truncate(share);
                let gap = if diff.ends_with('\n') { "" } else { "\n" };
                *diff += &format!("{gap}[{left_out} more bytes of this diff are not shown]\n");
            }
        }
        Self {
            summary: summary(changes),
            more: outline.len() - shown.len(),
            changes: shown,
        }
    }
}
