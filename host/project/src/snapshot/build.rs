//! Makes a snapshot: loads each plugin, and gives each of its tools an entry. One that fails is withheld by itself.

use std::sync::Arc;
use std::time::Duration;

use toolcell_core::{Error, Label, Limits, ProblemKind, Tool};
use toolcell_policy::flow::{FlowRules, ToolFlow, check_sends_to};
use toolcell_policy::{PluginConfig, Retention, Retentions};
use toolcell_schema::description::SchemaText;
use toolcell_schema::names;
use toolcell_store::Approvals;

use super::Snapshot;
use crate::arrivals::{Arrival, Arrivals};
use crate::clients::{self, Clients};
use crate::entry::Entry;
use crate::flow::{self};
use crate::host::Host;
use crate::load::Loader;
use crate::location::Origin;
use crate::masks::Masks;
use crate::plugin::LoadedPlugin;
use crate::settings::Settings;
use crate::watch::Watched;
use crate::{callers, grant, published, secrets};

impl Snapshot {
    /// Loads the project. A configuration that does not load gives a snapshot with no tools, which
    /// says why.
    pub(crate) async fn load(host: &Arc<Host>, arrivals: &mut Arrivals, is_edited: bool) -> Self {
        // The count is read first, so that no attempt can end unnoticed.
        let endings = *arrivals.endings().borrow();
        arrivals.collect(is_edited);
        let mut watched = Watched::default();
        let loaded = Self::try_load(host, arrivals, &mut watched).await;
        Self {
            watched,
            endings: arrivals.is_any_running().then_some(endings),
            ..loaded.unwrap_or_else(|error| Self {
                broken: Some(error),
                may_improve: true,
                ..Self::default()
            })
        }
    }

    async fn try_load(
        host: &Arc<Host>,
        arrivals: &mut Arrivals,
        watched: &mut Watched,
    ) -> Result<Self, Error> {
        let settings = Arc::new(Settings::read_watching(host, watched)?);
        let config = settings.config()?;
        let retentions = settings.retentions();
        retentions.inspect(|it| host.audit.set_retention(it.audit));
        // While it is not known how much to keep, nothing is thrown away.
        let history = retentions.map_or(
            Retention {
                keep: Duration::MAX,
                ..Retentions::default().history
            },
            |it| it.history,
        );
        arrivals.keep_only(config);
        let mut loader = Loader::new(&settings)?;
        let (server, waiting_for_server) = loader.server();
        clients::check_tokens_stay_here(&host.location, config)?;
        clients::token_files(&host.location, &server).for_each(|file| watched.add_leniently(file));
        let mut snapshot = Self {
            labels: loader.flow(),
            ..Self::default()
        };
        let mut tools = Vec::new();
        let mut failures = Vec::new();

        snapshot.add_own_tools(host, &mut tools, config.limits)?;
        let mut arrived = Vec::new();
        for table in loader.in_order() {
            watch_files_of(host, table, watched);
            arrived.push((table, arrivals.of(&settings, table).await));
        }
        let has_calls = config.plugins.iter().any(|table| !table.calls.is_empty());
        if has_calls {
            loader.owners = callers::owners(&loader, &arrived);
        }
        for (table, arrival) in arrived {
            let loaded = match arrival {
                Arrival::Here(component) => {
                    loader.finish(table, component.plugin, component.new_pin)
                }
                Arrival::Failed(error) => Err(error),
                Arrival::Coming(former) => {
                    let former = former.and_then(|plugin| loader.with_grant(table, plugin).ok());
                    snapshot.add_loading(host, &mut tools, table, former);
                    let reason = format!("plugin `{}`, which is still loading", table.name);
                    snapshot.reserve(&table.name, loader.pinned_names(table), reason);
                    continue;
                }
            };
            match loaded.and_then(|plugin| published::admit(&snapshot.plugins, plugin)) {
                Ok(plugin) => {
                    snapshot.may_improve |= secrets::has_unusable_file(&host.location, &plugin);
                    snapshot.add_plugin(host, &mut tools, Arc::new(plugin));
                }
                Err(error) => {
                    let failure =
                        error.context(format!("plugin `{}` ({})", table.name, table.place));
                    snapshot.reserve(&table.name, loader.pinned_names(table), failure.to_string());
                    snapshot.withheld.push(table.name.clone());
                    // An approval is a change of a watched file.
                    snapshot.may_improve |= failure.kind() != ProblemKind::Unapproved;
                    failures.push(failure);
                }
            }
        }
        if !loader.has_needed_approval() {
            watched.forget(&Approvals::path(&host.home, &host.location.root));
        }
        loader.save_new_pins()?;
        let all_are_required = matches!(host.location.origin, Origin::Flags { .. });
        let has_none = snapshot.plugins.is_empty() && snapshot.loading.is_empty();
        if let Some(first) = failures.first().filter(|_| has_none || all_are_required) {
            let lines = Vec::from_iter(failures.iter().map(Error::to_string));
            return Err(first.clone().with_message(lines.join("\n")));
        }
        snapshot
            .warnings
            .extend(failures.iter().map(|failure| format!("withheld {failure}")));
        (snapshot.warnings).extend(flow::warnings(&snapshot.labels, config));
        let table = snapshot.labels.table.clone();
        let flow = grant::with_anchors(&host.location, |anchors| FlowRules::new(table, anchors))?;
        let has_outside_source = (snapshot.entries.values())
            .any(|(at, entry)| entry.flow.may_return_outside(tools[*at].open_world));
        if has_calls {
            callers::count_reach_in_hints(&snapshot.entries, &mut tools);
            (snapshot.warnings).extend(callers::plugins_taken_for_tools(config, &tools));
        }
        let tools = Arc::<[Tool]>::from(tools);
        let mut listed = tools.clone();
        if config.plugins.iter().any(|table| table.unlisted) {
            listed = (tools
                .iter()
                .filter(|it| snapshot.entry(&it.name).is_some_and(Entry::is_listed))
                .cloned())
            .collect();
        }
        Ok(Self {
            tools,
            listed,
            flow: Arc::new(flow),
            has_outside_source,
            masks: Masks::new(&snapshot.plugins)?,
            ceilings: settings.ceilings.clone(),
            audit_arguments: config.audit_arguments,
            history: Some(history).filter(|it| !it.keep.is_zero()),
            clients: Clients::new(&host.location, server),
            waiting_for_server,
            ..snapshot
        })
    }

