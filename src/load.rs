//! Loads one plugin's table: its component, its grant, and the names that the table uses.

use std::cell::RefCell;
use std::sync::Arc;

use toolcell_core::config::server::ServerConfig;
use toolcell_core::config::{Ask, Config, PluginConfig};
use toolcell_core::policy::{
    Approved, Grant, InForce, OffLimits, ProjectReach, Reach, Terms, approved_server,
};
use toolcell_core::text;
use toolcell_runtime::{Description, Plugin};
use toolcell_store::{Approvals, Lock, Pin, StateKey, StateServer};

use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::network::Outbound;
use crate::plugins::BUILTIN;
use crate::{Error, approvals, closed, grant, pins, secrets, state};

pub struct LoadedPlugin {
    pub config: PluginConfig,
    pub plugin: Arc<Plugin>,
    pub grant: Arc<Grant>,
    /// The whole table, as a person's yes to it would be stored.
    pub to_approve: Approved,
    /// The key that has become less strict since the last approval.
    pub loosened: Option<String>,
    pub state_key: StateKey,
    /// Where its state, kept results and open questions are, if not on this machine.
    pub state_server: Option<Arc<StateServer>>,
}

/// What all the plugins of one configuration share.
pub struct Loader<'a> {
    host: &'a Host,
    config: &'a Config,
    /// None if grants need no approval.
    approvals: Option<Approvals>,
    has_needed_approval: bool,
    off_limits: Arc<OffLimits>,
    ceilings: Ceilings,
    outbound: Outbound,
    lock: Lock,
    new_pins: Vec<(&'a PluginConfig, Pin)>,
}

impl<'a> Loader<'a> {
    pub fn new(host: &'a Host, config: &'a Config) -> Result<Self, Error> {
        let approvals = approvals::load(&host.builder, &host.home, &host.project)?;
        let lock =
            host.project.file().map(|_| Lock::load(&host.project.root)).transpose()?.unwrap_or_default();
        let ceilings = Ceilings::load(&host.builder)?;
        Ok(Self {
            host,
            config,
            approvals,
            has_needed_approval: config
                .plugins
                .iter()
                .any(|plugin| approvals::source_reach(plugin).is_some()),
            lock,
            new_pins: Vec::new(),
            off_limits: Arc::new(closed::off_limits(host, config, &ceilings)?),
            outbound: ceilings.outbound(&host.project, config)?,
            ceilings,
        })
    }

