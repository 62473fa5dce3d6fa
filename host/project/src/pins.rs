//! Checks that a plugin's source, digest and tools are those that the lock file pins.

use serde_json::json;
use toolcell_core::{Error, ProblemKind, json, text};
use toolcell_policy::{Delivery, Need, PluginConfig, Source};
use toolcell_schema::contract::{self, Described, Listed};
use toolcell_schema::description::{Description, Kind, KnownTool, SchemaText};
use toolcell_schema::{command, names};
use toolcell_store::{Digest, LOCK_FILE, Pin, PinnedTool};

/// A component that is in the store.
#[derive(Clone, Copy, Debug)]
pub struct Obtained {
    pub digest: Digest,
    /// The digest of the manifest, for a component from a registry.
    pub manifest: Option<Digest>,
}

impl Obtained {
    /// What came from no registry.
    pub fn unpackaged(digest: Digest) -> Self {
        Self {
            digest,
            manifest: None,
        }
    }
}

/// The lock file's entry for a component. The result is part of that file's format: changing it for
/// the same bytes would break every pin.
pub fn pin(source: &Source, obtained: Obtained, description: &Description) -> Pin {
    let schema = |schema: &SchemaText| format!("{}\n", text::escape_in_json(schema.as_str()));
    let need = |need: &Need| {
        let Need {
            capability,
            target,
            optional,
            each,
            delivery,
        } = need;
        let delivery = if *delivery == Delivery::default() {
            String::new()
        } else {
            format!(" {}", json!(delivery))
        };
        text::one_line(&format!(
            "{}{}{capability} {target}{delivery}",
            if *optional { "optional " } else { "" },
            if *each { "each " } else { "" }
        ))
        .into_owned()
    };
    let tool = |tool: &KnownTool| PinnedTool {
        server_name: tool.server_name.clone(),
        description: text::multi_line(&tool.description).into_owned(),
        needs: tool
            .needs
            .as_ref()
            .map(|needs| needs.iter().map(need).collect()),
        input_schema: schema(&tool.input_schema),
        output_schema: tool.output_schema.as_ref().map(schema),
    };
    let command = description.kind == Kind::Command;
    let tools = description
        .tools
        .iter()
        .filter(|_| !command)
        .map(|described| (described.name.clone(), tool(described)))
        .collect();
    Pin {
        source: source.to_string(),
        digest: obtained.digest,
        manifest: obtained.manifest,
        command,
        tools,
    }
}

/// A remote server's tools as `pin` has them. The lock file comes with a clone, so they are checked like any others.
pub(crate) fn tools_in(pin: &Pin) -> Result<Listed, Error> {
    let schema = |text: &String| {
        json::parse(text.as_bytes(), json::values_within(text.len()))
            .map_err(|error| Error::new(format!("its schema in {LOCK_FILE} is damaged: {error}")))
    };
    let described = |name: &String, tool: &PinnedTool| {
        Ok(Described {
            name: name.clone(),
            server_name: tool.server_name.clone(),
            description: text::multi_line(&tool.description).into_owned(),
            input_schema: schema(&tool.input_schema)?,
            output_schema: tool.output_schema.as_ref().map(schema).transpose()?,
            ..Described::default()
        })
    };
    contract::sort_out(
        pin.tools
            .iter()
            .map(|(name, tool)| (name.clone(), described(name, tool))),
    )
}

fn differs(plugin: &PluginConfig, how: String) -> Error {
    Error::of_kind(
        ProblemKind::Pin,
        format!(
            "{how}; to review that and pin it again, run: toolcell plugin:update {}",
            plugin.name
        ),
    )
}

pub fn check_source(plugin: &PluginConfig, pinned: &Pin) -> Result<(), Error> {
    if pinned.source == plugin.source.to_string() {
        return Ok(());
    }
    Err(differs(
        plugin,
        format!(
            "{LOCK_FILE} pins it from {}, not from {}",
            pinned.source, plugin.source
        ),
    ))
}

/// Refuses bytes other than the pinned ones. It is called before they are compiled or asked for
/// their description.
pub fn check_digest(plugin: &PluginConfig, pinned: &Pin, found: Digest) -> Result<(), Error> {
    if pinned.digest == found {
        return Ok(());
    }
    Err(differs(
        plugin,
        format!(
            "{} is now {found}, and {LOCK_FILE} pins {}",
            plugin.source, pinned.digest
        ),
    ))
}

/// Refuses tools that differ from the pinned ones. A reviewer reads the lock file in place of the
/// bytes, so the two must agree.
pub fn check_tools(plugin: &PluginConfig, pinned: &Pin, found: &Pin) -> Result<(), Error> {
    let mut names = pinned.tools.keys().chain(found.tools.keys());
    match names.find(|name| pinned.tools.get(*name) != found.tools.get(*name)) {
        None => Ok(()),
        Some(name) => Err(differs(
            plugin,
            format!(
                "its tool `{}` is not as {LOCK_FILE} describes it",
                text::shorten(name, 128)
            ),
        )),
    }
}

/// The names under which `config` offers the tools of `pin`.
pub fn tool_names(config: &PluginConfig, pin: &Pin) -> Vec<String> {
    let own = match pin.command {
        true => command::tool_names(config),
        false => pin.tools.keys().cloned().collect(),
    };
    let offered = own.iter().filter(|name| config.offers(name));
    offered
        .map(|name| names::tool_name(config.prefix.as_deref(), name))
        .collect()
}
