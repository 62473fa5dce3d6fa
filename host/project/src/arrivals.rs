//! Keeps each plugin's download and compilation going from one snapshot to the next, so that no snapshot of a running
//! project waits for one.
//!
//! What arrives in the background only fills the stores. A snapshot then finds it there, and judges it by its own
//! settings, so nothing runs on the strength of settings that have since changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::watch;
use toolcell_core::Error;
use toolcell_policy::{Config, PluginConfig, Source};
use toolcell_store::Digest;

use crate::component::{self, Component};
use crate::job::{Job, Standing};
use crate::plugin::Plugin;
use crate::settings::Settings;
use crate::watch::{Stamp, stamp};

pub enum Arrival {
    Here(Component),
    /// It is being downloaded or compiled. This holds what the plugin was before, if it had loaded.
    Coming(Option<Arc<Plugin>>),
    Failed(Error),
}

/// What decides which component a table is to have. An edit of anything else lets its loading go on.
#[derive(PartialEq)]
struct Wanted {
    source: Source,
    verify_key: Option<String>,
    pin: Option<(Digest, Option<Digest>)>,
    /// The file that a table with `pin = false` follows.
    followed: Option<Stamp>,
}

#[derive(Default)]
struct Track {
    wanted: Option<Wanted>,
    job: Job<Component>,
    /// What has arrived for `wanted`.
    arrived: Option<Component>,
    /// The last component that arrived. Holding it keeps it loaded until a snapshot has taken it.
    last: Option<Arc<Plugin>>,
}

#[derive(Default)]
pub struct Arrivals {
    by_plugin: HashMap<String, Track>,
    /// Counts the attempts that have ended in the background.
    endings: watch::Sender<u64>,
    /// Whether the project has started. Until then there is no call to hold up, so each plugin is waited for.
    pub has_started: bool,
}

impl Arrivals {
    pub fn endings(&self) -> watch::Receiver<u64> {
        self.endings.subscribe()
    }

    pub fn is_any_running(&self) -> bool {
        self.by_plugin.values().any(|track| track.job.is_running())
    }

    /// Takes in what has ended. After an edit, which may have mended anything, every failure is tried again at once.
    pub fn collect(&mut self, is_edited: bool) {
        for track in self.by_plugin.values_mut() {
            if let Some(component) = track.job.collect() {
                track.keep(&component);
            }
            if is_edited {
                track.job.forget_failure();
            }
        }
    }

    /// Stops loading the plugins that `config` no longer has.
    pub fn keep_only(&mut self, config: &Config) {
        let names = HashSet::<_>::from_iter(config.plugins.iter().map(|table| &table.name));
        self.by_plugin.retain(|name, _| names.contains(name));
    }

    pub async fn of(&mut self, settings: &Arc<Settings>, table: &PluginConfig) -> Arrival {
        let track = self.by_plugin.entry(table.name.clone()).or_default();
        let wanted = Some(Wanted::of(settings, table));
        if track.wanted != wanted {
            *track = Track {
                wanted,
                last: track.last.take(),
                ..Track::default()
            };
        }
        let earlier = track.arrived.clone();
        let standing = if self.has_started {
            let (settings, table, endings) =
                (settings.clone(), table.clone(), self.endings.clone());
            track.job.advance(
                async move { component::find(&settings, &table, earlier).await },
                move || endings.send_modify(|count| *count += 1),
            )
        } else {
            let found = component::find(settings, table, earlier);
            track.job.complete(found).await
        };
        match standing {
            Standing::Done(component) => {
                track.keep(&component);
                Arrival::Here(component)
            }
            Standing::Underway => Arrival::Coming(track.last.clone()),
            Standing::Failed(error) => {
                track.last = None;
                Arrival::Failed(error)
            }
        }
    }
}

impl Track {
    fn keep(&mut self, component: &Component) {
        self.arrived = Some(component.clone());
        self.last = Some(component.plugin.clone());
    }
}

impl Wanted {
    fn of(settings: &Settings, table: &PluginConfig) -> Self {
        let pin = settings.pin_of(table).ok().flatten();
        let followed = table.source.file().filter(|_| table.unpinned);
        Self {
            source: table.source.clone(),
            verify_key: table.verify_key.clone(),
            pin: pin.map(|pin| (pin.digest, pin.manifest)),
            followed: followed.and_then(|path| stamp(&settings.host.location.absolute(path))),
        }
    }
}
