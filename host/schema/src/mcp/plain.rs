//! Copies a schema, keeping only the keywords that every client reads alike. The copy allows every
//! value that the original does.

use serde_json::{Map, Value, json};

use super::integers;
use crate::keywords::{TYPES, members, target, types};
use crate::wit::is_float_result;

pub(super) const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
/// The formats that clients know. They warn of any other, such as `uint32`.
const FORMATS: [&str; 10] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uri",
    "uuid",
];

pub(super) struct Plainer<'a> {
    root: &'a Value,
    /// Where the root will lie in the schema that is sent.
    new_root: &'static str,
    /// Whether this is an output schema, which clients enforce. They have their own idea of
    /// patterns, formats and multiples, and fail the whole list on a pattern that they cannot
    /// compile.
    enforced: bool,
}

impl<'a> Plainer<'a> {
    pub fn for_input(root: &'a Value) -> Self {
        Self {
            root,
            new_root: "#",
            enforced: false,
        }
    }

    pub fn for_output(root: &'a Value, new_root: &'static str) -> Self {
        Self {
            root,
            new_root,
            enforced: true,
        }
    }

    /// The root schema, with its definitions.
    pub fn document(&self) -> Map<String, Value> {
        let mut document = self.schema(self.root);
        for keyword in DEFINITIONS {
            document.extend(
                self.each_entry(&self.root[keyword])
                    .map(|copy| (keyword.to_owned(), copy)),
            );
        }
        document
    }

    pub fn schema(&self, schema: &Value) -> Map<String, Value> {
        let takes_digits = if self.enforced {
            integers::may_be_large
        } else {
            integers::is_meant_to_be_large
        };
        let copy = self.keywords(schema);
        if takes_digits(schema) {
            integers::or_digits(copy)
        } else {
            copy
        }
    }

    fn keywords(&self, schema: &Value) -> Map<String, Value> {
        let mut copy = Map::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let name = if keyword == "oneOf" { "anyOf" } else { keyword };
            copy.extend(
                self.keyword(schema, keyword, value)
                    .map(|value| (name.to_owned(), value)),
            );
        }
        if types(schema).any(|name| name == "array") {
            copy.entry("items").or_insert_with(|| json!({}));
        }
        if schema["items"] == false {
            copy.entry("maxItems")
                .or_insert_with(|| members(schema, "prefixItems").len().into());
        }
        if !self.enforced {
            self.replace_prefix_items(schema, &mut copy);
        }
        copy
    }

    /// Rewrites `prefixItems` as `items`. Genkit checks arguments with a validator that throws on
    /// `prefixItems`, which ends its whole run.
    fn replace_prefix_items(&self, schema: &Value, copy: &mut Map<String, Value>) {
        let Some(Value::Array(mut items)) = copy.shift_remove("prefixItems") else {
            return;
        };
        let order = format!(
            "The first {} items match the entries of `anyOf`, in order.",
            items.len()
        );
        if copy
            .get("maxItems")
            .and_then(Value::as_u64)
            .is_none_or(|most| most > items.len() as u64)
        {
            items.push(self.schema(&schema["items"]).into());
        }
        copy.insert(
            "items".into(),
            json!({"description": order, "anyOf": items}),
        );
    }

    /// What to send for one keyword, if anything.
    fn keyword(&self, schema: &Value, keyword: &str, value: &Value) -> Option<Value> {
        let is_type = |name: &Value| TYPES.iter().any(|known| name == known);
        let all = |test: &dyn Fn(&Value) -> bool| {
            value
                .as_array()
                .is_some_and(|all| !all.is_empty() && all.iter().all(test))
        };
        let kept = match keyword {
            "properties" => return self.each_entry(value),
            "anyOf" | "oneOf" | "allOf" | "prefixItems" => {
                let schemas = value.as_array().filter(|schemas| !schemas.is_empty())?;
                // A WIT float is never given as an integer, so it needs no form in digits.
                let (floats, others) = schemas.split_at(is_float_result(schemas).into());
                let copies = floats.iter().map(|float| self.keywords(float));
                return Some(
                    copies
                        .chain(others.iter().map(|schema| self.schema(schema)))
                        .collect(),
                );
            }
            // Clients that predate `prefixItems` would apply this to every item.
            "items" if schema.get("prefixItems").is_some() => return Some(json!({})),
            "additionalProperties" if schema.get("patternProperties").is_some() => false,
            "additionalProperties" if value.is_boolean() => true,
            "items" | "additionalProperties" => return Some(self.schema(value).into()),
            "$ref" if value == "#" => return Some(self.new_root.into()),
            "$ref" => names_definition(value) && target(self.root, schema).is_some(),
            "type" => is_type(value) || all(&is_type),
            "required" => all(&Value::is_string),
            "enum" => all(&|_| true),
            "const" | "default" => true,
            "examples" => value.is_array(),
            "title" | "description" | "contentEncoding" | "contentMediaType" => value.is_string(),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" => value.is_u64(),
            "uniqueItems" | "deprecated" => value.is_boolean(),
            "multipleOf" => !self.enforced && value.is_number(),
            "pattern" => !self.enforced && value.is_string(),
            "format" => !self.enforced && FORMATS.iter().any(|known| value == known),
            _ => false,
        };
        kept.then(|| value.clone())
    }

    fn each_entry(&self, schemas: &Value) -> Option<Value> {
        Some(
            schemas
                .as_object()?
                .iter()
                .map(|(key, schema)| (key.clone(), self.schema(schema)))
                .collect(),
        )
    }
}

/// Whether `reference` names a whole definition. Nothing else is sure to keep its place in the
/// copy.
fn names_definition(reference: &Value) -> bool {
    let steps: Vec<_> = reference.as_str().unwrap_or_default().split('/').collect();
    matches!(steps[..], ["#", table, name] if DEFINITIONS.contains(&table) && !name.to_ascii_lowercase().contains("%2f"))
}
