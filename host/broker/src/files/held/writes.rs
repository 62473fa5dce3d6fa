//! The writes of a call that has returned, on their way to a preview or a commit.

use toolcell_store::files::Lease;

use super::overlay::Overlay;
use super::plan::Plan;
use crate::files::own_changes::OwnChanges;

/// The overlay of a finished run. Dropping it leaves nothing behind.
pub struct HeldWrites {
    pub(super) overlay: Box<Overlay>,
    /// The files that the commit has deleted or replaced, still open.
    pub(super) retired: Vec<Lease>,
    pub(super) own_changes: Box<OwnChanges>,
}

impl HeldWrites {
    /// Wraps `overlay`, or gives None if its drafts change nothing, as when a call removes the file
    /// that it made.
    pub(crate) fn of(mut overlay: Box<Overlay>, own_changes: OwnChanges) -> Option<Self> {
        let plan = Plan::new(&mut overlay);
        let changes_nothing =
            plan.vacated.is_empty() && plan.placed.is_empty() && overlay.times.is_empty();
        (!changes_nothing).then(|| Self {
            overlay,
            retired: Vec::new(),
            own_changes: Box::new(own_changes),
        })
    }
}
