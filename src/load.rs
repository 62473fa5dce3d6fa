//! Loads one plugin's table: its component, its grant, and the names that the table uses.

use std::sync::Arc;

use toolcell_core::config::{Config, PluginConfig};
use toolcell_core::policy::{Grant, OffLimits, Reach};
use toolcell_core::text;
use toolcell_runtime::{Description, Plugin};
use toolcell_store::{Approvals, StateKey};

use crate::host::Host;
use crate::{Error, grant, secrets, state};

pub struct LoadedPlugin {
    pub config: PluginConfig,
    pub plugin: Arc<Plugin>,
    pub grant: Arc<Grant>,
    pub subject: String,
    pub state_key: StateKey,
}

/// What all the plugins of one configuration share.
pub struct Loader<'a> {
    host: &'a Host,
    config: &'a Config,
    /// None if grants need no approval.
    approvals: Option<Approvals>,
    off_limits: Arc<OffLimits>,
}

impl<'a> Loader<'a> {
    pub fn new(host: &'a Host, config: &'a Config) -> Result<Self, Error> {
        let needs_approval = host.project.file().is_some() && !host.builder.trust;
        let approvals =
            needs_approval.then(|| Approvals::load(&host.home, &host.project.root)).transpose()?;
        Ok(Self { host, config, approvals, off_limits: Arc::new(grant::off_limits(host, config)) })
    }

    pub async fn load(&self, config: &PluginConfig) -> Result<LoadedPlugin, Error> {
        let Self { host, approvals, .. } = self;
        if config.unpinned && !host.builder.bytes.contains_key(&config.source) && !config.source.contains(':')
        {
            let missing =
                || Error::new(format!("{} does not exist; run `toolcell plugin:build`", config.source));
            host.project.resolve(&config.source).kind.ok_or_else(missing)?;
        }
        let digest = host.store_source(&config.source)?;
        let subject = host.approval_subject(config, digest);
        let is_approved = |reach: &Reach| {
            approvals.as_ref().is_none_or(|approvals| approvals.covers(&config.name, &subject, reach))
        };
        let shared_id = match self.config.id.as_deref() {
            Some(id) if config.state && !host.states.claim_id(&host.project, id)? => Some(id),
            _ => None,
        };
        let mut grant =
            grant::resolve(&host.project, config, self.off_limits.clone(), shared_id, is_approved)?;
        let plugin = host.load_plugin(&config.name, digest).await?;
        check_names(config, &plugin.description)?;
        secrets::add(&mut grant, &host.project, config, &plugin.description, is_approved)?;
        grant.state &= plugin.description.uses_state();
        let state_key = state::key(&host.project, self.config, config);
        Ok(LoadedPlugin { config: config.clone(), plugin, grant: Arc::new(grant), subject, state_key })
    }
}

/// A name that matches nothing withholds the plugin, so that a renamed tool cannot shed its restrictions.
fn check_names(config: &PluginConfig, description: &Description) -> Result<(), Error> {
    let known = || {
        let withheld = description.withheld.iter().map(|tool| tool.name.as_str());
        description.tools.iter().map(|tool| tool.name.as_str()).chain(withheld)
    };
    let only = config.only.iter().flatten().map(|name| ("only", name));
    let mut named = only.chain(config.tools.iter().map(|table| ("tools", &table.name)));
    if let Some((key, name)) = named.find(|(_, name)| !known().any(|tool| tool == *name)) {
        let nearest = text::nearest(name, known()).map(|nearest| format!("; did you mean `{nearest}`?"));
        let nearest = nearest.unwrap_or_default();
        return Err(Error::new(format!("`{key}` names `{name}`, which is not one of its tools{nearest}")));
    }
    for table in &config.tools {
        let Some(tool) = description.tools.iter().find(|tool| tool.name == table.name) else { continue };
        for need in table.bounds.needs() {
            need.check_arguments(&tool.input_schema)
                .map_err(|error| error.context(format!("`tools.{}`", tool.name)))?;
        }
    }
    Ok(())
}
