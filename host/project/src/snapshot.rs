//! The project as it is loaded: every tool, by name, with what it may do.
//!
//! Configuration, ceilings, approvals and pins are already combined here. A snapshot never changes, and a call runs
//! under one from start to end.

mod build;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use toolcell_broker::state::StatePlace;
use toolcell_core::{Error, ErrorKind, Tool, ToolError, text};
use toolcell_policy::flow::{FlowApprovals, FlowRules};
use toolcell_policy::{Ceilings, ProjectApprovable, Retention};
use toolcell_schema::names;

use crate::callers;
use crate::clients::Clients;
use crate::entry::{Entries, Entry};
use crate::flow::Potential;
use crate::masks::Masks;
use crate::plugin::LoadedPlugin;
use crate::watch::Watched;

#[derive(Default)]
pub struct Snapshot {
    pub tools: Arc<[Tool]>,
    /// Those of the tools that a model is offered.
    pub listed: Arc<[Tool]>,
    pub plugins: Vec<Arc<LoadedPlugin>>,
    /// The names of the plugins that did not load.
    pub withheld: Vec<String>,
    /// The names of the plugins that are being downloaded or compiled. One that had loaded before is still among
    /// `plugins`, under its new table, so that its tools stay listed and its secrets masked. It cannot be called.
    pub(crate) loading: Vec<String>,
    pub ceilings: Ceilings,
    pub audit_arguments: bool,
    /// How much the history keeps, or None if it keeps nothing.
    pub history: Option<Retention>,
    pub clients: Clients,
    pub waiting_for_server: Vec<ProjectApprovable>,
    pub masks: Masks,
    /// The rule across calls, as far as it is approved.
    pub flow: Arc<FlowRules>,
    /// Whether any tool can return strangers' text without reading it from a file or from state.
    pub has_outside_source: bool,
    /// The same table, and the labels that are in force with it.
    labels: FlowApprovals,
    potentials: OnceLock<Vec<Potential>>,
    pub(crate) watched: Watched,
    /// How many attempts had ended in the background when this was made, if any was still going on.
    pub(crate) endings: Option<u64>,
    /// Whether something failed that could work another time, with no file changed.
    pub(crate) may_improve: bool,
    /// When to try that again.
    pub(crate) retry_at: Option<Instant>,
    warnings: Vec<String>,
    /// Why the configuration did not load.
    broken: Option<Error>,
    /// The tool names of pinned plugins that did not load: whose each is, and why it did not.
    reserved: HashMap<String, (String, Arc<str>)>,
    entries: Entries,
}

impl Snapshot {
    /// Fails with the cause if the configuration did not load.
    pub fn check_loaded(&self) -> Result<(), Error> {
        self.broken.clone().map_or(Ok(()), Err)
    }

    /// All that a server's operator should hear of.
    pub fn problems(&self) -> Vec<String> {
        [self.warnings(), self.waiting()].concat()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.broken
            .iter()
            .map(Error::to_string)
            .chain(self.warnings.iter().cloned())
            .collect()
    }

    /// A line for each grant that waits for approval.
    pub fn waiting(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for loaded in &self.plugins {
            let name = &loaded.config.name;
            let pending = loaded.grant.pending.iter();
            lines.extend(
                pending.map(|grant| format!("`{grant}` waits for: toolcell policy:trust {name}")),
            );
        }
        lines
    }

    /// A place on the state server, if the project may use one. Replicas keep their rates and open questions there too.
    pub fn shared_place(&self) -> Option<&StatePlace> {
        (self.plugins.iter().map(|plugin| &plugin.state)).find(|place| place.server.is_some())
    }

    pub fn entry(&self, tool: &str) -> Option<&Entry> {
        Some(&self.entries.get(tool)?.1)
    }

    /// What each tool could bring into a conversation.
    pub fn potentials(&self) -> &[Potential] {
        let of = |tool: &Tool| Some(Potential::of(tool, self.entry(&tool.name)?, &self.flow));
        (self.potentials).get_or_init(|| self.tools.iter().filter_map(of).collect())
    }

    /// The tools that `tool` can call, by itself or through others.
    pub fn reached_by(&self, tool: &str) -> Vec<&Tool> {
        callers::reached_by(&self.entries, &self.tools, tool)
    }

    pub fn plugin_of(&self, tool: &str) -> Option<&LoadedPlugin> {
        self.entries.get(tool)?.1.plugin.as_deref()
    }

    /// Whether `tool` belongs to a plugin that is still loading, or is unknown and so could, or could call one that does.
    pub(crate) fn is_loading(&self, tool: &str) -> bool {
        if self.loading.is_empty() {
            return false;
        }
        if self
            .plugin_of(tool)
            .is_some_and(|it| !it.config.calls.is_empty())
        {
            return true;
        }
        let owner = match self.entries.get(tool) {
            Some((position, _)) => self.tools[*position].plugin.as_ref(),
            None => match self.reserved.get(tool) {
                Some((plugin, _)) => Some(plugin),
                None => return true,
            },
        };
        owner.is_some_and(|plugin| self.loading.contains(plugin))
    }

    /// The tool of this name, or an error that says why there is none.
    pub fn find(&self, name: &str) -> Result<(&Tool, &Entry), ToolError> {
        if let Some((position, entry)) = self.entries.get(name) {
            if self.is_loading(name) {
                return Err(ToolError::failed(format!(
                    "`{name}` is still loading; call it again"
                )));
            }
            return Ok((&self.tools[*position], entry));
        }
        if let Some(error) = &self.broken {
            return Err(
                ToolError::failed(error).with_hint("no tool runs until the user has mended this")
            );
        }
        if let Some((_, failure)) = self.reserved.get(name) {
            return Err(ToolError::new(
                ErrorKind::UnknownTool,
                format!("`{name}` is withheld with {failure}"),
            ));
        }
        let mut withheld = self.plugins.iter().flat_map(|loaded| {
            let tools = loaded.plugin.description.withheld.iter();
            tools.filter(|tool| {
                names::tool_name(loaded.config.prefix.as_deref(), &tool.name) == name
            })
        });
        if let Some(tool) = withheld.next() {
            return Err(ToolError::new(
                ErrorKind::UnknownTool,
                format!("`{name}` is withheld: {}", tool.reason),
            ));
        }
        let message = format!(
            "there is no tool named `{}`",
            text::one_line(&text::shorten(name, 128))
        );
        let names = || self.listed.iter().map(|tool| tool.name.as_str());
        let error = match text::nearest(name, names()) {
            Some(nearest) => {
                ToolError::new(ErrorKind::UnknownTool, format!("{message}; the nearest is `{nearest}`"))
            }
            None if !self.listed.is_empty() => ToolError::new(ErrorKind::UnknownTool, message)
                .with_hint(text::suggestion(name, names())),
            None => ToolError::new(ErrorKind::UnknownTool, message).with_hint(
                "there are no tools; the user can add a plugin to toolcell.toml, or widen its `only`",
            ),
        };
        let unlisted = self.plugins.iter().filter(|it| !it.plugin.is_listed());
        let absent = (self.withheld.iter()).chain(unlisted.map(|it| &it.config.name));
        Err(match Vec::from_iter(absent.map(String::as_str)).join("`, `").as_str() {
            "" => error,
            plugins => error.with_hint(format!(
                "it may belong to `{plugins}`, which did not load; `toolcell tool:list` tells the user why"
            )),
        })
    }
}
