//! Opens a plugin's state for a run. Runs that may change the same state take turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolcell_core::{Error, ToolError};
use toolcell_policy::Access;
use toolcell_store::{StateKey, StateStore, Stored};

use super::open::{OpenState, StateWriter};
use super::place::{LOCK_POLL, StatePlace};
use super::replay::{IdempotencyKey, Replay};
use super::results::Results;

/// Opens state and idempotency keys for all of a process's calls.
pub struct States {
    store: Arc<StateStore>,
    /// Lets this process's writers take turns in order, so that they never race each other.
    turns: Mutex<HashMap<StateKey, Arc<tokio::sync::Mutex<()>>>>,
}

impl States {
    pub fn new(store: Arc<StateStore>) -> Self {
        Self {
            store,
            turns: Mutex::default(),
        }
    }

    /// Takes `key` for one call, once no other call on this machine is using it.
    pub async fn take_key(
        &self,
        place: StatePlace,
        key: IdempotencyKey,
        patience: Duration,
    ) -> Result<Arc<Replay>, ToolError> {
        Replay::open(key, Results::new(self.store.clone(), place), patience).await
    }

    /// Reads the state. For `Access::Write` it first waits up to `patience` for its turn, which
    /// lasts until the state is stored or dropped.
    pub async fn open(
        &self,
        place: StatePlace,
        access: Access,
        idempotency_key: Option<&str>,
        patience: Duration,
    ) -> Result<Box<OpenState>, ToolError> {
        let mut writer = None;
        if access == Access::Write {
            let turn = tokio::time::timeout(patience, self.wait_for_turn(place.clone()))
                .await
                .map_err(|_| {
                    ToolError::overloaded(format!(
                        "other calls held this plugin's state for {patience:?}"
                    ))
                })?;
            writer = Some(turn?);
        }
        let (store, key) = (self.store.clone(), place.key.clone());
        let idempotency_key = idempotency_key
            .filter(|_| writer.is_some())
            .map(str::to_owned);
        let read =
            tokio::task::spawn_blocking(move || read(&store, &place, idempotency_key.as_deref()));
        let Stored {
            value,
            version,
            result,
        } = read.await.map_err(ToolError::failed)??;
        let writer = writer.map(|writer| StateWriter { version, ..writer });
        Ok(Box::new(OpenState {
            key,
            stored: value,
            drafted: None,
            writer,
            kept_result: result,
        }))
    }

    pub(crate) async fn wait_for_turn(&self, place: StatePlace) -> Result<StateWriter, Error> {
        let turns = self
            .turns
            .lock()
            .entry(place.key.clone())
            .or_default()
            .clone();
        let turn = turns.lock_owned().await;
        let mut lock = None;
        while place.server.is_none() {
            lock = self.store.try_lock(&place.key)?;
            if lock.is_some() {
                break;
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
        Ok(StateWriter {
            place,
            store: self.store.clone(),
            version: Vec::new(),
            _turn: turn,
            _lock: lock,
        })
    }
}

fn read(
    store: &StateStore,
    place: &StatePlace,
    idempotency_key: Option<&str>,
) -> Result<Stored, Error> {
    let Some(server) = &place.server else {
        return store.get(&place.key, idempotency_key);
    };
    let stored = server.get(&place.key, idempotency_key)?;
    // A server's names do not show which clients have state, so each client's moves to the `id` when it is first read.
    match place.former_key().filter(|_| stored.value.is_none()) {
        Some(former_key) if server.move_state(&former_key, &place.key)? => {
            server.get(&place.key, idempotency_key)
        }
        _ => Ok(stored),
    }
}
