//! The tool list in MCP's form.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::Value;
use toolcell_core::{Tool, text};

/// One version of a toolbox's list.
pub(crate) struct Catalog {
    tools: Arc<[Tool]>,
    positions: HashMap<String, usize>,
    listing: OnceLock<Vec<rmcp::model::Tool>>,
}

impl Catalog {
    fn new(tools: Arc<[Tool]>) -> Self {
        let positions = tools.iter().enumerate().map(|(at, tool)| (tool.name.clone(), at)).collect();
        Self { tools, positions, listing: OnceLock::new() }
    }

    pub(crate) fn output_schema(&self, name: &str) -> Option<&Value> {
        self.tools[*self.positions.get(name)?].output_schema.as_ref()
    }

    pub(crate) fn listing(&self) -> &[rmcp::model::Tool] {
        self.listing.get_or_init(|| self.tools.iter().filter_map(convert).collect())
    }
}

/// A tool that MCP cannot carry is left out, so that it does not cost the client the others.
fn convert(tool: &Tool) -> Option<rmcp::model::Tool> {
    serde_json::from_value(toolcell_schema::mcp::tool(tool))
        .inspect_err(|error| {
            tracing::warn!("{}", text::one_line(&format!("{} is not listed: {error}", tool.name)))
        })
        .ok()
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
