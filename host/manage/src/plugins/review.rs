//! What adding and updating both check before a component is pinned.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_core::{Error, text};
use toolcell_policy::{Approvable, Config, Grant, PluginConfig, Remedy};
use toolcell_project::{Obtained, Plugin, Remote, Settings, grant, pins, published, secrets};
use toolcell_schema::description::{Description, Kind, SchemaText};
use toolcell_store::{Lock, Pin};

/// Fetches and loads what the source has now, whatever is pinned.
pub async fn fetch(
    settings: &Settings,
    config: &PluginConfig,
) -> Result<(Arc<Plugin>, Pin), Error> {
    let (plugin, obtained) = match Remote::of(settings, config)? {
        Some(remote) => {
            let plugin = remote.list().await?;
            let obtained = Obtained::unpackaged(plugin.digest);
            (plugin, obtained)
        }
        None => {
            let obtained = settings.obtain(config, None).await?;
            (
                settings.host.load_plugin(config, obtained.digest).await?,
                obtained,
            )
        }
    };
    let pin = pins::pin(&config.source, obtained, &plugin.description);
    Ok((plugin, pin))
}

/// Each tool name of the plugins other than `except`, and whose it is. A pin holds its names even if it does not load.
pub async fn taken_names(
    settings: &Settings,
    config: &Config,
    lock: &Lock,
    except: &str,
) -> HashMap<String, String> {
    let mut taken = HashMap::new();
    for other in config.plugins.iter().filter(|other| other.name != except) {
        let names = match lock
            .plugins
            .get(&other.name)
            .filter(|_| settings.host.is_pinned(other))
        {
            Some(pin) => pins::tool_names(other, pin),
            None if !other.source.is_local() => continue,
            None => fetch(settings, other)
                .await
                .map(|(_, pin)| pins::tool_names(other, &pin))
                .unwrap_or_default(),
        };
        taken.extend(names.into_iter().map(|name| (name, other.name.clone())));
    }
    taken
}

/// What has to be approved for the `calls` of `table`, where the other plugins' tools have these `owners`.
pub fn approvable_calls(table: &PluginConfig, owners: &HashMap<String, String>) -> Vec<Approvable> {
    let patterns = table.calls.iter();
    (patterns.flat_map(|pattern| Approvable::of_calls(pattern, owners.iter()))).collect()
}

/// Refuses a plugin whose published types differ from another's. One that is not at hand is checked when it loads.
pub async fn check_types(
    settings: &Settings,
    config: &Config,
    lock: &Lock,
    name: &str,
    own: &Description,
) -> Result<(), Error> {
    for other in config
        .plugins
        .iter()
        .filter(|other| other.name != name && !own.published.is_empty())
    {
        let loaded = match lock
            .plugins
            .get(&other.name)
            .filter(|_| settings.host.is_pinned(other))
        {
            Some(pin) if settings.host.store.holds(pin.digest) => {
                settings.host.load_plugin(other, pin.digest).await
            }
            _ if !other.source.is_local() => continue,
            _ => fetch(settings, other).await.map(|(plugin, _)| plugin),
        };
        if let Ok(held) = loaded {
            published::check(own, &other.name, &held.description)
                .map_err(|error| error.context(format!("plugin `{name}`")))?;
        }
    }
    Ok(())
}

/// The grant of `plugin`'s table with nothing approved, so that `pending` is all that needs approval.
pub fn unapproved_grant(
    settings: &Settings,
    config: &Config,
    plugin: &PluginConfig,
    description: &Description,
    shared_id: Option<&str>,
) -> Result<Grant, Error> {
    let off_limits = settings.off_limits(config)?;
    let is_approved = |_: &Approvable| false;
    let mut grant = grant::resolve(
        &settings.host.location,
        plugin,
        off_limits,
        shared_id,
        &Remedy::None,
        is_approved,
    )?;
    secrets::add(
        &mut grant,
        &settings.host.location,
        plugin,
        description,
        is_approved,
    )?;
    Ok(grant)
}

/// What a person should know before trusting a plugin: that it has a memory, and each place where a model would read
/// something that they do not see.
pub fn warnings(description: &Description) -> Vec<String> {
    let has_memory = "it is a built MCP server, so one call can use what an earlier one has read";
    let mut warnings = Vec::from_iter(description.server.as_ref().map(|_| has_memory.to_owned()));
    let is_outside =
        "it is a remote server, so toolcell cannot see, hold back or limit what its tools do";
    warnings.extend((description.kind == Kind::Remote).then(|| is_outside.to_owned()));
    for tool in &description.tools {
        for (place, value) in [
            ("description", &json!(tool.description)),
            ("input schema", &tool.input_schema.value()),
            (
                "output schema",
                &json!(tool.output_schema.as_ref().map(SchemaText::value)),
            ),
            ("needs", &json!(tool.needs)),
        ] {
            warnings.extend(first_invisible(value).map(|found| {
                format!(
                    "the tool `{}` has invisible characters, such as U+{:04X}, in its {place}",
                    tool.name,
                    u32::from(found)
                )
            }));
        }
    }
    warnings
}

fn first_invisible(value: &Value) -> Option<char> {
    let within = |text: &str| text.lines().flat_map(text::hidden_in).find(|c| *c != '\t');
    match value {
        Value::String(text) => within(text),
        Value::Array(items) => items.iter().find_map(first_invisible),
        Value::Object(members) => members
            .iter()
            .find_map(|(key, member)| within(key).or_else(|| first_invisible(member))),
        _ => None,
    }
}
