//! Refuses a schema that is unsafe to compile or to walk. Code that follows references freely
//! relies on this check having passed.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_core::Error;
use toolcell_core::json::{MAX_DEPTH, deeper_than, larger_than};

use crate::keywords::{entries, members, pointer, target};
use crate::mismatch::show;

/// The most bytes that a schema may have, as JSON.
pub const MAX_SCHEMA_BYTES: usize = 256 << 10;
/// How many subschemas a schema may have, with each `$ref` written out until it recurs.
pub const MAX_SUBSCHEMAS: usize = 20_000;
/// How many references and combinators may follow each other before one applies to a part of the value.
pub const MAX_REFERENCE_CHAIN: usize = 12;
/// How many different regular expressions a schema may have.
pub const MAX_PATTERNS: usize = 64;
const MAX_REFERENCE_BYTES: usize = 256;

/// Refuses a schema that is too large, refers outside itself, or could be followed without end.
pub fn check_schema(schema: &Value) -> Result<(), Error> {
    if deeper_than(schema, MAX_DEPTH) {
        return Err(too_deep());
    }
    if larger_than(schema, MAX_SCHEMA_BYTES) {
        return Err(Error::new(format!(
            "the schema is larger than the limit of {} KiB",
            MAX_SCHEMA_BYTES >> 10
        )));
    }
    if !schema.is_object() && !schema.is_boolean() {
        return Err(Error::new(format!(
            "a schema is an object or a boolean, not {}",
            show(schema)
        )));
    }
    Walk {
        root: schema,
        open: Vec::new(),
        visited: 0,
        checked: HashSet::new(),
        patterns: HashSet::new(),
    }
    .visit(schema, 0, false)
}

struct Walk<'a> {
    root: &'a Value,
    /// The schemas that lead to the current one.
    open: Vec<&'a Value>,
    visited: usize,
    checked: HashSet<*const Value>,
    patterns: HashSet<&'a str>,
}

impl<'a> Walk<'a> {
    /// `chain` counts the open schemas that apply to the same value. Once a schema has `recurred`, its
    /// parts are checked already, and only that chain is followed to its end.
    fn visit(&mut self, schema: &'a Value, chain: usize, recurred: bool) -> Result<(), Error> {
        self.visited += 1;
        if self.visited > MAX_SUBSCHEMAS {
            return Err(Error::new(format!(
                "the schema, with its references written out, passes the limit of {MAX_SUBSCHEMAS} subschemas"
            )));
        }
        if chain > MAX_REFERENCE_CHAIN {
            return Err(Error::new(format!(
                "the schema's references and combinators loop, or pass the limit of {MAX_REFERENCE_CHAIN} in a row"
            )));
        }
        if self.open.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        self.check_keywords(schema)?;
        let recurred = recurred || self.open.iter().any(|open| std::ptr::eq(*open, schema));
        self.open.push(schema);
        for same in target(self.root, schema)
            .into_iter()
            .chain(on_same_value(schema))
        {
            self.visit(same, chain + 1, recurred)?;
        }
        if !recurred {
            on_parts(schema).try_for_each(|part| self.visit(part, 0, false))?;
        }
        self.open.pop();
        Ok(())
    }

    fn check_keywords(&mut self, schema: &'a Value) -> Result<(), Error> {
        if !self.checked.insert(schema) {
            return Ok(());
        }
        if let Some(reference) = schema.get("$ref").filter(|_| !self.refers_within(schema)) {
            return Err(Error::new(format!(
                "the schema's $ref {} does not point into the schema; write it as \"#/$defs/Name\", \
                 in at most {MAX_REFERENCE_BYTES} bytes",
                show(reference)
            )));
        }
        let root_only: &[_] = if std::ptr::eq(schema, self.root) {
            &[]
        } else {
            &["$id", "$schema"]
        };
        let mut unsupported = ["$dynamicRef", "$recursiveRef"].iter().chain(root_only);
        if let Some(keyword) = unsupported.find(|keyword| schema.get(keyword).is_some()) {
            return Err(Error::new(format!(
                "the schema uses {keyword} where it is not supported; keep to one document, with $defs and $ref"
            )));
        }
        self.patterns
            .extend(schema.get("pattern").and_then(Value::as_str));
        self.patterns
            .extend(entries(schema, "patternProperties").map(|(pattern, _)| pattern.as_str()));
        if self.patterns.len() > MAX_PATTERNS {
            return Err(Error::new(format!(
                "the schema has more than the limit of {MAX_PATTERNS} patterns"
            )));
        }
        Ok(())
    }

    /// Whether the schema's `$ref` points into this document. It may not pass an `$id` on the way,
    /// which would change what the references below that mean.
    fn refers_within(&self, schema: &Value) -> bool {
        let Some(pointer) = pointer(schema).filter(|pointer| pointer.len() <= MAX_REFERENCE_BYTES)
        else {
            return false;
        };
        let mut passed = pointer
            .match_indices('/')
            .skip(1)
            .filter_map(|(end, _)| self.root.pointer(&pointer[..end]));
        self.root.pointer(&pointer).is_some() && !passed.any(|parent| parent["$id"].is_string())
    }
}

fn on_same_value(schema: &Value) -> impl Iterator<Item = &Value> {
    subschemas(
        schema,
        &["not", "if", "then", "else"],
        &["allOf", "anyOf", "oneOf"],
        &["dependentSchemas", "dependencies"],
    )
}

fn on_parts(schema: &Value) -> impl Iterator<Item = &Value> {
    let single = &[
        "items",
        "additionalItems",
        "unevaluatedItems",
        "contains",
        "additionalProperties",
        "unevaluatedProperties",
        "propertyNames",
        "contentSchema",
    ];
    subschemas(
        schema,
        single,
        &["prefixItems", "items"],
        &["properties", "patternProperties"],
    )
}

fn subschemas<'a>(
    schema: &'a Value,
    single: &'static [&str],
    arrays: &'static [&str],
    maps: &'static [&str],
) -> impl Iterator<Item = &'a Value> {
    let single = single.iter().filter_map(|keyword| schema.get(keyword));
    let arrays = arrays.iter().flat_map(|keyword| members(schema, keyword));
    single.chain(arrays).chain(
        maps.iter()
            .flat_map(|keyword| entries(schema, keyword))
            .map(|(_, entry)| entry),
    )
}

fn too_deep() -> Error {
    Error::new(format!(
        "the schema nests deeper than the limit of {MAX_DEPTH} levels"
    ))
}
