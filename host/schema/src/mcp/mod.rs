//! Tools in the form that MCP clients take.
//!
//! A strict client drops the whole list for one odd schema, so what is sent is a plainer and sometimes looser
//! copy. Calls are still checked against the original.

mod integers;
mod plain;

use serde_json::{Map, Value, json};
use toolcell_core::Tool;

use self::plain::{DEFINITIONS, Plainer};
use crate::keywords::{choices, conjuncts, entries, members, types, unions};
use crate::validate::check_schema;

/// How far references and unions are followed to learn a result's type. Past that, it is wrapped.
const MAX_LOOKAHEAD: usize = 4;

/// A complete entry for `tools/list`.
pub fn tool(tool: &Tool) -> Value {
    let mut entry = json!({"name": tool.name, "description": tool.description});
    entry["inputSchema"] = input_schema(&tool.input_schema).into();
    if let Some(schema) = output_schema(tool.output_schema.as_ref()) {
        entry["outputSchema"] = schema.into();
    }
    entry["annotations"] = json!({"readOnlyHint": tool.read_only, "destructiveHint": !tool.read_only, "openWorldHint": tool.open_world});
    // Without this, Claude Code puts a path to a file in the place of a long result.
    if let Some(characters) = tool.largest_result {
        entry["_meta"] = json!({"anthropic/maxResultSizeChars": characters});
    }
    entry
}

/// A tool's `inputSchema`: an object with `properties`, and with no union or reference at its root.
pub fn input_schema(schema: &Value) -> Map<String, Value> {
    let schema = if check_schema(schema).is_ok() {
        schema
    } else {
        &Value::Bool(true)
    };
    let plainer = Plainer::for_input(schema);
    let mut root = plainer.document();
    let mut flat = Flat::default();
    flat.gather(schema, schema, true);
    root.retain(|keyword, _| !matches!(&**keyword, "$ref" | "allOf" | "anyOf" | "enum" | "const"));
    root.insert("type".into(), "object".into());
    let properties = flat.properties.into_iter().map(|(key, schemas)| {
        let schemas: Vec<Value> = schemas
            .as_array()
            .into_iter()
            .flatten()
            .map(|one| plainer.schema(one).into())
            .collect();
        (
            key,
            <[Value; 1]>::try_from(schemas)
                .map_or_else(|schemas| json!({"anyOf": schemas}), |[only]| only),
        )
    });
    root.insert("properties".into(), properties.collect());
    if !flat.required.is_empty() {
        root.insert(
            "required".into(),
            flat.required.into_iter().map(|(key, _)| key).collect(),
        );
    }
    root
}

/// A tool's `outputSchema`. A string has none, and any other result that is no object is under `result`.
pub fn output_schema(schema: Option<&Value>) -> Option<Map<String, Value>> {
    let schema = schema?;
    let form = Form::of(schema);
    let safe = if check_schema(schema).is_ok() {
        schema
    } else {
        &Value::Bool(true)
    };
    let mut root = match form {
        Form::Text => return None,
        Form::Object => Plainer::for_output(safe, "#").document(),
        Form::Wrapped => {
            let mut result = Plainer::for_output(safe, "#/properties/result").document();
            let mut root: Map<_, _> = DEFINITIONS
                .iter()
                .filter_map(|keyword| result.shift_remove_entry(*keyword))
                .collect();
            root.insert("properties".into(), json!({"result": result}));
            root.insert("required".into(), json!(["result"]));
            root.insert("additionalProperties".into(), false.into());
            root
        }
    };
    root.shift_insert(0, "type".into(), "object".into());
    Some(root)
}

/// The `structuredContent` for a result, given the tool's own output schema. It matches [`output_schema`].
/// An integer past 2^53 becomes a string of its digits.
///
/// With no schema the value decides, and `null` is no result. A value that is sent as plain text comes back as the error.
pub fn structured(output_schema: Option<&Value>, mut value: Value) -> Result<Value, Value> {
    let form = output_schema.map_or_else(
        || match value {
            Value::Null | Value::String(_) => Form::Text,
            Value::Object(_) => Form::Object,
            _ => Form::Wrapped,
        },
        Form::of,
    );
    integers::quote_large(&mut value);
    match form {
        Form::Text => Err(value),
        Form::Object => Ok(value),
        Form::Wrapped => Ok(Map::from_iter([("result".to_owned(), value)]).into()),
    }
}

/// How a result travels.
enum Form {
    Text,
    Object,
    Wrapped,
}

impl Form {
    fn of(schema: &Value) -> Self {
        if always(schema, schema, "string", MAX_LOOKAHEAD) {
            Self::Text
        } else if always(schema, schema, "object", MAX_LOOKAHEAD) {
            Self::Object
        } else {
            Self::Wrapped
        }
    }
}

/// Whether every value that matches is of this type.
fn always(root: &Value, schema: &Value, type_name: &str, lookahead: usize) -> bool {
    if types(schema).next().is_some() {
        return types(schema).all(|name| name == type_name);
    }
    if let Some(choices) = choices(schema) {
        return type_name == "string" && choices.iter().all(Value::is_string);
    }
    let holds = |other| lookahead > 0 && always(root, other, type_name, lookahead - 1);
    conjuncts(root, schema).any(holds) || unions(schema).any(|branches| branches.iter().all(holds))
}

/// The keys that a root schema and its branches name. Clients pass schemas on to providers that refuse a
/// union there.
#[derive(Default)]
struct Flat {
    /// For each key, an array of the schemas that it has.
    properties: Map<String, Value>,
    /// The required keys, as an ordered set whose values are unused.
    required: Map<String, Value>,
    seen: std::collections::HashSet<(*const Value, bool)>,
}

impl Flat {
    /// Adds the keys of `schema`. Its `required` keys count only if it is `binding`, which a branch
    /// of a union is not.
    fn gather(&mut self, root: &Value, schema: &Value, binding: bool) {
        if !self.seen.insert((schema, binding)) {
            return;
        }
        for (key, property) in entries(schema, "properties") {
            if let Value::Array(schemas) = self.properties.entry(key).or_insert_with(|| json!([]))
                && !schemas.contains(property)
            {
                schemas.push(property.clone());
            }
        }
        if binding {
            let keys = members(schema, "required").iter().filter_map(Value::as_str);
            self.required
                .extend(keys.map(|key| (key.to_owned(), Value::Null)));
        }
        conjuncts(root, schema).for_each(|other| self.gather(root, other, binding));
        unions(schema)
            .flatten()
            .for_each(|branch| self.gather(root, branch, false));
    }
}
