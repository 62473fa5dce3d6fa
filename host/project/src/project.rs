//! A project that is being served: its latest snapshot, which is made anew when a file that it rests on changes, when
//! a plugin has arrived, and from time to time while something in it has failed.
//!
//! Making a snapshot waits for no download and no compiler. Only the calls of the plugin concerned do.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{oneshot, watch};
use toolcell_core::{Error, text};
use toolcell_store::tidy;

use crate::arrivals::Arrivals;
use crate::host::Host;
use crate::options::Options;
use crate::readiness::Readiness;
use crate::snapshot::Snapshot;

/// How long a snapshot in which something failed is used. The time doubles while the failure lasts.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

pub struct Project {
    pub host: Arc<Host>,
    snapshot: RwLock<Arc<Snapshot>>,
    /// What recovering from a crash could not put back.
    recovered: Vec<String>,
    reloading: tokio::sync::Mutex<Reloading>,
    /// Counts the downloads and compilations that have ended in the background.
    endings: watch::Receiver<u64>,
    readiness: Mutex<Readiness>,
}

/// What one snapshot's making hands on to the next.
struct Reloading {
    arrivals: Arrivals,
    retry_after: Duration,
}

/// Whose files have to be up to date in a snapshot, beside those of the whole project.
#[derive(Clone, Copy)]
enum Concern<'a> {
    NoPlugin,
    PluginOf(&'a str),
    EveryPlugin,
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
        let mut arrivals = Arrivals::default();
        let mut snapshot = Snapshot::load(&host, &mut arrivals, false).await;
        if !host.options.starts_broken {
            snapshot.check_loaded()?;
        }
        arrivals.has_started = true;
        snapshot.retry_at = snapshot.may_improve.then(|| Instant::now() + FIRST_RETRY);
        tidy_if_due(&host).await;
        Ok(Arc::new(Self {
            host,
            readiness: Readiness::new(&snapshot).into(),
            snapshot: RwLock::new(Arc::new(snapshot)),
            recovered,
            endings: arrivals.endings(),
            reloading: tokio::sync::Mutex::new(Reloading {
                arrivals,
                retry_after: FIRST_RETRY,
            }),
        }))
    }

    /// Plugins and tools that were left out, and files that a crash left in doubt.
    pub fn warnings(&self) -> Vec<String> {
        [self.recovered.clone(), self.last_snapshot().warnings()].concat()
    }

    /// Fails with the cause while a server should be sent no calls. The message may name paths and plugins.
    pub async fn check_ready(&self) -> Result<(), Error> {
        let snapshot = self.snapshot_for_listing().await;
        snapshot.check_loaded()?;
        self.readiness.lock().check(&snapshot)?;
        let audit = self.host.audit.clone();
        let checked = tokio::task::spawn_blocking(move || audit.check()).await;
        checked.map_err(|error| Error::new(error.to_string()))?
    }

    /// The snapshot that was last made, whether or not a file has changed since.
    pub fn last_snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    /// The snapshot for a call of `tool`. It waits while the tool's own plugin is loading, and for no other.
    pub async fn snapshot_for(&self, tool: &str) -> Arc<Snapshot> {
        loop {
            let snapshot = self.current(Concern::PluginOf(tool)).await;
            if !snapshot.is_loading(tool) {
                return snapshot;
            }
            let mut endings = self.endings.clone();
            // The sender lives as long as the project does.
            let _ = Box::pin(endings.wait_for(|count| Some(*count) != snapshot.endings)).await;
        }
    }

    /// The snapshot for listing tools and reading the server's settings, which looks at no plugin's own files.
    pub async fn snapshot_for_listing(&self) -> Arc<Snapshot> {
        self.current(Concern::NoPlugin).await
    }

    /// The snapshot with every change taken in. A plugin that is loading is missing from it, or listed as it was.
    pub async fn snapshot(&self) -> Arc<Snapshot> {
        self.current(Concern::EveryPlugin).await
    }

    /// Makes a new snapshot first if the last one is out of date. Calls that are running keep the one that they began
    /// with.
    async fn current(&self, concern: Concern<'_>) -> Arc<Snapshot> {
        let known = self.last_snapshot();
        if !self.is_stale(&known, concern) {
            return known;
        }
        let mut reloading = self.reloading.lock().await;
        let known = self.last_snapshot();
        if !self.is_stale(&known, concern) {
            return known;
        }
        let fresh = Box::pin(self.reload(&known, &mut reloading)).await;
        drop(reloading);
        tidy_if_due(&self.host).await;
        fresh
    }

    fn is_stale(&self, snapshot: &Snapshot, concern: Concern<'_>) -> bool {
        let watched = &snapshot.watched;
        let has_changed = match concern {
            Concern::NoPlugin => watched.has_changed(|_| false),
            Concern::EveryPlugin => watched.has_changed(|_| true),
            Concern::PluginOf(tool) => {
                let own = LazyCell::new(|| snapshot.plugin_of(tool));
                // A tool that calls others needs all of them up to date.
                watched.has_changed(|plugin| {
                    own.is_none_or(|own| own.config.name == plugin || !own.config.calls.is_empty())
                })
            }
        };
        has_changed
            || is_retry_due(snapshot)
            || (snapshot.endings).is_some_and(|seen| seen != *self.endings.borrow())
    }

    async fn reload(&self, known: &Snapshot, reloading: &mut Reloading) -> Arc<Snapshot> {
        let is_edited = known.watched.has_changed(|_| true);
        let mut fresh = Snapshot::load(&self.host, &mut reloading.arrivals, is_edited).await;
        // An unchanged list keeps its allocation, since whoever waits for a change compares lists
        // by address.
        if fresh.listed == known.listed {
            fresh.listed = known.listed.clone();
        }
        let is_news = is_edited
            || (&fresh.withheld, &fresh.loading) != (&known.withheld, &known.loading)
            || fresh.check_loaded().is_ok() != known.check_loaded().is_ok();
        if is_news {
            reloading.retry_after = FIRST_RETRY;
            tell_new_problems(known, &fresh);
        } else if is_retry_due(known) {
            reloading.retry_after = LONGEST_RETRY.min(reloading.retry_after * 2);
        }
        fresh.retry_at = (fresh.may_improve).then(|| Instant::now() + reloading.retry_after);
        self.readiness.lock().take_in(&fresh);
        let fresh = Arc::new(fresh);
        *self.snapshot.write() = fresh.clone();
        fresh
    }
}

fn is_retry_due(snapshot: &Snapshot) -> bool {
    snapshot.retry_at.is_some_and(|at| at <= Instant::now())
}

fn tell_new_problems(known: &Snapshot, fresh: &Snapshot) {
    let told = known.problems();
    for problem in fresh.problems() {
        if !told.contains(&problem) {
            tracing::warn!("{}", text::one_line(&problem));
        }
    }
}

/// Begins tidying in the background. Call this only after loading, when the stores know what this project needs.
async fn tidy_if_due(host: &Host) {
    if !tidy::is_due(&host.home) {
        return;
    }
    let (home, (begin, has_begun)) = (host.home.clone(), oneshot::channel());
    tokio::task::spawn_blocking(move || {
        let _ = begin.send(());
        tidy::run(&home);
    });
    // A command that ends soon would drop work that has not begun.
    let _ = has_begun.await;
}
