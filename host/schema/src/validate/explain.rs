//! Finding the one thing to tell a model about a value that does not match.
//!
//! The validator's own report holds every error of every branch of a union, with copies of the value, so it
//! is neither readable nor bounded. This walks to the first fault, and asks the validator only about that spot.

use std::collections::HashMap;
use std::slice;

use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::{Map, Value};
use toolcell_core::text;

use super::compile::compile;
use super::shape::{admits, describe, meant};
use super::steps::Steps;
use crate::keywords::{NO_OPTION, conjuncts, entries, item, members, property, unions};
use crate::mismatch::{Mismatch, show};

/// The keywords that are left to the validator. It reports these without copying the value.
const ASSERTIONS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "not",
    "contains",
    "minContains",
    "maxContains",
];

/// What is wrong with a value that is known not to match.
pub(super) fn mismatch(root: &Value, value: &Value) -> Mismatch {
    let mut search = Search {
        root,
        steps: Steps::for_value(value),
        assertions: HashMap::new(),
    };
    let found = search.visit(root, value).err();
    found.unwrap_or_else(|| {
        Mismatch::expected("a value that meets every condition of the schema", value)
    })
}

struct Search<'a> {
    root: &'a Value,
    steps: Steps,
    assertions: HashMap<*const Value, Option<jsonschema::Validator>>,
}

impl Search<'_> {
    fn visit(&mut self, schema: &Value, value: &Value) -> Result<(), Mismatch> {
        if !self.steps.take(1) {
            return Ok(());
        }
        if !admits(self.root, schema, value) {
            return Err(Mismatch::expected(
                describe(self.root, slice::from_ref(schema)),
                value,
            ));
        }
        self.check_assertions(schema, value)?;
        conjuncts(self.root, schema).try_for_each(|other| self.visit(other, value))?;
        unions(schema).try_for_each(|branches| self.check_union(branches, value))?;
        match value {
            Value::Object(object) => self.check_object(schema, object),
            Value::Array(array) => array.iter().enumerate().try_for_each(|(index, member)| {
                let Some(schema) = item(schema, index) else {
                    return Ok(());
                };
                self.visit(schema, member)
                    .map_err(|mismatch| mismatch.in_item(index))
            }),
            _ => Ok(()),
        }
    }

    fn check_object(
        &mut self,
        schema: &Value,
        object: &Map<String, Value>,
    ) -> Result<(), Mismatch> {
        // Unknown keys are reported first. A misspelt key is also a missing one, and its right
        // spelling is the better advice.
        if let Some(unknown) = object
            .keys()
            .find(|key| property(schema, key).is_some_and(|found| *found == false))
        {
            let known = entries(schema, "properties").filter(|(_, found)| **found != false);
            return Err(Mismatch::unknown_key(
                unknown,
                &known.map(|(key, _)| key.as_str()).collect::<Vec<_>>(),
            ));
        }
        let mut required = members(schema, "required").iter().filter_map(Value::as_str);
        if let Some(missing) = required.find(|key| !object.contains_key(*key)) {
            let wanted = property(schema, missing).unwrap_or(&Value::Bool(true));
            return Err(Mismatch::missing(
                missing,
                describe(self.root, slice::from_ref(wanted)),
            ));
        }
        object.iter().try_for_each(|(key, member)| {
            let Some(schema) = property(schema, key) else {
                return Ok(());
            };
            self.visit(schema, member)
                .map_err(|mismatch| mismatch.in_key(key))
        })
    }

    /// Reports the fault in the branch that the value most likely meant. Among equally likely
    /// branches, the deepest fault wins.
    fn check_union(&mut self, branches: &[Value], value: &Value) -> Result<(), Mismatch> {
        self.steps.take(branches.len());
        let mut furthest: Option<Mismatch> = None;
        for branch in meant(self.root, branches, value) {
            let Err(mismatch) = self.visit(branch, value) else {
                return Ok(());
            };
            furthest = furthest
                .filter(|earlier| earlier.depth() >= mismatch.depth())
                .or(Some(mismatch));
        }
        Err(furthest.unwrap_or_else(|| Mismatch::expected(describe(self.root, branches), value)))
    }

    fn check_assertions(&mut self, schema: &Value, value: &Value) -> Result<(), Mismatch> {
        let validator = self.assertions.entry(schema).or_insert_with(|| {
            let own = ASSERTIONS
                .iter()
                .filter_map(|keyword| Some((keyword.to_string(), schema.get(keyword)?.clone())));
            // A keyword that holds a reference is left out, because the reference would mean
            // something else outside its document.
            let own: Map<_, _> = own
                .filter(|(_, value)| !value.to_string().contains("\"$ref\""))
                .collect();
            if own.is_empty() {
                None
            } else {
                compile(&own.into()).ok()
            }
        });
        let Some(Err(error)) = validator
            .as_ref()
            .map(|validator| validator.validate(value))
        else {
            return Ok(());
        };
        Err(match error.kind() {
            Kind::Pattern { pattern } if pattern == NO_OPTION => Mismatch::expected(
                "a value that does not begin with `-`, as an option does",
                value,
            ),
            Kind::Minimum { .. }
            | Kind::Maximum { .. }
            | Kind::MinLength { .. }
            | Kind::MaxLength { .. }
            | Kind::MinItems { .. }
            | Kind::MaxItems { .. }
                if schema.get("type").is_some() =>
            {
                Mismatch::expected(describe(self.root, slice::from_ref(schema)), value)
            }
            _ => Mismatch::new(text::one_line(&text::shorten(
                &error.masked_with(show(value)).to_string(),
                300,
            ))),
        })
    }
}
