//! Keeps the stored fields that a nested struct no longer has, in case it gets them back.
//!
//! They stay where they were, and serde passes over them. Three forms of the state are compared: as it was
//! `stored`, as this version wrote it `before` the call, and as it wrote it `after`.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// `after`, with the removed fields of `stored` put back.
pub(super) fn keep_removed<T: Serialize + DeserializeOwned>(
    stored: &Value,
    before: &Value,
    after: Value,
) -> Value {
    let mut removed = Removed::default();
    removed.gather("", stored, before, &after);
    if removed.0.is_empty() {
        return after;
    }
    let meaning = |json: &Value| {
        serde_json::to_value(T::deserialize(json).ok()?)
            .ok()
            .map(unordered)
    };
    let meant = meaning(&after);
    let mut kept = after;
    for ((name, _), places) in removed.0 {
        let mut trial = kept.clone();
        for (pointer, value) in places {
            if let Some(Value::Object(fields)) = trial.pointer_mut(&pointer) {
                fields.insert(name.into(), value.clone());
            }
        }
        // A field that `#[serde(alias)]` reads under a new name was not removed, and must not be there twice.
        if meaning(&trial) == meant {
            kept = trial;
        }
    }
    kept
}

/// A field's name, and the names beside it, which tell one struct's field from another's.
type Field<'a> = (&'a str, Vec<&'a String>);

/// For each removed field, the JSON pointers of the structs in `after` that had it, and its values there.
#[derive(Default)]
struct Removed<'a>(BTreeMap<Field<'a>, Vec<(String, &'a Value)>>);

impl<'a> Removed<'a> {
    fn gather(&mut self, pointer: &str, stored: &'a Value, before: &'a Value, after: &Value) {
        match (stored, before, after) {
            _ if stored == before => {}
            (Value::Object(stored), Value::Object(before), Value::Object(after)) => {
                self.in_struct(pointer, stored, before, after)
            }
            (Value::Array(stored), Value::Array(before), Value::Array(after)) => {
                self.in_list(pointer, stored, before, after)
            }
            _ => {}
        }
    }

    fn in_struct(
        &mut self,
        pointer: &str,
        stored: &'a Map<String, Value>,
        before: &'a Map<String, Value>,
        after: &Map<String, Value>,
    ) {
        for (name, value) in stored {
            match (before.get(name), after.get(name)) {
                (Some(before), Some(after)) => {
                    let step = name.replace('~', "~0").replace('/', "~1");
                    self.gather(&format!("{pointer}/{step}"), value, before, after);
                }
                // The outermost struct's removed fields are kept apart from it.
                (None, None) if !pointer.is_empty() => {
                    self.0
                        .entry((name, before.keys().collect()))
                        .or_default()
                        .push((pointer.into(), value));
                }
                _ => {}
            }
        }
    }

    fn in_list(
        &mut self,
        pointer: &str,
        stored: &'a [Value],
        before: &'a [Value],
        after: &[Value],
    ) {
        for (index, (item, place)) in before.iter().zip(places(before, after)).enumerate() {
            let Some(place) = place.filter(|_| has_parts(item)) else {
                continue;
            };
            // A set may be written in another order than it was read in. If no item agrees, a value changed as
            // it was read, as a renamed enum variant does, and the position decides.
            let mut candidates = stored.get(index).into_iter().chain(stored);
            if let Some(original) = candidates
                .find(|original| agree(original, item))
                .or(stored.get(index))
            {
                self.gather(&format!("{pointer}/{place}"), original, item, &after[place]);
            }
        }
    }
}

/// Where each item of `before` is in `after`. An unchanged one is followed wherever it has moved. Any other is
/// taken to have been edited in place if no item came, went or moved, and otherwise to be gone.
fn places(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let same_length = before.len() == after.len();
    let stayed = |index: usize| same_length && before[index] == after[index];
    let mut free = HashMap::<&Value, Vec<usize>>::new();
    for (index, item) in after
        .iter()
        .enumerate()
        .rev()
        .filter(|(index, _)| !stayed(*index))
    {
        free.entry(item).or_default().push(index);
    }
    let follow = |index| {
        if stayed(index) {
            Some(index)
        } else {
            free.get_mut(&before[index])?.pop()
        }
    };
    let places: Vec<_> = (0..before.len()).map(follow).collect();
    let none_moved = same_length
        && (0..)
            .zip(&places)
            .all(|(index, place)| place.is_none_or(|place| place == index));
    if none_moved {
        (0..before.len()).map(Some).collect()
    } else {
        places
    }
}

/// Whether two structs have the same plain value in each field that both have.
fn agree(one: &Value, other: &Value) -> bool {
    let mut plain = one
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !has_parts(value));
    plain.all(|(name, value)| other.get(name).is_none_or(|theirs| theirs == value))
}

fn has_parts(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

/// Sorts every list and map, since a `HashSet` or a `HashMap` is written in another order each time.
fn unordered(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(unordered).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields
                .into_iter()
                .map(|(name, value)| (name, unordered(value)))
                .collect()
        }
        plain => plain,
    }
}
