//! The changes of a call that has succeeded: shown, applied or dropped.

use std::sync::Arc;

use toolcell_core::policy::Authority;
use toolcell_core::scrub::Scrubber;
use toolcell_runtime::{HeldWrites, Record};
use toolcell_store::{Digest, Update};

use crate::load::LoadedPlugin;
use crate::replay::Replay;
use crate::state::{STATE_DROPPED, StateWriter};
use crate::{Capability, Cause, Change, ChangeKind, Denial, ErrorKind, ToolError};

#[derive(Default)]
pub struct Pending {
    writes: Option<HeldWrites>,
    state: Option<(StateWriter, Update)>,
    /// A result to keep under its idempotency key, where there is no change of state to store it with.
    result: Option<(Arc<Replay>, Vec<u8>)>,
}

impl Pending {
    pub fn take(record: &Record, writer: Option<StateWriter>) -> Self {
        Self {
            writes: record.take_held_writes(),
            state: writer.zip(record.take_changed_state().map(|value| Update { value, result: None })),
            result: None,
        }
    }

    /// Has the commit keep `result` under its idempotency key.
    pub fn keep(&mut self, replay: &Arc<Replay>, result: Vec<u8>) {
        match &mut self.state {
            Some((_, update)) => update.result = Some((replay.key().to_owned(), result)),
            None => self.result = Some((replay.clone(), result)),
        }
    }

    /// Refuses a change of state unless the plugin, as it is `now`, may still store it in the same place.
    pub fn check_state_grant(
        &self,
        now: Option<&LoadedPlugin>,
        grant: &Authority,
        record: &Record,
    ) -> Result<(), ToolError> {
        let Some((writer, _)) = &self.state else { return Ok(()) };
        let error = if grant.state.is_none() {
            let denial = grant.state_denial();
            let message = format!("its state was not stored, since by now {denial}");
            record.deny(denial);
            ToolError::new(ErrorKind::Denied, message)
        } else if now.is_some_and(|now| writer.belongs_to(now)) {
            return Ok(());
        } else {
            ToolError::new(
                ErrorKind::Conflict,
                "the project's `id`, the plugin's source or the state server changed while the call ran",
            )
        };
        Err(error.with_hint(STATE_DROPPED))
    }

    pub fn has_writes(&self) -> bool {
        self.writes.is_some()
    }

    pub fn has_state(&self) -> bool {
        self.state.is_some()
    }

    /// Refuses writes that would put a mask in the place of a secret that `scrubber` finds.
    pub async fn check_masks(mut self, scrubber: &Scrubber, record: &Record) -> Result<Self, ToolError> {
        if scrubber.is_empty() {
            return Ok(self);
        }
        let scrubber = scrubber.clone();
        let checked = tokio::task::spawn_blocking(move || {
            let found = self.writes.as_mut().map(|writes| writes.find_masked_secret(&scrubber));
            (self, found.transpose().map(Option::flatten))
        });
        let (pending, found) = checked.await.map_err(ToolError::failed)?;
        let Some(path) = found? else { return Ok(pending) };
        record.deny(Denial::new(Capability::Write, path.to_string_lossy(), Cause::Protected));
        let message = format!(
            "nothing was changed, since {} holds a secret that this call would replace with its mask",
            path.display()
        );
        Err(ToolError::new(ErrorKind::Denied, message).with_hint(
            "the stars in what was read stand for the real value; edit the other parts, and leave that one as it is",
        ))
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
            let Self { writes, state, result } = self;
            let apply = || apply(writes, state, &grant, &record);
            match result {
                Some((replay, result)) => replay.keep_after(&result, apply),
                None => apply(),
            }
        });
        committed.await.map_err(|error| ToolError::new(ErrorKind::Uncertain, error.to_string()))?
    }
}

fn apply(
    writes: Option<HeldWrites>,
    state: Option<(StateWriter, Update)>,
    grant: &Authority,
    record: &Record,
) -> Result<Vec<Change>, ToolError> {
    let mut changes = match (writes, &state) {
        (Some(writes), Some((writer, value))) => {
            writes.commit(grant, Some(&|id| writer.store(value, Some(id), record)), record)?
        }
        (Some(writes), None) => writes.commit(grant, None, record)?,
        (None, Some((writer, value))) => writer.store(value, None, record).map(|()| Vec::new())?,
        (None, None) => Vec::new(),
    };
    changes.extend(state.map(|_| Change::new(ChangeKind::State, "")));
    Ok(changes)
}
