//! Adds a commit to the project's history.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use toolcell_core::changes::Excerpt;
use toolcell_core::{Change, ChangeKind};
use toolcell_policy::Retention;
use toolcell_store::history::{Details, Entry, FormerState, History, KeptResult, OldFiles};

/// How many of an entry's changes a list names.
const MAX_LISTED: usize = 5;

/// Where a commit is to be kept, and whose it is.
pub struct Keeping {
    pub(crate) history: Arc<History>,
    pub(crate) retention: Retention,
    pub(crate) entry: Entry,
    pub(crate) states: Vec<FormerState>,
    pub(crate) result: Option<KeptResult>,
    /// Whether the commit must fail if what it replaces or removes cannot be kept.
    pub is_required: bool,
}

/// A commit that stands.
#[derive(Debug, Default)]
pub struct Committed {
    pub changes: Vec<Change>,
    /// Why the history has not kept it.
    pub not_kept: Option<String>,
}

impl Keeping {
    /// `entry` says whose the commit is. Its time and its changes are filled in later.
    pub fn new(history: Arc<History>, retention: Retention, entry: Entry) -> Self {
        Self {
            history,
            retention,
            entry,
            states: Vec::new(),
            result: None,
            is_required: false,
        }
    }

    /// Adds the entry, before anything is changed. A commit goes on without one, and says why it has none.
    pub(crate) fn add(
        &self,
        changes: &[Change],
        steps: &[impl Serialize],
        old_files: OldFiles,
    ) -> Result<(), String> {
        let of_state = self
            .states
            .first()
            .map(|_| Change::new(ChangeKind::State, ""));
        let changes = Vec::from_iter(changes.iter().cloned().chain(of_state));
        let entry = Entry {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            excerpt: Excerpt::new(&changes, MAX_LISTED, 0),
            ..self.entry.clone()
        };
        let details = Details {
            steps,
            result: self.result.clone(),
        };
        let added = (self.history).add(&entry, &details, old_files, &self.states, self.retention);
        added.map_err(|error| error.to_string())
    }
}
