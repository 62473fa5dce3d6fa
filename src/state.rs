//! Where a plugin's state and kept results are, and a call's hold on them.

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
use toolcell_store::{KeyLock, StateKey, StateServer, StateStore, Stored, Update, project_id};

use crate::load::LoadedPlugin;
use crate::project::{Origin, Project};
use crate::{Call, Error, ErrorKind, ToolError};

const LOCK_POLL: Duration = Duration::from_millis(2);

pub const URL_VARIABLE: &str = "TOOLCELL_STATE_URL";

/// The hint for a call that ran, and whose state could not be stored.
pub const STATE_DROPPED: &str = "its state and held-back writes were dropped, but any request that it sent stands, and so does any direct write";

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
    /// The version that the call read. A write succeeds only if the state still has it.
    version: Vec<u8>,
    _turn: OwnedMutexGuard<()>,
}

enum Place {
    /// Writers hold the lock from reading to committing.
    Local {
        store: Arc<StateStore>,
        _lock: File,
    },
    Shared {
        server: Arc<StateServer>,
    },
}

/// Where the results under one client's idempotency keys for one plugin are kept. All but `lock` block.
pub struct Results {
    store: Arc<StateStore>,
    server: Option<Arc<StateServer>>,
    key: StateKey,
    /// Where they were kept before the project had an `id`.
    former_key: Option<StateKey>,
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

    /// Readies the state of a plugin that has been granted it, and that keeps it on a server or else in SQLite.
    pub fn prepare(
        &self,
        project: &Project,
        config: &Config,
        plugin: &str,
        is_on_server: bool,
    ) -> Result<(), Error> {
        match &config.id {
            Some(id) if !is_on_server => self.inherit(project, id, plugin),
            // With `--plugin` there is no file that could hold an id.
            None if is_on_server && !matches!(project.origin, Origin::Flags { .. }) => {
                Err(Error::new(format!(
                    "a state server needs the project's `id`, since projects on other machines can have the same path; \
                 put `id = \"{}\"` at the top of toolcell.toml, the same on every replica",
                    project_id::for_existing_project()?
                )))
            }
            _ => Ok(()),
        }
    }

    /// Gives `id` the state that a plugin kept in SQLite while the project had none.
    pub fn inherit(&self, project: &Project, id: &str, plugin: &str) -> Result<(), Error> {
        former_owner(project, id).map_or(Ok(()), |directory| self.store.move_all(&directory, id, plugin))
    }

    /// `plugin` is None for a native tool.
    pub fn results(&self, project: &Project, plugin: Option<&LoadedPlugin>, call: &Call) -> Results {
        let mut key = plugin.map(|plugin| client_key(plugin, call)).unwrap_or_else(|| StateKey {
            project: directory(project),
            client: call.client.clone().unwrap_or_default(),
            ..StateKey::default()
        });
        let mut server = plugin.and_then(|plugin| plugin.state_server.clone());
        let is_shared = server.is_some() && key.project != directory(project);
        // Copies of a project have its id but files of their own, so one's result says nothing about another.
        if !is_shared && !plugin.is_some_and(|plugin| plugin.grant.state) {
            key.project = directory(project);
            server = None;
        }
        Results { store: self.store.clone(), server, former_key: former_key(project, &key), key }
    }

