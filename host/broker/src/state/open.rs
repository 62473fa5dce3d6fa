//! The state that one run has open, and the change that it may leave.
//!
//! A change is stored only over the version that the run read.

use std::fs::File;
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use toolcell_core::{ErrorKind, Halt, HaltReason, ToolError};
use toolcell_store::history::FormerState;
use toolcell_store::{Digest, StateStore, Update};

use super::place::StatePlace;

/// The hint for a call that ran, and whose state could not be stored.
pub const STATE_DROPPED: &str = "its state and held-back writes were dropped, but any request that it sent stands, and so does any direct write";

/// Why a tool cannot set its state.
#[derive(Debug, PartialEq)]
pub enum StateRefusal {
    Denied,
    TooLarge { limit: u64 },
}

/// One run's own copy of its plugin's state.
pub struct OpenState {
    /// The state as the run found it.
    pub(super) stored: Option<Vec<u8>>,
    pub(super) drafted: Option<Vec<u8>>,
    /// None if the call may only read its state.
    pub(super) writer: Option<StateWriter>,
    /// A result that another replica stored under the call's idempotency key, together with this state.
    pub kept_result: Option<Vec<u8>>,
}

/// The right to replace one value without losing another's update.
pub struct StateWriter {
    pub(super) place: StatePlace,
    pub(super) store: Arc<StateStore>,
    /// The version that the call read. A write succeeds only if the state still has it.
    pub(super) version: Vec<u8>,
    /// Keeps other processes' writers out of SQLite. None for a server, which has no lock. It is declared before
    /// `_turn` so that it is released first, and the next writer in this process need not poll for it.
    pub(super) _lock: Option<File>,
    /// Keeps this process's other writers out.
    pub(super) _turn: OwnedMutexGuard<()>,
}

/// A new value that has yet to be stored.
pub struct StateChange {
    writer: StateWriter,
    pub update: Update,
    before: Option<Vec<u8>>,
}

impl OpenState {
    pub(crate) fn value(&self) -> Option<&Vec<u8>> {
        self.drafted.as_ref().or(self.stored.as_ref())
    }

    pub(crate) fn change(&mut self, value: Vec<u8>) {
        self.drafted = Some(value);
    }

    pub(crate) fn into_change(self) -> Option<Box<StateChange>> {
        let value = (self.drafted).filter(|value| self.stored.as_ref() != Some(value))?;
        Some(Box::new(StateChange {
            writer: self.writer?,
            before: self.stored,
            update: Update {
                value,
                result: None,
            },
        }))
    }
}

impl StateChange {
    /// The project that owns the state.
    pub fn project(&self) -> &str {
        &self.writer.place.key.project
    }

    /// What the history keeps of the change. It keeps nothing of state on a server, which other replicas change too.
    pub fn take_former(&mut self) -> Option<FormerState> {
        let place = &self.writer.place;
        place.server.is_none().then(|| FormerState {
            key: place.key.clone(),
            before: self.before.take(),
            after: Some(Digest::of(&self.update.value).to_string()),
        })
    }

    pub fn goes_to(&self, place: &StatePlace) -> bool {
        self.writer.place.is_same_as(place)
    }

    /// Stores the new value, and blocks until that is done.
    ///
    /// `commit` is the id of the call's commit of files. SQLite stores it in the same transaction,
    /// so that the files stand exactly if the state does.
    pub fn store(&self, commit: Option<&str>) -> Result<(), Halt> {
        let StateWriter {
            place,
            store,
            version,
            ..
        } = &self.writer;
        let conflict =
            |problem: &str| ToolError::new(ErrorKind::Conflict, problem).with_hint(STATE_DROPPED);
        if let Some(server) = &place.server {
            if !server.compare_and_set(&place.key, version, &self.update)? {
                let error =
                    conflict("another replica changed this plugin's state while the call ran");
                return Err(Halt::new(error, HaltReason::LostRace));
            }
        } else if !store.set(&place.key, version, &self.update, commit)? {
            return Err(
                conflict("this plugin's state was deleted or moved while the call ran").into(),
            );
        }
        Ok(())
    }
}
