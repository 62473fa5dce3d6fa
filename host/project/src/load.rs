//! Loads one plugin's table: its component as it is pinned, and its grant as far as it is approved.

use std::cell::{LazyCell, RefCell};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use toolcell_broker::state::StatePlace;
use toolcell_core::{Error, ProblemKind};
use toolcell_policy::flow::FlowApprovals;
use toolcell_policy::{
    Approvable, Approved, Ask, Config, Grant, InForce, OffLimits, PluginConfig, ProjectApprovable,
    ServerConfig, Terms, approved_server,
};
use toolcell_store::{Approvals, Lock, Pin, StateServer};

use crate::fit::check_fit;
use crate::network::Outbound;
use crate::plugin::{LoadedPlugin, Plugin};
use crate::settings::Settings;
use crate::{approvals, grant, pins, secrets, state};

/// What all the plugins of one configuration share.
pub struct Loader<'a> {
    pub(crate) settings: &'a Settings,
    config: &'a Config,
    lock: &'a Lock,
    /// The stored approvals, or None if grants need no approval.
    approvals: Option<&'a Approvals>,
    has_needed_approval: bool,
    off_limits: Arc<OffLimits>,
    outbound: Outbound,
    new_pins: Vec<(&'a PluginConfig, Pin)>,
    /// The plugin of each tool, by the tool's name. It has to be filled in before a plugin with `calls` is loaded.
    pub owners: HashMap<String, String>,
}

impl<'a> Loader<'a> {
    /// Fails if the project asks for more than a ceiling allows.
    pub fn new(settings: &'a Settings) -> Result<Self, Error> {
        let config = settings.config()?;
        Ok(Self {
            settings,
            config,
            approvals: settings.binding_approvals()?,
            lock: settings.lock()?,
            has_needed_approval: config
                .plugins
                .iter()
                .any(|plugin| !plugin.source.is_local()),
            off_limits: settings.off_limits(config)?,
            outbound: settings.outbound()?,
            new_pins: Vec::new(),
            owners: HashMap::new(),
        })
    }

