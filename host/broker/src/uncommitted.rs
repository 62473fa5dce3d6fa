//! The changes of a run that has succeeded. They can be shown, and then applied together or dropped.

use std::sync::Arc;

use tokio::sync::oneshot;
use toolcell_core::scrub::Scrubber;
use toolcell_core::{
    CancellationToken, Capability, Cause, Change, ChangeKind, Denial, ErrorKind, Halt, ToolError,
};
use toolcell_policy::Authority;
use toolcell_store::Digest;

use crate::files::{HeldWrites, Patience, StateCommit};
use crate::state::{Replay, STATE_DROPPED, StateChange, StatePlace};

/// A run's held writes and its change of state. Dropping it applies nothing and leaves nothing
/// behind.
#[derive(Default)]
pub struct Uncommitted {
    writes: Option<HeldWrites>,
    state: Option<Box<StateChange>>,
    /// A result to keep under its idempotency key, where there is no change of state to store it with.
    result: Option<(Arc<Replay>, Vec<u8>)>,
}

impl Uncommitted {
    pub(crate) fn new(writes: Option<HeldWrites>, state: Option<Box<StateChange>>) -> Self {
        Self {
            writes,
            state,
            result: None,
        }
    }

    pub fn has_writes(&self) -> bool {
        self.writes.is_some()
    }

    pub fn has_state(&self) -> bool {
        self.state.is_some()
    }

    /// Has the commit keep `result` under its idempotency key.
    pub fn keep_result(&mut self, replay: &Arc<Replay>, result: Vec<u8>) {
        match &mut self.state {
            Some(state) => state.update.result = Some((replay.key().to_owned(), result)),
            None => self.result = Some((replay.clone(), result)),
        }
    }

    /// Refuses writes that would put a mask in the place of a secret that `scrubber` finds.
    pub async fn check_masks(mut self, scrubber: &Scrubber) -> Result<Self, Halt> {
        let scrubber = scrubber.clone();
        let checked = tokio::task::spawn_blocking(move || {
            let found = self
                .writes
                .as_mut()
                .map(|writes| writes.find_masked_secret(&scrubber));
            (self, found.transpose().map(Option::flatten))
        });
        let (uncommitted, found) = checked.await.map_err(ToolError::failed)?;
        let Some(path) = found? else {
            return Ok(uncommitted);
        };
        let message = format!(
            "nothing was changed, since {} holds a secret that this call would replace with its mask",
            path.display()
        );
        let error = ToolError::new(ErrorKind::Denied, message).with_hint(
            "the stars in what was read stand for the real value; edit the other parts, and leave that one as it is",
        );
        Err(Halt::denied(
            error,
            [Denial::new(
                Capability::Write,
                path.to_string_lossy(),
                Cause::Protected,
            )],
        ))
    }

    /// Lists the changes with their diffs, and applies none. Fails if a file has changed since the
    /// run saw it.
    pub async fn preview(mut self) -> Result<(Self, Vec<Change>), ToolError> {
        let previewed = tokio::task::spawn_blocking(move || {
            let mut changes = self
                .writes
                .as_mut()
                .map_or(Ok(Vec::new()), HeldWrites::preview)?;
            if let Some(state) = &self.state {
                let mut change = Change::new(ChangeKind::State, "");
                change.digest = Some(Digest::of(&state.update.value).to_string());
                changes.push(change);
            }
            Ok((self, changes))
        });
        previewed.await.map_err(ToolError::failed)?
    }

    /// Refuses a change of state unless the plugin still has state, in the same place. `grant` and
    /// `place` are the plugin's at commit time, which may differ from those when the call began.
    pub fn check_state_grant(
        &self,
        grant: &Authority,
        place: Option<&StatePlace>,
    ) -> Result<(), Halt> {
        let Some(state) = &self.state else {
            return Ok(());
        };
        if grant.state.is_none() {
            let denial = grant.state_denial();
            let error = ToolError::new(
                ErrorKind::Denied,
                format!("its state was not stored, since by now {denial}"),
            );
            return Err(Halt::denied(error.with_hint(STATE_DROPPED), [denial]));
        }
        if place.is_some_and(|place| state.goes_to(place)) {
            return Ok(());
        }
        let problem = "the project's `id`, the plugin's source or the state server changed while the call ran";
        Err(ToolError::new(ErrorKind::Conflict, problem)
            .with_hint(STATE_DROPPED)
            .into())
    }

    /// Applies files and state together, within `grant`, and waits for other commits no longer than its timeout.
    ///
    /// Cancelling or dropping the call stops it until its first change. After that it finishes.
    pub async fn commit(
        mut self,
        grant: Authority,
        cancel: Option<&CancellationToken>,
    ) -> Result<Vec<Change>, Halt> {
        let stop = cancel.map_or_else(CancellationToken::new, CancellationToken::child_token);
        let patience = Patience::new(grant.limits.timeout, stop.clone());
        let _stop_if_dropped = stop.drop_guard();
        let (reply, committed) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let committed = match self.result.take() {
                Some((replay, result)) => {
                    replay.keep_after(&result, || self.apply(&grant, &patience))
                }
                None => self.apply(&grant, &patience),
            };
            // The reply goes first, and the drafts are cleared away after it.
            let _ = reply.send(committed);
        });
        committed
            .await
            .map_err(|_| ToolError::new(ErrorKind::Uncertain, "the commit broke off"))?
    }

    fn apply(&mut self, grant: &Authority, patience: &Patience) -> Result<Vec<Change>, Halt> {
        let state = self.state.take();
        let mut changes = match (&mut self.writes, &state) {
            (Some(writes), Some(state)) => {
                let state = StateCommit {
                    project: state.project(),
                    store: &|id| state.store(Some(id)),
                };
                writes.commit(grant, Some(state), patience)?
            }
            (Some(writes), None) => writes.commit(grant, None, patience)?,
            (None, Some(state)) => state.store(None).map(|()| Vec::new())?,
            (None, None) => Vec::new(),
        };
        changes.extend(state.map(|_| Change::new(ChangeKind::State, "")));
        Ok(changes)
    }
}
