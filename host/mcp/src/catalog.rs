//! The tool list in MCP's form, which is converted once for each version of the toolbox's list.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;
use toolcell_core::{Tool, json, text};

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// One version of a toolbox's list.
pub(crate) struct Catalog {
    tools: Arc<[Tool]>,
    positions: HashMap<String, usize>,
    /// The converted list for clients from before 2026, and then the one for newer clients.
    listings: [OnceLock<Vec<rmcp::model::Tool>>; 2],
}

impl Catalog {
    fn new(tools: Arc<[Tool]>) -> Self {
        let positions = tools
            .iter()
            .enumerate()
            .map(|(at, tool)| (tool.name.clone(), at))
            .collect();
        Self {
            tools,
            positions,
            listings: Default::default(),
        }
    }

    pub(crate) fn output_schema(&self, name: &str) -> Option<&Value> {
        self.tools[*self.positions.get(name)?]
            .output_schema
            .as_ref()
    }

    pub(crate) fn listing(&self, is_older: bool) -> &[rmcp::model::Tool] {
        self.listings[usize::from(!is_older)].get_or_init(|| {
            self.tools
                .iter()
                .filter_map(|tool| convert(tool, is_older))
                .collect()
        })
    }
}

/// Converts one tool. A tool that MCP cannot carry is left out, so that the client still gets the
/// others.
fn convert(tool: &Tool, is_older: bool) -> Option<rmcp::model::Tool> {
    let mut entry = json::compact(&entry(tool, is_older));
    // The schemas are moved across by hand. They are nearly all of the entry, and deserializing
    // would build them a second time.
    let mut take = |key| {
        entry
            .get_mut(key)?
            .as_object_mut()
            .map(|schema| Arc::new(std::mem::take(schema)))
    };
    let input_schema = take("inputSchema").unwrap_or_default();
    let output_schema = take("outputSchema");
    let mut converted: rmcp::model::Tool = serde_json::from_value(entry)
        .inspect_err(|error| {
            tracing::warn!(
                "{}",
                text::one_line(&format!("{} is not listed: {error}", tool.name))
            )
        })
        .ok()?;
    converted.input_schema = input_schema;
    converted.output_schema = output_schema;
    Some(converted)
}

/// A tool's entry as JSON. An input schema that names its dialect goes unsimplified to newer
/// clients, which must accept every keyword of that dialect.
fn entry(tool: &Tool, is_older: bool) -> Value {
    let mut entry = toolcell_schema::mcp::tool(tool);
    let schema = &tool.input_schema;
    if schema["$schema"] == DIALECT {
        // The annotation `x-mcp-header` would let a plugin choose headers of the client's requests,
        // so a schema with it is simplified too.
        if is_older || schema.to_string().contains("x-mcp-header") {
            entry["inputSchema"]["$schema"] = DIALECT.into();
        } else {
            entry["inputSchema"] = schema.clone();
        }
    }
    entry
}

/// Keeps a catalog for as long as the toolbox returns the same list.
#[derive(Default)]
pub(crate) struct CatalogCache(Mutex<Option<Arc<Catalog>>>);

impl CatalogCache {
    /// Whether the latest catalog has a tool of this name.
    #[cfg(feature = "http")]
    pub(crate) fn has(&self, tool: &str) -> bool {
        (self.0.lock().as_ref()).is_some_and(|catalog| catalog.positions.contains_key(tool))
    }

    pub(crate) fn of(&self, tools: Arc<[Tool]>) -> Arc<Catalog> {
        let mut cached = self.0.lock();
        match &*cached {
            Some(catalog) if Arc::ptr_eq(&catalog.tools, &tools) => catalog.clone(),
            _ => cached.insert(Arc::new(Catalog::new(tools))).clone(),
        }
    }
}
