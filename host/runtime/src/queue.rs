//! Bounds how many guests run at once, so that the pool of instances never runs out.
//!
//! The project's waiting room bounds how many calls can be here. This module bounds how long they wait.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use toolcell_core::{Caller, MAX_BACKLOG_BYTES, ToolError};
use toolcell_policy::MAX_CONCURRENCY;

use crate::capacity::MAX_RUNNING;

/// Admits calls in order. No named client gets every slot.
pub struct Queue {
    running: Semaphore,
    /// The slots that each client may still take, for as long as it has a call here.
    clients: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// The right to run one guest, until it is dropped.
pub struct Slot<'a> {
    _of_engine: SemaphorePermit<'a>,
    _of_client: Option<OwnedSemaphorePermit>,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            running: Semaphore::new(MAX_RUNNING),
            clients: Mutex::default(),
        }
    }

    /// Waits up to `patience` for a slot. The host's own runs have no caller, and wait for their turn
    /// however long the calls before them take, since a busy moment must not fail a plugin's load.
    pub async fn admit(
        &self,
        caller: Option<&Caller>,
        patience: Duration,
    ) -> Result<Slot<'_>, ToolError> {
        let Some(caller) = caller else {
            return Box::pin(self.slot(None)).await;
        };
        // A loop of calls that never wait must still let other tasks run.
        tokio::task::coop::consume_budget().await;
        match self.free_slot(caller) {
            Some(slot) => Ok(slot),
            None => Box::pin(self.wait_for_slot(caller, patience)).await,
        }
    }

    /// A slot that needs no wait. A semaphore has none free while another call waits for it, so this jumps no queue.
    fn free_slot(&self, caller: &Caller) -> Option<Slot<'_>> {
        if caller.backlog.as_ref().is_some_and(|it| !it.has_room()) {
            return None;
        }
        let of_client = match &caller.client {
            Some(client) => Some(self.slots_of(client).try_acquire_owned().ok()?),
            None => None,
        };
        Some(Slot {
            _of_engine: self.running.try_acquire().ok()?,
            _of_client: of_client,
        })
    }

    async fn wait_for_slot(
        &self,
        caller: &Caller,
        patience: Duration,
    ) -> Result<Slot<'_>, ToolError> {
        let backlog = caller.backlog.as_deref();
        let is_reading = || backlog.is_none_or(|backlog| backlog.has_room());
        let waiting = async {
            loop {
                if let Some(backlog) = backlog {
                    backlog.wait_for_room().await;
                }
                let slot = self.slot(caller.client.as_deref()).await?;
                // Results may have piled up while the call waited for the slot.
                if is_reading() {
                    return Ok(slot);
                }
            }
        };
        let admitted = tokio::time::timeout(patience, waiting).await;
        admitted.map_err(|_| {
            ToolError::overloaded(if is_reading() {
                format!("other calls kept this one waiting for {patience:?}")
            } else {
                let limit = MAX_BACKLOG_BYTES >> 20;
                format!("this call waited for {patience:?}, and its client has more than the limit of {limit} MiB of replies to read")
            })
        })?
    }

    async fn slot(&self, client: Option<&str>) -> Result<Slot<'_>, ToolError> {
        let mut of_client = None;
        if let Some(client) = client {
            let taken = self.slots_of(client).acquire_owned().await;
            of_client = Some(taken.map_err(ToolError::failed)?);
        }
        Ok(Slot {
            _of_engine: self.running.acquire().await.map_err(ToolError::failed)?,
            _of_client: of_client,
        })
    }

    fn slots_of(&self, client: &str) -> Arc<Semaphore> {
        let mut clients = self.clients.lock();
        if let Some(slots) = clients.get(client).and_then(Weak::upgrade) {
            return slots;
        }
        clients.retain(|_, slots| slots.strong_count() > 0);
        let slots = Arc::new(Semaphore::new(MAX_CONCURRENCY));
        clients.insert(client.to_owned(), Arc::downgrade(&slots));
        slots
    }
}

#[cfg(test)]
mod tests {
    use toolcell_core::ErrorKind;

    use super::*;

    #[tokio::test]
    async fn one_client_cannot_take_every_slot() {
        let queue = Queue::new();
        let [greedy, other] = ["greedy", "other"].map(|name| Caller {
            shown: None,
            client: Some(name.into()),
            backlog: None,
            pause: None,
        });
        let (long, short) = (Duration::from_secs(60), Duration::from_millis(10));
        let mut slots = Vec::new();
        for _ in 0..MAX_CONCURRENCY {
            slots.push(queue.admit(Some(&greedy), long).await.unwrap());
        }
        let refusal = queue.admit(Some(&greedy), short).await.err().unwrap();
        assert_eq!(refusal.kind, ErrorKind::Overloaded);
        assert!(queue.admit(Some(&other), long).await.is_ok());
        slots.pop();
        assert!(queue.admit(Some(&greedy), long).await.is_ok());
    }

    #[tokio::test]
    async fn calls_that_never_wait_let_other_tasks_run() {
        let caller = Caller::from(&toolcell_core::Call::new("echo", ().into()));
        let (queue, other) = (Queue::new(), tokio::spawn(async {}));
        for _ in 0..1000 {
            queue.admit(Some(&caller), Duration::ZERO).await.unwrap();
        }
        assert!(other.is_finished());
    }
}
