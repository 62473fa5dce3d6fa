//! The JSON Schema of a WIT type: fully inlined, and in the keywords that most clients know.
//!
//! The SDK writes the same schemas for published types, and the two are compared: change both or neither.

use serde_json::{Map, Value, json};

use super::{Case, Label, WitType};
use crate::names::snake_case;

/// Which way a value travels. Only a result can be a non-finite float.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Input,
    Output,
}

pub(super) fn schema(ty: &WitType, side: Side) -> Value {
    match ty {
        WitType::Bool => json!({"type": "boolean"}),
        WitType::S8
        | WitType::U8
        | WitType::S16
        | WitType::U16
        | WitType::S32
        | WitType::U32
        | WitType::S64
        | WitType::U64 => {
            let (minimum, maximum) = ty.bounds().unzip();
            json!({"type": "integer", "minimum": minimum, "maximum": maximum})
        }
        WitType::F32 | WitType::F64 if side == Side::Input => json!({"type": "number"}),
        WitType::F32 | WitType::F64 => json!({"anyOf": [{"type": "number"}, non_finite()]}),
        WitType::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
        WitType::String => json!({"type": "string"}),
        WitType::List(item) if item.is_byte() => {
            json!({"type": "string", "contentEncoding": "base64", "description": "Bytes, in base64."})
        }
        WitType::List(item) => json!({"type": "array", "items": schema(item, side)}),
        WitType::Record(fields) => object_schema(
            fields
                .iter()
                .map(|field| (&*field.name, field.docs.as_deref(), &field.ty)),
            side,
        ),
        WitType::Tuple(members) => tuple(members, side),
        WitType::Variant(cases) => variant(cases, side),
        WitType::Enum(cases) => one_name(cases),
        WitType::Option(some) if some.is_option() => {
            nullable(tagged("some", Some(some), None, side))
        }
        WitType::Option(some) => nullable(schema(some, side)),
        WitType::Result { ok, err } => {
            json!({"anyOf": [tagged("ok", ok.as_deref(), None, side), tagged("err", err.as_deref(), None, side)]})
        }
        WitType::Flags(flags) => json!({"type": "array", "items": one_name(flags)}),
        WitType::Named(named) => {
            let mut schema = described(schema(&named.ty, side), named.docs.as_deref());
            if let Some(published) = &named.qualified {
                schema["title"] = published.as_str().into();
            }
            schema
        }
    }
}

pub(super) fn non_finite() -> Value {
    json!({"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]})
}

/// The schema of parameters or of a record, from each member's name, docs and type.
pub(super) fn object_schema<'a>(
    members: impl Iterator<Item = (&'a str, Option<&'a str>, &'a WitType)>,
    side: Side,
) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, docs, ty) in members {
        if !ty.is_option() {
            required.push(snake_case(name));
        }
        properties.insert(snake_case(name), described(schema(ty, side), docs));
    }
    closed_object(properties, required)
}

fn closed_object(properties: Map<String, Value>, required: Vec<String>) -> Value {
    let mut object = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        object["required"] = required.into();
    }
    object["additionalProperties"] = false.into();
    object
}

fn tuple(members: &[WitType], side: Side) -> Value {
    let mut array = json!({"type": "array", "minItems": members.len(), "maxItems": members.len()});
    let members: Vec<_> = members.iter().map(|member| schema(member, side)).collect();
    match &members[..] {
        [first, rest @ ..] if rest.iter().all(|member| member == first) => {
            array["items"] = first.clone()
        }
        _ => {
            array["prefixItems"] = members.into();
            // Not `false`: clients that predate `prefixItems` apply this to every item.
            array["items"] = json!({});
        }
    }
    array
}

fn variant(cases: &[Case], side: Side) -> Value {
    let (bare, loaded): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.payload.is_none());
    let bare: Vec<_> = bare
        .iter()
        .map(|case| Label {
            name: case.name.clone(),
            docs: case.docs.clone(),
        })
        .collect();
    let mut branches = Vec::from_iter((!bare.is_empty()).then(|| one_name(&bare)));
    branches.extend(loaded.iter().map(|case| {
        tagged(
            &case.name,
            case.payload.as_ref(),
            case.docs.as_deref(),
            side,
        )
    }));
    match <[Value; 1]>::try_from(branches) {
        Ok([only]) => only,
        Err(branches) => json!({"anyOf": branches}),
    }
}

fn tagged(tag: &str, payload: Option<&WitType>, docs: Option<&str>, side: Side) -> Value {
    let payload = payload.map_or_else(|| json!({"type": "null"}), |ty| schema(ty, side));
    closed_object(
        Map::from_iter([(tag.to_owned(), described(payload, docs))]),
        vec![tag.to_owned()],
    )
}

fn one_name(labels: &[Label]) -> Value {
    let names: Vec<_> = labels.iter().map(|label| label.name.as_str()).collect();
    let docs: Vec<_> = labels
        .iter()
        .filter_map(|label| Some(format!("{}: {}", label.name, label.docs.as_ref()?)))
        .collect();
    described(
        json!({"type": "string", "enum": names}),
        (!docs.is_empty()).then(|| docs.join("\n")).as_deref(),
    )
}

/// Adds `null` to a union rather than nest another, and keeps the description outermost.
fn nullable(mut schema: Value) -> Value {
    // A published type stays as it is defined.
    if schema.get("title").is_none()
        && let Some(Value::Array(branches)) = schema.get_mut("anyOf")
    {
        branches.push(json!({"type": "null"}));
        return schema;
    }
    let docs = schema
        .as_object_mut()
        .and_then(|schema| schema.shift_remove("description"));
    described(
        json!({"anyOf": [schema, {"type": "null"}]}),
        docs.as_ref().and_then(Value::as_str),
    )
}

/// Puts `docs` in front of the description that the schema has.
fn described(mut schema: Value, docs: Option<&str>) -> Value {
    if let Some(docs) = docs {
        schema["description"] = match schema["description"].as_str() {
            Some(own) => format!("{docs}\n{own}").into(),
            None => docs.into(),
        };
    }
    schema
}
