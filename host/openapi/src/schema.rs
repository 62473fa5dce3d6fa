//! Translates the schemas of one operation's inputs into JSON Schema 2020-12.
//!
//! Models follow references badly, so each is written out, and only a recursive one stays. The server judges a request in the
//! end. So where a translation is in doubt, or would be too large, it allows more and never less.

use serde_json::{Map, Value, json};
use toolcell_core::{Error, text};
use toolcell_schema::TYPES;

use crate::document::{Document, items, members, string};

const MAX_DESCRIPTION_BYTES: usize = 500;
/// With more schemas than this, a translation stops, and is tried again with less depth.
const MAX_SCHEMAS: usize = 2_000;
const MAX_ENUM_VALUES: usize = 1_000;
const NUMERIC_KEYWORDS: [&str; 8] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

pub struct Translator<'a> {
    document: &'a Document,
    /// Below this depth, anything is allowed.
    max_depth: usize,
    keeps_patterns: bool,
    /// The references that are being written out, the outermost first.
    open: Vec<String>,
    /// The references that lead back to themselves. Each is defined once, under its position here.
    recursive: Vec<String>,
    count: usize,
}

impl<'a> Translator<'a> {
    pub fn new(document: &'a Document, max_depth: usize, keeps_patterns: bool) -> Self {
        Self {
            document,
            max_depth,
            keeps_patterns,
            open: Vec::new(),
            recursive: Vec::new(),
            count: 0,
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.count > MAX_SCHEMAS
    }

    pub fn translate(&mut self, schema: &Value) -> Result<Value, Error> {
        self.at_depth(schema, 0)
    }

    /// The `$defs` that the translations so far refer to.
    pub fn definitions(&mut self) -> Result<Map<String, Value>, Error> {
        let mut definitions = Map::new();
        while let Some(reference) = self.recursive.get(definitions.len()).cloned() {
            let definition = self.translate(self.document.target(&reference)?)?;
            definitions.insert(definition_name(&reference, definitions.len()), definition);
        }
        Ok(definitions)
    }

    fn at_depth(&mut self, schema: &Value, depth: usize) -> Result<Value, Error> {
        self.count += 1;
        if depth > self.max_depth || self.is_too_large() {
            return Ok(json!({}));
        }
        let mut translated = match schema["$ref"].as_str() {
            Some(reference) => self.referred(reference, depth)?,
            None => Value::Object(self.keywords(schema, depth + 1)?),
        };
        if schema["nullable"] == true || schema["x-nullable"] == true {
            translated = with_null(translated);
        }
        describe(&mut translated, &schema["description"]);
        Ok(translated)
    }

    fn referred(&mut self, reference: &str, depth: usize) -> Result<Value, Error> {
        let is_it = |other: &String| other == reference;
        if self.open.iter().any(is_it) && !self.recursive.iter().any(is_it) {
            self.recursive.push(reference.into());
        }
        if let Some(position) = self.recursive.iter().position(is_it) {
            return Ok(
                json!({"$ref": format!("#/$defs/{}", definition_name(reference, position))}),
            );
        }
        // This also bounds a chain of references, which does not count as depth.
        let target = self.document.target(reference)?;
        self.document.resolved(target)?;
        self.open.push(reference.into());
        let translated = self.at_depth(target, depth);
        self.open.pop();
        translated
    }

    fn keywords(&mut self, schema: &Value, depth: usize) -> Result<Map<String, Value>, Error> {
        let is_type = |name: &Value| TYPES.contains(&string(name));
        let mut kept = Map::new();
        for (keyword, value) in members(schema) {
            let value = match (&**keyword, value) {
                ("type", Value::Array(names)) if names.iter().all(is_type) => value.clone(),
                ("type", name) if is_type(name) => value.clone(),
                ("enum", Value::Array(values)) if (1..=MAX_ENUM_VALUES).contains(&values.len()) => {
                    value.clone()
                }
                ("const" | "default", _) | ("additionalProperties", Value::Bool(_)) => {
                    value.clone()
                }
                ("format", _)
                    if matches!(
                        string(value),
                        "date" | "date-time" | "email" | "uri" | "uuid"
                    ) =>
                {
                    value.clone()
                }
                ("pattern", Value::String(_)) if self.keeps_patterns => value.clone(),
                (keyword, Value::Number(_)) if NUMERIC_KEYWORDS.contains(&keyword) => value.clone(),
                ("items" | "additionalProperties", Value::Object(_)) => {
                    self.at_depth(value, depth)?
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas))
                    if !schemas.is_empty() =>
                {
                    schemas
                        .iter()
                        .map(|schema| self.at_depth(schema, depth))
                        .collect::<Result<_, _>>()?
                }
                ("properties", _) => {
                    let mut sent = Map::new();
                    for (name, property) in members(value) {
                        if !self.is_read_only(property) {
                            sent.insert(name.clone(), self.at_depth(property, depth)?);
                        }
                    }
                    sent.into()
                }
                ("required", Value::Array(names)) => {
                    names.iter().filter(|it| it.is_string()).cloned().collect()
                }
                _ => continue,
            };
            // The choices of a `oneOf` often overlap, and then no value would match just one.
            kept.insert(
                if keyword == "oneOf" {
                    "anyOf".into()
                } else {
                    keyword.clone()
                },
                value,
            );
        }
        self.require_no_read_only(schema, &mut kept);
        // Before 3.1, these are flags on the bound beside them.
        for (flag, bound) in [
            ("exclusiveMinimum", "minimum"),
            ("exclusiveMaximum", "maximum"),
        ] {
            if schema[flag] == true
                && let Some(bound) = kept.shift_remove(bound)
            {
                kept.insert(flag.into(), bound);
            }
        }
        // Without those patterns, it would refuse the properties that they allow.
        if schema.get("patternProperties").is_some() {
            kept.shift_remove("additionalProperties");
        }
        Ok(kept)
    }

