//! Names the place of a plugin's state and kept results: a key, in SQLite or on a state server.

use std::sync::Arc;
use std::time::Duration;

use toolcell_store::{StateKey, StateServer};

/// How long a call sleeps between its tries at a lock that another process holds.
pub const LOCK_POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Default)]
pub struct StatePlace {
    pub key: StateKey,
    /// The name under which the project kept state before it gained its `id`, if some may still be
    /// there.
    pub former_project: Option<String>,
    /// The state server, or None for this machine's SQLite.
    pub server: Option<Arc<StateServer>>,
}

impl StatePlace {
    /// The same place for one client of a server. Each client has state and results of its own.
    #[must_use]
    pub fn of_client(mut self, client: Option<&str>) -> Self {
        client.unwrap_or_default().clone_into(&mut self.key.client);
        self
    }

    pub(super) fn former_key(&self) -> Option<StateKey> {
        Some(StateKey {
            project: self.former_project.clone()?,
            ..self.key.clone()
        })
    }

    /// Whether `other` is the same place, leaving aside which client it is for.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let is_same_server =
            self.server.as_ref().map(Arc::as_ptr) == other.server.as_ref().map(Arc::as_ptr);
        is_same_server
            && self.key
                == StateKey {
                    client: self.key.client.clone(),
                    ..other.key.clone()
                }
    }
}
