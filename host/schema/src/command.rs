//! The tools of a WASI command. The program says nothing of itself, so they come from its plugin's table.

use serde_json::{Map, Value, json};
use toolcell_core::Error;
use toolcell_policy::{CommandLine, PluginConfig};

use crate::contract::Described;
use crate::description::KnownTool;
use crate::keywords::NO_OPTION;
use crate::names;

/// The names of the command's tools: those of its tables with `args`, or else the plugin's own.
pub fn tool_names(plugin: &PluginConfig) -> Vec<String> {
    let tables = plugin.tools.iter().filter(|it| it.command_line.is_some());
    let mut names = Vec::from_iter(tables.map(|table| table.name.clone()));
    if names.is_empty() {
        names.push(names::made_valid(&plugin.name));
    }
    names
}

pub fn tools(plugin: &PluginConfig) -> Result<Vec<KnownTool>, Error> {
    let tool = |name: String| {
        if !names::is_valid(&name) {
            return Err(Error::new(format!(
                "`tools.{name}`: a tool's name is up to 64 of a-z, 0-9 and `_`; write `{}`",
                names::made_valid(&name)
            )));
        }
        let table = plugin.tools.iter().find(|table| table.name == name);
        let line = table.and_then(|table| table.command_line.as_ref());
        Ok(Described {
            description: format!(
                "Run the program {} in the project's directory, with no shell.",
                plugin.name
            ),
            input_schema: line.map_or_else(general_input, |line| input_of(line, &plugin.args)),
            output_schema: Some(output()),
            name,
            ..Described::default()
        }
        .into_known())
    };
    tool_names(plugin).into_iter().map(tool).collect()
}

fn general_input() -> Value {
    json!({
        "type": "object",
        "properties": {
            "args": {"type": "array", "items": {"type": "string"}, "description": "Its arguments, one word each, without its own name"},
            "stdin": {"type": "string", "description": "Its standard input"},
        },
        "additionalProperties": false,
    })
}

fn input_of(line: &CommandLine, leading: &[String]) -> Value {
    let property = |name: &str| {
        let schema = if line.could_be_option(leading, name) {
            json!({"type": "string", "pattern": NO_OPTION})
        } else {
            json!({"type": "string"})
        };
        (name.to_owned(), schema)
    };
    let properties = Map::from_iter(line.arguments().map(property));
    json!({
        "type": "object",
        "required": Vec::from_iter(properties.keys()),
        "properties": properties,
        "additionalProperties": false,
    })
}

fn output() -> Value {
    json!({
        "type": "object",
        "properties": {
            "exit_code": {"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX},
            "stdout": {"type": "string"},
            "stderr": {"type": "string"},
            "stdout_encoding": {"type": "string", "enum": ["base64"], "description": "Present if stdout is not UTF-8"},
        },
        "required": ["exit_code", "stdout", "stderr"],
    })
}
