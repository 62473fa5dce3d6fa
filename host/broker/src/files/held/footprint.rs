//! What a commit of held writes would put in place and take away, for the rule across calls.

use std::path::PathBuf;

use toolcell_core::ChangeKind;

use super::plan::Plan;
use super::steps::MAX_TEXT_BYTES;
use super::writes::HeldWrites;
use crate::files::disk;

impl HeldWrites {
    /// Each path that gets a new file or directory.
    pub(crate) fn placed(&mut self) -> Vec<PathBuf> {
        Plan::new(&mut self.overlay).placed.into_keys().collect()
    }

    /// About how much room the history needs for these writes. None if they replace and remove no file.
    pub(crate) fn room_to_undo(&mut self) -> Option<u64> {
        /// A generous guess at what a step takes, apart from its text.
        const STEP_BYTES: u64 = 1024;
        let plan = Plan::new(&mut self.overlay);
        let items = plan.items(&self.overlay);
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
}
