//! Checks arguments and results against a JSON Schema, which may itself be hostile.
//!
//! `bounds` refuses a schema that is unsafe to use, and `compile` hands the rest to the
//! `jsonschema` crate, which alone decides whether a value matches. If one does not, `coerce` tries
//! to undo a model's quoting, and `explain` finds the fault to report.

mod bounds;
mod coerce;
mod compile;
mod explain;
mod shape;
mod steps;

use serde_json::{Map, Value};
use toolcell_core::{Error, ToolError, json, text};

pub use bounds::{
    MAX_PATTERNS, MAX_REFERENCE_CHAIN, MAX_SCHEMA_BYTES, MAX_SUBSCHEMAS, check_schema,
};
pub use compile::MAX_PATTERN_BYTES;

use self::compile::compile;
use crate::mismatch::clip;

/// A compiled JSON Schema 2020-12.
#[derive(Debug)]
pub struct Validator {
    schema: Value,
    compiled: jsonschema::Validator,
}

impl Validator {
    /// Compiles a schema that passes [`check_schema`]. Patterns must run in linear time.
    pub fn new(schema: &Value) -> Result<Self, Error> {
        check_schema(schema)?;
        let mut schema = schema.clone();
        if let Some(root) = schema.as_object_mut() {
            // A schema must not choose another dialect with `$schema`, or another document for
            // `$ref` to look in with `$id`.
            root.shift_remove("$schema");
            root.shift_remove("$id");
        }
        let compiled = compile(&schema).map_err(|error| {
            let cause = text::one_line(&text::shorten(&error.to_string(), 300)).into_owned();
            Error::new(format!(
                "the schema is not valid at `#{}`: {cause}",
                clip(error.instance_path().as_str())
            ))
        })?;
        Ok(Self { schema, compiled })
    }

    /// The arguments, if they match. `null` stands for none, and a value that was sent as a string is
    /// converted where the schema does not allow that string.
    pub fn arguments(&self, arguments: Value) -> Result<Value, ToolError> {
        let mut arguments = if arguments.is_null() {
            Value::Object(Map::new())
        } else {
            arguments
        };
        if json::deeper_than(&arguments, json::MAX_DEPTH) {
            json::check_argument_bounds(&arguments)?;
        }
        if self.compiled.is_valid(&arguments)
            || (coerce::unquote(&self.schema, &mut arguments) && self.compiled.is_valid(&arguments))
        {
            coerce::drop_zero_fractions(&mut arguments);
            return Ok(arguments);
        }
        Err(explain::mismatch(&self.schema, &arguments).in_arguments())
    }

    /// Refuses a result that does not match.
    pub fn output(&self, value: &Value) -> Result<(), ToolError> {
        if json::deeper_than(value, json::MAX_DEPTH) {
            let limit = json::MAX_DEPTH;
            return Err(ToolError::failed(format!(
                "the tool's result nests deeper than the limit of {limit} levels"
            )));
        }
        if self.compiled.is_valid(value) {
            return Ok(());
        }
        Err(explain::mismatch(&self.schema, value).in_result())
    }
}
