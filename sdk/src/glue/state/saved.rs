//! The stored form of state, which outlives the version of the plugin that wrote it.

use std::fmt::{self, Display};

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::nested;
use crate::{Context, Result, bail, finite};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    version: u32,
    fields: Value,
    /// The keys that the default value has and that serde skipped in this one. They must not be
    /// mistaken for new fields.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<String>,
    /// Fields that the struct no longer has, in case it gets them back.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    removed: Map<String, Value>,
}

pub(super) fn to_json(state: &impl Serialize) -> Result<Value> {
    serde_json::to_value(state).context("the plugin's state cannot be written as JSON")
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl Saved {
    /// Decodes the fields, with a default for each that was added since.
    pub fn restore<T: Default + Serialize + DeserializeOwned>(&self) -> Result<T> {
        if self.version != VERSION {
            bail!(
                "it has format {}, and this SDK reads format {VERSION}",
                self.version
            );
        }
        let (Some(fields), Value::Object(defaults)) =
            (self.fields.as_object(), to_json(&T::default())?)
        else {
            return Ok(T::deserialize(&self.fields)?);
        };
        let mut added: Vec<_> = defaults
            .iter()
            .filter(|(name, _)| !fields.contains_key(*name) && !self.skipped.contains(name))
            .map(|(name, default)| (name, self.removed.get(name).unwrap_or(default)))
            .collect();
        // A new field gets its default by way of JSON, where `Some(f64::INFINITY)` would turn into `None`.
        if !added.is_empty() {
            let takes_default = |field: &str| {
                added.iter().any(|(name, _)| *name == field) && !self.removed.contains_key(field)
            };
            finite::require_in(&T::default(), takes_default)
                .context("a new field's default cannot be used")?;
        }
        loop {
            let entries = Entries {
                rest: fields.iter().chain(added.iter().copied()),
                current: None,
            };
            match T::deserialize(MapAccessDeserializer::new(entries)) {
                // The field is not new but renamed, and `#[serde(alias)]` found it under its old
                // name.
                Err(Unreadable::Twice(field)) if added.iter().any(|(name, _)| *name == field) => {
                    added.retain(|(name, _)| *name != field);
                }
                result => return Ok(result?),
            }
        }
    }

    /// What to store when the value that was restored as `before` has become `after`.
    pub fn replace<T: Default + Serialize + DeserializeOwned>(
        self,
        before: &Value,
        after: Value,
    ) -> Result<Self> {
        let unknown = members(&self.fields).map(|(name, value)| (name.clone(), value.clone()));
        let is_absent = |name: &String| before.get(name).is_none() && after.get(name).is_none();
        let removed = self
            .removed
            .into_iter()
            .chain(unknown)
            .filter(|(name, _)| is_absent(name))
            .collect();
        let defaults = to_json(&T::default())?;
        let skipped = members(&defaults)
            .map(|(name, _)| name)
            .filter(|name| after.get(name).is_none());
        let skipped = skipped.cloned().collect();
        Ok(Self {
            version: VERSION,
            skipped,
            fields: nested::keep_removed::<T>(&self.fields, before, after),
            removed,
        })
    }
}

/// A struct's fields, read with an error type that says which was at fault.
struct Entries<'a, I> {
    rest: I,
    current: Option<(&'a String, &'a Value)>,
}

impl<'a, I: Iterator<Item = (&'a String, &'a Value)>> MapAccess<'a> for Entries<'a, I> {
    type Error = Unreadable;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Unreadable> {
        self.current = self.rest.next();
        self.current
            .map(|(name, _)| seed.deserialize(StrDeserializer::new(name)))
            .transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Unreadable> {
        let (name, value) = self
            .current
            .ok_or_else(|| Unreadable::Other("a value has no name".into()))?;
        seed.deserialize(value)
            .map_err(|error| Unreadable::Other(format!("field `{name}`: {error}")))
    }
}

#[derive(Debug)]
enum Unreadable {
    Twice(&'static str),
    Other(String),
}

impl de::Error for Unreadable {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Other(format!(
            "field `{field}` is missing; one that can be skipped needs `#[serde(default)]`"
        ))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Twice(field)
    }
}

impl std::error::Error for Unreadable {}

impl Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Twice(field) => write!(f, "field `{field}` is stored under two names"),
            Self::Other(message) => f.write_str(message),
        }
    }
}
