//! A value, written as a model would write it from the adapted schema alone, comes back as it was.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};
use toolcell_core::Tool;
use toolcell_schema::dialect::Dialect;
use toolcell_schema::validate::Validator;

const DIALECTS: [(Dialect, &str); 5] = [
    (Dialect::Anthropic, "/input_schema"),
    (Dialect::AnthropicStrict, "/input_schema"),
    (Dialect::OpenAi, "/function/parameters"),
    (Dialect::OpenAiResponsesStrict, "/parameters"),
    (Dialect::Gemini, "/functionDeclarations/0/parameters"),
];

/// A schema, and a value that matches it.
fn case() -> impl Strategy<Value = (Value, Value)> {
    let leaves = vec![
        (json!({"type": "string"}), json!("[1]")),
        (json!({"type": "integer", "minimum": 0}), json!(u64::MAX)),
        (json!({"type": ["boolean", "null"]}), json!(null)),
        (
            json!({"oneOf": [{"const": "x"}, {"const": "y"}, {"const": 3}]}),
            json!("y"),
        ),
        (json!(true), json!("7")),
        (json!({}), json!({"any": [null, 1.5]})),
        (json!({"type": "object"}), json!({"free": true})),
    ];
    proptest::sample::select(leaves).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            (inner.clone(), 0..3usize).prop_map(|((schema, value), count)| (
                json!({"type": "array", "items": schema}),
                json!(vec![value; count])
            )),
            vec(inner.clone(), 1..4).prop_map(|items| {
                let (schemas, values): (Vec<_>, Vec<_>) = items.into_iter().unzip();
                let length = values.len();
                (
                    json!({"type": "array", "prefixItems": schemas, "minItems": length, "maxItems": length}),
                    json!(values),
                )
            }),
            inner.clone().prop_map(|(schema, value)| {
                (json!({"type": "object", "additionalProperties": schema}), json!({"k": value, "é é": value}))
            }),
            (inner.clone(), inner.clone(), any::<bool>()).prop_map(|(one, other, first)| {
                (json!({"anyOf": [one.0, other.0]}), if first { one.1 } else { other.1 })
            }),
            (vec((inner, 0..3u8), 1..4), any::<bool>()).prop_map(|(fields, open)| record(fields, open)),
        ]
    })
}

/// Each field is required (0), optional and given (1), or left out (2).
fn record(fields: Vec<((Value, Value), u8)>, open: bool) -> (Value, Value) {
    let (mut properties, mut required, mut object) = (Map::new(), Vec::new(), Map::new());
    for (key, ((schema, value), presence)) in ["a", "b c", "$d"].into_iter().zip(fields) {
        properties.insert(key.into(), schema);
        required.extend((presence == 0).then_some(key));
        if presence == 0 || (presence == 1 && !value.is_null()) {
            object.insert(key.into(), value);
        }
    }
    object.extend(open.then(|| ("extra".to_owned(), json!(1))));
    let others = if open {
        json!({"type": "integer"})
    } else {
        json!(false)
    };
    (
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": others}),
        object.into(),
    )
}

/// `value` in the shape that `schema` asks for, if it can be. `notes` is the description that covers it.
fn as_model(schema: &Value, notes: &str, value: &Value) -> Option<Value> {
    let notes = schema["description"].as_str().unwrap_or(notes);
    let part = |schema: &Value, value: &Value| as_model(schema, "", value);
    let is = |name: &str| schema["type"].to_string().contains(name);
    let entries = |schema: &Value, map: Vec<(&String, &Value)>| -> Option<Value> {
        let values = schema.pointer("/items/properties/value")?;
        map.into_iter()
            .map(|(key, value)| Some(json!({"key": key, "value": part(values, value)?})))
            .collect()
    };
    if value.is_null() && (is("null") || schema["nullable"] == true) {
        return Some(Value::Null);
    }
    if let Some(branches) = schema["anyOf"].as_array() {
        let written = branches
            .iter()
            .filter_map(|branch| as_model(branch, notes, value));
        return written.min_by_key(|written| written.to_string().len());
    }
    let written = match value {
        _ if is("string") && notes.contains("as JSON text") => value.to_string().into(),
        Value::Array(items) if schema["properties"].get("item_1").is_some() => {
            (items.iter().zip(1..))
                .map(|(item, number)| {
                    let key = format!("item_{number}");
                    Some((key.clone(), part(schema["properties"].get(key)?, item)?))
                })
                .collect::<Option<_>>()?
        }
        Value::Array(items) if is("array") => items
            .iter()
            .map(|item| part(&schema["items"], item))
            .collect::<Option<_>>()?,
        Value::Object(map) if is("array") => entries(schema, map.iter().collect())?,
        Value::Object(map) if is("object") => {
            let (properties, mut object, mut others) =
                (&schema["properties"], Map::new(), Vec::new());
            for (key, value) in map {
                match [key.clone(), key.replace([' ', '$'], "_")]
                    .into_iter()
                    .find(|key| properties.get(key).is_some())
                {
                    Some(key) => object.insert(key.clone(), part(&properties[key], value)?),
                    None if properties.get("other_keys").is_some() => {
                        others.push((key, value));
                        continue;
                    }
                    None => object.insert(
                        key.clone(),
                        part(schema.get("additionalProperties")?, value)?,
                    ),
                };
            }
            if let Some(list) = properties.get("other_keys") {
                object.insert("other_keys".into(), entries(list, others)?);
            }
            for key in schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
            {
                if !object.contains_key(key) {
                    object.insert(
                        key.into(),
                        part(&properties[key], &Value::Null).filter(Value::is_null)?,
                    );
                }
            }
            object.into()
        }
        _ => value.clone(),
    };
    Validator::new(&without_nullable(schema))
        .unwrap()
        .output(&written)
        .is_ok()
        .then_some(written)
}

/// Gemini's `nullable`, in JSON Schema.
fn without_nullable(schema: &Value) -> Value {
    match schema {
        Value::Array(all) => all.iter().map(without_nullable).collect(),
        Value::Object(all) => {
            let copy: Value = all
                .iter()
                .map(|(key, value)| (key.clone(), without_nullable(value)))
                .collect();
            if schema["nullable"] == true {
                json!({"anyOf": [copy, {"type": "null"}]})
            } else {
                copy
            }
        }
        other => other.clone(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn arguments_come_back_as_they_were((schema, value) in case()) {
        let tool = Tool::new("t", "", json!({"type": "object", "properties": {"v": schema}, "required": ["v"]}));
        let arguments = json!({"v": value});
        for (dialect, place) in DIALECTS {
            let adapted = dialect.adapt(std::slice::from_ref(&tool)).unwrap();
            prop_assert_eq!(adapted.withheld, []);
            let sent = adapted.tools[0].pointer(place).unwrap();
            let written = as_model(sent, "", &arguments);
            prop_assert!(written.is_some(), "{dialect:?} cannot say {arguments} with {sent}");
            let restored = dialect.restore(&tool, written.unwrap());
            prop_assert_eq!(&restored, &arguments, "{:?} with {}", dialect, sent);
        }
    }
}
