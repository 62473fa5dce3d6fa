//! A call's hold on its plugin's state.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use toolcell_core::config::{Config, PluginConfig, server};
use toolcell_core::policy::{Access, Reach};
use toolcell_runtime::Record;
use toolcell_store::sources::Remote;
use toolcell_store::{StateKey, StateServer, StateStore, Stored, Update};

use crate::load::LoadedPlugin;
use crate::project::{Origin, Project};
use crate::{Call, Error, ErrorKind, ToolError};

const LOCK_POLL: Duration = Duration::from_millis(2);

pub const URL_VARIABLE: &str = "TOOLCELL_STATE_URL";

/// With what a person must approve of it.
type ChosenServer = (Arc<StateServer>, Option<Reach>);

pub struct States {
    store: Arc<StateStore>,
    servers: Mutex<HashMap<String, Arc<StateServer>>>,
    /// Lets this process's writers take turns in order, so that they never race each other.
    turns: Mutex<HashMap<StateKey, Arc<tokio::sync::Mutex<()>>>>,
}

/// The right to replace one value, without losing another's update.
pub struct StateWriter {
    key: StateKey,
    place: Place,
    _turn: OwnedMutexGuard<()>,
}

enum Place {
    /// Writers hold the lock from reading to committing.
    Local { store: Arc<StateStore>, _lock: File },
    /// A write succeeds only if the version is still the one that was read.
    Shared { server: Arc<StateServer>, version: Vec<u8> },
}

impl States {
    pub fn new(store: Arc<StateStore>) -> Self {
        Self { store, servers: Mutex::default(), turns: Mutex::default() }
    }

    /// The server that keeps the project's state, if it is not SQLite.
    pub fn server(&self, config: &Config) -> Result<Option<ChosenServer>, Error> {
        let (url, reach) = match (
            std::env::var(URL_VARIABLE).ok().filter(|url| !url.is_empty()),
            &config.server.state_url,
        ) {
            (Some(url), _) => (server::state_url(&url).map_err(|error| error.context(URL_VARIABLE))?, None),
            (None, Some(url)) => (url.clone(), Some(Reach::StateServer(server::shown(url)))),
            (None, None) => return Ok(None),
        };
        let server = match self.servers.lock().unwrap_or_else(PoisonError::into_inner).entry(url.to_string())
        {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Arc::new(StateServer::new(&url)?)).clone(),
        };
        Ok(Some((server, reach)))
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

    /// What is stored and, for `Access::Write`, the right to replace it.
    pub async fn open(
        &self,
        plugin: &LoadedPlugin,
        call: &Call,
        access: Access,
        patience: Duration,
    ) -> Result<(Stored, Option<StateWriter>), ToolError> {
        let key = StateKey { client: call.client.clone().unwrap_or_default(), ..plugin.state_key.clone() };
        let server = plugin.state_server.clone();
        let mut writer = match access {
            Access::Read => None,
            Access::Write => {
                Some(tokio::time::timeout(patience, self.lock(&key, &server)).await.map_err(|_| {
                    ToolError::new(
                        ErrorKind::Overloaded,
                        format!("other calls held this plugin's state for {patience:?}"),
                    )
                    .with_hint("nothing was run; try again shortly")
                })??)
            }
        };
        let (store, idempotency_key) =
            (self.store.clone(), call.idempotency_key.clone().filter(|_| writer.is_some()));
        let read = tokio::task::spawn_blocking(move || match server {
            Some(server) => server.get(&key, idempotency_key.as_deref()),
            None => store.get(&key, idempotency_key.as_deref()),
        });
        let stored = read.await.map_err(ToolError::failed)??;
        if let Some(StateWriter { place: Place::Shared { version, .. }, .. }) = &mut writer {
            version.clone_from(&stored.version);
        }
        Ok((stored, writer))
    }

    async fn lock(&self, key: &StateKey, server: &Option<Arc<StateServer>>) -> Result<StateWriter, Error> {
        let turns =
            self.turns.lock().unwrap_or_else(PoisonError::into_inner).entry(key.clone()).or_default().clone();
        let turn = turns.lock_owned().await;
        let place = loop {
            if let Some(server) = server {
                break Place::Shared { server: server.clone(), version: Vec::new() };
            } else if let Some(lock) = self.store.try_lock(key)? {
                break Place::Local { store: self.store.clone(), _lock: lock };
            }
            tokio::time::sleep(LOCK_POLL).await;
        };
        Ok(StateWriter { key: key.clone(), place, _turn: turn })
    }
}

impl StateWriter {
    /// It blocks. In SQLite, a `commit` of files is decided by the same transaction.
    pub fn store(&self, update: &Update, commit: Option<&str>, record: &Record) -> Result<(), ToolError> {
        match &self.place {
            Place::Local { store, .. } => Ok(store.set(&self.key, update, commit)?),
            Place::Shared { server, version } if server.compare_and_set(&self.key, version, update)? => {
                Ok(())
            }
            Place::Shared { .. } => {
                record.note_stale_state();
                Err(ToolError::new(
                    ErrorKind::Conflict,
                    "another replica changed this plugin's state while the call ran",
                )
                .with_hint(
                    "its state and held-back writes were dropped, but any request that it sent stands",
                ))
            }
        }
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
