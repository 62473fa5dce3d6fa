//! Converts values that a model sent in the wrong form: as strings such as `"10"`, `"true"`,
//! Python's `"True"` or `"[1]"`, or as `10.0` for an integer.
//!
//! A string that the schema allows is never changed.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_core::json::{MAX_DEPTH, MAX_VALUES, check_values, deeper_than, values_in};

use super::shape::{admits, meant};
use super::steps::Steps;
use crate::keywords::{conjuncts, item, property, unions};

/// Converts each string that the schema does not allow, and that holds JSON which it does.
/// Returns whether there was any.
pub(super) fn unquote(root: &Value, arguments: &mut Value) -> bool {
    let mut unquoter = Unquoter {
        root,
        steps: Steps::for_value(arguments),
        values_left: MAX_VALUES.saturating_sub(values_in(arguments)),
        changed: false,
    };
    unquoter.visit(&[root], arguments, MAX_DEPTH);
    unquoter.changed
}

/// Turns `2.0` into `2`. A schema takes both as integers, but most guests' parsers do not. A number
/// past 2^53 is left alone, since it may have lost digits.
pub(super) fn drop_zero_fractions(value: &mut Value) {
    let is_whole = |float: &f64| {
        float.abs() < 2_f64.powi(53) && (*float as i64 as f64).total_cmp(float).is_eq()
    };
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(is_whole) {
                *value = Value::from(whole as i64);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(drop_zero_fractions),
        Value::Object(members) => members.values_mut().for_each(drop_zero_fractions),
        _ => {}
    }
}

struct Unquoter<'a> {
    root: &'a Value,
    steps: Steps,
    /// How many values the strings may still become, all together.
    values_left: usize,
    changed: bool,
}

impl<'a> Unquoter<'a> {
    /// `schemas` are all that may apply to `value`: a string that any of them allows stays a string.
    fn visit(&mut self, schemas: &[&'a Value], value: &mut Value, room: usize) {
        if schemas.is_empty() || !self.steps.take(schemas.len()) {
            return;
        }
        let admitted = |value: &Value| {
            schemas
                .iter()
                .any(|schema| admits(self.root, schema, value))
        };
        if let Some(text) = value.as_str().map(respelt)
            && !admitted(value)
            && let Ok(values) = check_values(text.as_bytes(), self.values_left + 1)
            && let Some(parsed) =
                parse(text).filter(|parsed| admitted(parsed) && !deeper_than(parsed, room))
        {
            *value = parsed;
            // The string itself was counted already.
            self.values_left -= values - 1;
            self.changed = true;
        }
        let applying = self.applying(schemas, value);
        let room = room.saturating_sub(1);
        match value {
            Value::Object(object) => {
                for (key, member) in object {
                    self.visit_part(&applying, |schema| property(schema, key), member, room);
                }
            }
            Value::Array(array) => {
                for (index, member) in array.iter_mut().enumerate() {
                    self.visit_part(&applying, |schema| item(schema, index), member, room);
                }
            }
            _ => {}
        }
    }

    fn visit_part(
        &mut self,
        applying: &[&'a Value],
        schema_of_part: impl Fn(&'a Value) -> Option<&'a Value>,
        part: &mut Value,
        room: usize,
    ) {
        if (part.is_string() || part.is_array() || part.is_object())
            && self.steps.take(applying.len())
        {
            self.visit(
                &applying
                    .iter()
                    .copied()
                    .filter_map(schema_of_part)
                    .collect::<Vec<_>>(),
                part,
                room,
            );
        }
    }

    /// The schemas that apply to an array or object, each once: `schemas`, what they refer to, and
    /// the branches of their unions that the value most likely meant.
    fn applying(&mut self, schemas: &[&'a Value], value: &Value) -> Vec<&'a Value> {
        let mut pending = if value.is_array() || value.is_object() {
            schemas.to_vec()
        } else {
            Vec::new()
        };
        let mut seen = HashSet::new();
        let mut applying = Vec::new();
        while let Some(schema) = pending.pop() {
            if seen.insert(std::ptr::from_ref(schema)) {
                applying.push(schema);
                pending.extend(conjuncts(self.root, schema));
                for branches in unions(schema) {
                    self.steps.take(branches.len());
                    pending.extend(meant(self.root, branches, value));
                }
            }
        }
        applying
    }
}

/// JSON's word for one of Python's constants. Any other text is left as it is.
fn respelt(text: &str) -> &str {
    match text.trim_ascii() {
        "True" => "true",
        "False" => "false",
        "None" => "null",
        _ => text,
    }
}

/// The JSON in a string, unless that is another string, or digits that would be rounded.
fn parse(text: &str) -> Option<Value> {
    let parsed = crate::strict::parse(text).ok()?;
    let rounded = parsed.is_f64() && !text.contains(['.', 'e', 'E']);
    (!parsed.is_string() && !rounded).then_some(parsed)
}
