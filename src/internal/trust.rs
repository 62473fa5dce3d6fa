use serde::Serialize;
use toolcell_core::policy::Reach;
use toolcell_core::text;
use toolcell_store::Approvals;

use crate::{Error, Toolcell};

/// What one plugin's table grants, and nobody has approved.
#[derive(Clone, Debug, Serialize)]
pub struct PendingTrust {
    pub plugin: String,
    pub source: String,
    pub digest: String,
    pub grants: Vec<String>,
    #[serde(skip)]
    subject: String,
    #[serde(skip)]
    reach: Vec<Reach>,
}

pub fn pending_trust(toolcell: &Toolcell) -> Vec<PendingTrust> {
    let registry = toolcell.registry();
    let waiting = registry.plugins.iter().filter(|loaded| !loaded.grant.pending.is_empty());
    waiting
        .map(|loaded| PendingTrust {
            plugin: loaded.config.name.clone(),
            source: loaded.config.source.clone(),
            digest: loaded.plugin.digest.to_string(),
            grants: loaded.grant.pending.iter().map(Reach::to_string).collect(),
            subject: loaded.subject.clone(),
            reach: loaded.grant.pending.clone(),
        })
        .collect()
}

/// Refuses a name that is not that of a loaded plugin.
pub fn check_plugin_is_loaded(toolcell: &Toolcell, plugin: &str) -> Result<(), Error> {
    let registry = toolcell.registry();
    let mut loaded = registry.plugins.iter().map(|loaded| loaded.config.name.as_str());
    let advice = match text::nearest(plugin, loaded.clone()) {
        _ if loaded.any(|name| name == plugin) => return Ok(()),
        _ if registry.withheld.iter().any(|name| name == plugin) => "mend what the warning names".to_owned(),
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "add it to toolcell.toml".to_owned(),
    };
    Err(Error::new(format!("no plugin named `{plugin}` is loaded: {advice}")))
}

/// Approves just what was shown, even if the file has changed since.
pub async fn approve(toolcell: &Toolcell, pending: &PendingTrust) -> Result<(), Error> {
    let host = toolcell.host();
    Approvals::update(&host.home, &host.project.root, &pending.plugin, &pending.subject, |approved| {
        approved.extend(pending.reach.iter().cloned())
    })?;
    toolcell.refresh().await.map(drop)
}