    /// Keeps the names of a plugin that has not loaded, so that no other plugin takes them.
    fn reserve(&mut self, plugin: &str, tool_names: Vec<String>, reason: String) {
        let reason = Arc::<str>::from(reason);
        self.reserved.extend(
            tool_names
                .into_iter()
                .map(|tool| (tool, (plugin.to_owned(), reason.clone()))),
        );
    }

    fn add_loading(
        &mut self,
        host: &Host,
        tools: &mut Vec<Tool>,
        table: &PluginConfig,
        former: Option<LoadedPlugin>,
    ) {
        self.loading.push(table.name.clone());
        if let Some(Ok(former)) = former.map(|former| published::admit(&self.plugins, former)) {
            self.add_plugin(host, tools, Arc::new(former));
        }
    }

    /// Adds a tool, or describes the clash if its name is taken.
    fn add(&mut self, tools: &mut Vec<Tool>, tool: Tool, entry: Entry) -> Result<(), String> {
        if let Some((position, _)) = self.entries.get(&tool.name) {
            let holder = tools[*position]
                .plugin
                .as_ref()
                .map_or("a native tool".into(), |name| format!("plugin `{name}`"));
            return Err(format!("the name `{}` is taken by {holder}", tool.name));
        }
        if let Some((holder, _)) = self.reserved.get(&tool.name) {
            return Err(format!(
                "the name `{}` is pinned for plugin `{holder}`",
                tool.name
            ));
        }
        self.entries
            .insert(tool.name.clone(), (tools.len(), Box::new(entry)));
        tools.push(tool);
        Ok(())
    }

