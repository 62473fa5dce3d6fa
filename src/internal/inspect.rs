use serde::Serialize;
use serde_json::Value;
use toolcell_core::config::PluginConfig;
use toolcell_core::policy::Need;
use toolcell_schema::contract::Described;

use super::{Withheld, flags};
use crate::host::Host;
use crate::project::Origin;
use crate::{Builder, Error};

/// A plugin as it describes itself, with nothing granted.
#[derive(Debug, Serialize)]
pub struct Inspection {
    pub digest: String,
    pub size: u64,
    pub kind: &'static str,
    pub tools: Vec<InspectedTool>,
    pub withheld: Vec<Withheld>,
    pub imports: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct InspectedTool {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    /// None if it declares none, so that the grant alone decides.
    pub needs: Option<Vec<Need>>,
}

pub async fn inspect(builder: Builder, source: &str) -> Result<Inspection, Error> {
    let host = Host::new(Builder { origin: Origin::None, ..builder })?;
    let digest = host
        .obtain(&PluginConfig { source: source.to_owned(), ..PluginConfig::default() }, None)
        .await?
        .digest;
    let plugin =
        host.load_plugin(&flags::plugin_name(source), digest).await.map_err(|error| error.context(source))?;
    let tool = |tool: &Described| InspectedTool {
        name: tool.name.clone(),
        description: tool.description.clone(),
        input_schema: tool.input_schema.clone(),
        output_schema: tool.output_schema.clone(),
        needs: tool.needs.clone(),
    };
    let description = &plugin.description;
    Ok(Inspection {
        digest: digest.to_string(),
        size: host.store.read(digest)?.len() as u64,
        kind: description.kind(),
        tools: description.tools.iter().map(tool).collect(),
        withheld: description.withheld.clone(),
        imports: description.imports.clone(),
    })
}
