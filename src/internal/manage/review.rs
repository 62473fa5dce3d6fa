//! What adding and updating both check before a component is pinned.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_core::config::{Config, PluginConfig};
use toolcell_core::policy::{Grant, Reach, Remedy};
use toolcell_core::text;
use toolcell_runtime::{Description, Plugin};
use toolcell_store::{Lock, Pin};

use super::source;
use crate::ceiling::Ceilings;
use crate::host::Host;
use crate::{Error, closed, grant, pins, published, secrets};

/// What the source has now, whatever is pinned.
pub async fn fetch(host: &Host, config: &PluginConfig) -> Result<(Arc<Plugin>, Pin), Error> {
    let obtained = host.obtain(config, None).await?;
    let plugin = host.load_plugin(&config.name, obtained.digest).await?;
    let pin = pins::pin(&config.source, obtained, &plugin.description);
    Ok((plugin, pin))
}

/// Each tool name of the plugins other than `except`, and whose it is. A pin holds its names even if it does not load.
pub async fn taken_names(host: &Host, config: &Config, lock: &Lock, except: &str) -> HashMap<String, String> {
    let mut taken = HashMap::new();
    for other in config.plugins.iter().filter(|other| other.name != except) {
        let names = match lock.plugins.get(&other.name).filter(|_| host.is_pinned(other)) {
            Some(pin) => pins::tool_names(other, pin),
            None if source::is_remote(&other.source) => continue,
            None => {
                fetch(host, other).await.map(|(_, pin)| pins::tool_names(other, &pin)).unwrap_or_default()
            }
        };
        taken.extend(names.into_iter().map(|name| (name, other.name.clone())));
    }
    taken
}

/// Refuses a plugin whose published types differ from another's. One that is not at hand is checked when it loads.
pub async fn check_types(
    host: &Host,
    config: &Config,
    lock: &Lock,
    name: &str,
    own: &Description,
) -> Result<(), Error> {
    for other in config.plugins.iter().filter(|other| other.name != name && !own.published.is_empty()) {
        let loaded = match lock.plugins.get(&other.name).filter(|_| host.is_pinned(other)) {
            Some(pin) if host.store.holds(pin.digest) => host.load_plugin(&other.name, pin.digest).await,
            _ if source::is_remote(&other.source) => continue,
            _ => fetch(host, other).await.map(|(plugin, _)| plugin),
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
    host: &Host,
    config: &Config,
    plugin: &PluginConfig,
    description: &Description,
    shared_id: Option<&str>,
) -> Result<Grant, Error> {
    let off_limits = closed::off_limits(host, config, &Ceilings::load(&host.builder)?)?.into();
    let is_approved = |_: &Reach| false;
    let mut grant = grant::resolve(&host.project, plugin, off_limits, shared_id, &Remedy::None, is_approved)?;
    secrets::add(&mut grant, &host.project, plugin, description, is_approved)?;
    Ok(grant)
}

/// Names each place where a model would read something that a person does not see.
pub fn invisible_text(description: &Description) -> Vec<String> {
    let mut warnings = Vec::new();
    for tool in &description.tools {
        for (place, value) in [
            ("description", &json!(tool.description)),
            ("input schema", &tool.input_schema),
            ("output schema", tool.output_schema.as_ref().unwrap_or(&Value::Null)),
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
    let within = |text: &str| text.lines().flat_map(str::chars).find(|c| *c != '\t' && text::is_hidden(*c));
    match value {
        Value::String(text) => within(text),
        Value::Array(items) => items.iter().find_map(first_invisible),
        Value::Object(members) => {
            members.iter().find_map(|(key, member)| within(key).or_else(|| first_invisible(member)))
        }
        _ => None,
    }
}