    /// A request cannot have a read-only property, though the schema or another part of its `allOf` may require it.
    fn require_no_read_only(&self, schema: &Value, kept: &mut Map<String, Value>) {
        let parts = items(&schema["allOf"]).filter_map(|part| self.document.resolved(part).ok());
        let parts = Vec::from_iter(parts.chain([schema]).take(MAX_SCHEMAS));
        let drop_from = |required: Option<&mut Value>| {
            if let Some(Value::Array(names)) = required {
                names.retain(|name| {
                    !parts
                        .iter()
                        .any(|part| self.is_read_only(&part["properties"][string(name)]))
                });
            }
        };
        drop_from(kept.get_mut("required"));
        if let Some(Value::Array(translated)) = kept.get_mut("allOf") {
            translated
                .iter_mut()
                .for_each(|part| drop_from(part.get_mut("required")));
        }
    }

    /// Whether the property is only ever in responses.
    fn is_read_only(&self, property: &Value) -> bool {
        property["readOnly"] == true
            || self
                .document
                .resolved(property)
                .is_ok_and(|it| it["readOnly"] == true)
    }
}

fn definition_name(reference: &str, position: usize) -> String {
    let name = reference.rsplit('/').next().unwrap_or_default();
    format!(
        "{:.40}_{position}",
        name.replace(|c: char| !c.is_ascii_alphanumeric(), "")
    )
}

fn with_null(mut schema: Value) -> Value {
    let is_combined = ["$ref", "allOf", "anyOf", "const"]
        .iter()
        .any(|keyword| schema.get(keyword).is_some());
    if is_combined {
        return json!({"anyOf": [schema, {"type": "null"}]});
    }
    if schema["type"].is_string() && schema["type"] != "null" {
        schema["type"] = json!([schema["type"], "null"]);
    }
    if let Some(Value::Array(values)) = schema
        .get_mut("enum")
        .filter(|values| !items(values).any(Value::is_null))
    {
        values.push(Value::Null);
    }
    schema
}

/// Gives the translated `schema` this description, if it is one.
pub fn describe(schema: &mut Value, description: &Value) {
    let description = string(description).trim();
    if !description.is_empty() {
        schema["description"] = text::shorten(description, MAX_DESCRIPTION_BYTES).into();
    }
}
