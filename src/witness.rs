//! Writes down each effect that needs no commit as it begins, for the audit log and under the call's key, so that it is
//! known even if the process is killed.

use std::sync::{Arc, Weak};

use toolcell_broker::state::Replay;
use toolcell_broker::{Effect, Witness};
use toolcell_core::{ToolError, Touch};
use toolcell_policy::Authority;

use crate::notes::Notes;
use crate::record::Recorder;

struct CallWitness {
    notes: Arc<Notes>,
    /// The tool's requests may outlive the call by a moment, and must not keep the key locked.
    key: Weak<Replay>,
    writes_directly: bool,
}

/// None for a call that can have no such effect.
pub fn witness(
    authority: &Authority,
    key: Option<&Arc<Replay>>,
    recorder: &mut Recorder<'_>,
) -> Option<Box<dyn Witness>> {
    if !authority.direct_writes && authority.grant().http.rules.is_empty() {
        return None;
    }
    Some(Box::new(CallWitness {
        notes: recorder.notes(),
        key: key.map(Arc::downgrade).unwrap_or_default(),
        writes_directly: authority.direct_writes,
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
        if let Some(key) = self.key.upgrade()
            && takes_effect
            && !is_safe_to_repeat(effect)
        {
            key.before_acting();
        }
        noted
    }
}

fn is_safe_to_repeat(effect: &Effect<'_>) -> bool {
    effect.touch == Touch::Request
        && matches!(effect.entry.split_once(' '), Some(("GET" | "HEAD", _)))
}