    /// What is stored and, for `Access::Write`, the right to replace it.
    pub async fn open(
        &self,
        project: &Project,
        plugin: &LoadedPlugin,
        call: &Call,
        access: Access,
        patience: Duration,
    ) -> Result<(Stored, Option<StateWriter>), ToolError> {
        let key = client_key(plugin, call);
        let former_key = former_key(project, &key);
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
            Some(server) => read_shared(&server, &key, former_key.as_ref(), idempotency_key.as_deref()),
            None => store.get(&key, idempotency_key.as_deref()),
        });
        let stored = read.await.map_err(ToolError::failed)??;
        if let Some(writer) = &mut writer {
            writer.version.clone_from(&stored.version);
        }
        Ok((stored, writer))
    }

    async fn lock(&self, key: &StateKey, server: &Option<Arc<StateServer>>) -> Result<StateWriter, Error> {
        let turns =
            self.turns.lock().unwrap_or_else(PoisonError::into_inner).entry(key.clone()).or_default().clone();
        let turn = turns.lock_owned().await;
        let place = loop {
            if let Some(server) = server {
                break Place::Shared { server: server.clone() };
            } else if let Some(lock) = self.store.try_lock(key)? {
                break Place::Local { store: self.store.clone(), _lock: lock };
            }
            tokio::time::sleep(LOCK_POLL).await;
        };
        Ok(StateWriter { key: key.clone(), place, version: Vec::new(), _turn: turn })
    }
}

/// A server's names do not show which clients have state, so each client's moves to the `id` when it is first read.
fn read_shared(
    server: &StateServer,
    key: &StateKey,
    former_key: Option<&StateKey>,
    idempotency_key: Option<&str>,
) -> Result<Stored, Error> {
    let stored = server.get(key, idempotency_key)?;
    match former_key.filter(|_| stored.value.is_none()) {
        Some(former_key) if server.move_state(former_key, key)? => server.get(key, idempotency_key),
        _ => Ok(stored),
    }
}

impl StateWriter {
    /// Whether `plugin` keeps its state where this writes.
    pub fn belongs_to(&self, plugin: &LoadedPlugin) -> bool {
        let is_same_place = match (&self.place, &plugin.state_server) {
            (Place::Local { .. }, None) => true,
            (Place::Shared { server }, Some(now)) => Arc::ptr_eq(server, now),
            _ => false,
        };
        is_same_place && plugin.state_key == StateKey { client: String::new(), ..self.key.clone() }
    }

    /// It blocks. In SQLite, a `commit` of files is decided by the same transaction.
    pub fn store(&self, update: &Update, commit: Option<&str>, record: &Record) -> Result<(), ToolError> {
        let problem = match &self.place {
            Place::Local { store, .. } if store.set(&self.key, &self.version, update, commit)? => {
                return Ok(());
            }
            Place::Local { .. } => "this plugin's state was deleted or moved while the call ran",
            Place::Shared { server } if server.compare_and_set(&self.key, &self.version, update)? => {
                return Ok(());
            }
            Place::Shared { .. } => {
                record.note_stale_state();
                "another replica changed this plugin's state while the call ran"
            }
        };
        Err(ToolError::new(ErrorKind::Conflict, problem).with_hint(STATE_DROPPED))
    }
}

impl Results {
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

    /// False if the key has a claim or a result already.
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

/// What owns the state of a project that has no `id`.
pub fn directory(project: &Project) -> String {
    project.root.to_string_lossy().into_owned()
}

/// What owned the project's state before `owner` did, if `owner` is an id that the project gained later.
pub fn former_owner(project: &Project, owner: &str) -> Option<String> {
    Some(directory(project)).filter(|directory| directory != owner && project_id::inherits_state(owner))
}

fn former_key(project: &Project, key: &StateKey) -> Option<StateKey> {
    Some(StateKey { project: former_owner(project, &key.project)?, ..key.clone() })
}

fn client_key(plugin: &LoadedPlugin, call: &Call) -> StateKey {
    StateKey { client: call.client.clone().unwrap_or_default(), ..plugin.state_key.clone() }
}

/// A different source under the same name has different state. Another tag or digest of one repository has not.
pub fn key(project: &Project, config: &Config, plugin: &PluginConfig) -> StateKey {
    let path = project.absolute(&plugin.source);
    let source = path.strip_prefix(&project.root).unwrap_or(&path);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    StateKey {
        project: config.id.clone().unwrap_or_else(|| directory(project)),
        plugin: plugin.name.clone(),
        source: Remote::parse(&plugin.source)
            .ok()
            .flatten()
            .map_or_else(|| text(source), |remote| remote.identity()),
        client: String::new(),
    }
}
