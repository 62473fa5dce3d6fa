//! Writes down each effect that needs no commit as it begins, for the audit log and under the call's key, so that it is
//! known even if the process is killed.

use std::sync::{Arc, Weak};

use toolcell_broker::state::Replay;
use toolcell_broker::{Effect, Witness};
use toolcell_core::{Listed, ToolError, Touch};

use crate::admit::Admitted;
use crate::notes::Notes;
use crate::record::Recorder;
use crate::tally::Tally;

struct CallWitness {
    notes: Arc<Notes>,
    /// The tool's requests may outlive the call by a moment, and must not keep the key locked.
    key: Weak<Replay>,
    writes_directly: bool,
    /// None outside a transaction, and for a tool whose whole run counts as one effect.
    tally: Option<Arc<Tally>>,
}

/// None for a call that can have no such effect.
pub fn witness(
    admitted: &Admitted<'_>,
    key: Option<&Arc<Replay>>,
    recorder: &mut Recorder<'_>,
) -> Option<Box<dyn Witness>> {
    let authority = &admitted.authority;
    if !authority.direct_writes && authority.grant().http.rules.is_empty() {
        return None;
    }
    Some(Box::new(CallWitness {
        notes: recorder.notes(),
        key: key.map(Arc::downgrade).unwrap_or_default(),
        writes_directly: authority.writes_directly(),
        tally: (recorder.tally.clone()).filter(|_| admitted.entry.runner.guarantees().narrows),
    }))
}

impl Witness for CallWitness {
    fn prepare(&self) -> Result<(), ToolError> {
        self.notes.begin()
    }

    fn note(&self, effect: &Effect<'_>) -> Result<(), ToolError> {
        if effect.touch == Touch::Write && !self.writes_directly {
            return Ok(());
        }
        let noted = self.notes.effect(effect);
        // A request that cannot be noted is not sent, but a write has been made by now.
        let takes_effect = noted.is_ok() || effect.touch == Touch::Write;
        if !takes_effect || is_safe_to_repeat(effect) {
            return noted;
        }
        if let Some(key) = self.key.upgrade() {
            key.before_acting();
        }
        match (&self.tally, effect.touch) {
            // A query can hold what the audit log leaves out.
            (Some(tally), Touch::Request) => {
                tally.note_irreversible(effect.entry.split('?').next().unwrap_or_default())
            }
            (Some(tally), _) if effect.listed != Listed::AlreadyThere => {
                tally.note_irreversible(&format!("a direct write of {}", effect.entry));
            }
            _ => {}
        }
        noted
    }
}

fn is_safe_to_repeat(effect: &Effect<'_>) -> bool {
    effect.touch == Touch::Request
        && matches!(effect.entry.split_once(' '), Some(("GET" | "HEAD", _)))
}
