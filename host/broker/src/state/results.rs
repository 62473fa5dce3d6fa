//! Stores the results under idempotency keys, in SQLite or on the state server.

use std::sync::Arc;

use toolcell_core::Error;
use toolcell_store::history::KeptResult;
use toolcell_store::{KeyLock, StateKey, StateServer, StateStore};

use super::place::{LOCK_POLL, StatePlace};

/// The results under one client's idempotency keys for one plugin. Every method but `lock` blocks.
pub struct Results {
    store: Arc<StateStore>,
    server: Option<Arc<StateServer>>,
    key: StateKey,
    /// The key under which results were kept before the project had an `id`.
    former_key: Option<StateKey>,
}

impl Results {
    pub fn new(store: Arc<StateStore>, place: StatePlace) -> Self {
        Self {
            store,
            former_key: place.former_key(),
            server: place.server,
            key: place.key,
        }
    }

    pub fn place_of(&self, idempotency_key: &str) -> KeptResult {
        KeptResult {
            owner: self.key.clone(),
            key: idempotency_key.to_owned(),
            is_on_server: self.server.is_some(),
        }
    }

    /// Waits until no other call on this machine is using `idempotency_key`.
    pub async fn lock(&self, idempotency_key: &str) -> Result<KeyLock, Error> {
        loop {
            if let Some(lock) = self.store.try_lock_key(&self.key, idempotency_key)? {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    pub fn find(&self, idempotency_key: &str) -> Result<Option<Vec<u8>>, Error> {
        let find = |key| match &self.server {
            Some(server) => server.result(key, idempotency_key),
            None => self.store.result(key, idempotency_key),
        };
        match (find(&self.key)?, &self.former_key) {
            (None, Some(former_key)) => find(former_key),
            (found, _) => Ok(found),
        }
    }

    /// Marks the key as begun. Returns false if it has a claim or a result already.
    pub fn claim(&self, idempotency_key: &str) -> Result<bool, Error> {
        match &self.server {
            Some(server) => server.claim_result(&self.key, idempotency_key),
            None => self.store.claim_result(&self.key, idempotency_key),
        }
    }

    /// Puts `result` in the place of the claim or, with none, frees the key.
    pub fn settle(&self, idempotency_key: &str, result: Option<&[u8]>) -> Result<(), Error> {
        match &self.server {
            Some(server) => server.settle_result(&self.key, idempotency_key, result),
            None => self.store.settle_result(&self.key, idempotency_key, result),
        }
    }
}
