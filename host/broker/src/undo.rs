//! Takes calls back: their files and their state together, in one commit that the history keeps in turn.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use toolcell_core::{CancellationToken, Change, ChangeKind, ErrorKind, ToolError};
use toolcell_store::history::{Entry, FormerState, History, KeptResult};
use toolcell_store::{Digest, StateKey, StateStore};

use crate::files::{CommitTerms, HeldWrites, Journals, Patience, StateCommit, Step};
use crate::keeping::Keeping;

/// How long an undo waits for calls that are changing the same files or state.
const PATIENCE: Duration = Duration::from_secs(30);

/// An undo that is being drafted. Dropping it changes nothing. Every method blocks.
pub struct Undo {
    history: Arc<History>,
    store: Arc<StateStore>,
    root: PathBuf,
    /// What owns the project's state.
    project: String,
    writes: HeldWrites,
    states: HashMap<StateKey, LockedState>,
    results: Vec<KeptResult>,
    /// A line for each thing that it leaves as it is.
    pub stands: Vec<String>,
}

struct LockedState {
    stored: Option<Vec<u8>>,
    drafted: Option<Vec<u8>>,
    _lock: File,
}

fn digest(value: &Option<Vec<u8>>) -> Option<String> {
    value.as_ref().map(|value| Digest::of(value).to_string())
}

fn lock_state(store: &StateStore, key: &StateKey) -> Result<LockedState, ToolError> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(lock) = store.try_lock(key)? {
            let stored = store.get(key, None)?.value;
            return Ok(LockedState {
                drafted: stored.clone(),
                stored,
                _lock: lock,
            });
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let problem = format!(
        "nothing was undone, since calls have held the state of `{}` for {PATIENCE:?}",
        key.plugin
    );
    Err(ToolError::new(ErrorKind::Overloaded, problem))
}

impl Undo {
    pub fn new(
        journals: &Arc<Journals>,
        history: Arc<History>,
        root: PathBuf,
        project: String,
    ) -> Self {
        Self {
            history,
            store: journals.state.clone(),
            root,
            project,
            writes: HeldWrites::for_undo(journals.clone()),
            states: HashMap::new(),
            results: Vec::new(),
            stands: Vec::new(),
        }
    }

    /// Adds the call of `entry`, which has to be older than those that were added before it.
    pub fn add(&mut self, entry: &Entry) -> Result<(), ToolError> {
        let details = self.history.details(&entry.id)?;
        let steps = Step::of_entry(details.steps, entry, &self.root);
        self.stands
            .extend(self.writes.reverse(&steps, &self.history, &entry.id)?);
        for former in self.history.states(&entry.id, &self.project)? {
            self.put_state_back(former)?;
        }
        match details.result {
            Some(result) if result.is_on_server => self.stands.push(format!(
                "the result of {} stays under its idempotency key on the state server, for up to a day",
                entry.id
            )),
            result => self.results.extend(result),
        }
        Ok(())
    }

    fn put_state_back(
        &mut self,
        FormerState { key, before, after }: FormerState,
    ) -> Result<(), ToolError> {
        let state = match self.states.entry(key.clone()) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(new) => new.insert(lock_state(&self.store, &key)?),
        };
        if digest(&state.drafted) != after && state.drafted != before {
            let problem = format!(
                "nothing was undone, since the state of `{}` has changed after that call",
                key.plugin
            );
            return Err(ToolError::new(ErrorKind::Conflict, problem)
                .with_hint("undo the later change first"));
        }
        state.drafted = before;
        Ok(())
    }

    fn with_state(&self, mut changes: Vec<Change>) -> Vec<Change> {
        let has_changed = self.states.values().any(|it| it.drafted != it.stored);
        changes.extend(has_changed.then(|| Change::new(ChangeKind::State, "")));
        changes
    }

    pub fn changes(&mut self) -> Vec<Change> {
        let changes = self.writes.changes();
        self.with_state(changes)
    }

    /// The changes with their diffs.
    pub fn preview(&mut self) -> Result<Vec<Change>, ToolError> {
        let changes = self.writes.preview()?;
        Ok(self.with_state(changes))
    }

    pub fn commit(&mut self, mut keeping: Keeping) -> Result<Vec<Change>, ToolError> {
        let changed = || self.states.iter().filter(|(_, it)| it.drafted != it.stored);
        keeping.states = Vec::from_iter(changed().map(|(key, state)| FormerState {
            key: key.clone(),
            before: state.stored.clone(),
            after: digest(&state.drafted),
        }));
        let store = |id: &str| {
            let values = changed().map(|(key, state)| (key, state.drafted.as_deref()));
            Ok(self
                .store
                .put_back(&self.project, values, id)
                .map_err(ToolError::from)?)
        };
        let terms = CommitTerms {
            root: &self.root,
            grants: None,
            state: changed().next().map(|_| StateCommit {
                project: &self.project,
                store: &store,
            }),
            keeping: Some(&keeping),
        };
        let patience = Patience::new(PATIENCE, CancellationToken::new());
        let committed = self
            .writes
            .commit(terms, &patience)
            .map_err(|halt| halt.error)?;

        let not_kept = committed
            .not_kept
            .map(|why| format!("this undo cannot be undone: {why}"));
        self.stands.extend(not_kept);
        // This comes last, since a key that was freed for an undo that then failed would let its call run twice.
        for KeptResult { owner, key, .. } in &self.results {
            let failure = self.store.forget_result(owner, key).err();
            self.stands.extend(
                failure.map(|it| format!("a result stays under its idempotency key: {it}")),
            );
        }
        Ok(self.with_state(committed.changes))
    }
}
