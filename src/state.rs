//! A call's hold on its plugin's state.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use toolcell_core::config::{Config, PluginConfig};
use toolcell_core::policy::Access;
use toolcell_store::sources::Remote;
use toolcell_store::{StateKey, StateStore};

use crate::project::{Origin, Project};
use crate::{Error, ErrorKind, ToolError};

const LOCK_POLL: Duration = Duration::from_millis(2);

pub struct States {
    store: Arc<StateStore>,
    /// Lets this process's writers take turns in order, so that only one of them polls the file lock.
    turns: Mutex<HashMap<StateKey, Arc<tokio::sync::Mutex<()>>>>,
}

/// The right to replace one value. Writers hold it from reading to committing, so no update is lost.
pub struct StateWriter {
    store: Arc<StateStore>,
    key: StateKey,
    _locks: (File, OwnedMutexGuard<()>),
}

impl States {
    pub fn new(store: Arc<StateStore>) -> Self {
        Self { store, turns: Mutex::default() }
    }

    /// Whether the project may use `id` unasked: a moved project may, and a copy or an impostor may not.
    pub fn claim_id(&self, project: &Project, id: &str) -> Result<bool, Error> {
        self.store.claim_id(id, &project.root, |holder| {
            let config = Project::open(Origin::Root(holder.into())).map(|holder| holder.config());
            match config {
                Ok(Ok(config)) => config.id.as_deref() == Some(id),
                Ok(Err(_)) => true,
                Err(_) => false,
            }
        })
    }

    /// The current value and, for `Access::Write`, the right to replace it.
    pub async fn open(
        &self,
        key: &StateKey,
        access: Access,
        patience: Duration,
    ) -> Result<(Option<Vec<u8>>, Option<StateWriter>), ToolError> {
        let writer = match access {
            Access::Read => None,
            Access::Write => Some(tokio::time::timeout(patience, self.lock(key)).await.map_err(|_| {
                ToolError::new(
                    ErrorKind::Overloaded,
                    format!("other calls held this plugin's state for {patience:?}"),
                )
                .with_hint("nothing was run; try again shortly")
            })??),
        };
        let (store, key) = (self.store.clone(), key.clone());
        let value =
            tokio::task::spawn_blocking(move || store.get(&key)).await.map_err(ToolError::failed)??;
        Ok((value, writer))
    }

    async fn lock(&self, key: &StateKey) -> Result<StateWriter, Error> {
        let turns =
            self.turns.lock().unwrap_or_else(PoisonError::into_inner).entry(key.clone()).or_default().clone();
        let turn = turns.lock_owned().await;
        loop {
            if let Some(file) = self.store.try_lock(key)? {
                return Ok(StateWriter { store: self.store.clone(), key: key.clone(), _locks: (file, turn) });
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }
}

impl StateWriter {
    /// It blocks. A `commit` of files is decided by the same transaction.
    pub fn store(&self, value: &[u8], commit: Option<&str>) -> Result<(), Error> {
        self.store.set(&self.key, value, commit)
    }
}

/// A different source under the same name has different state. Another tag or digest of one repository has not.
pub fn key(project: &Project, config: &Config, plugin: &PluginConfig) -> StateKey {
    let path = project.absolute(&plugin.source);
    let source = path.strip_prefix(&project.root).unwrap_or(&path);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    StateKey {
        project: config.id.clone().unwrap_or_else(|| text(&project.root)),
        plugin: plugin.name.clone(),
        source: Remote::parse(&plugin.source)
            .ok()
            .flatten()
            .map_or_else(|| text(source), |remote| remote.identity()),
        client: String::new(),
    }
}
