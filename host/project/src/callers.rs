//! Works out what the tools that call others can reach.

use std::collections::{HashMap, HashSet};

use toolcell_core::Tool;
use toolcell_policy::{Config, PluginConfig};
use toolcell_schema::names;

use crate::arrivals::Arrival;
use crate::entry::Entries;
use crate::load::Loader;

/// The plugin of each tool. Of two with the same name the first has it, and one that is not here has its pinned names.
pub fn owners(
    loader: &Loader<'_>,
    arrived: &[(&PluginConfig, Arrival)],
) -> HashMap<String, String> {
    let mut owners = HashMap::new();
    for (table, arrival) in arrived {
        let tools = match arrival {
            Arrival::Here(component) => (component.plugin.description.tools.iter())
                .filter(|tool| table.offers(&tool.name))
                .map(|tool| names::tool_name(table.prefix.as_deref(), &tool.name))
                .collect(),
            Arrival::Coming(_) | Arrival::Failed(_) => loader.pinned_names(table),
        };
        for tool in tools {
            owners.entry(tool).or_insert_with(|| table.name.clone());
        }
    }
    owners
}

pub fn reached_by<'a>(entries: &Entries, tools: &'a [Tool], tool: &str) -> Vec<&'a Tool> {
    let (mut reached, mut known) = (Vec::new(), HashSet::from([tool]));
    let mut pending = vec![tool];
    while let Some(caller) = pending.pop() {
        let authority = entries.get(caller).map(|(_, entry)| &entry.widest);
        let Some(authority) = authority.filter(|it| it.grant().calls.is_caller) else {
            continue;
        };
        for callee in tools.iter().filter(|it| authority.may_call(it)) {
            if known.insert(&callee.name) {
                pending.push(&callee.name);
                reached.push(callee);
            }
        }
    }
    reached
}

/// Takes `read_only` from each tool that can call one that lacks it, and gives it the `open_world` of any.
pub fn count_reach_in_hints(entries: &Entries, tools: &mut [Tool]) {
    for at in 0..tools.len() {
        let reached = reached_by(entries, tools, &tools[at].name);
        let read_only = reached.iter().all(|it| it.read_only);
        let open_world = reached.iter().any(|it| it.open_world);
        tools[at].read_only &= read_only;
        tools[at].open_world |= open_world;
    }
}

/// A warning for each entry of `calls` that is a plugin's name and no tool's, and so grants nothing.
pub fn plugins_taken_for_tools(config: &Config, tools: &[Tool]) -> Vec<String> {
    let patterns = config.plugins.iter().flat_map(|table| &table.calls);
    let is_plugin = |name: &String| config.plugins.iter().any(|table| table.name == *name);
    (patterns.filter(|pattern| !tools.iter().any(|tool| pattern.matches(&tool.name))))
        .map(ToString::to_string)
        .filter(is_plugin)
        .map(|name| format!("`calls` takes the names of tools, and `{name}` is a plugin's"))
        .collect()
}