    /// The plugins in the order of loading. Built-ins come first, and then plugins as they were
    /// pinned, so that no newcomer takes a tool's name.
    pub fn in_order(&self) -> Vec<&'a PluginConfig> {
        let mut plugins: Vec<_> = self.config.plugins.iter().collect();
        let pin_order = |plugin: &PluginConfig| {
            self.lock
                .plugins
                .get_index_of(&plugin.name)
                .unwrap_or(usize::MAX)
        };
        plugins.sort_by_key(|plugin| (!plugin.source.is_builtin(), pin_order(plugin)));
        plugins
    }

    /// The names that a plugin keeps even while it does not load.
    pub(crate) fn pinned_names(&self, config: &PluginConfig) -> Vec<String> {
        self.lock
            .plugins
            .get(&config.name)
            .map(|pin| pins::tool_names(config, pin))
            .unwrap_or_default()
    }

    /// Whether anything so far depends on the stored approvals.
    pub(crate) fn has_needed_approval(&self) -> bool {
        self.approvals.is_some() && self.has_needed_approval
    }

    /// The server's settings as far as they are approved, and what of them waits.
    pub(crate) fn server(&mut self) -> (Arc<ServerConfig>, Vec<ProjectApprovable>) {
        let Some(approvals) = self.approvals else {
            return (self.config.server.clone(), Vec::new());
        };
        let (server, waiting) = approved_server(&self.config.server, &approvals.project_grants);
        self.has_needed_approval |=
            !waiting.is_empty() || !ProjectApprovable::of_server(&server).is_empty();
        (Arc::new(server), waiting)
    }

    /// The `[flow]` table and the labels, as far as they are approved.
    pub(crate) fn flow(&mut self) -> FlowApprovals {
        let asked = FlowApprovals::asked_by(self.config);
        let Some(approvals) = self.approvals else {
            return asked;
        };
        self.has_needed_approval |= !(asked.is_default() && approvals.flow.is_default());
        approvals.flow.in_force(self.config)
    }

    /// Writes the pins of the plugins that were loaded for the first time. Another process may have been first.
    pub fn save_new_pins(self) -> Result<(), Error> {
        if self.new_pins.is_empty() {
            return Ok(());
        }
        let host = &self.settings.host;
        Lock::update(&host.home, &host.location.root, |lock| {
            self.new_pins.into_iter().try_for_each(|(config, pin)| {
                let digest = pin.digest;
                pins::check_digest(
                    config,
                    lock.plugins.entry(config.name.clone()).or_insert(pin),
                    digest,
                )
            })
        })
    }

    /// Does the rest of loading, which waits for nothing, once the component is there.
    pub(crate) fn finish(
        &mut self,
        config: &'a PluginConfig,
        plugin: Arc<Plugin>,
        new_pin: Option<Pin>,
    ) -> Result<LoadedPlugin, Error> {
        let loaded = self
            .with_grant(config, plugin)
            .map_err(|error| error.or_kind(ProblemKind::Configuration))?;
        self.new_pins.extend(new_pin.map(|pin| (config, pin)));
        Ok(loaded)
    }

    pub(crate) fn with_grant(
        &mut self,
        config: &PluginConfig,
        plugin: Arc<Plugin>,
    ) -> Result<LoadedPlugin, Error> {
        let settings = self.settings;
        let asked = RefCell::new(Vec::new());
        let subject = settings.host.approval_subject(config, plugin.digest);
        let terms = LazyCell::new(|| {
            let as_written = settings
                .written
                .plugins
                .iter()
                .find(|table| table.name == config.name);
            settings.terms(&settings.written, as_written.unwrap_or(config))
        });
        self.upgrade_version_1_approval(config, &subject, || terms.clone())?;
        let in_force = LazyCell::new(|| {
            self.approvals
                .map(|stored| stored.in_force(&config.name, &subject, &terms))
        });
        let is_approved = |wanted: &Approvable| {
            let is_approved = in_force
                .as_ref()
                .is_none_or(|in_force: &InForce| in_force.covers(wanted));
            asked.borrow_mut().push((wanted.clone(), is_approved));
            is_approved
        };
        let (grant, server) = self.grant(config, &plugin, &is_approved)?;

        let asked = asked.take();
        let waits = !grant.pending.is_empty();
        let loosened = waits.then(|| in_force.as_ref()?.loosened.clone()).flatten();
        let has_asked = !asked.is_empty();
        let to_approve = waits.then(|| {
            // A yes is to what is in force and to what the person is shown as waiting, and to nothing else.
            let in_force = asked
                .into_iter()
                .filter_map(|(grant, is_approved)| is_approved.then_some(grant));
            let grants = in_force.chain(grant.pending.iter().cloned()).collect();
            Box::new(Approved::new(subject.clone(), grants, terms.clone()))
        });
        self.has_needed_approval |= has_asked;
        let location = &settings.host.location;
        let key = state::key(location, self.config, config);
        let state = StatePlace {
            former_project: state::former_owner(location, &key.project),
            key,
            server,
        };
        Ok(LoadedPlugin {
            config: config.clone(),
            plugin,
            grant: Arc::new(grant),
            subject,
            to_approve,
            loosened,
            state,
        })
    }

    /// The grant of a remote server, as far as it is approved. Typing its source approves it and its secrets.
    pub(crate) fn grant_to_contact(
        &mut self,
        config: &PluginConfig,
        plugin: Arc<Plugin>,
    ) -> Result<Arc<Grant>, Error> {
        if self.settings.host.options.typed_source.as_ref() != Some(&config.source) {
            return Ok(self.with_grant(config, plugin)?.grant);
        }
        // The project's proxy was not typed, so some plugin has to have had it approved.
        let is_approved = |wanted: &Approvable| {
            matches!(wanted, Approvable::Server(_) | Approvable::Secret { .. })
                || self.approvals.is_none_or(|stored| {
                    (stored.plugins.values()).any(|it| it.lists(it.subject(), wanted))
                })
        };
        Ok(Arc::new(self.grant(config, &plugin, &is_approved)?.0))
    }

    /// Gives a version 1 approval the terms that the table has now, so that it cannot be stretched from now on.
    fn upgrade_version_1_approval(
        &self,
        config: &PluginConfig,
        subject: &str,
        terms: impl FnOnce() -> Terms,
    ) -> Result<(), Error> {
        let approved = self
            .approvals
            .and_then(|stored| stored.plugins.get(&config.name));
        if !approved.is_some_and(|approved| approved.is_version_1_of(subject)) {
            return Ok(());
        }
        let host = &self.settings.host;
        Approvals::update(&host.home, &host.location.root, |stored| {
            let upgraded = stored
                .plugins
                .get(&config.name)
                .and_then(|approved| approved.with_first_terms(&terms()));
            stored
                .plugins
                .extend(upgraded.map(|upgraded| (config.name.clone(), upgraded)));
            if let Some(source) = approvals::of_source(config) {
                stored.add_project_grant(source);
            }
        })
    }

    /// The grant with all that `is_approved` does not pass held back, and the state server if the plugin may use one.
    fn grant(
        &self,
        config: &PluginConfig,
        plugin: &Plugin,
        is_approved: &dyn Fn(&Approvable) -> bool,
    ) -> Result<(Grant, Option<Arc<StateServer>>), Error> {
        let location = &self.settings.host.location;
        let homes = &self.settings.host.state_homes;
        let shared_id = match self.config.id.as_deref() {
            Some(id) if config.state && !homes.claim_id(location, id)? => Some(id),
            _ => None,
        };
        let remedy = location.remedy(&config.name);
        let mut grant = grant::resolve(
            location,
            config,
            self.off_limits.clone(),
            shared_id,
            &remedy,
            is_approved,
        )?;
        check_fit(self.config, config, plugin)?;
        let description = &plugin.description;
        secrets::add(&mut grant, location, config, description, is_approved)?;
        grant.put_under(&self.settings.ceilings)?;
        self.outbound.apply(&mut grant, is_approved)?;
        grant.state &= description.uses_state();
        if description.uses_calls() {
            self.add_calls(&mut grant, config, is_approved);
        }
        grant::add_places(
            Arc::make_mut(&mut grant.files),
            location,
            config,
            description,
        )?;
        if description.server.is_some() && homes.server(self.config)?.is_some() {
            return Err(Error::new(
                "a built MCP server keeps its variables in one process, so replicas would disagree; serve it from a project with no state server",
            ));
        }
        if description.server.is_some() || config.source.is_server() {
            grant.revision = revision(config, &grant);
        }

        let would_use_it = grant.state
            || config.asks().any(|ask| ask != Ask::Nothing)
            || self
                .config
                .server
                .clients
                .iter()
                .any(|it| it.rate.is_some());
        let server = match homes.server(self.config)? {
            Some((_, Some(approvable))) if !is_approved(&approvable) => {
                grant.state = false;
                grant.pending.extend(would_use_it.then_some(approvable));
                None
            }
            server => server.map(|(server, _)| server),
        };
        if grant.state {
            homes.prepare(location, self.config, &config.name, server.is_some())?;
        }
        Ok((grant, server))
    }

    fn add_calls(
        &self,
        grant: &mut Grant,
        config: &PluginConfig,
        is_approved: &dyn Fn(&Approvable) -> bool,
    ) {
        grant.calls.is_caller = true;
        grant.calls.patterns.clone_from(&config.calls);
        for pattern in &config.calls {
            let others = self.owners.iter().filter(|(_, it)| **it != config.name);
            for approvable in Approvable::of_calls(pattern, others) {
                match approvable.calls().filter(|_| is_approved(&approvable)) {
                    Some((pattern, plugin)) => {
                        grant.calls.approved.push((pattern, Some(plugin.clone())))
                    }
                    None => grant.pending.push(approvable),
                }
            }
            // No command sees an embedder's own tools, so nobody could approve calling those.
            let own_tools = &self.settings.host.options.own_tools;
            if self.approvals.is_none()
                && own_tools.iter().any(|(it, ..)| pattern.matches(&it.name))
            {
                grant.calls.approved.push((pattern.clone(), None));
            }
        }
    }
}

/// A hash of all that makes up a grant. Moving the table within its file does not change it.
fn revision(config: &PluginConfig, grant: &Grant) -> u64 {
    let table = PluginConfig {
        place: String::new(),
        ..config.clone()
    };
    let paths = Vec::from_iter(grant.files.paths.iter());
    let mut hasher = DefaultHasher::new();
    format!("{:?}", (table, paths, &grant.pending, &grant.env)).hash(&mut hasher);
    hasher.finish()
}
