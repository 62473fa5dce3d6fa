//! What a commit of held writes would put in place and take away, for the rule across calls.

use std::path::PathBuf;

use toolcell_core::ChangeKind;

use super::plan::{Item, Plan};
use super::steps::MAX_TEXT_BYTES;
use super::writes::HeldWrites;
use crate::files::disk;

/// A generous guess at what a step takes in the history, apart from its text.
const STEP_BYTES: u64 = 1024;

impl HeldWrites {
    /// Each path that gets a new file or directory, and the room that the history needs to keep the commit.
    pub(crate) fn footprint(&mut self) -> (Vec<PathBuf>, Option<u64>) {
        let plan = Plan::new(&mut self.overlay);
        let room = room_to_undo(&plan.items(&self.overlay));
        (plan.placed.into_keys().collect(), room)
    }
}

/// About how much room the history needs for `items`. None if they replace and remove no file.
fn room_to_undo(items: &[Item<'_>]) -> Option<u64> {
    let size = |path| disk::glance(path).map_or(0, |found| found.size);
    let lost = items
        .iter()
        .filter(|it| !it.is_directory && (it.kind == ChangeKind::Delete || it.draft.is_some()));
    let old = lost
        .filter_map(|it| it.origin)
        .map(size)
        .reduce(u64::saturating_add)?;
    let new = items
        .iter()
        .filter_map(|it| it.draft)
        .map(size)
        .fold(0, u64::saturating_add);
    // The new text is kept as JSON, in which it grows.
    Some(old.saturating_add(2 * new.min(MAX_TEXT_BYTES) + STEP_BYTES * items.len() as u64))
}
