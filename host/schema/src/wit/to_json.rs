//! Converts WIT values to JSON that matches the schema which `json_schema` writes for their type.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value};

use super::{Label, WitType, WitValue};
use crate::mismatch::{Mismatch, clip};
use crate::names::snake_case;

/// Converts an optional payload, such as a function's result. No payload becomes `null`.
pub(super) fn payload(ty: Option<&WitType>, value: Option<WitValue>) -> Result<Value, Mismatch> {
    match (ty, value) {
        (Some(ty), Some(value)) => json(ty, value),
        (Some(ty), None) => Err(not_a(ty)),
        (None, Some(_)) => Err(Mismatch::new("expected no value")),
        (None, None) => Ok(Value::Null),
    }
}

fn json(ty: &WitType, value: WitValue) -> Result<Value, Mismatch> {
    Ok(match (ty.unnamed(), value) {
        (WitType::Bool, WitValue::Bool(flag)) => flag.into(),
        (WitType::S8, WitValue::S8(integer)) => integer.into(),
        (WitType::U8, WitValue::U8(integer)) => integer.into(),
        (WitType::S16, WitValue::S16(integer)) => integer.into(),
        (WitType::U16, WitValue::U16(integer)) => integer.into(),
        (WitType::S32, WitValue::S32(integer)) => integer.into(),
        (WitType::U32, WitValue::U32(integer)) => integer.into(),
        (WitType::S64, WitValue::S64(integer)) => integer.into(),
        (WitType::U64, WitValue::U64(integer)) => integer.into(),
        (WitType::F32, WitValue::F32(narrow)) => float(widen(narrow)),
        (WitType::F64, WitValue::F64(wide)) => float(wide),
        (WitType::Char, WitValue::Char(c)) => c.to_string().into(),
        (WitType::String, WitValue::String(text)) => text.into(),
        (WitType::List(item), WitValue::Bytes(bytes)) if item.is_byte() => {
            BASE64_STANDARD.encode(bytes).into()
        }
        (WitType::List(item), WitValue::List(values)) if item.is_byte() => {
            let byte = |value: &WitValue| {
                if let WitValue::U8(byte) = value {
                    Ok(*byte)
                } else {
                    Err(not_a(ty))
                }
            };
            BASE64_STANDARD
                .encode(values.iter().map(byte).collect::<Result<Vec<_>, _>>()?)
                .into()
        }
        (WitType::List(item), WitValue::List(values)) => array(std::iter::repeat(&**item), values)?,
        (WitType::Tuple(types), WitValue::Tuple(values)) if types.len() == values.len() => {
            array(types.iter(), values)?
        }
        (WitType::Record(fields), WitValue::Record(values))
            if fields
                .iter()
                .map(|field| &field.name)
                .eq(values.iter().map(|(name, _)| name)) =>
        {
            let mut object = Map::with_capacity(fields.len());
            for (field, (_, value)) in fields.iter().zip(values) {
                let key = snake_case(&field.name);
                let member = json(&field.ty, value).map_err(|mismatch| mismatch.in_key(&key))?;
                object.insert(key, member);
            }
            object.into()
        }
        (WitType::Variant(cases), WitValue::Variant(name, value)) => {
            match (
                &cases
                    .iter()
                    .find(|case| case.name == name)
                    .ok_or_else(|| not_a(ty))?
                    .payload,
                value,
            ) {
                (None, None) => name.into(),
                (ty, value) => tagged(name, ty.as_ref(), value.map(|value| *value))?,
            }
        }
        (WitType::Enum(cases), WitValue::Enum(name)) if has(cases, &name) => name.into(),
        (WitType::Flags(flags), WitValue::Flags(names))
            if names.iter().all(|name| has(flags, name)) =>
        {
            names.into()
        }
        (WitType::Option(_), WitValue::Option(None)) => Value::Null,
        (WitType::Option(some), WitValue::Option(Some(value))) if some.is_option() => {
            tagged("some".into(), Some(some), Some(*value))?
        }
        (WitType::Option(some), WitValue::Option(Some(value))) => json(some, *value)?,
        (WitType::Result { ok, .. }, WitValue::Result(Ok(value))) => {
            tagged("ok".into(), ok.as_deref(), value.map(|value| *value))?
        }
        (WitType::Result { err, .. }, WitValue::Result(Err(value))) => {
            tagged("err".into(), err.as_deref(), value.map(|value| *value))?
        }
        _ => return Err(not_a(ty)),
    })
}

fn array<'a>(
    types: impl Iterator<Item = &'a WitType>,
    values: Vec<WitValue>,
) -> Result<Value, Mismatch> {
    let pairs = types.zip(values).enumerate();
    pairs
        .map(|(index, (ty, value))| json(ty, value).map_err(|mismatch| mismatch.in_item(index)))
        .collect()
}

fn tagged(tag: String, ty: Option<&WitType>, value: Option<WitValue>) -> Result<Value, Mismatch> {
    let payload = payload(ty, value).map_err(|mismatch| mismatch.in_key(&tag))?;
    Ok(Map::from_iter([(tag, payload)]).into())
}

/// Widens a float by way of its shortest digits, so that 0.1 does not come out as
/// 0.10000000149011612.
fn widen(narrow: f32) -> f64 {
    narrow
        .to_string()
        .parse()
        .ok()
        .filter(|wide| *wide as f32 == narrow)
        .unwrap_or(narrow.into())
}

fn float(number: f64) -> Value {
    match number {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if number.is_nan() => "NaN".into(),
        _ => number.into(),
    }
}

fn has(labels: &[Label], name: &str) -> bool {
    labels.iter().any(|label| label.name == name)
}

fn not_a(ty: &WitType) -> Mismatch {
    Mismatch::new(format!(
        "expected a value of type {}",
        clip(&ty.to_string())
    ))
}
