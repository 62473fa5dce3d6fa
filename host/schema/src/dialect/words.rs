//! Puts keywords into sentences, so that a model still reads a constraint that its provider does
//! not take as a keyword.

use serde_json::Value;

/// Keywords that are about a value as a whole, whatever its type.
pub(super) const ANNOTATIONS: [&str; 9] = [
    "default",
    "examples",
    "deprecated",
    "not",
    "if",
    "then",
    "else",
    "dependentRequired",
    "dependentSchemas",
];

/// Each keyword that narrows one type, with that type and its wording.
const CONSTRAINTS: &[(&str, &str, &str)] = &[
    ("minimum", "number", "At least {}."),
    ("exclusiveMinimum", "number", "More than {}."),
    ("maximum", "number", "At most {}."),
    ("exclusiveMaximum", "number", "Less than {}."),
    ("multipleOf", "number", "A multiple of {}."),
    ("minLength", "string", "Least length: {}."),
    ("maxLength", "string", "Greatest length: {}."),
    ("pattern", "string", "Matches the regular expression {}"),
    ("format", "string", "Format: {}."),
    ("contentEncoding", "string", "Encoded as {}."),
    ("contentMediaType", "string", "Media type: {}."),
    ("minItems", "array", "Fewest items: {}."),
    ("maxItems", "array", "Most items: {}."),
    ("uniqueItems", "array", "No item twice."),
    ("contains", "array", "Some item matches {}."),
    (
        "prefixItems",
        "array",
        "The first items match, in order, {}.",
    ),
    ("minProperties", "object", "Fewest keys: {}."),
    ("maxProperties", "object", "Most keys: {}."),
    ("propertyNames", "object", "Each key matches {}."),
    (
        "patternProperties",
        "object",
        "Keys may match the regular expressions {}.",
    ),
];

pub(super) fn constraints_of(type_name: &str) -> impl Iterator<Item = &'static str> {
    let wanted = if type_name == "integer" {
        "number"
    } else {
        type_name
    };
    let applying = CONSTRAINTS
        .iter()
        .filter(move |(_, of, _)| *of == wanted || wanted == "any");
    applying.map(|(keyword, ..)| *keyword)
}

/// The sentence for a keyword, or None if this value of it says nothing.
pub(super) fn sentence(keyword: &str, value: &Value) -> Option<String> {
    Some(match (keyword, value) {
        ("default", Value::Null) | ("uniqueItems" | "deprecated", Value::Bool(false)) => {
            return None;
        }
        ("default", _) => format!("Default: {value}."),
        ("examples", _) => format!("Examples: {value}."),
        ("deprecated", _) => "Deprecated.".to_owned(),
        ("enum", _) => format!("One of {value}."),
        _ => match CONSTRAINTS.iter().find(|(known, ..)| *known == keyword) {
            Some((.., wording)) => wording.replace(
                "{}",
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            ),
            None => format!("JSON Schema `{keyword}`: {value}."),
        },
    })
}
