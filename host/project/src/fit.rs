//! Refuses a table that does not fit its plugin, so that no key is written and then not enforced.

use toolcell_core::{Error, text};
use toolcell_policy::flow::check_sends_to;
use toolcell_policy::{Config, PluginConfig, check_remote_table};
use toolcell_schema::description::{Description, Kind};

use crate::plugin::Plugin;

pub fn check_fit(project: &Config, table: &PluginConfig, plugin: &Plugin) -> Result<(), Error> {
    let kind = plugin.description.kind;
    if kind == Kind::Remote {
        check_remote_table(table, &project.limits)?;
    }
    if let Some(key) = key_for_commands(table).filter(|_| kind != Kind::Command) {
        return Err(Error::new(format!(
            "`{key}` is for a WASI command, and this plugin is none; remove it"
        )));
    }
    if !table.calls.is_empty() && !plugin.description.uses_calls() {
        return Err(Error::new(
            "`calls` is for a plugin whose tools call others, such as builtin:script, and this is none; remove it",
        ));
    }
    if plugin.is_listed() {
        check_names(table, &plugin.description)?;
    }
    Ok(())
}

fn key_for_commands(table: &PluginConfig) -> Option<String> {
    let mut of_tools = table.tools.iter().filter_map(|tool| {
        let args = tool.command_line.as_ref().map(|_| "args");
        let key = args.or(tool.exit_codes.as_ref().map(|_| "exit-codes"))?;
        Some(format!("tools.{}.{key}", tool.name))
    });
    let mounts = table.mounts.first().map(|_| "mounts".to_owned());
    mounts.or_else(|| of_tools.next())
}

/// Refuses a tool or an argument that the table names and the plugin lacks, so that a renamed tool
/// cannot shed its restrictions.
fn check_names(config: &PluginConfig, description: &Description) -> Result<(), Error> {
    let known = || {
        let withheld = description.withheld.iter().map(|tool| tool.name.as_str());
        description
            .tools
            .iter()
            .map(|tool| tool.name.as_str())
            .chain(withheld)
    };
    let only = config.only.iter().flatten().map(|name| ("only", name));
    let mut named = only.chain(config.tools.iter().map(|table| ("tools", &table.name)));
    if let Some((key, name)) = named.find(|(_, name)| !known().any(|tool| tool == *name)) {
        let advice = text::suggestion(name, known());
        return Err(Error::new(format!(
            "`{key}` names `{name}`, which is not one of its tools; {advice}"
        )));
    }
    for table in &config.tools {
        let Some(tool) = description
            .tools
            .iter()
            .find(|tool| tool.name == table.name)
        else {
            continue;
        };
        let (mut needs, schema) = (table.bounds.needs(), tool.input_schema.value());
        (needs.try_for_each(|need| need.check_arguments(&schema)))
            .and_then(|()| check_sends_to(&table.label, &schema))
            .map_err(|error| error.context(format!("`tools.{}`", tool.name)))?;
    }
    Ok(())
}
