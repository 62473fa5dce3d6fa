//! The changes of a run that has succeeded. They can be shown, and then applied together or dropped.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::oneshot;
use toolcell_core::scrub::Scrubber;
use toolcell_core::{
    CancellationToken, Capability, Cause, Change, ChangeKind, Denial, ErrorKind, Halt, ToolError,
};
use toolcell_policy::Authority;
use toolcell_store::StateKey;
use toolcell_store::history::{KeptResult, OldFiles};

use crate::files::{CommitTerms, HeldWrites, Patience, StateCommit};
use crate::keeping::{Committed, Keeping};
use crate::state::{Replay, STATE_DROPPED, StateChanges, StatePlace};

/// A run's held writes and its change of state. Dropping it applies nothing and leaves nothing
/// behind.
#[derive(Default)]
pub struct Uncommitted {
    writes: Option<HeldWrites>,
    state: Option<Box<StateChanges>>,
    /// A result to keep under its idempotency key, where there is no change of state to store it with.
    result: Option<(Arc<Replay>, Vec<u8>)>,
    result_place: Option<Box<KeptResult>>,
    keeping: Option<Box<Keeping>>,
    /// The grants of the plugins whose writes these are, as they are at commit time.
    grants: Vec<Authority>,
}

/// What a commit would leave behind, and what it would take away.
#[derive(Default)]
pub struct Footprint {
    /// Each path that gets a new file or directory.
    pub paths: Vec<PathBuf>,
    pub states: Vec<StateKey>,
    /// About how much room the history needs to keep the commit. None if it replaces and removes no file.
    pub room_to_undo: Option<u64>,
}

impl Uncommitted {
    pub(crate) fn new(writes: Option<HeldWrites>, state: Option<Box<StateChanges>>) -> Self {
        Self {
            writes,
            state,
            ..Self::default()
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
        let place = replay.place();
        match (self.state.as_mut()).and_then(|state| state.update_of(&place.owner)) {
            Some(update) => update.result = Some((replay.key().to_owned(), result)),
            None => self.result = Some((replay.clone(), result)),
        }
        self.result_place = Some(Box::new(place));
    }

    /// Has the commit keep what it replaces, so that it can be undone.
    pub fn keep_in_history(&mut self, mut keeping: Keeping) {
        keeping
            .states
            .extend(self.state.iter_mut().flat_map(|state| state.take_former()));
        keeping.result = self.result_place.take().map(|place| *place);
        if self.writes.is_some() || !keeping.states.is_empty() {
            self.keeping = Some(Box::new(keeping));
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
            changes.extend(self.state.as_ref().map(|state| state.preview()));
            Ok((self, changes))
        });
        previewed.await.map_err(ToolError::failed)?
    }

    pub async fn footprint(mut self) -> Result<(Self, Footprint), ToolError> {
        let measured = tokio::task::spawn_blocking(move || {
            let (paths, room_to_undo) = self
                .writes
                .as_mut()
                .map(HeldWrites::footprint)
                .unwrap_or_default();
            let states = self
                .state
                .iter()
                .flat_map(|it| it.keys())
                .cloned()
                .collect();
            let footprint = Footprint {
                paths,
                states,
                room_to_undo,
            };
            (self, footprint)
        });
        measured.await.map_err(ToolError::failed)
    }

    /// Lets the commit write what `grant` allows too. It is that of a plugin whose tool the call has called.
    pub fn add_grant(&mut self, grant: Authority) {
        self.grants.push(grant);
    }

    /// Refuses a change of the state of `plugin` unless it still has state, in the same place. `grant` and
    /// `place` are the plugin's at commit time, which may differ from those when the call began.
    pub fn check_state_grant(
        &self,
        plugin: &str,
        grant: &Authority,
        place: Option<&StatePlace>,
    ) -> Result<(), Halt> {
        let Some(read_from) = self.state.as_ref().and_then(|state| state.place_of(plugin)) else {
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
        if place.is_some_and(|place| read_from.is_same_as(place)) {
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
    ) -> Result<Committed, Halt> {
        let stop = cancel.map_or_else(CancellationToken::new, CancellationToken::child_token);
        let patience = Patience::new(grant.limits.timeout, stop.clone());
        let root = grant.files.grant().root.clone();
        self.grants.insert(0, grant);
        let _stop_if_dropped = stop.drop_guard();
        let (reply, committed) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let committed = match self.result.take() {
                Some((replay, result)) => {
                    replay.keep_after(&result, || self.apply(&root, &patience))
                }
                None => self.apply(&root, &patience),
            };
            // The reply goes first, and the drafts are cleared away after it.
            let _ = reply.send(committed);
            if let Some(keeping) = self.keeping.take() {
                drop(self);
                keeping.history.expire_in_passing(keeping.retention.keep);
            }
        });
        committed
            .await
            .map_err(|_| ToolError::new(ErrorKind::Uncertain, "the commit broke off"))?
    }

    fn apply(&mut self, root: &Path, patience: &Patience) -> Result<Committed, Halt> {
        let (state, keeping) = (self.state.take(), self.keeping.as_deref());
        let mut committed = match (&mut self.writes, &state) {
            (Some(writes), _) => {
                let store = |id: &str| state.as_ref().map_or(Ok(()), |state| state.store(Some(id)));
                let terms = CommitTerms {
                    root,
                    grants: Some(&self.grants),
                    state: state.as_ref().map(|state| StateCommit {
                        project: state.project(),
                        store: &store,
                    }),
                    keeping,
                };
                writes.commit(terms, patience)?
            }
            (None, Some(state)) => store_alone(state, keeping)?,
            (None, None) => Committed::default(),
        };
        committed
            .changes
            .extend(state.map(|_| Change::new(ChangeKind::State, "")));
        Ok(committed)
    }
}

/// Stores the state of a call that changes no file. It has no journal, so a kill can leave its entry without the change.
/// Undoing that entry finds the state as it was, and has nothing to do.
fn store_alone(state: &StateChanges, keeping: Option<&Keeping>) -> Result<Committed, Halt> {
    let not_kept = keeping.and_then(|it| it.add(&[], &[(); 0], OldFiles::default()).err());
    state.store(None).inspect_err(|_| {
        let _ = keeping.map(|it| it.history.withdraw(&it.entry.id));
    })?;
    Ok(Committed {
        changes: Vec::new(),
        not_kept,
    })
}
