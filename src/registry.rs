//! One snapshot of the configuration: every tool, by name, with what it may do.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use serde_json::Value;
use toolcell_core::config::server::ServerConfig;
use toolcell_core::config::{Ask, FILE_NAME};
use toolcell_core::policy::{Authority, ProjectReach, ToolPolicy};
use toolcell_core::{Limits, text};
use toolcell_schema::names;
use toolcell_schema::validate::Validator;
use toolcell_store::{Approvals, LOCK_FILE};

use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::load::{LoadedPlugin, Loader};
use crate::project::Origin;
use crate::secrets::Masks;
use crate::watch::Watched;
use crate::{Denial, Error, ErrorKind, Output, Tool, ToolError, closed, network, published};

pub type NativeFn = Arc<dyn Fn(Value) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync>;

pub enum Runner {
    Native(NativeFn),
    Sandboxed(Box<Sandboxed>),
}

pub struct Sandboxed {
    pub plugin: Arc<LoadedPlugin>,
    pub index: usize,
    pub policy: ToolPolicy,
    /// The most that any call could do.
    pub widest: Arc<Authority>,
    /// What keeps every call from starting.
    pub lacking: Vec<Denial>,
    /// Whether `widest` is every call's authority, whatever its arguments.
    pub is_fixed: bool,
    pub ask: Ask,
}

pub struct Entry {
    pub runner: Runner,
    pub limits: Limits,
    position: usize,
    /// Built on the first call, so that listing stays cheap.
    pub input: OnceLock<Result<Validator, Error>>,
    pub output: OnceLock<Result<Validator, Error>>,
}

#[derive(Default)]
pub struct Registry {
    pub tools: Arc<[Tool]>,
    pub plugins: Vec<Arc<LoadedPlugin>>,
    pub warnings: Vec<String>,
    /// The plugins that did not load.
    pub withheld: Vec<String>,
    pub audit_arguments: bool,
    /// As far as it is approved.
    pub server: Arc<ServerConfig>,
    pub waiting_for_server: Vec<ProjectReach>,
    pub masks: Masks,
    pub watched: Watched,
    /// Why the configuration did not load.
    pub broken: Option<Error>,
    /// The tool names of pinned plugins that did not load: whose each is, and why it did not.
    reserved: HashMap<String, (String, Arc<str>)>,
    entries: HashMap<String, Entry>,
}

impl Registry {
    /// A configuration that does not load gives a snapshot with no tools, which says why.
    pub async fn load(host: &Host) -> Self {
        let mut watched = Watched::default();
        let loaded = Self::try_load(host, &mut watched).await;
        Self { watched, ..loaded.unwrap_or_else(|error| Self { broken: Some(error), ..Self::default() }) }
    }

    async fn try_load(host: &Host, watched: &mut Watched) -> Result<Self, Error> {
        if let Some(file) = host.project.file() {
            watched.add(None, file);
            watched.add_leniently(host.project.root.join(LOCK_FILE));
            watched.add(None, Approvals::path(&host.home, &host.project.root));
        }
        let config = Ceilings::watch(&host.builder, watched)?.config(&host.project)?;
        network::ca_file(&config.network, &host.project.root)
            .into_iter()
            .for_each(|file| watched.add(None, file));
        for root in closed::enclosing_projects(&host.project, &config) {
            watched.add(None, root.join(FILE_NAME));
        }
        let mut loader = Loader::new(host, &config)?;
        let (server, waiting_for_server) = loader.server();
        let (mut registry, mut tools, mut failures) = (Self::default(), Vec::new(), Vec::new());

        for (tool, run) in &host.builder.natives {
            if !names::is_valid(&tool.name) {
                return Err(Error::new(format!(
                    "{:?} is not a tool name: use up to 64 of a-z, 0-9 and `_`",
                    tool.name
                )));
            }
            registry
                .add(&mut tools, tool.clone(), Runner::Native(run.clone()), config.limits)
                .map_err(Error::new)?;
        }
        for plugin in loader.in_order() {
            let (name, context) =
                (plugin.name.clone(), format!("plugin `{}` ({})", plugin.name, plugin.place));
            let secret_files = plugin.secrets.iter().filter_map(|secret| secret.source.file());
            for path in secret_files
                .chain(plugin.verify_key.as_deref())
                .chain(plugin.unpinned.then_some(&*plugin.source))
            {
                watched.add(Some(&name), host.project.absolute(path));
            }
            match loader.load(plugin).await.and_then(|plugin| published::admit(&registry.plugins, plugin)) {
                Ok(plugin) => registry.add_plugin(host, &mut tools, Arc::new(plugin)),
                Err(error) => {
                    let failure = Arc::<str>::from(error.context(context).to_string());
                    registry.reserved.extend(
                        loader
                            .pinned_names(plugin)
                            .into_iter()
                            .map(|tool| (tool, (name.clone(), failure.clone()))),
                    );
                    failures.push(failure);
                    registry.withheld.push(name);
                }
            }
        }
        if !loader.has_needed_approval() {
            watched.forget(&Approvals::path(&host.home, &host.project.root));
        }
        loader.save_new_pins()?;
        let all_are_required = matches!(host.project.origin, Origin::Flags { .. });
        if !failures.is_empty() && (registry.plugins.is_empty() || all_are_required) {
            return Err(Error::new(failures.join("\n")));
        }
        registry.warnings.extend(failures.iter().map(|failure| format!("withheld {failure}")));
        registry.masks = Masks::new(&registry.plugins)?;
        Ok(Self {
            tools: tools.into(),
            audit_arguments: config.audit_arguments,
            server,
            waiting_for_server,
            ..registry
        })
    }

