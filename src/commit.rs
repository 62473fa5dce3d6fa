//! The changes of a call that has succeeded: shown, applied or dropped.

use std::sync::Arc;

use toolcell_core::policy::Authority;
use toolcell_runtime::{HeldWrites, Record};
use toolcell_store::{Digest, Update};

use crate::state::StateWriter;
use crate::{Change, ChangeKind, ErrorKind, ToolError};

#[derive(Default)]
pub struct Pending {
    writes: Option<HeldWrites>,
    state: Option<(StateWriter, Update)>,
}

impl Pending {
    pub fn take(record: &Record, writer: Option<StateWriter>) -> Self {
        Self {
            writes: record.take_held_writes(),
            state: writer.zip(record.take_changed_state().map(|value| Update { value, result: None })),
        }
    }

    /// Stores `result` together with the state, under its idempotency key.
    pub fn keep(&mut self, result: (String, Vec<u8>)) {
        if let Some((_, update)) = &mut self.state {
            update.result = Some(result);
        }
    }

    pub fn has_writes(&self) -> bool {
        self.writes.is_some()
    }

    pub fn has_state(&self) -> bool {
        self.state.is_some()
    }

    /// The changes, with diffs.
    pub async fn preview(mut self) -> Result<(Self, Vec<Change>), ToolError> {
        let previewed = tokio::task::spawn_blocking(move || {
            let mut changes = self.writes.as_mut().map_or(Ok(Vec::new()), HeldWrites::preview)?;
            if let Some((_, Update { value, .. })) = &self.state {
                let mut change = Change::new(ChangeKind::State, "");
                change.digest = Some(Digest::of(value).to_string());
                changes.push(change);
            }
            Ok((self, changes))
        });
        previewed.await.map_err(ToolError::failed)?
    }

    /// Applies files and state together, within `grant`. Once begun, it finishes even if the call is dropped.
    pub async fn commit(self, grant: Authority, record: Arc<Record>) -> Result<Vec<Change>, ToolError> {
        let committed = tokio::task::spawn_blocking(move || {
            let mut changes = match (self.writes, &self.state) {
                (Some(writes), Some((writer, value))) => {
                    writes.commit(&grant, Some(&|id| writer.store(value, Some(id), &record)), &record)?
                }
                (Some(writes), None) => writes.commit(&grant, None, &record)?,
                (None, Some((writer, value))) => writer.store(value, None, &record).map(|()| Vec::new())?,
                (None, None) => Vec::new(),
            };
            changes.extend(self.state.map(|_| Change::new(ChangeKind::State, "")));
            Ok(changes)
        });
        committed.await.map_err(|error| ToolError::new(ErrorKind::Uncertain, error.to_string()))?
    }
}
