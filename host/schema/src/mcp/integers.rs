//! Keeps large integers exact on their way to and from MCP clients.
//!
//! Most clients read every number as a double, which rounds an integer past 2^53. Such an integer
//! travels as a string of digits, and the schemas that clients get allow that.

use serde_json::{Map, Value, json};

use crate::keywords::{choices, types};

/// Up to here, a double holds every integer.
const MAX_EXACT: u64 = 1 << 53;
/// The formats that schemars gives to Rust's 64-bit and 128-bit integers.
const WIDE_FORMATS: [&str; 4] = ["int64", "uint64", "int128", "uint128"];
/// The formats that schemars gives to numbers that are never a large integer.
const NARROW_FORMATS: [&str; 8] = [
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "float", "double",
];
/// Keywords that describe a value whether it is a number or digits, and so stay outside the union
/// of the two.
const ANNOTATIONS: [&str; 5] = ["title", "description", "default", "examples", "deprecated"];

fn is_large(value: &Value) -> bool {
    value
        .as_number()
        .and_then(|number| number.as_i128())
        .is_some_and(|whole| whole.unsigned_abs() > MAX_EXACT.into())
}

/// Turns each large integer in `value` into its digits.
pub(super) fn quote_large(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(quote_large),
        Value::Object(members) => members.values_mut().for_each(quote_large),
        _ if is_large(value) => *value = value.to_string().into(),
        _ => {}
    }
}

/// For each end of the schema's range, whether it lies past the exact integers, if the schema has that end.
fn ends(schema: &Value) -> [Option<bool>; 2] {
    [
        ["minimum", "exclusiveMinimum"],
        ["maximum", "exclusiveMaximum"],
    ]
    .map(|keywords| {
        let bound = keywords
            .iter()
            .find_map(|keyword| schema[keyword].as_f64())?;
        Some(bound.abs() >= MAX_EXACT as f64)
    })
}

fn has_format(schema: &Value, formats: &[&str]) -> bool {
    formats.iter().any(|format| schema["format"] == *format)
}

/// Whether a result that matches `schema` may be a large integer.
pub(super) fn may_be_large(schema: &Value) -> bool {
    match choices(schema) {
        Some(choices) => choices.iter().any(is_large),
        None => {
            types(schema).any(|name| name == "integer" || name == "number")
                && !has_format(schema, &NARROW_FORMATS)
                && ends(schema) != [Some(false); 2]
        }
    }
}

/// Whether an argument's schema says that it takes large integers. One that only leaves its range open is most
/// often a count, and stays as plain as it is for the model that reads it.
pub(super) fn is_meant_to_be_large(schema: &Value) -> bool {
    let says_so = has_format(schema, &WIDE_FORMATS) || ends(schema).contains(&Some(true));
    types(schema).any(|name| name == "integer") && says_so && may_be_large(schema)
}

/// A schema that allows what `numeric` does, and the digits of a large integer.
pub(super) fn or_digits(mut numeric: Map<String, Value>) -> Map<String, Value> {
    let mut union: Map<_, _> = ANNOTATIONS
        .iter()
        .filter_map(|keyword| numeric.shift_remove_entry(*keyword))
        .collect();
    // 2^53 has 16 digits.
    let digits = json!({"type": "string", "pattern": "^-?[0-9]{16,}$"});
    union.insert("anyOf".into(), json!([numeric, digits]));
    union
}
