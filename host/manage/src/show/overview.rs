//! Gathers what `policy:show` prints: each tool's authority, and which tools could send files out.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;
use toolcell_policy::{Access, ClientConfig};
use toolcell_project::Project;

use super::client::{self, ClientSummary};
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
    /// The approved clients of `mcp:serve --http`, or the one that the rest is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<ClientSummary>,
}

/// The overview of one `plugin` or of all, as one `client` has it or as a whole. The flags count every plugin's tools.
pub fn overview(
    project: &Project,
    plugin: Option<&str>,
    client: Option<&ClientConfig>,
) -> Overview {
    let snapshot = project.last_snapshot();
    let reach = client::reach(project, &snapshot, client);
    let is_shown = |name: &str| plugin.is_none_or(|plugin| plugin == name);
    let mut tools = Vec::new();
    let mut holders = Vec::new();
    for tool in snapshot.tools.iter() {
        let entry = snapshot.find(&tool.name).ok().map(|(_, entry)| entry);
        let Some((of_plugin, (widest, lacking))) =
            entry.and_then(PluginTool::of).zip(reach.get(&*tool.name))
        else {
            continue;
        };
        let owner = &of_plugin.plugin.config.name;
        let mut holder = Holder {
            tool: &tool.name,
            plugin: owner,
            state: widest.state,
            ..Holder::default()
        };
        let reached = snapshot.reached_by(&tool.name).into_iter();
        for (widest, _) in reached.chain([tool]).filter_map(|it| reach.get(&*it.name)) {
            let (files, rules) = (&widest.files, widest.http.reach());
            holder.read.extend(explain::open_paths(files, Access::Read));
            holder
                .write
                .extend(explain::open_paths(files, Access::Write));
            holder.sends |= !rules.is_empty();
            holder.wildcard |= rules.iter().any(|rule| !rule.names_host());
        }
        holders.push(holder);
        if is_shown(owner) {
            tools.push(explain::authority(&tool.name, of_plugin, widest, lacking));
        }
    }
    let shown: HashSet<&String> = tools.iter().map(|tool| &tool.tool).collect();
    let mut flags = exposure::find(&holders);
    flags.retain(|flag| flag.tools.iter().any(|tool| shown.contains(tool)));
    let mut plugins = explain::plugins(project);
    plugins.retain(|summary| is_shown(&summary.name));
    if client.is_some() {
        plugins.retain_mut(|summary| {
            summary.tools.retain(|tool| shown.contains(tool));
            !summary.tools.is_empty()
        });
    }
    let clients = client.map_or(&snapshot.clients.server.clients[..], std::slice::from_ref);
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
        clients: clients.iter().map(ClientSummary::of).collect(),
    }
}