    fn add_own_tools(
        &mut self,
        host: &Host,
        tools: &mut Vec<Tool>,
        limits: Limits,
    ) -> Result<(), Error> {
        let misused = |problem: String| Error::of_kind(ProblemKind::Configuration, problem);
        for (tool, label, runner) in &host.options.own_tools {
            if !names::is_valid(&tool.name) {
                return Err(misused(format!(
                    "{:?} is not a tool name: use up to 64 of a-z, 0-9 and `_`",
                    tool.name
                )));
            }
            check_sends_to(label, &tool.input_schema)
                .map_err(|error| misused(format!("the tool `{}`: {error}", tool.name)))?;
            let entry = Entry::new(&host.location, runner.clone(), None, None, None, limits);
            let mut entry = entry.map_err(|error| misused(error.message))?;
            let label = Some(label).filter(|it| !it.is_empty());
            entry.flow = Arc::new(ToolFlow::new(
                tool,
                runner.guarantees().narrows,
                None,
                label,
            ));
            self.add(tools, tool.clone(), entry).map_err(misused)?;
        }
        Ok(())
    }

    fn add_plugin(&mut self, host: &Host, tools: &mut Vec<Tool>, plugin: Arc<LoadedPlugin>) {
        let config = &plugin.config;
        let description = &plugin.plugin.description;

        let withheld = |name: &str, reason: &str| {
            format!(
                "withheld tool `{name}` of plugin `{}`: {reason}",
                config.name
            )
        };
        for (index, found) in description
            .tools
            .iter()
            .enumerate()
            .filter(|(_, tool)| config.offers(&tool.name))
        {
            let table = config.tools.iter().find(|table| table.name == found.name);
            let Some(runner) = plugin.plugin.runner(index, table) else {
                continue;
            };
            // The authority says what a tool can do only if the tool is confined to it.
            let is_confined = runner.guarantees().narrows;
            let needs = found.needs.clone();
            let mut entry = match Entry::new(
                &host.location,
                runner,
                Some(plugin.clone()),
                needs,
                table,
                config.limits,
            ) {
                Ok(entry) => entry,
                Err(error) => {
                    self.warnings.push(withheld(&found.name, &error.message));
                    continue;
                }
            };
            let mut tool = Tool::new(
                names::tool_name(config.prefix.as_deref(), &found.name),
                table
                    .and_then(|table| table.description.as_ref())
                    .unwrap_or(&found.description),
                found.input_schema.value(),
            );
            entry.program_schema = found.program_schema.as_ref().map(SchemaText::value);
            tool.output_schema = found.output_schema.as_ref().map(SchemaText::value);
            tool.largest_result = found.largest_result;
            tool.plugin = Some(config.name.clone());
            tool.sandbox = config.source.sandbox();
            tool.read_only = is_confined && entry.widest.is_read_only();
            tool.open_world = !is_confined || entry.widest.is_open_world();
            let label = self.labels.label(config, &found.name);
            entry.flow = Arc::new(ToolFlow::new(&tool, is_confined, found.effect, label));
            let says_only_effect = |it: &Label| it.effect.is_some() && it.sends_to.is_empty();
            if is_confined
                && !tool.open_world
                && plugin.grant.pending.is_empty()
                && label.is_some_and(says_only_effect)
            {
                self.warnings.push(format!(
                    "`{}` sends no request, and its `effect` is only about those; to approve its changes, use `ask`",
                    tool.name
                ));
            }
            if let Err(clash) = self.add(tools, tool, entry) {
                self.warnings.push(withheld(
                    &found.name,
                    &format!("{clash}; give one of them a `prefix` in toolcell.toml"),
                ));
            }
        }
        let unusable = description
            .withheld
            .iter()
            .filter(|tool| config.offers(&tool.name));
        self.warnings
            .extend(unusable.map(|tool| withheld(&tool.name, &tool.reason)));
        if config.state && !description.uses_state() {
            self.warnings.push(format!(
                "plugin `{}` has `state = true`, but none of its tools can use state, and that makes no variable last",
                config.name
            ));
        }
        self.plugins.push(plugin);
    }
}

/// Watches the files of one plugin. A change to one of them holds up only that plugin's calls.
fn watch_files_of(host: &Host, table: &PluginConfig, watched: &mut Watched) {
    let secret_files = table
        .secrets
        .iter()
        .filter_map(|secret| secret.source.file());
    let followed_source = table.source.file().filter(|_| table.unpinned);
    for path in secret_files
        .chain(table.verify_key.as_deref())
        .chain(followed_source)
    {
        watched.add(Some(&table.name), host.location.absolute(path));
    }
}
