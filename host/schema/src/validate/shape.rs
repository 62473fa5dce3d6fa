//! The outward shape that a schema asks for: enough to tell which branch of a union a value meant.
//!
//! These follow references freely, and so take only schemas that have passed `check_schema`.

use serde_json::Value;

use crate::keywords::{choices, conjuncts, entries, members, types, unions};
use crate::mismatch::{clip, list, show};

/// Whether `value` has a type that the schema allows, and is one of its choices if it lists any.
pub(super) fn admits(root: &Value, schema: &Value, value: &Value) -> bool {
    *schema != false
        && (types(schema).next().is_none() || types(schema).any(|name| has_type(value, name)))
        && choices(schema).is_none_or(|choices| choices.iter().any(|choice| same(choice, value)))
        && conjuncts(root, schema).all(|other| admits(root, other, value))
        && unions(schema).all(|branches| branches.iter().any(|branch| admits(root, branch, value)))
}

/// The branches that `value` most likely meant: none, if its shape suits none.
pub(super) fn meant<'a>(root: &'a Value, branches: &'a [Value], value: &Value) -> Vec<&'a Value> {
    let admitting: Vec<_> = branches
        .iter()
        .filter(|branch| admits(root, branch, value))
        .collect();
    if admitting.len() < 2 {
        return admitting;
    }
    let scored: Vec<_> = admitting
        .into_iter()
        .filter_map(|branch| Some((likeness(root, branch, value)?, branch)))
        .collect();
    let best = scored.iter().map(|(score, _)| *score).max();
    scored
        .into_iter()
        .filter(|(score, _)| Some(*score) == best)
        .map(|(_, branch)| branch)
        .collect()
}

/// How many of an object's keys the schema knows, or None if the object has the wrong tag or none
/// of the schema's keys.
fn likeness(root: &Value, schema: &Value, value: &Value) -> Option<usize> {
    let Some(object) = value.as_object() else {
        return Some(0);
    };
    let mut known = 0;
    for (key, property) in entries(schema, "properties") {
        let Some(member) = object.get(key) else {
            continue;
        };
        if matches!(choices(property), Some([tag]) if tag.is_string() && tag != member) {
            return None;
        }
        known += 1;
    }
    for other in conjuncts(root, schema) {
        known += likeness(root, other, value)?;
    }
    for branches in unions(schema) {
        let admitting = branches.iter().filter(|branch| admits(root, branch, value));
        known += admitting
            .filter_map(|branch| likeness(root, branch, value))
            .max()?;
    }
    let required = members(schema, "required");
    let has_required = required
        .iter()
        .filter_map(Value::as_str)
        .any(|key| object.contains_key(key));
    (known > 0 || required.is_empty() || has_required).then_some(known)
}

/// What the schemas allow, in words.
pub(super) fn describe(root: &Value, alternatives: &[Value]) -> String {
    let mut forms = Vec::new();
    alternatives
        .iter()
        .for_each(|schema| collect_forms(root, schema, &mut forms));
    forms.dedup();
    list(forms.into_iter(), " or ")
}

fn collect_forms(root: &Value, schema: &Value, forms: &mut Vec<String>) {
    if let Some(choices) = choices(schema) {
        forms.push(list(choices.iter().map(show), " or "));
    } else if let Some(branches) = unions(schema).next() {
        branches
            .iter()
            .for_each(|branch| collect_forms(root, branch, forms));
    } else if types(schema).next().is_some() {
        forms.extend(types(schema).map(|name| form(schema, name)));
    } else if let Some(other) = conjuncts(root, schema).next() {
        collect_forms(root, other, forms);
    } else {
        forms.push(
            if *schema == false {
                "nothing"
            } else {
                "a value"
            }
            .to_owned(),
        );
    }
}

fn form(schema: &Value, type_name: &str) -> String {
    match type_name {
        "integer" => format!("an integer{}", range(schema, "", "minimum", "maximum")),
        "number" => format!("a number{}", range(schema, "", "minimum", "maximum")),
        "string" if schema["contentEncoding"] == "base64" => "a base64 string".to_owned(),
        "string" => format!(
            "a string{}",
            range(schema, " of length", "minLength", "maxLength")
        ),
        "array" => format!(
            "an array{}",
            range(schema, " of length", "minItems", "maxItems")
        ),
        "boolean" => "true or false".to_owned(),
        "object" if members(schema, "required").is_empty() => "an object".to_owned(),
        "object" => {
            let member = |key: &Value| match choices(
                &schema["properties"][key.as_str().unwrap_or_default()],
            ) {
                Some([tag]) => format!("{}: {}", show(key), show(tag)),
                _ => format!("{}: …", show(key)),
            };
            format!(
                "{{{}}}",
                list(members(schema, "required").iter().map(member), ", ")
            )
        }
        other => clip(other),
    }
}

fn range(schema: &Value, measure: &str, low: &str, high: &str) -> String {
    match (schema[low].as_number(), schema[high].as_number()) {
        (Some(low), Some(high)) if low == high => format!("{measure} {low}"),
        (Some(low), Some(high)) => format!("{measure} from {low} to {high}"),
        (Some(low), None) => format!("{measure} {low} or more"),
        (None, Some(high)) => format!("{measure} {high} or less"),
        (None, None) => String::new(),
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || name == "integer" && number.as_f64().is_some_and(|float| float.fract() == 0.0)
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// Whether two values are equal for a schema, to which 1 and 1.0 are the same.
fn same(choice: &Value, value: &Value) -> bool {
    choice == value || choice.is_number() && choice.as_f64() == value.as_f64()
}
