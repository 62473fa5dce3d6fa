//! Bounds on JSON that comes from outside.
//!
//! Checking a bound stops as soon as it is passed, so a huge or deep value cannot make the check
//! costly.
//!
//! Two bytes of JSON can become a hundred once they are parsed, so a limit on a text's length does
//! not bound its tree. Every text from outside therefore passes [`check_values`] before it is parsed.

use std::io;

use serde::Deserialize;
use serde_json::Value;

use crate::{ErrorKind, ToolError};

/// The most that one call's arguments may weigh, as JSON.
pub const MAX_ARGUMENT_BYTES: usize = 8 << 20;
/// How deep arguments, results and schemas may nest.
pub const MAX_DEPTH: usize = 64;
/// How many values one message, or one call's arguments, may hold.
pub const MAX_VALUES: usize = 250_000;
/// About what one value takes in memory, apart from its text.
pub const BYTES_PER_VALUE: usize = 100;
/// How many values an array or an object counts as, since it is given spare room as it is built.
const CONTAINER: usize = 4;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "more than the limit of {limit} JSON values (a key counts as one, and an array or object as {CONTAINER})"
)]
pub struct TooManyValues {
    limit: usize,
}

/// The limit on values for a text that may be `bytes` long. It keeps the tree within about twelve
/// times that.
pub fn values_within(bytes: usize) -> usize {
    MAX_VALUES.max(bytes / 8)
}

/// Counts the values in `text` without building any, and refuses more than `limit`.
///
/// A text that is not JSON may pass. Its parser stops at the fault, and all before that was counted.
pub fn check_values(text: &[u8], limit: usize) -> Result<usize, TooManyValues> {
    // Every value but the first follows a comma, a colon or an opening bracket.
    let mut count = 1;
    let mut has_just_opened = false;
    let mut rest = text;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b']' | b'}' => {}
            _ => count += usize::from(has_just_opened),
        }
        has_just_opened = matches!(byte, b'[' | b'{');
        match byte {
            b'[' | b'{' => count += CONTAINER - 1,
            b',' | b':' => count += 1,
            b'"' => rest = after_string(rest),
            _ => {}
        }
        if count > limit {
            return Err(TooManyValues { limit });
        }
    }
    Ok(count)
}

/// What follows the closing quote of a string whose opening quote has been read.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// Parses `text`, unless it holds more than `limit` values.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a [u8], limit: usize) -> serde_json::Result<T> {
    check_values(text, limit)
        .map_err(|error| serde::de::Error::custom(format_args!("it holds {error}")))?;
    serde_json::from_slice(text)
}

/// How many values `value` holds, as [`check_values`] counts them. Its depth must have been checked.
pub fn values_in(value: &Value) -> usize {
    match value {
        Value::Array(items) => CONTAINER + items.iter().map(values_in).sum::<usize>(),
        Value::Object(map) => CONTAINER + map.len() + map.values().map(values_in).sum::<usize>(),
        _ => 1,
    }
}

/// About how many bytes `value` takes in memory. Its depth must have been checked.
pub fn weight(value: &Value) -> usize {
    let member = |(key, value): (&String, &Value)| BYTES_PER_VALUE + key.len() + weight(value);
    match value {
        Value::Array(items) => {
            CONTAINER * BYTES_PER_VALUE + items.iter().map(weight).sum::<usize>()
        }
        Value::Object(map) => CONTAINER * BYTES_PER_VALUE + map.iter().map(member).sum::<usize>(),
        Value::String(text) => BYTES_PER_VALUE + text.len(),
        _ => BYTES_PER_VALUE,
    }
}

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
    // No byte of text takes more than six when it is escaped, so most arguments need not be written out.
    let may_be_large = || weight(arguments) > MAX_ARGUMENT_BYTES / 6;
    let problem = if deeper_than(arguments, MAX_DEPTH) {
        format!("the arguments nest deeper than the limit of {MAX_DEPTH} levels")
    } else if may_be_large() && larger_than(arguments, MAX_ARGUMENT_BYTES) {
        format!(
            "the arguments are larger than the limit of {} MiB",
            MAX_ARGUMENT_BYTES >> 20
        )
    } else {
        return Ok(());
    };
    Err(ToolError::new(ErrorKind::InvalidArguments, problem))
}

/// A copy with no spare room, for a value that is kept for long. Parsing and cloning both leave room in each object.
pub fn compact(value: &Value) -> Value {
    match value {
        Value::Object(members) => (members.iter())
            .map(|(key, member)| (key.clone(), compact(member)))
            .collect(),
        Value::Array(items) => items.iter().map(compact).collect(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compact_copy_has_the_same_members_in_the_same_order() {
        let text = r#"{"z":[{"b":1.5,"a":null},[]],"y":{},"x":"text"}"#;
        let value = serde_json::from_str(text).unwrap();
        assert_eq!(compact(&value).to_string(), text);
    }

    #[test]
    fn a_text_counts_as_its_tree_does() {
        for (text, count) in [
            ("1", 1),
            ("[ ]", 4),
            ("[1, null]", 6),
            (r#"{"":{}}"#, 9),
            (r#"[[[]], {"a": [true]}]"#, 22),
            (r#"["[,:{", "\",[", "\\", 1]"#, 8),
        ] {
            assert_eq!(
                values_in(&serde_json::from_str(text).unwrap()),
                count,
                "{text}"
            );
            assert_eq!(check_values(text.as_bytes(), count), Ok(count), "{text}");
            assert!(check_values(text.as_bytes(), count - 1).is_err(), "{text}");
        }
    }

    #[test]
    fn a_broken_text_is_left_to_the_parser() {
        for text in ["", "]}", "[\"", "\"\\"] {
            let error = parse::<Value>(text.as_bytes(), 10).unwrap_err();
            assert!(!error.is_data(), "{text}: {error}");
        }
    }
}
