//! Bounds on JSON that comes from outside.
//!
//! Checking a bound stops as soon as it is passed, so a huge or deep value cannot make the check
//! costly.

use std::io;

use serde_json::Value;

use crate::{ErrorKind, ToolError};

/// The most that one call's arguments may weigh, as JSON.
pub const MAX_ARGUMENT_BYTES: usize = 8 << 20;
/// How deep arguments, results and schemas may nest.
pub const MAX_DEPTH: usize = 64;

/// Whether `value` has more than `depth` levels of arrays and objects.
pub fn deeper_than(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth == 0 || items.iter().any(|item| deeper_than(item, depth - 1)),
        Value::Object(map) => depth == 0 || map.values().any(|item| deeper_than(item, depth - 1)),
        _ => false,
    }
}

/// Whether `value` takes more than `bytes` as JSON. It stops counting there.
pub fn larger_than(value: &Value, bytes: usize) -> bool {
    struct Room(usize);
    impl io::Write for Room {
        fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
            self.0 = self
                .0
                .checked_sub(chunk.len())
                .ok_or(io::ErrorKind::StorageFull)?;
            Ok(chunk.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    serde_json::to_writer(Room(bytes), value).is_err()
}

/// Refuses arguments that are too deep or too large.
pub fn check_argument_bounds(arguments: &Value) -> Result<(), ToolError> {
    let problem = if deeper_than(arguments, MAX_DEPTH) {
        format!("the arguments nest deeper than the limit of {MAX_DEPTH} levels")
    } else if larger_than(arguments, MAX_ARGUMENT_BYTES) {
        format!(
            "the arguments are larger than the limit of {} MiB",
            MAX_ARGUMENT_BYTES >> 20
        )
    } else {
        return Ok(());
    };
    Err(ToolError::new(ErrorKind::InvalidArguments, problem))
}
