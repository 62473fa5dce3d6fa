//! A bound on the work spent on a value that does not match.

use serde_json::Value;

const BASE_STEPS: usize = 20_000;
const STEPS_PER_PART: usize = 16;

/// How many more times a subschema may be tried on a part of the value. With none left, a walk gives up.
pub(super) struct Steps(usize);

impl Steps {
    pub fn for_value(value: &Value) -> Self {
        Self(BASE_STEPS + STEPS_PER_PART * parts(value))
    }

    /// Whether any are left after these.
    pub fn take(&mut self, steps: usize) -> bool {
        self.0 = self.0.saturating_sub(steps);
        self.0 > 0
    }
}

fn parts(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(parts).sum(),
        Value::Object(map) => map.values().map(parts).sum(),
        // It may turn out to hold JSON.
        Value::String(text) => text.len() / STEPS_PER_PART,
        _ => 0,
    }
}
