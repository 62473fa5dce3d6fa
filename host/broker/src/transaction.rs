//! What a call shares with the calls that its tool makes: drafts of files, open state, and built servers' memories.
//!
//! An inner call that succeeds leaves its changes here, and one that fails leaves none. Only the outermost call commits.
//!
//! A transaction keeps each lock until it ends, and takes them in whatever order its script says. So that two never
//! wait for each other, a client's transactions take turns from their first lock on.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolcell_core::ToolError;
use toolcell_policy::Access;
use toolcell_store::StateKey;

use crate::Memory;
use crate::clock::Clock;
use crate::state::{OpenState, StateChanges, StatePlace, StateWriter, States};

pub struct Transaction {
    states: Arc<States>,
    /// Names the lock on which transactions take turns. No plugin has that key.
    turn_place: StatePlace,
    patience: Duration,
    /// Keeps calls that run side by side from both taking one lock.
    locking: tokio::sync::Mutex<()>,
    held: Mutex<Held>,
    pub(crate) clock: Clock,
}

#[derive(Default)]
struct Held {
    /// Each is by its plugin's name.
    states: BTreeMap<String, Box<OpenState>>,
    memories: HashMap<String, Box<dyn Memory>>,
    turn: Option<StateWriter>,
}

/// The drafted value of each plugin's state, at some moment.
pub(crate) type DraftedStates = HashMap<String, Vec<u8>>;

impl Transaction {
    /// `own` is the key of the outermost call's state, and `patience` how long a lock is waited for.
    pub fn new(states: Arc<States>, own: StateKey, patience: Duration) -> Arc<Self> {
        let key = StateKey {
            plugin: String::new(),
            source: String::new(),
            ..own
        };
        Arc::new(Self {
            states,
            turn_place: StatePlace {
                key,
                ..StatePlace::default()
            },
            patience,
            locking: tokio::sync::Mutex::default(),
            held: Mutex::default(),
            clock: Clock::default(),
        })
    }

    /// Waits until this transaction may take locks. One of its calls does so at a time, while it has the guard.
    async fn take_turn(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, ToolError> {
        let locking = self.locking.lock().await;
        if self.held.lock().turn.is_none() {
            let (patience, turn) = (
                self.patience,
                self.states.wait_for_turn(self.turn_place.clone()),
            );
            let turn = tokio::time::timeout(patience, turn).await.map_err(|_| {
                ToolError::overloaded(format!("other scripts were using state for {patience:?}"))
            })?;
            self.held.lock().turn = Some(turn?);
        }
        Ok(locking)
    }

    /// A copy of the state as the transaction has it. Even reading locks it, since a later call may write what follows
    /// from that.
    pub async fn open_state(&self, place: StatePlace) -> Result<Box<OpenState>, ToolError> {
        let _locking = self.take_turn().await?;
        if let Some(open) = self.held.lock().states.get(&place.key.plugin) {
            return Ok(open.copy());
        }
        let open = self
            .states
            .open(place, Access::Write, None, self.patience)
            .await?;
        let copy = open.copy();
        self.held
            .lock()
            .states
            .insert(open.key.plugin.clone(), open);
        Ok(copy)
    }

    /// Takes over what a call has made of its `copy`, and says whether that is a change.
    pub(crate) fn adopt_state(&self, mut copy: Box<OpenState>) -> bool {
        let mut held = self.held.lock();
        let changed = copy
            .take_change()
            .zip(held.states.get_mut(&copy.key.plugin));
        changed
            .map(|(value, open)| open.drafted = Some(value))
            .is_some()
    }

    pub(crate) fn drafted_states(&self) -> DraftedStates {
        let states = &self.held.lock().states;
        (states.iter())
            .filter_map(|(plugin, open)| Some((plugin.clone(), open.drafted.clone()?)))
            .collect()
    }

    /// Takes back all changes of state since `then`. A memory cannot go back, so each is forgotten.
    pub(crate) fn go_back_to(&self, mut then: DraftedStates) {
        let mut held = self.held.lock();
        for (plugin, open) in &mut held.states {
            open.drafted = then.remove(plugin);
        }
        held.memories.clear();
    }

    /// The changes of state. What has not changed is unlocked.
    pub(crate) fn take_states(&self) -> Option<Box<StateChanges>> {
        StateChanges::of(std::mem::take(&mut self.held.lock().states).into_values())
    }

    /// The memory that an earlier call of `plugin` has left.
    pub(crate) async fn recall(&self, plugin: &str) -> Result<Option<Box<dyn Memory>>, ToolError> {
        let _locking = self.take_turn().await?;
        Ok(self.held.lock().memories.remove(plugin))
    }

    pub(crate) fn hold_memory(&self, plugin: &str, memory: Box<dyn Memory>) {
        self.held.lock().memories.insert(plugin.to_owned(), memory);
    }

    /// Frees every lock, and lets each server keep its memory if the transaction's work `stands`.
    pub(crate) fn end(&self, stands: bool) {
        let held = std::mem::take(&mut *self.held.lock());
        if stands {
            held.memories.into_values().for_each(Memory::keep);
        }
    }
}
