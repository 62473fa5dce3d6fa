//! Maps a model's arguments back to the shape of the tool's own schema.
//!
//! Nothing is dropped or guessed. A value that does not fit is left as it came, for validation to
//! refuse.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::form::type_of;
use crate::keywords::{choices, members, types};

/// A schema as a provider takes it, and the way back from a value that matches it.
pub(super) struct Written {
    pub schema: Value,
    pub back: Back,
}

/// How to undo the change of shape that a dialect made to one value.
pub(super) enum Back {
    Same,
    /// The value came as JSON text.
    Text,
    /// A list, each of whose items is mapped back in the same way.
    Items(Box<Back>),
    /// A tuple came as an object with numbered keys.
    Numbered(Vec<Back>),
    /// A map came as a list of keys and values.
    Entries(Box<Back>),
    Record {
        /// The object's members, by the key that the model was given.
        members: HashMap<String, Member>,
        rest: Box<Back>,
        /// The made-up key under which the model lists the object's other keys, and the way back
        /// for that list.
        spread: Option<(String, Box<Back>)>,
    },
    Union(Vec<Written>),
}

pub(super) struct Member {
    pub key: String,
    /// Whether `null` stands for leaving the member out.
    pub drops_null: bool,
    pub back: Back,
}

impl Back {
    pub fn items(item: Self) -> Self {
        if item.is_same() {
            item
        } else {
            Self::Items(Box::new(item))
        }
    }

    pub fn record(
        members: HashMap<String, Member>,
        rest: Self,
        spread: Option<(String, Box<Self>)>,
    ) -> Self {
        let stays = |(key, one): (&String, &Member)| {
            *key == one.key && !one.drops_null && one.back.is_same()
        };
        if members.iter().all(stays) && rest.is_same() && spread.is_none() {
            return Self::Same;
        }
        Self::Record {
            members,
            rest: Box::new(rest),
            spread,
        }
    }

    pub fn item_key(index: usize) -> String {
        format!("item_{}", index + 1)
    }

    pub fn is_same(&self) -> bool {
        matches!(self, Self::Same)
    }

    /// Maps `value` back. A value that does not fit, or of which a part would be lost, is returned
    /// unchanged.
    pub fn apply(&self, value: &Value) -> Value {
        self.try_apply(value).unwrap_or_else(|| value.clone())
    }

    fn try_apply(&self, value: &Value) -> Option<Value> {
        match (self, value) {
            (Self::Same, _) => None,
            (Self::Union(branches), _) => Some(
                branches
                    .iter()
                    .find(|branch| fits(&branch.schema, value))?
                    .back
                    .apply(value),
            ),
            (Self::Text, Value::String(text)) => crate::strict::parse(text).ok(),
            // Some models quote an array or object that they were not asked to.
            (_, Value::String(text)) => self.try_apply(
                &crate::strict::parse(text)
                    .ok()
                    .filter(|parsed: &Value| !parsed.is_string())?,
            ),
            (Self::Items(back), Value::Array(items)) => {
                Some(items.iter().map(|one| back.apply(one)).collect())
            }
            (Self::Numbered(backs), Value::Object(items)) if items.len() == backs.len() => (backs
                .iter())
            .enumerate()
            .map(|(index, back)| Some(back.apply(items.get(&Self::item_key(index))?)))
            .collect(),
            (Self::Entries(back), Value::Array(entries)) => {
                let mut map = Map::new();
                for entry in entries {
                    let entry = entry.as_object().filter(|entry| entry.len() == 2)?;
                    insert_new(
                        &mut map,
                        entry.get("key")?.as_str()?,
                        back.apply(entry.get("value")?),
                    )?;
                }
                Some(map.into())
            }
            (
                Self::Record {
                    members,
                    rest,
                    spread,
                },
                Value::Object(object),
            ) => {
                let mut map = Map::new();
                for (key, value) in object {
                    match (members.get(key), spread) {
                        (Some(member), _) if member.drops_null && value.is_null() => {}
                        (Some(member), _) => {
                            insert_new(&mut map, &member.key, member.back.apply(value))?
                        }
                        (None, Some((spread_key, back))) if key == spread_key => {
                            let Value::Object(others) = back.try_apply(value)? else {
                                return None;
                            };
                            others
                                .into_iter()
                                .try_for_each(|(key, value)| insert_new(&mut map, &key, value))?;
                        }
                        (None, _) => insert_new(&mut map, key, rest.apply(value))?,
                    }
                }
                Some(map.into())
            }
            _ => None,
        }
    }
}

fn insert_new(map: &mut Map<String, Value>, key: &str, value: Value) -> Option<()> {
    map.insert(key.to_owned(), value).is_none().then_some(())
}

/// Whether a value means this branch, by its type, keys and tags.
fn fits(branch: &Value, value: &Value) -> bool {
    let name = type_of(value);
    let listed = |schema: &Value, value: &Value| {
        (value.is_null() && schema["nullable"] == true)
            || choices(schema).is_none_or(|all| all.contains(value))
    };
    let fits_keys = |object: &Map<String, Value>| {
        let is_open = branch
            .get("additionalProperties")
            .is_some_and(|others| *others != false);
        required(branch).all(|key| object.contains_key(key))
            && (object.iter()).all(|(key, value)| {
                branch["properties"]
                    .get(key)
                    .map_or(is_open, |one| listed(one, value))
            })
    };
    types(branch).any(|own| own == name || (own, name) == ("number", "integer"))
        && listed(branch, value)
        && value.as_object().is_none_or(fits_keys)
}

/// Whether no value [`fits`] both of two branches that name all their keys.
pub(super) fn can_tell_apart(one: &Value, other: &Value) -> bool {
    let lacks =
        |one, other: &Value| required(one).any(|key| other["properties"].get(key).is_none());
    let tags_differ = |key: &str| {
        let schema = &one["properties"][key];
        let (Some(ours), Some(theirs)) = (choices(schema), choices(&other["properties"][key]))
        else {
            return false;
        };
        let ours: HashSet<_> = ours.iter().collect();
        !theirs.iter().any(|tag| ours.contains(tag)) && schema["nullable"] != true
    };
    one["type"] != other["type"]
        || one["type"] == "object"
            && (lacks(one, other) || lacks(other, one) || required(one).any(tags_differ))
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    members(schema, "required").iter().filter_map(Value::as_str)
}