    /// Built-ins come first, and then plugins as they were pinned, so that no newcomer takes a tool's name.
    pub fn in_order(&self) -> Vec<&'a PluginConfig> {
        let mut plugins: Vec<_> = self.config.plugins.iter().collect();
        plugins.sort_by_key(|plugin| {
            (
                !plugin.source.starts_with(BUILTIN),
                self.lock.plugins.get_index_of(&plugin.name).unwrap_or(usize::MAX),
            )
        });
        plugins
    }

    /// The names that a plugin keeps even while it does not load.
    pub fn pinned_names(&self, config: &PluginConfig) -> Vec<String> {
        self.lock.plugins.get(&config.name).map(|pin| pins::tool_names(config, pin)).unwrap_or_default()
    }

    /// Whether any plugin so far depends on the stored approvals.
    pub fn has_needed_approval(&self) -> bool {
        self.approvals.is_some() && self.has_needed_approval
    }

    /// The server's settings as far as they are approved, and what of them waits.
    pub fn server(&mut self) -> (Arc<ServerConfig>, Vec<ProjectReach>) {
        let Some(approvals) = &self.approvals else { return (self.config.server.clone(), Vec::new()) };
        let (server, waiting) = approved_server(&self.config.server, &approvals.project_grants);
        self.has_needed_approval |= !waiting.is_empty() || !ProjectReach::of_server(&server).is_empty();
        (Arc::new(server), waiting)
    }

    /// What is approved for the plugin, or None if nothing has to be. A version 1 approval is first given these
    /// terms, so that it cannot be stretched from now on.
    fn in_force(
        &self,
        config: &PluginConfig,
        subject: &str,
        terms: &Terms,
    ) -> Result<Option<InForce>, Error> {
        let Some(approvals) = &self.approvals else { return Ok(None) };
        if approvals.plugins.get(&config.name).is_some_and(|approved| approved.is_version_1_of(subject)) {
            Approvals::update(&self.host.home, &self.host.project.root, |stored| {
                let first =
                    stored.plugins.get(&config.name).and_then(|approved| approved.with_first_terms(terms));
                stored.plugins.extend(first.map(|first| (config.name.clone(), first)));
                approvals::source_reach(config).into_iter().for_each(|reach| stored.add_project_grant(reach));
            })?;
        }
        Ok(Some(approvals.in_force(&config.name, subject, terms)))
    }

    /// Writes the pins of the plugins that were loaded for the first time. Another process may have been first.
    pub fn save_new_pins(self) -> Result<(), Error> {
        if self.new_pins.is_empty() {
            return Ok(());
        }
        Lock::update(&self.host.home, &self.host.project.root, |lock| {
            self.new_pins.into_iter().try_for_each(|(config, pin)| {
                let digest = pin.digest;
                pins::check_digest(config, lock.plugins.entry(config.name.clone()).or_insert(pin), digest)
            })
        })
    }

    /// The component, if it is what the lock file says.
    async fn component(&self, config: &PluginConfig) -> Result<(Arc<Plugin>, Option<Pin>), Error> {
        let host = self.host;
        let pinned = self.lock.plugins.get(&config.name).filter(|_| host.is_pinned(config));
        if host.builder.locked && pinned.is_none() && !config.source.starts_with(BUILTIN) {
            return Err(Error::new(match () {
                () if config.unpinned => {
                    "--locked refuses `pin = false`; remove that, and run `toolcell plugin:sync`"
                }
                () if host.is_pinned(config) => {
                    "--locked refuses to pin it; run `toolcell plugin:sync`, and commit toolcell.lock"
                }
                () => "--locked needs a toolcell.toml and its toolcell.lock",
            }));
        }
        if config.unpinned && !host.builder.bytes.contains_key(&config.source) && !config.source.contains(':')
        {
            let missing =
                || Error::new(format!("{} does not exist; run `toolcell plugin:build`", config.source));
            host.project.resolve(&config.source).kind.ok_or_else(missing)?;
        }
        pinned.map_or(Ok(()), |pinned| pins::check_source(config, pinned))?;
        let obtained = host.obtain(config, pinned).await?;
        pinned.map_or(Ok(()), |pinned| pins::check_digest(config, pinned, obtained.digest))?;
        let plugin = host.load_plugin(&config.name, obtained.digest).await?;
        let found = host.is_pinned(config).then(|| pins::pin(&config.source, obtained, &plugin.description));
        match (pinned, found) {
            (Some(pinned), Some(found)) => pins::check_tools(config, pinned, &found).map(|()| (plugin, None)),
            (_, found) => Ok((plugin, found)),
        }
    }

    pub async fn load(&mut self, config: &'a PluginConfig) -> Result<LoadedPlugin, Error> {
        let (plugin, new_pin) = self.component(config).await?;
        let (host, asked) = (self.host, RefCell::new(Vec::new()));
        let subject = host.approval_subject(config, plugin.digest);
        let terms = approvals::terms(&host.project, self.config, config);
        let in_force = self.in_force(config, &subject, &terms)?;
        let is_approved = |reach: &Reach| {
            asked.borrow_mut().push(reach.clone());
            in_force.as_ref().is_none_or(|in_force| in_force.covers(reach))
        };
        let shared_id = match self.config.id.as_deref() {
            Some(id) if config.state && !host.states.claim_id(&host.project, id)? => Some(id),
            _ => None,
        };
        let (off_limits, stored) = (self.off_limits.clone(), host.project.remedy(&config.name));
        let mut grant = grant::resolve(&host.project, config, off_limits, shared_id, &stored, is_approved)?;
        check_names(config, &plugin.description)?;
        secrets::add(&mut grant, &host.project, config, &plugin.description, is_approved)?;
        self.ceilings.check_resolved(&grant.files)?;
        grant.grantable = self.ceilings.grantable();
        self.outbound.apply(&mut grant, is_approved)?;
        grant.state &= plugin.description.uses_state();
        let would_use_it = grant.state || config.tools.iter().any(|table| table.ask != Ask::Nothing);
        let state_server = match host.states.server(self.config)? {
            Some((_, Some(reach))) if !is_approved(&reach) => {
                grant.state = false;
                grant.pending.extend(would_use_it.then_some(reach));
                None
            }
            server => server.map(|(server, _)| server),
        };
        if grant.state {
            host.states.prepare(&host.project, self.config, &config.name, state_server.is_some())?;
        }
        let asked = asked.into_inner();
        self.has_needed_approval |= !asked.is_empty();
        self.new_pins.extend(new_pin.map(|pin| (config, pin)));
        let state_key = state::key(&host.project, self.config, config);
        Ok(LoadedPlugin {
            config: config.clone(),
            plugin,
            grant: Arc::new(grant),
            to_approve: Approved::new(subject, asked, terms),
            loosened: in_force.and_then(|in_force| in_force.loosened),
            state_key,
            state_server,
        })
    }
}

/// A name that matches nothing withholds the plugin, so that a renamed tool cannot shed its restrictions.
pub fn check_names(config: &PluginConfig, description: &Description) -> Result<(), Error> {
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
