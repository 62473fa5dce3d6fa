//! A project that is being served: its latest snapshot, which is made anew when a file that it rests on changes.

use std::sync::Arc;

use parking_lot::RwLock;
use toolcell_core::{Error, text};

use crate::host::Host;
use crate::options::Options;
use crate::snapshot::Snapshot;

pub struct Project {
    pub host: Arc<Host>,
    snapshot: RwLock<Arc<Snapshot>>,
    /// What recovering from a crash could not put back.
    recovered: Vec<String>,
    reloading: tokio::sync::Mutex<()>,
}

impl Project {
    /// Settles any commit that a crash interrupted, and loads the plugins.
    pub async fn load(options: Options) -> Result<Arc<Self>, Error> {
        let host = Host::open(options)?;
        host.audit
            .open()
            .map_err(|error| error.context("the audit log"))?;
        let (journals, root) = (host.services.journals.clone(), host.location.root.clone());
        let recovered = tokio::task::spawn_blocking(move || journals.recover(&root)).await;
        let recovered =
            recovered.map_err(|error| Error::new(error.to_string()).with_source(error))?;
        let snapshot = Snapshot::load(&host).await;
        if !host.options.starts_broken {
            snapshot.check_loaded()?;
        }
        let snapshot = RwLock::new(Arc::new(snapshot));
        Ok(Arc::new(Self {
            host,
            snapshot,
            recovered,
            reloading: Default::default(),
        }))
    }

    /// Plugins and tools that were left out, and files that a crash left in doubt.
    pub fn warnings(&self) -> Vec<String> {
        [self.recovered.clone(), self.last_snapshot().warnings()].concat()
    }

    /// Fails with the cause while a server should be sent no calls. The message may name paths and plugins.
    pub async fn check_ready(&self) -> Result<(), Error> {
        self.snapshot_for_listing().await.check_loaded()?;
        let audit = self.host.audit.clone();
        let checked = tokio::task::spawn_blocking(move || audit.check()).await;
        checked.map_err(|error| Error::new(error.to_string()))?
    }

    /// The snapshot that was last made, whether or not a file has changed since.
    pub fn last_snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    /// The snapshot for a call of `tool`. Another plugin's rebuild does not hold this tool up.
    pub async fn snapshot_for(&self, tool: &str) -> Arc<Snapshot> {
        self.current(|snapshot, plugin| {
            snapshot
                .plugin_of(tool)
                .is_none_or(|own| own.config.name == plugin)
        })
        .await
    }

    /// The snapshot for listing tools and reading the server's settings, which waits for no plugin's rebuild.
    pub async fn snapshot_for_listing(&self) -> Arc<Snapshot> {
        self.current(|_, _| false).await
    }

    /// The snapshot with every change taken in.
    pub async fn snapshot(&self) -> Arc<Snapshot> {
        self.current(|_, _| true).await
    }

    /// Makes a new snapshot first if the project's files, or those of a plugin that `matters`, have changed.
    /// Calls that are running keep the one that they began with.
    async fn current(&self, matters: impl Fn(&Snapshot, &str) -> bool) -> Arc<Snapshot> {
        let is_stale = |snapshot: &Snapshot| {
            snapshot
                .watched
                .has_changed(|plugin| matters(snapshot, plugin))
        };
        let known = self.last_snapshot();
        if !is_stale(&known) {
            return known;
        }
        let _reloading = self.reloading.lock().await;
        let known = self.last_snapshot();
        if !is_stale(&known) {
            return known;
        }
        let mut fresh = Box::pin(Snapshot::load(&self.host)).await;
        // An unchanged list keeps its allocation, since whoever waits for a change compares lists
        // by address.
        if fresh.tools == known.tools {
            fresh.tools = known.tools.clone();
        }
        let told = known.problems();
        for problem in fresh
            .problems()
            .iter()
            .filter(|problem| !told.contains(problem))
        {
            tracing::warn!("{}", text::one_line(problem));
        }
        let fresh = Arc::new(fresh);
        *self.snapshot.write() = fresh.clone();
        fresh
    }
}
