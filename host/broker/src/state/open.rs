//! The state that one run has open, and the change that it may leave.

use std::fs::File;
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use toolcell_core::{ErrorKind, Halt, HaltReason, ToolError};
use toolcell_store::{StateStore, Update};

use super::place::StatePlace;

/// The hint for a call that ran, and whose state could not be stored.
pub const STATE_DROPPED: &str = "its state and held-back writes were dropped, but any request that it sent stands, and so does any direct write";

/// Why a tool cannot set its state.
#[derive(Debug, PartialEq)]
pub enum StateRefusal {
    Denied,
    TooLarge { limit: u64 },
}

pub struct OpenState {
    pub(super) value: Option<Vec<u8>>,
    pub(super) has_changed: bool,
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
    /// Keeps this process's other writers out.
    pub(super) _turn: OwnedMutexGuard<()>,
    /// Keeps other processes' writers out of SQLite. A server has no lock.
    pub(super) _lock: Option<File>,
}

/// A new value that has yet to be stored.
pub struct StateChange {
    writer: StateWriter,
    pub update: Update,
}

impl OpenState {
    pub(crate) fn value(&self) -> Option<&Vec<u8>> {
        self.value.as_ref()
    }

    pub(crate) fn change(&mut self, value: Vec<u8>) {
        self.has_changed |= self.value.as_ref() != Some(&value);
        self.value = Some(value);
    }

    pub(crate) fn into_change(self) -> Option<Box<StateChange>> {
        let value = self.value.filter(|_| self.has_changed)?;
        Some(Box::new(StateChange { writer: self.writer?, update: Update { value, result: None } }))
    }
}

impl StateChange {
    pub fn goes_to(&self, place: &StatePlace) -> bool {
        self.writer.place.is_same_as(place)
    }

    /// It blocks. In SQLite, the same transaction decides the `commit` of files.
    pub fn store(&self, commit: Option<&str>) -> Result<(), Halt> {
        let StateWriter { place, store, version, .. } = &self.writer;
        let (problem, reason) = match &place.server {
            None if store.set(&place.key, version, &self.update, commit)? => return Ok(()),
            Some(server) if server.compare_and_set(&place.key, version, &self.update)? => return Ok(()),
            None => ("this plugin's state was deleted or moved while the call ran", HaltReason::Failed),
            Some(_) => {
                ("another replica changed this plugin's state while the call ran", HaltReason::LostRace)
            }
        };
        Err(Halt::new(ToolError::new(ErrorKind::Conflict, problem).with_hint(STATE_DROPPED), reason))
    }
}
