//! What providers refuse in a request's tools.

use std::collections::HashSet;

use serde_json::Value;

use super::{Wire, is_plain, list, require, string};

const GEMINI_KEYWORDS: &str = "type format title description nullable enum items properties required anyOf default \
    example pattern minimum maximum minItems maxItems minLength maxLength minProperties maxProperties propertyOrdering";

pub fn check(wire: Wire, request: &Value) -> Result<(), String> {
    let Some(tools) = request.get("tools") else {
        return Ok(());
    };
    let tools = list(if wire == Wire::Gemini {
        &tools[0]["functionDeclarations"]
    } else {
        tools
    });
    require(!tools.is_empty(), "tools is empty")?;
    let mut names = HashSet::new();
    for tool in tools {
        let tool = if wire == Wire::Chat {
            &tool["function"]
        } else {
            tool
        };
        require(
            is_plain(string(&tool["name"]), 64),
            "a tool has an illegal name",
        )?;
        require(
            names.insert(string(&tool["name"])),
            "two tools have one name",
        )?;
        let schema = &tool[if wire == Wire::Anthropic {
            "input_schema"
        } else {
            "parameters"
        }];
        if wire == Wire::Gemini && schema.is_null() {
            continue;
        }
        require(schema["type"] == "object", "a schema is not an object")?;
        require(
            ["oneOf", "anyOf", "allOf"]
                .iter()
                .all(|key| schema.get(key).is_none()),
            "a root union",
        )?;
        require(
            wire != Wire::Responses || tool["strict"] == false,
            "the schema is not a strict one",
        )?;
        check_node(wire, schema)?;
    }
    Ok(())
}

fn check_node(wire: Wire, schema: &Value) -> Result<(), String> {
    let keywords = schema.as_object().ok_or("a boolean schema")?;
    let properties = schema["properties"].as_object();
    if wire != Wire::Anthropic && schema["type"] == "array" {
        require(schema["items"].is_object(), "an array without items")?;
    }
    if wire == Wire::Gemini {
        let is_known = |key: &String| GEMINI_KEYWORDS.split_whitespace().any(|known| known == key);
        require(keywords.keys().all(is_known), "an unknown keyword")?;
        require(!schema["type"].is_array(), "a list of types")?;
        require(
            list(&schema["enum"]).iter().all(Value::is_string),
            "an enum that is not of strings",
        )?;
        require(
            properties.is_none_or(|properties| !properties.is_empty()),
            "an object with no properties",
        )?;
    }
    let nested = properties
        .into_iter()
        .flat_map(|properties| properties.values())
        .chain(schema.get("items"));
    nested
        .chain(list(&schema["anyOf"]))
        .try_for_each(|nested| check_node(wire, nested))
}
