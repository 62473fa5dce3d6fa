//! The tool list in MCP's form.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::Value;
use toolcell_core::{Tool, text};

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// One version of a toolbox's list.
pub(crate) struct Catalog {
    tools: Arc<[Tool]>,
    positions: HashMap<String, usize>,
    /// For clients from before 2026, and for the others.
    listings: [OnceLock<Vec<rmcp::model::Tool>>; 2],
}

impl Catalog {
    fn new(tools: Arc<[Tool]>) -> Self {
        let positions = tools.iter().enumerate().map(|(at, tool)| (tool.name.clone(), at)).collect();
        Self { tools, positions, listings: Default::default() }
    }

    pub(crate) fn output_schema(&self, name: &str) -> Option<&Value> {
        self.tools[*self.positions.get(name)?].output_schema.as_ref()
    }

    pub(crate) fn listing(&self, is_older: bool) -> &[rmcp::model::Tool] {
        self.listings[usize::from(!is_older)]
            .get_or_init(|| self.tools.iter().filter_map(|tool| convert(tool, is_older)).collect())
    }
}

/// A tool that MCP cannot carry is left out, so that it does not cost the client the others.
fn convert(tool: &Tool, is_older: bool) -> Option<rmcp::model::Tool> {
    let mut entry = entry(tool, is_older);
    // Deserializing would build the schemas a second time, and they are nearly all of it.
    let mut take = |key| entry.get_mut(key)?.as_object_mut().map(|schema| Arc::new(std::mem::take(schema)));
    let schemas = (take("inputSchema").unwrap_or_default(), take("outputSchema"));
    let mut converted: rmcp::model::Tool = serde_json::from_value(entry)
        .inspect_err(|error| {
            tracing::warn!("{}", text::one_line(&format!("{} is not listed: {error}", tool.name)))
        })
        .ok()?;
    (converted.input_schema, converted.output_schema) = schemas;
    Some(converted)
}

/// An author who names the dialect means every keyword of it, which clients must take from 2026 on.
fn entry(tool: &Tool, is_older: bool) -> Value {
    let (mut entry, schema) = (toolcell_schema::mcp::tool(tool), &tool.input_schema);
    if schema["$schema"] == DIALECT {
        // With that annotation, a plugin would choose headers of the client's requests.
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
    pub(crate) fn of(&self, tools: Arc<[Tool]>) -> Arc<Catalog> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*cached {
            Some(catalog) if Arc::ptr_eq(&catalog.tools, &tools) => catalog.clone(),
            _ => cached.insert(Arc::new(Catalog::new(tools))).clone(),
        }
    }
}
