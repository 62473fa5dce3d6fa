use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use toolcell_core::text;
use toolcell_runtime::{Journals, Runtime};
use toolcell_store::{AuditLog, Cache, Home, PluginStore, StateStore};

use crate::project::Project;
use crate::registry::Registry;
use crate::state::States;
use crate::{Builder, Call, Error, Outcome, Tool, Toolbox, approvals, call};

const POLL: Duration = Duration::from_millis(200);

/// What stays the same when the configuration is read again.
pub struct Host {
    pub builder: Builder,
    pub project: Project,
    pub home: Home,
    pub store: PluginStore,
    pub runtime: Arc<Runtime>,
    pub states: States,
    pub audit: Arc<AuditLog>,
}

impl Host {
    pub fn new(builder: Builder) -> Result<Self, Error> {
        let home = builder.find_home()?;
        let cache = Arc::new(Cache::new(&home));
        let store = PluginStore::new(&home, cache.clone());
        let state = Arc::new(StateStore::new(&home));
        let runtime =
            Runtime::new(store.clone(), cache, Journals::new(&home, state.clone()), builder.compiler.clone());
        let project = approvals::open_project(&builder, &home)?;
        Ok(Self {
            audit: AuditLog::new(&home, &project.root),
            project,
            states: States::new(state),
            builder,
            home,
            store,
            runtime,
        })
    }
}

/// A project's tools. Clones share everything, and calls may run side by side.
///
/// It follows changes to `toolcell.toml` and to unpinned plugins. It needs a Tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Toolcell(Arc<Shared>);

struct Shared {
    host: Host,
    registry: RwLock<Arc<Registry>>,
    /// What recovering from a crash could not put back.
    recovered: Vec<String>,
    reloading: tokio::sync::Mutex<()>,
}

impl Toolcell {
    /// Starts with no tools.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) async fn load(builder: Builder) -> Result<Self, Error> {
        let host = Host::new(builder)?;
        host.audit.check().map_err(|error| error.context("the audit log"))?;
        let journals = host.runtime.journals.clone();
        let recovered = tokio::task::spawn_blocking(move || journals.recover())
            .await
            .map_err(|error| Error::new(error.to_string()))?;
        let mut registry = Registry::load(&host).await;
        if !host.builder.starts_broken {
            registry.broken.take().map_or(Ok(()), Err)?;
        }
        let registry = RwLock::new(Arc::new(registry));
        Ok(Self(Arc::new(Shared { host, registry, recovered, reloading: Default::default() })))
    }

    /// Plugins and tools that were left out, and files that a crash left in doubt. The text may quote a plugin, unescaped.
    pub fn warnings(&self) -> Vec<String> {
        [self.0.recovered.clone(), self.registry().warnings()].concat()
    }

    pub(crate) fn host(&self) -> &Host {
        &self.0.host
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.0.registry.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The snapshot, made anew first if the project's files, or those of a plugin that `matters`, have changed.
    /// Calls that are running keep the one that they began with.
    pub(crate) async fn current(&self, matters: impl Fn(&Registry, &str) -> bool) -> Arc<Registry> {
        let is_stale = |registry: &Registry| registry.watched.has_changed(|plugin| matters(registry, plugin));
        let known = self.registry();
        if !is_stale(&known) {
            return known;
        }
        let _reloading = self.0.reloading.lock().await;
        let known = self.registry();
        if !is_stale(&known) {
            return known;
        }
        let mut fresh = Box::pin(Registry::load(self.host())).await;
        if fresh.tools == known.tools {
            fresh.tools = known.tools.clone();
        }
        let told = known.problems();
        for problem in fresh.problems().iter().filter(|problem| !told.contains(problem)) {
            tracing::warn!("{}", text::one_line(problem));
        }
        let fresh = Arc::new(fresh);
        *self.0.registry.write().unwrap_or_else(PoisonError::into_inner) = fresh.clone();
        fresh
    }

    pub(crate) async fn refresh(&self) -> Result<Arc<Registry>, Error> {
        let registry = self.current(|_, _| true).await;
        registry.broken.clone().map_or(Ok(registry), Err)
    }
}

#[async_trait::async_trait]
impl Toolbox for Toolcell {
    async fn list(&self) -> Result<Arc<[Tool]>, Error> {
        let registry = self.current(|_, _| false).await;
        registry.broken.clone().map_or_else(|| Ok(registry.tools.clone()), Err)
    }

    async fn call(&self, call: Call) -> Outcome {
        call::run(self, call).await
    }

    async fn changed(&self) {
        let known = self.registry().tools.clone();
        while Arc::ptr_eq(&known, &self.current(|_, _| true).await.tools) {
            tokio::time::sleep(POLL).await;
        }
    }
}
