//! Checking arguments and results against a JSON Schema, which may itself be hostile.

mod bounds;
mod coerce;
mod explain;
mod shape;
mod steps;

use jsonschema::{Draft, PatternOptions};
use serde_json::{Map, Value};
use toolcell_core::{Error, ToolError, json, text};

pub use bounds::{MAX_PATTERNS, MAX_REFERENCE_CHAIN, MAX_SCHEMA_BYTES, MAX_SUBSCHEMAS, check_schema};

use crate::mismatch::clip;

/// How large one regular expression may grow when it is compiled.
pub const MAX_PATTERN_BYTES: usize = 1 << 20;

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
            // Neither may choose another dialect, or another document for `$ref` to look in.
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
        let mut arguments = if arguments.is_null() { Value::Object(Map::new()) } else { arguments };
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

fn compile(schema: &Value) -> Result<jsonschema::Validator, jsonschema::ValidationError<'static>> {
    let patterns = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES);
    jsonschema::options()
        .with_draft(Draft::Draft202012)
        .offline()
        .with_pattern_options(patterns)
        .build(schema)
}
