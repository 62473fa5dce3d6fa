//! Reads the keywords of a JSON Schema. A keyword whose value has the wrong shape is read as
//! absent, so nothing here fails.

use std::borrow::Cow;

use serde_json::Value;

/// The names that `type` may hold, in the order in which a dialect lists a union of them.
pub const TYPES: [&str; 7] = [
    "boolean", "number", "integer", "string", "array", "object", "null",
];

/// What a schema's `$ref` names, if that is in the same document.
pub(crate) fn target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(&pointer(schema)?)
}

/// A schema's `$ref` as a JSON Pointer.
pub(crate) fn pointer(schema: &Value) -> Option<Cow<'_, str>> {
    percent_encoding::percent_decode_str(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
        .decode_utf8()
        .ok()
}

/// The members of a keyword that holds an array.
pub(crate) fn members<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema
        .get(keyword)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

/// The entries of a keyword that holds an object.
pub(crate) fn entries<'a>(
    schema: &'a Value,
    keyword: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    schema
        .get(keyword)
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
}

/// The other schemas that a value must all match.
pub(crate) fn conjuncts<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    target(root, schema)
        .into_iter()
        .chain(members(schema, "allOf"))
}

/// The groups of schemas of which a value must match one.
pub(crate) fn unions(schema: &Value) -> impl Iterator<Item = &[Value]> {
    ["anyOf", "oneOf"]
        .into_iter()
        .map(|keyword| members(schema, keyword))
        .filter(|group| !group.is_empty())
}

/// The names under `type`. With none, every type is allowed.
pub(crate) fn types(schema: &Value) -> impl Iterator<Item = &str> {
    schema
        .get("type")
        .into_iter()
        .chain(members(schema, "type"))
        .filter_map(Value::as_str)
}

/// The only values allowed, if the schema lists them.
pub(crate) fn choices(schema: &Value) -> Option<&[Value]> {
    schema
        .get("const")
        .map(std::slice::from_ref)
        .or_else(|| Some(schema.get("enum")?.as_array()?.as_slice()))
}

/// The schema of one key of an object.
pub(crate) fn property<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let other = || {
        schema
            .get("additionalProperties")
            .filter(|_| schema.get("patternProperties").is_none())
    };
    schema
        .get("properties")
        .and_then(|properties| properties.get(key))
        .or_else(other)
}

/// The schema of one item of an array.
pub(crate) fn item(schema: &Value, index: usize) -> Option<&Value> {
    members(schema, "prefixItems")
        .get(index)
        .or_else(|| schema.get("items"))
}

/// The `pattern` of a word that no program takes for an option.
pub(crate) const NO_OPTION: &str = "^([^-]|$)";
