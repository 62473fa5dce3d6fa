//! Lists the plugins with the status of their pins and approvals, for `plugin:list`. It downloads
//! and pins nothing.

use serde::Serialize;
use serde_json::Value;
use toolcell_core::{Error, Sandbox};
use toolcell_policy::{Approvable, PluginConfig, RemoteServer};
use toolcell_project::{Host, Loader, Obtained, Options, Settings, pins};
use toolcell_store::Pin;

use super::review;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Pinned,
    BuiltIn,
    /// The table has `pin = false`.
    Unpinned,
    /// The plugin's first use will pin it.
    New,
    /// This machine has not fetched the plugin from its source yet.
    NotFetched,
    /// The plugin differs from its pin.
    Changed,
    /// The plugin does not load, for another reason.
    Broken,
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub name: String,
    pub source: String,
    pub sandbox: Sandbox,
    pub digest: Option<String>,
    pub tools: Vec<String>,
    pub status: Status,
    /// The grants that wait for approval. None if it did not load.
    pub waiting: Option<Vec<String>>,
    pub problem: Option<String>,
    /// For a remote server that a person has signed in to: `personal`, or `shared` with a server's clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign_in: Option<&'static str>,
}

/// One entry for each plugin in the configuration, whether or not it loads.
pub async fn list(options: Options) -> Result<Vec<Listed>, Error> {
    let host = Host::open(options)?;
    let settings = Settings::read(&host)?;
    let mut loader = Loader::new(&settings)?;
    let mut listed = Vec::new();
    for table in &settings.config()?.plugins {
        let pin = settings.pin_of(table)?;
        let mut entry = Listed {
            name: table.name.clone(),
            source: table.source.to_string(),
            sandbox: table.source.sandbox(),
            digest: pin.map(|pin| pin.digest.to_string()),
            tools: pin
                .map(|pin| pins::tool_names(table, pin))
                .unwrap_or_default(),
            status: match pin {
                Some(_) => Status::Pinned,
                None if host.is_pinned(table) => Status::New,
                None if table.unpinned => Status::Unpinned,
                None => Status::BuiltIn,
            },
            waiting: None,
            problem: None,
            sign_in: sign_in(&host, table),
        };
        let would_download = table.source.is_downloaded()
            && pin.is_none_or(|pin| {
                pin.source == table.source.to_string() && !settings.has_fetched(pin)
            });
        if would_download || (table.source.is_server() && pin.is_none()) {
            entry.status = pin.map_or(entry.status, |_| Status::NotFetched);
        } else {
            if !table.calls.is_empty() {
                loader.owners = review::taken_names(
                    &settings,
                    settings.config()?,
                    settings.lock()?,
                    &table.name,
                )
                .await;
            }
            match loader.load(table).await {
                Ok(loaded) => {
                    let obtained = Obtained::unpackaged(loaded.plugin.digest);
                    let found = pins::pin(&table.source, obtained, &loaded.plugin.description);
                    entry.digest = Some(found.digest.to_string());
                    entry.tools = pins::tool_names(table, &found);
                    entry.waiting = Some(
                        loaded
                            .grant
                            .pending
                            .iter()
                            .map(Approvable::to_string)
                            .collect(),
                    );
                }
                Err(error) => {
                    entry.problem = Some(error.to_string());
                    entry.status = match pin {
                        Some(pin) if differs(&settings, table, pin).await => Status::Changed,
                        _ => Status::Broken,
                    };
                }
            }
        }
        listed.push(entry);
    }
    Ok(listed)
}

fn sign_in(host: &Host, table: &PluginConfig) -> Option<&'static str> {
    let server = RemoteServer::of(&table.source).ok()??;
    let saved: Value = serde_json::from_slice(&host.login_file(&server).read().ok()??).ok()?;
    Some(if saved["shared"] == true {
        "shared"
    } else {
        "personal"
    })
}

async fn differs(settings: &Settings, table: &PluginConfig, pin: &Pin) -> bool {
    if pin.source != table.source.to_string() {
        return true;
    }
    let Ok(obtained) = settings.obtain(table, Some(pin)).await else {
        return false;
    };
    obtained.digest != pin.digest
        || (settings.host.load_plugin(table, pin.digest).await).is_ok_and(|plugin| {
            pins::pin(&table.source, obtained, &plugin.description).tools != pin.tools
        })
}
