//! Shows what a component says about itself, for `plugin:inspect`. It is granted nothing, and is
//! not pinned.

use serde::Serialize;
use serde_json::Value;
use toolcell_core::{Error, Sandbox};
use toolcell_policy::{Need, PluginConfig, Source};
use toolcell_project::{Host, Options, Origin, Remote, Settings};
use toolcell_schema::contract::BuiltServer;
use toolcell_schema::description::{Kind, KnownTool, SchemaText};
use toolcell_schema::wit::Withheld;

use crate::flags;

/// A plugin as it describes itself, with nothing granted.
#[derive(Debug, Serialize)]
pub struct Inspection {
    pub digest: String,
    pub size: u64,
    pub kind: Kind,
    pub sandbox: Sandbox,
    pub tools: Vec<InspectedTool>,
    pub withheld: Vec<Withheld>,
    pub imports: Vec<String>,
    /// What a built MCP server says of itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<BuiltServer>,
}

#[derive(Debug, Serialize)]
pub struct InspectedTool {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    /// The needs that the tool declares, or None if the grant alone decides.
    pub needs: Option<Vec<Need>>,
}

impl From<&KnownTool> for InspectedTool {
    fn from(tool: &KnownTool) -> Self {
        Self {
            name: tool.name.clone(),
            description: tool.description.clone(),
            input_schema: tool.input_schema.value(),
            output_schema: tool.output_schema.as_ref().map(SchemaText::value),
            needs: tool.needs.clone(),
        }
    }
}

pub async fn inspect(options: Options, source: &str) -> Result<Inspection, Error> {
    let host = Host::open(Options {
        origin: Origin::None,
        ..options
    })?;
    let source = Source::new(source);
    let table = PluginConfig {
        name: flags::plugin_name(&source),
        source,
        ..PluginConfig::default()
    };
    let settings = Settings::read(&host)?;
    let (plugin, size) = match Remote::of(&settings, &table)? {
        Some(remote) => (remote.list().await?, 0),
        None => {
            let digest = settings.obtain(&table, None).await?.digest;
            let plugin = host.load_plugin(&table, digest).await;
            let plugin = plugin.map_err(|error| error.context(&table.source))?;
            (plugin, host.store.read(digest)?.len() as u64)
        }
    };
    let description = &plugin.description;
    Ok(Inspection {
        digest: plugin.digest.to_string(),
        size,
        kind: description.kind,
        sandbox: table.source.sandbox(),
        tools: description.tools.iter().map(InspectedTool::from).collect(),
        withheld: description.withheld.clone(),
        imports: description.imports.clone(),
        server: description.server.clone(),
    })
}
