//! Compiles a schema, always as JSON Schema 2020-12, with no network access and with regular
//! expressions that run in linear time.

use jsonschema::{Draft, PatternOptions};
use serde_json::Value;

/// How large one regular expression may grow when it is compiled.
pub const MAX_PATTERN_BYTES: usize = 1 << 20;

pub(super) fn compile(
    schema: &Value,
) -> Result<jsonschema::Validator, jsonschema::ValidationError<'static>> {
    let patterns = PatternOptions::regex()
        .size_limit(MAX_PATTERN_BYTES)
        .dfa_size_limit(MAX_PATTERN_BYTES);
    jsonschema::options()
        .with_draft(Draft::Draft202012)
        .offline()
        .with_pattern_options(patterns)
        .build(schema)
}
