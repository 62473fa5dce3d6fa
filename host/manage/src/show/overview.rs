//! Gathers what `policy:show` prints: each tool's authority, and which tools could send files out.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;
use toolcell_policy::Access;
use toolcell_project::Project;

use super::explain::{self, PluginSummary, PluginTool, ToolAuthority};
use super::exposure::{self, Exposure, Holder};
use super::flow::FlowOverview;

#[derive(Serialize)]
pub struct Overview {
    pub root: PathBuf,
    pub plugins: Vec<PluginSummary>,
    pub tools: Vec<ToolAuthority>,
    pub flags: Vec<Exposure>,
    pub flow: FlowOverview,
}

/// The overview of one `plugin` or of all. The flags always count every plugin's tools.
pub fn overview(project: &Project, plugin: Option<&str>) -> Overview {
    let snapshot = project.last_snapshot();
    let is_shown = |name: &str| plugin.is_none_or(|plugin| plugin == name);
    let mut tools = Vec::new();
    let mut holders = Vec::new();
    for tool in snapshot.tools.iter() {
        let Some(of_plugin) = snapshot
            .find(&tool.name)
            .ok()
            .and_then(|(_, entry)| PluginTool::of(entry))
        else {
            continue;
        };
        let owner = &of_plugin.plugin.config.name;
        let mut holder = Holder {
            tool: &tool.name,
            plugin: owner,
            state: of_plugin.entry.widest.state,
            ..Holder::default()
        };
        let reached = snapshot.reached_by(&tool.name).into_iter();
        for entry in (reached.filter_map(|it| snapshot.entry(&it.name))).chain([of_plugin.entry]) {
            let (files, rules) = (&entry.widest.files, entry.widest.http.reach());
            holder.read.extend(explain::open_paths(files, Access::Read));
            holder
                .write
                .extend(explain::open_paths(files, Access::Write));
            holder.sends |= !rules.is_empty();
            holder.wildcard |= rules.iter().any(|rule| !rule.names_host());
        }
        holders.push(holder);
        if is_shown(owner) {
            tools.push(explain::authority(&tool.name, of_plugin));
        }
    }
    let shown: HashSet<&String> = tools.iter().map(|tool| &tool.tool).collect();
    let mut flags = exposure::find(&holders);
    flags.retain(|flag| flag.tools.iter().any(|tool| shown.contains(tool)));
    let mut plugins = explain::plugins(project);
    plugins.retain(|summary| is_shown(&summary.name));
    let unlabelled = tools
        .iter()
        .filter(|it| !(it.flow.tool.is_sandboxed || it.flow.tool.labelled));
    Overview {
        flow: FlowOverview::new(
            snapshot.flow.config.clone(),
            unlabelled.map(|it| it.tool.clone()).collect(),
        ),
        root: project.host.location.root.clone(),
        plugins,
        tools,
        flags,
    }
}
