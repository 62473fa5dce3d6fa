//! The state that one run has open.

use std::fs::File;
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use toolcell_store::{StateKey, StateStore};

use super::place::StatePlace;

/// Why a tool cannot set its state.
#[derive(Debug, PartialEq)]
pub enum StateRefusal {
    Denied,
    TooLarge { limit: u64 },
}

/// One run's own copy of its plugin's state.
pub struct OpenState {
    pub(crate) key: StateKey,
    /// The state as the run found it.
    pub(super) stored: Option<Vec<u8>>,
    pub(crate) drafted: Option<Vec<u8>>,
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

impl OpenState {
    pub(crate) fn value(&self) -> Option<&Vec<u8>> {
        self.drafted.as_ref().or(self.stored.as_ref())
    }

    /// A copy for one call of a transaction, which holds no lock of its own.
    pub(crate) fn copy(&self) -> Box<Self> {
        Box::new(Self {
            key: self.key.clone(),
            stored: self.value().cloned(),
            drafted: None,
            writer: None,
            kept_result: None,
        })
    }

    /// Takes the drafted value, unless it is the one that was there.
    pub(crate) fn take_change(&mut self) -> Option<Vec<u8>> {
        (self.drafted.take()).filter(|value| self.stored.as_ref() != Some(value))
    }
}
