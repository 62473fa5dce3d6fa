//! Fetches and compiles every plugin, for `plugin:sync`, and brings the lock file in line with the
//! configuration.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use toolcell_config::FILE_NAME;
use toolcell_core::Error;
use toolcell_policy::{Approvable, PluginConfig};
use toolcell_project::{Host, Loader, Options, Settings, published};
use toolcell_store::Lock;

use super::files;
use crate::edit;

#[derive(Debug, Default, Serialize)]
pub struct Synced {
    pub ready: Vec<Ready>,
    pub failed: Vec<Failed>,
    /// The plugins that were pinned for the first time.
    pub pinned: Vec<String>,
    /// The pins that no plugin has any more.
    pub dropped: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Ready {
    pub name: String,
    pub digest: String,
    /// The grants that wait for approval.
    pub waiting: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Failed {
    pub name: String,
    pub error: String,
}

/// Loads every plugin. The lock file changes only if all of them do load.
pub async fn sync(options: Options) -> Result<Synced, Error> {
    let host = Host::open(options)?;
    let settings = Settings::read(&host)?;
    let config = settings.config()?;
    let lock = settings.lock()?;
    let to_pin = || {
        config
            .plugins
            .iter()
            .filter(|table| host.is_pinned(table))
            .map(|table| &table.name)
    };
    let wanted: HashSet<_> = to_pin().collect();
    let dropped: Vec<_> = lock
        .plugins
        .keys()
        .filter(|name| !wanted.contains(name))
        .cloned()
        .collect();
    if let Some(name) = dropped.first() {
        files::check_not_locked(&host, &format!("drop the unused pin of `{name}`"))?;
    }
    let mut loader = Loader::new(&settings)?;
    let mut synced = Synced::default();
    let mut ready = Vec::new();
    for table in loader.in_order() {
        let prepared = async {
            let loaded = published::admit(&ready, loader.load(table).await?)?;
            if !loaded.plugin.is_listed() {
                return Err(Error::new(format!(
                    "a server is pinned only once it is approved; run: toolcell policy:trust {}",
                    table.name
                )));
            }
            loaded.plugin.prepare().await.map(|()| loaded)
        };
        let name = table.name.clone();
        match prepared.await {
            Ok(loaded) => {
                let waiting = loaded
                    .grant
                    .pending
                    .iter()
                    .map(Approvable::to_string)
                    .collect();
                synced.ready.push(Ready {
                    name,
                    digest: loaded.plugin.digest.to_string(),
                    waiting,
                });
                ready.push(Arc::new(loaded));
            }
            Err(error) => synced.failed.push(Failed {
                name,
                error: error.to_string(),
            }),
        }
    }
    if !synced.failed.is_empty() {
        return Ok(synced);
    }
    // The turn is taken only now, so that no download or compilation keeps another command from revoking a grant.
    let _turn = edit::lock(&host)?;
    let now = Settings::read(&host)?;
    let pinned_as =
        |table: &PluginConfig| (table.name.clone(), table.source.clone(), table.unpinned);
    if !(now.written.plugins.iter().map(pinned_as)).eq(config.plugins.iter().map(pinned_as)) {
        return Err(Error::new(format!(
            "the plugins in {FILE_NAME} have changed meanwhile, so nothing was pinned; run the command again"
        )));
    }
    files::all_or_nothing(&host, || {
        loader.save_new_pins()?;
        Lock::update(&host.home, &host.location.root, |lock| {
            lock.plugins.retain(|name, _| !dropped.contains(name));
            Ok(())
        })
    })?;
    let pinned = to_pin()
        .filter(|name| !lock.plugins.contains_key(*name))
        .cloned()
        .collect();
    Ok(Synced {
        pinned,
        dropped,
        ..synced
    })
}
