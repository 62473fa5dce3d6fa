//! Finds the published WIT types that a plugin's schemas name, and hashes each definition so that
//! two plugins' copies can be compared.
//!
//! The hash ignores descriptions and other annotations.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use toolcell_core::{Error, text};

use super::json_schema::non_finite;

/// Keywords that allow and forbid nothing.
const ANNOTATIONS: [&str; 8] = [
    "title",
    "description",
    "$comment",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
];
/// Keywords whose keys are names, each with a schema.
const TABLES: [&str; 6] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$defs",
    "definitions",
];
/// Keywords that hold values, and no schemas.
const VALUES: [&str; 3] = ["enum", "const", "dependentRequired"];

/// From a name such as `acme:geo/types@1.0.0#point` to a hash of the JSON that it stands for.
pub type PublishedTypes = BTreeMap<String, String>;

/// The published types in `schemas`, which must have passed `check_schema` so that their depth is
/// bounded.
pub fn published_types<'a>(
    schemas: impl IntoIterator<Item = &'a Value>,
) -> Result<PublishedTypes, Error> {
    let mut found = Found::default();
    for schema in schemas {
        found.meaning(schema, None)?;
    }
    Ok(found.0)
}

#[derive(Default)]
struct Found(PublishedTypes);

impl Found {
    /// A schema without its annotations, and with a hash in place of each subschema. `within` names
    /// the published type that the schema is part of, if any.
    fn meaning(&mut self, schema: &Value, within: Option<&str>) -> Result<Value, Error> {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => {
                return schemas.iter().map(|one| self.hashed(one, within)).collect();
            }
            other => return Ok(other.clone()),
        };
        let name = schema["title"]
            .as_str()
            .filter(|title| is_published_name(title));
        let within = name.or(within);
        if let Some(name) = within.filter(|_| keywords.contains_key("$ref")) {
            return Err(refusal(
                name,
                "with a $ref, which cannot be compared; write the type out",
            ));
        }
        let mut meaning = Map::new();
        for (keyword, value) in keywords
            .iter()
            .filter(|(keyword, _)| !ANNOTATIONS.contains(&keyword.as_str()))
        {
            let value = match value {
                _ if VALUES.contains(&keyword.as_str()) || keyword == "type" => value.clone(),
                // A float's schema also allows NaN and the infinities in a result. Both schemas
                // stand for one type, so they must hash alike.
                Value::Array(branches) if keyword == "anyOf" && is_float_result(branches) => {
                    if branches.len() == 2 && !keywords.contains_key("type") {
                        meaning.insert("type".into(), "number".into());
                        continue;
                    }
                    let finite = branches[..1].iter().chain(&branches[2..]);
                    hash(
                        finite
                            .map(|branch| self.hashed(branch, within))
                            .collect::<Result<_, _>>()?,
                    )
                }
                Value::Object(table) if TABLES.contains(&keyword.as_str()) => {
                    let entries = table
                        .iter()
                        .map(|(key, entry)| Ok((key, self.hashed(entry, within)?)));
                    entries.collect::<Result<_, Error>>()?
                }
                _ => self.hashed(value, within)?,
            };
            meaning.insert(keyword.clone(), value);
        }
        if let Some(name) = name {
            let definition = hash(without_null(meaning.clone()))
                .as_str()
                .unwrap_or_default()
                .to_owned();
            if self
                .0
                .insert(name.to_owned(), definition.clone())
                .is_some_and(|other| other != definition)
            {
                return Err(refusal(
                    name,
                    "in two ways; build it again from one copy of that package",
                ));
            }
        }
        Ok(meaning.into())
    }

    fn hashed(&mut self, schema: &Value, within: Option<&str>) -> Result<Value, Error> {
        let meaning = self.meaning(schema, within)?;
        Ok(if within.is_some() {
            hash(meaning)
        } else {
            Value::Null
        })
    }
}

fn hash(mut value: Value) -> Value {
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string())).into()
}

/// Whether these are the branches of the union that stands for a WIT float in a result.
pub(crate) fn is_float_result(branches: &[Value]) -> bool {
    matches!(branches, [number, named, ..] if *number == json!({"type": "number"}) && *named == non_finite())
}

/// Takes `null` out of a schema, because schemars writes `Option<T>` as the schema of `T`, title
/// and all, with `null` added.
fn without_null(mut meaning: Map<String, Value>) -> Value {
    if let Some(Value::Array(types)) = meaning.get("type")
        && let [own, null] = &types[..]
        && null == "null"
    {
        meaning["type"] = own.clone();
        if let Some(Value::Array(choices)) = meaning.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }
    meaning.into()
}

fn is_published_name(title: &str) -> bool {
    !title.contains(' ')
        && title
            .chars()
            .filter(|c| ":/@#".contains(*c))
            .eq(":/@#".chars())
}

fn refusal(name: &str, how: &str) -> Error {
    Error::new(format!(
        "it defines the published type `{}` {how}",
        text::shorten(name, 200)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "acme:geo/types@1.0.0#point";

    fn with(member: Value) -> Result<PublishedTypes, Error> {
        published_types([
            &json!({"items": {"title": NAME, "type": "object", "properties": {"title": member}}}),
        ])
    }

    #[test]
    fn only_what_a_schema_allows_counts() {
        let number = with(json!({"type": "number"})).unwrap();
        assert_eq!(Vec::from_iter(number.keys()), [NAME]);
        assert_eq!(
            with(json!({"description": "East.", "type": "number"})).unwrap(),
            number
        );
        assert_eq!(
            with(json!({"anyOf": [{"type": "number"}, non_finite()]})).unwrap(),
            number
        );
        for other in [
            json!({"type": "string"}),
            json!({"type": ["number", "null"]}),
            json!({"type": "number", "maximum": 1}),
            json!({"anyOf": [{"type": "number"}, non_finite(), {"type": "null"}]}),
        ] {
            assert_ne!(with(other).unwrap(), number);
        }
        assert_ne!(
            with(json!({"const": {"title": 1}})),
            with(json!({"const": {"title": 2}}))
        );
    }

    #[test]
    fn a_definition_cannot_hide_behind_a_reference_or_a_twin() {
        assert!(
            with(json!({"$ref": "#/$defs/x"}))
                .unwrap_err()
                .to_string()
                .contains("$ref")
        );
        assert_eq!(
            published_types([&json!({"title": "Point", "$ref": "#/$defs/x"})]),
            Ok([].into())
        );
        let of = |ty: Value| json!({"title": NAME, "type": ty});
        assert!(published_types([&of(json!("string")), &of(json!(["string", "null"]))]).is_ok());
        let error = published_types([&of(json!("string")), &of(json!("number"))]).unwrap_err();
        assert!(error.to_string().contains("in two ways"));
    }
}
