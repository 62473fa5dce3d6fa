//! Describes the development tools. Each only reads.

use serde_json::{Value, json};
use toolcell::Tool;

pub fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Tool {
    let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let mut tool = Tool::new(name, description, schema);
    tool.read_only = true;
    tool.open_world = false;
    tool
}

pub fn text_argument(name: &str, description: &str) -> Value {
    json!({name: {"type": "string", "description": description}})
}
