//! Decides whose state a plugin has, and where that is kept. The broker opens and stores it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use toolcell_broker::state::StatePlace;
use toolcell_config::server;
use toolcell_core::Error;
use toolcell_policy::{Approvable, Config, PluginConfig};
use toolcell_store::sources::Remote;
use toolcell_store::{StateKey, StateServer, StateStore, project_id};

use crate::location::{Location, Origin};
use crate::plugin::LoadedPlugin;

pub const URL_VARIABLE: &str = "TOOLCELL_STATE_URL";
/// The variables that name a client certificate for the state server, and its key. A project's file cannot name
/// these, since they are the machine's identity.
const IDENTITY_VARIABLES: [&str; 2] = ["TOOLCELL_STATE_CERT_FILE", "TOOLCELL_STATE_KEY_FILE"];

/// The files of the client certificate and of its key, as far as they are set.
pub(crate) fn identity_files() -> [Option<PathBuf>; 2] {
    // An empty path has no absolute form, so an empty variable counts as unset.
    IDENTITY_VARIABLES.map(|variable| path::absolute(std::env::var_os(variable)?).ok())
}

fn identity_for(url: &url::Url) -> Result<Option<[PathBuf; 2]>, Error> {
    let both = IDENTITY_VARIABLES.join(" and ");
    match identity_files() {
        [None, None] => Ok(None),
        [Some(certificate), Some(key)] if url.scheme() == "rediss" => Ok(Some([certificate, key])),
        [Some(_), Some(_)] => Err(Error::new(format!(
            "{both} need TLS; start the state server's URL with rediss://, or unset them"
        ))),
        _ => Err(Error::new(format!("set both of {both}, or neither"))),
    }
}

/// A state server, and what a person must approve before it is used.
type ChosenServer = (Arc<StateServer>, Option<Approvable>);

/// The places where state may be kept: this machine's SQLite, and the servers that have been named so far.
pub struct StateHomes {
    store: Arc<StateStore>,
    servers: Mutex<HashMap<String, Arc<StateServer>>>,
}

impl StateHomes {
    pub(crate) fn new(store: Arc<StateStore>) -> Self {
        Self {
            store,
            servers: Mutex::default(),
        }
    }

    /// The server that keeps the project's state, if it is not SQLite.
    pub fn server(&self, config: &Config) -> Result<Option<ChosenServer>, Error> {
        let from_env = std::env::var(URL_VARIABLE)
            .ok()
            .filter(|url| !url.is_empty());
        let (url, approvable) = match (from_env, &config.server.state_url) {
            (Some(url), _) => (
                server::state_url(&url).map_err(|error| error.context(URL_VARIABLE))?,
                None,
            ),
            (None, Some(url)) => (
                url.clone(),
                Some(Approvable::StateServer(server::shown(url))),
            ),
            (None, None) => return Ok(None),
        };
        let server = match self.servers.lock().entry(url.to_string()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new
                .insert(Arc::new(StateServer::new(&url, identity_for(&url)?)?))
                .clone(),
        };
        Ok(Some((server, approvable)))
    }

    /// Whether the project may use `id` unasked: a moved project may, and a copy or an impostor may not.
    pub fn claim_id(&self, location: &Location, id: &str) -> Result<bool, Error> {
        (self.store).claim_id(id, &location.root, |holder| Location::has_id(holder, id))
    }

    /// Readies the state of a plugin that has been granted it, and that keeps it on a server or else in SQLite.
    pub fn prepare(
        &self,
        location: &Location,
        config: &Config,
        plugin: &str,
        is_on_server: bool,
    ) -> Result<(), Error> {
        match &config.id {
            Some(id) if !is_on_server => self.inherit(location, id, plugin),
            // With `--plugin` there is no file that could hold an id.
            None if is_on_server && !matches!(location.origin, Origin::Flags { .. }) => {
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
    pub fn inherit(&self, location: &Location, id: &str, plugin: &str) -> Result<(), Error> {
        former_owner(location, id).map_or(Ok(()), |directory| {
            self.store.move_all(&directory, id, plugin)
        })
    }
}

/// Where the results under a tool's idempotency keys are kept. `plugin` is None for an embedder's own tool.
pub fn results_place(location: &Location, plugin: Option<&LoadedPlugin>) -> StatePlace {
    let place = plugin
        .map(|plugin| plugin.state.clone())
        .unwrap_or_default();
    let directory = directory(location);
    let is_shared = place.server.is_some() && place.key.project != directory;
    if is_shared || plugin.is_some_and(|plugin| plugin.grant.state) {
        return place;
    }
    // Results are kept by directory. Copies of a project share its id but not its files, so a
    // result in one says nothing about another.
    StatePlace {
        key: StateKey {
            project: directory,
            ..place.key
        },
        former_project: None,
        server: None,
    }
}

/// What owns the state of a project that has no `id`.
pub fn directory(location: &Location) -> String {
    location.root.to_string_lossy().into_owned()
}

/// What owned the project's state before `owner` did, if `owner` is an id that the project gained later.
pub fn former_owner(location: &Location, owner: &str) -> Option<String> {
    Some(directory(location))
        .filter(|directory| directory != owner && project_id::inherits_state(owner))
}

/// The key of a plugin's state. A different source under the same name gets different state, but
/// another tag or digest of the same repository keeps it.
pub fn key(location: &Location, config: &Config, plugin: &PluginConfig) -> StateKey {
    let path = location.absolute(&plugin.source.to_string());
    let source = path.strip_prefix(&location.root).unwrap_or(&path);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    StateKey {
        project: config.id.clone().unwrap_or_else(|| directory(location)),
        plugin: plugin.name.clone(),
        source: Remote::parse(&plugin.source)
            .ok()
            .flatten()
            .map_or_else(|| text(source), |remote| remote.identity()),
        client: String::new(),
    }
}
