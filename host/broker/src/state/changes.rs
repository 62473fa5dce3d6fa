//! The new values that a run leaves for its plugin's state or, in a transaction, for that of several.
//!
//! They are stored together, and each only over the version that the run read.

use toolcell_core::{Change, ChangeKind, ErrorKind, Halt, HaltReason, ToolError};
use toolcell_store::history::FormerState;
use toolcell_store::{Digest, StateKey, Update};

use super::open::{OpenState, StateWriter};
use super::place::StatePlace;

/// The hint for a call that ran, and whose state could not be stored.
pub const STATE_DROPPED: &str = "its state and held-back writes were dropped, but any request that it sent stands, and so does any direct write";

/// It is never empty. All of one project's state is in one place, so the first writer says where that is.
pub struct StateChanges {
    updates: Vec<Update>,
    /// For each update, its writer and the value that it replaces.
    writers: Vec<(StateWriter, Option<Vec<u8>>)>,
}

impl StateChanges {
    /// None if none of `states` has changed.
    pub fn of(states: impl IntoIterator<Item = Box<OpenState>>) -> Option<Box<Self>> {
        let change = |mut state: Box<OpenState>| {
            let (value, writer) = (state.take_change()?, state.writer?);
            let update = Update {
                key: state.key,
                version: writer.version.clone(),
                value,
                result: None,
            };
            Some((update, (writer, state.stored)))
        };
        let (updates, writers): (Vec<_>, _) = states.into_iter().filter_map(change).unzip();
        (!updates.is_empty()).then(|| Box::new(Self { updates, writers }))
    }

    /// The project that owns the state.
    pub fn project(&self) -> &str {
        &self.updates[0].key.project
    }

    pub fn keys(&self) -> impl Iterator<Item = &StateKey> {
        self.updates.iter().map(|update| &update.key)
    }

    /// The update of the state at `key`, if there is one.
    pub fn update_of(&mut self, key: &StateKey) -> Option<&mut Update> {
        self.updates.iter_mut().find(|update| update.key == *key)
    }

    /// Where the state of `plugin` was read from, if it has changed.
    pub fn place_of(&self, plugin: &str) -> Option<&StatePlace> {
        let mut places = self.writers.iter().map(|(writer, _)| &writer.place);
        places.find(|place| place.key.plugin == plugin)
    }

    /// One change that stands for all, with a digest of the new values.
    pub fn preview(&self) -> Change {
        let values = Vec::from_iter(self.updates.iter().map(|update| &update.value[..]));
        let mut change = Change::new(ChangeKind::State, "");
        change.digest = Some(Digest::of(values.join(&0)).to_string());
        change
    }

    /// What the history keeps of the changes. It keeps nothing of state on a server, which other replicas change too.
    pub fn take_former(&mut self) -> impl Iterator<Item = FormerState> {
        let all = self.updates.iter().zip(&mut self.writers);
        all.filter(|(_, (writer, _))| writer.place.server.is_none())
            .map(|(update, (_, before))| FormerState {
                key: update.key.clone(),
                before: before.take(),
                after: Some(Digest::of(&update.value).to_string()),
            })
    }

    /// Stores the new values, and blocks until that is done.
    ///
    /// `commit` is the id of the call's commit of files. SQLite stores it in the same transaction,
    /// so that the files stand exactly if the state does.
    pub fn store(&self, commit: Option<&str>) -> Result<(), Halt> {
        let StateWriter { place, store, .. } = &self.writers[0].0;
        let conflict =
            |problem: &str| ToolError::new(ErrorKind::Conflict, problem).with_hint(STATE_DROPPED);
        if let Some(server) = &place.server {
            if !server.compare_and_set(&self.updates)? {
                let error =
                    conflict("another replica changed this plugin's state while the call ran");
                return Err(Halt::new(error, HaltReason::LostRace));
            }
        } else if !store.set(self.project(), &self.updates, commit)? {
            return Err(
                conflict("this plugin's state was deleted or moved while the call ran").into(),
            );
        }
        Ok(())
    }
}
