//! `policy:show`.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;
use toolcell_core::policy::Access;

use super::explain::{self, PluginSummary, ToolAuthority};
use super::exposure::{self, Exposure, Holder};
use crate::Toolcell;
use crate::registry::Runner;

#[derive(Serialize)]
pub struct Overview {
    pub root: PathBuf,
    pub plugins: Vec<PluginSummary>,
    pub tools: Vec<ToolAuthority>,
    pub flags: Vec<Exposure>,
}

/// With a `plugin`, the flags still count every other plugin's tools.
pub fn overview(toolcell: &Toolcell, plugin: Option<&str>) -> Overview {
    let registry = toolcell.registry();
    let is_shown = |name: &str| plugin.is_none_or(|plugin| plugin == name);
    let (mut tools, mut holders) = (Vec::new(), Vec::new());
    for tool in registry.tools.iter() {
        let Ok(Runner::Sandboxed(sandboxed)) = registry.find(&tool.name).map(|(_, entry)| &entry.runner)
        else {
            continue;
        };
        let (authority, owner) = (&sandboxed.widest, &sandboxed.plugin.config.name);
        let rules = authority.http.reach();
        holders.push(Holder {
            tool: &tool.name,
            plugin: owner,
            read: explain::open_paths(&authority.files, Access::Read),
            write: explain::open_paths(&authority.files, Access::Write),
            state: authority.state,
            sends: !rules.is_empty(),
            wildcard: rules.iter().any(|rule| !rule.names_host()),
        });
        if is_shown(owner) {
            tools.push(explain::authority(&tool.name, sandboxed));
        }
    }
    let shown: HashSet<&String> = tools.iter().map(|tool| &tool.tool).collect();
    let mut flags = exposure::find(&holders);
    flags.retain(|flag| flag.tools.iter().any(|tool| shown.contains(tool)));
    let mut plugins = explain::plugins(toolcell);
    plugins.retain(|summary| is_shown(&summary.name));
    Overview { root: toolcell.host().project.root.clone(), plugins, tools, flags }
}
