use std::sync::{Arc, PoisonError, RwLock};

use tokio::sync::Notify;
use toolcell_runtime::Runtime;
use toolcell_store::{AuditLog, Cache, Home, PluginStore};

use crate::project::Project;
use crate::registry::Registry;
use crate::state::States;
use crate::{Builder, Call, Error, Outcome, Tool, Toolbox, call};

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
        let home = builder.home.as_deref().map_or_else(Home::from_env, Home::under)?;
        let cache = Arc::new(Cache::new(&home.cache));
        let store = PluginStore::new(&home, cache.clone());
        let runtime = Runtime::new(store.clone(), cache, builder.compiler.clone());
        let project = Project::open(builder.origin.clone())?;
        Ok(Self {
            audit: AuditLog::new(&home, &project.root),
            project,
            states: States::new(&home),
            builder,
            home,
            store,
            runtime,
        })
    }
}

/// A project's tools. Clones share everything, and calls may run side by side.
///
/// It needs a Tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Toolcell(Arc<Shared>);

struct Shared {
    host: Host,
    registry: RwLock<Arc<Registry>>,
    changed: Notify,
}

impl Toolcell {
    /// Starts with no tools.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) async fn load(builder: Builder) -> Result<Self, Error> {
        let host = Host::new(builder)?;
        host.audit.check().map_err(|error| error.context("the audit log"))?;
        let registry = RwLock::new(Arc::new(Registry::load(&host).await?));
        Ok(Self(Arc::new(Shared { host, registry, changed: Notify::new() })))
    }

    /// Plugins and tools that were left out, and why. The text may quote a plugin, unescaped.
    pub fn warnings(&self) -> Vec<String> {
        self.registry().warnings.clone()
    }

    pub(crate) fn host(&self) -> &Host {
        &self.0.host
    }

    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.0.registry.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Calls that are running keep the snapshot that they began with.
    pub(crate) async fn reload(&self) -> Result<(), Error> {
        let registry = Arc::new(Registry::load(self.host()).await?);
        *self.0.registry.write().unwrap_or_else(PoisonError::into_inner) = registry;
        self.0.changed.notify_waiters();
        Ok(())
    }
}

#[async_trait::async_trait]
impl Toolbox for Toolcell {
    async fn list(&self) -> Result<Arc<[Tool]>, Error> {
        Ok(self.registry().tools.clone())
    }

    async fn call(&self, call: Call) -> Outcome {
        call::run(self.host(), &self.registry(), call).await
    }

    async fn changed(&self) {
        self.0.changed.notified().await;
    }
}
