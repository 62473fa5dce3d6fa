//! Bounds the work spent on converting or explaining a value that does not match, in proportion to
//! the value's size.

use serde_json::Value;

const BASE_STEPS: usize = 20_000;
const STEPS_PER_PART: usize = 16;

/// How many more times a subschema may be tried on a part of the value. With none left, a walk gives up.
pub(super) struct Steps(usize);

impl Steps {
    pub fn for_value(value: &Value) -> Self {
        Self(BASE_STEPS + STEPS_PER_PART * parts(value))
    }

    /// Uses up `steps`, and says whether any are left.
    pub fn take(&mut self, steps: usize) -> bool {
        self.0 = self.0.saturating_sub(steps);
        self.0 > 0
    }
}

fn parts(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(parts).sum(),
        Value::Object(map) => map.values().map(parts).sum(),
        // A string counts by its length, because it may turn out to hold JSON.
        Value::String(text) => text.len() / STEPS_PER_PART,
        _ => 0,
    }
}