    fn add(
        &mut self,
        tools: &mut Vec<Tool>,
        tool: Tool,
        runner: Runner,
        limits: Limits,
    ) -> Result<(), String> {
        if let Some(holder) = self.entries.get(&tool.name) {
            let holder = tools[holder.position]
                .plugin
                .as_ref()
                .map_or("a native tool".into(), |name| format!("plugin `{name}`"));
            return Err(format!("the name `{}` is taken by {holder}", tool.name));
        }
        if let Some((holder, _)) = self.reserved.get(&tool.name) {
            return Err(format!("the name `{}` is pinned for plugin `{holder}`", tool.name));
        }
        let entry =
            Entry { runner, limits, position: tools.len(), input: OnceLock::new(), output: OnceLock::new() };
        self.entries.insert(tool.name.clone(), entry);
        tools.push(tool);
        Ok(())
    }

    fn add_plugin(&mut self, host: &Host, tools: &mut Vec<Tool>, plugin: Arc<LoadedPlugin>) {
        let (config, description) = (&plugin.config, &plugin.plugin.description);
        let wanted = |name: &String| config.only.as_ref().is_none_or(|only| only.contains(name));
        let withheld = |name: &str, reason: &str| {
            format!("withheld tool `{name}` of plugin `{}`: {reason}", config.name)
        };
        for (index, found) in description.tools.iter().enumerate().filter(|(_, tool)| wanted(&tool.name)) {
            let table = config.tools.iter().find(|table| table.name == found.name);
            let limits = table.map_or(config.limits, |table| table.limits);
            let bounds = table.map(|table| table.bounds.clone()).unwrap_or_default();
            let policy = ToolPolicy::new(plugin.grant.clone(), limits, found.needs.clone(), bounds);
            let (mut widest, lacking) = match policy.widest(&|path, access| host.project.locate(path, access))
            {
                Ok(narrowed) => narrowed,
                Err(error) => {
                    self.warnings.push(withheld(&found.name, &error.message));
                    continue;
                }
            };
            let ask = table.map(|table| table.ask).unwrap_or_default();
            if ask == Ask::Changes {
                widest.preview();
            }
            let mut tool = Tool::new(
                names::tool_name(config.prefix.as_deref(), &found.name),
                table.and_then(|table| table.description.as_ref()).unwrap_or(&found.description),
                found.input_schema.clone(),
            );
            tool.output_schema = found.output_schema.clone();
            tool.plugin = Some(config.name.clone());
            (tool.read_only, tool.open_world) = (widest.is_read_only(), widest.is_open_world());
            let is_fixed = lacking.is_empty() && policy.bound().next().is_none();
            let runner = Sandboxed {
                plugin: plugin.clone(),
                index,
                policy,
                widest: widest.into(),
                lacking,
                is_fixed,
                ask,
            };
            if let Err(clash) = self.add(tools, tool, Runner::Sandboxed(runner.into()), limits) {
                self.warnings.push(withheld(
                    &found.name,
                    &format!("{clash}; give one of them a `prefix` in toolcell.toml"),
                ));
            }
        }
        self.warnings.extend(
            description
                .withheld
                .iter()
                .filter(|tool| wanted(&tool.name))
                .map(|tool| withheld(&tool.name, &tool.reason)),
        );
        self.plugins.push(plugin);
    }

    /// All that a server's operator should hear of.
    pub fn problems(&self) -> Vec<String> {
        let waiting = self.plugins.iter().flat_map(|loaded| {
            let name = &loaded.config.name;
            loaded
                .grant
                .pending
                .iter()
                .map(move |reach| format!("`{reach}` waits for: toolcell policy:trust {name}"))
        });
        self.warnings().into_iter().chain(waiting).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.broken.iter().map(Error::to_string).chain(self.warnings.iter().cloned()).collect()
    }

    pub fn plugin_of(&self, tool: &str) -> Option<&LoadedPlugin> {
        match &self.entries.get(tool)?.runner {
            Runner::Sandboxed(sandboxed) => Some(&sandboxed.plugin),
            Runner::Native(_) => None,
        }
    }

    pub fn find(&self, name: &str) -> Result<(&Tool, &Entry), ToolError> {
        if let Some(entry) = self.entries.get(name) {
            return Ok((&self.tools[entry.position], entry));
        }
        if let Some(error) = &self.broken {
            return Err(ToolError::failed(error).with_hint("no tool runs until the user has mended this"));
        }
        if let Some((_, failure)) = self.reserved.get(name) {
            return Err(ToolError::new(
                ErrorKind::UnknownTool,
                format!("`{name}` is withheld with {failure}"),
            ));
        }
        let mut withheld = self.plugins.iter().flat_map(|loaded| {
            let tools = loaded.plugin.description.withheld.iter();
            tools.filter(|tool| names::tool_name(loaded.config.prefix.as_deref(), &tool.name) == name)
        });
        if let Some(tool) = withheld.next() {
            return Err(ToolError::new(
                ErrorKind::UnknownTool,
                format!("`{name}` is withheld: {}", tool.reason),
            ));
        }
        let message = format!("there is no tool named `{}`", text::one_line(&text::shorten(name, 128)));
        let error = match text::nearest(name, self.tools.iter().map(|tool| tool.name.as_str())) {
            Some(nearest) => {
                ToolError::new(ErrorKind::UnknownTool, format!("{message}; the nearest is `{nearest}`"))
            }
            None => ToolError::new(ErrorKind::UnknownTool, message).with_hint(
                "there are no tools; the user can add a plugin to toolcell.toml, or widen its `only`",
            ),
        };
        Err(match self.withheld.join("`, `").as_str() {
            "" => error,
            plugins => error.with_hint(format!(
                "it may belong to `{plugins}`, which did not load; `toolcell tool:list` tells the user why"
            )),
        })
    }
}
