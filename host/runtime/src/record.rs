use std::sync::{Mutex, MutexGuard};

use toolcell_core::{Denial, ErrorKind, ToolError};

use crate::lock;
use crate::printed::Printed;

const MAX_DENIALS: usize = 100;

/// What happened during one call. It outlives the sandbox, however that ends.
#[derive(Default)]
pub struct Record {
    facts: Mutex<Facts>,
    printed: Mutex<Printed>,
}

#[derive(Default)]
struct Facts {
    denials: Vec<Denial>,
    passed_limit: Option<ToolError>,
    shortage: Option<ToolError>,
}

impl Record {
    pub fn deny(&self, denial: Denial) {
        let mut facts = lock(&self.facts);
        if facts.denials.len() < MAX_DENIALS && !facts.denials.contains(&denial) {
            facts.denials.push(denial);
        }
    }

    pub fn denials(&self) -> Vec<Denial> {
        lock(&self.facts).denials.clone()
    }

    /// Makes the call end with `limit`, even if the guest carries on.
    pub(crate) fn pass_limit(&self, limit: ToolError) -> ToolError {
        lock(&self.facts).passed_limit.get_or_insert(limit).clone()
    }

    pub(crate) fn passed_limit(&self) -> Option<ToolError> {
        lock(&self.facts).passed_limit.clone()
    }

    /// Notes a refusal that the guest survived, and that explains the call's failure if it fails.
    pub(crate) fn note_shortage(&self, limit: ToolError) {
        lock(&self.facts).shortage.get_or_insert(limit);
    }

    pub(crate) fn printed(&self) -> MutexGuard<'_, Printed> {
        lock(&self.printed)
    }

    /// What the guest printed, if anything.
    pub fn take_printed(&self) -> Option<String> {
        self.printed().take()
    }

    /// Gives a tool's own failure the kind of what was refused to it before.
    pub fn explain(&self, mut error: ToolError) -> ToolError {
        let facts = lock(&self.facts);
        if !matches!(error.kind, ErrorKind::Failed | ErrorKind::Crashed | ErrorKind::Denied) {
            return error;
        }
        if let Some(mut shortage) = facts.shortage.clone() {
            shortage.message = format!("{}: {}", shortage.message, error.message);
            return shortage;
        }
        if !facts.denials.is_empty() {
            error.kind = ErrorKind::Denied;
            let fix = facts.denials.iter().rev().find_map(|denial| denial.fix.as_ref());
            error.hint = fix.map(|fix| format!("only the user can allow this, with: {fix}")).or(error.hint);
        }
        error
    }
}
