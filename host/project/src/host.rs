//! The parts of a project that stay the same when its configuration is read again: its location,
//! its stores and the runtime.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use toolcell_broker::Services;
use toolcell_broker::files::{FileTurns, Journals};
use toolcell_broker::state::States;
use toolcell_core::{Error, MAX_TRANSACTIONS, ProblemKind, WaitingRoom, new_id, text};
use toolcell_policy::{PluginConfig, RemoteServer, Source};
use toolcell_runtime::{Haste, Progress, Runtime};
use toolcell_store::history::History;
use toolcell_store::{
    AuditLog, Cache, Clearings, Digest, Home, LoginFile, Marks, PluginStore, Questions, StateStore,
    moves,
};

use crate::approvals;
use crate::client::Server;
use crate::location::Location;
use crate::options::{LoadEvent, Options};
use crate::plugin::Plugin;
use crate::rates::Rates;
use crate::state::StateHomes;

pub struct Host {
    pub options: Options,
    pub location: Location,
    pub home: Home,
    pub store: PluginStore,
    pub services: Arc<Services>,
    pub room: WaitingRoom,
    pub rates: Rates,
    pub file_turns: FileTurns,
    pub states: Arc<States>,
    /// One permit for each call that is running, and whose tool can call others.
    pub transactions: Semaphore,
    pub state_homes: StateHomes,
    pub audit: Arc<AuditLog>,
    pub history: Arc<History>,
    pub questions: Questions,
    pub marks: Arc<Marks>,
    pub clearings: Arc<Clearings>,
    /// The run of each call that names none: this command, or this embedder's toolbox.
    pub run: String,
    /// The remote servers that are in use, by their plugin's name and source.
    pub(crate) servers: Mutex<HashMap<(String, Source), Weak<Server>>>,
    runtime: Runtime,
}

impl Host {
    /// Opens the project. Another user's file that the search came upon is refused, unless a person
    /// has approved using it.
    pub fn open(options: Options) -> Result<Arc<Self>, Error> {
        let host = Self::open_unapproved(options)?;
        approvals::check_owner(&host.options, &host.home, &host.location)?;
        if let Err(error) = host.follow_move() {
            let cause = error.to_string();
            tracing::warn!(
                "the audit log may not follow this project if it moves: {}",
                text::one_line(&cause)
            );
        }
        Ok(host)
    }

    fn follow_move(&self) -> Result<(), Error> {
        let config = self
            .location
            .file()
            .and_then(|_| self.location.config().ok());
        let Some(id) = config.and_then(|config| config.id) else {
            return Ok(());
        };
        moves::follow(&self.home, &id, &self.location.root, |place| {
            Location::has_id(place, &id)
        })
    }

    /// As [`Self::open`], but whoever owns the file. Only the command that asks for that approval
    /// uses it.
    pub fn open_unapproved(options: Options) -> Result<Arc<Self>, Error> {
        let home = options.find_home()?;
        home.check_is_local()?;
        let location = options.find_location()?;
        let cache = Arc::new(Cache::new(&home));
        let store = PluginStore::new(&home, cache.clone());
        let state = Arc::new(StateStore::new(&home));
        let journals = Arc::new(Journals::new(&home, state.clone()));
        let services = Arc::new(Services {
            journals,
            clients: Arc::default(),
        });
        Ok(Arc::new(Self {
            runtime: Runtime::new(
                store.clone(),
                cache,
                services.clone(),
                options.compiler.clone(),
            ),
            audit: AuditLog::new(&home, &location.root),
            history: Arc::new(History::new(&home, &location.root)),
            questions: Questions::new(&home, &location.root),
            marks: Arc::new(Marks::new(&home)),
            clearings: Arc::new(Clearings::new(&home, &location.root)),
            run: new_id(),
            servers: Mutex::default(),
            room: WaitingRoom::default(),
            rates: Rates::default(),
            file_turns: FileTurns::default(),
            states: Arc::new(States::new(state.clone())),
            transactions: Semaphore::new(MAX_TRANSACTIONS),
            state_homes: StateHomes::new(state),
            options,
            location,
            home,
            store,
            services,
        }))
    }

    /// Whether the plugin of `config` belongs in the lock file.
    pub fn is_pinned(&self, config: &PluginConfig) -> bool {
        self.location.file().is_some() && !config.unpinned && !config.source.is_builtin()
    }

    /// The stored component with this digest, with its tools as `table` has them.
    pub async fn load_plugin(
        &self,
        table: &PluginConfig,
        digest: Digest,
    ) -> Result<Arc<Plugin>, Error> {
        let report = self.options.on_load.clone();
        let name = table.name.clone();
        let progress: Progress = Arc::new(move |has_started| {
            let Some(report) = &report else { return };
            let plugin = name.clone();
            report(if has_started {
                LoadEvent::Compiling { plugin }
            } else {
                LoadEvent::Compiled { plugin }
            });
        });
        let haste = match self.options.starts_in_haste && table.source.is_builtin() {
            true => Haste::Builtin,
            false => Haste::None,
        };
        let plugin = Plugin::of_wasm(self.runtime.load(digest, progress, haste).await?, table);
        plugin
            .map(Arc::new)
            .map_err(|error| error.or_kind(ProblemKind::Configuration))
    }

    pub fn login_file(&self, server: &RemoteServer) -> LoginFile {
        LoginFile::new(&self.home, &self.location.root, server.url.as_str())
    }

    /// Makes a plugin out of `engine`, with `bundle` loaded.
    pub async fn load_bundle(
        &self,
        engine: &'static [u8],
        bundle: String,
    ) -> Result<Vec<u8>, Error> {
        self.runtime.load_bundle(engine, bundle).await
    }

    /// What an approval is given to: these exact bytes or, with `pin = false`, whatever is at the source.
    pub fn approval_subject(&self, config: &PluginConfig, digest: Digest) -> String {
        match &config.source {
            // A built-in is approved by name, so that upgrading toolcell does not take the approval
            // away.
            Source::Builtin(_) => config.source.to_string(),
            // A server's tools cannot be listed before it is approved.
            Source::Server(_) => config.source.to_string(),
            source if config.unpinned => {
                format!(
                    "file:{}",
                    self.location.resolve(&source.to_string()).real.display()
                )
            }
            _ => digest.to_string(),
        }
    }
}
