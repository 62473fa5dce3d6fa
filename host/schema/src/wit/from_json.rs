//! Converts JSON arguments to WIT values. An integer that is out of range or inexact is refused, as
//! is an unknown key.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use super::{Case, Label, WitType, WitValue};
use crate::mismatch::{Mismatch, clip, list};
use crate::names::snake_case;

/// From this size on, a float may have been rounded from the integer that was written.
const INEXACT_FROM: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// The values of parameters or of a record's fields, in their order.
pub(super) fn members<'a>(
    members: impl Iterator<Item = (&'a str, &'a WitType)> + Clone,
    json: Value,
) -> Result<Vec<WitValue>, Mismatch> {
    let Value::Object(mut object) = json else {
        return Err(Mismatch::expected("an object", &json));
    };
    let values = members.clone().map(|(name, ty)| {
        let key = snake_case(name);
        match object.swap_remove(&key) {
            Some(json) => value(ty, json).map_err(|mismatch| mismatch.in_key(&key)),
            None if ty.is_option() => Ok(WitValue::Option(None)),
            None => Err(Mismatch::missing(&key, clip(&ty.to_string()))),
        }
    });
    let values = values.collect::<Result<_, _>>()?;
    if let Some(unknown) = object.keys().next() {
        let known: Vec<_> = members.map(|(name, _)| snake_case(name)).collect();
        return Err(Mismatch::unknown_key(
            unknown,
            &known.iter().map(String::as_str).collect::<Vec<_>>(),
        ));
    }
    Ok(values)
}

fn value(ty: &WitType, json: Value) -> Result<WitValue, Mismatch> {
    let ty = ty.unnamed();
    Ok(match (ty, json) {
        (WitType::Bool, Value::Bool(flag)) => WitValue::Bool(flag),
        (WitType::S8, json) => WitValue::S8(integer(ty, &json)?),
        (WitType::U8, json) => WitValue::U8(integer(ty, &json)?),
        (WitType::S16, json) => WitValue::S16(integer(ty, &json)?),
        (WitType::U16, json) => WitValue::U16(integer(ty, &json)?),
        (WitType::S32, json) => WitValue::S32(integer(ty, &json)?),
        (WitType::U32, json) => WitValue::U32(integer(ty, &json)?),
        (WitType::S64, json) => WitValue::S64(integer(ty, &json)?),
        (WitType::U64, json) => WitValue::U64(integer(ty, &json)?),
        (WitType::F32, json) => match float(&json)? {
            wide if wide.is_finite() && (wide as f32).is_infinite() => {
                return Err(Mismatch::expected(
                    format!("a number within ±{:e}", f32::MAX),
                    &json,
                ));
            }
            wide => WitValue::F32(wide as f32),
        },
        (WitType::F64, json) => WitValue::F64(float(&json)?),
        (WitType::Char, json) => WitValue::Char(
            json.as_str()
                .and_then(|text| text.parse().ok())
                .ok_or_else(|| Mismatch::expected("one character", &json))?,
        ),
        (WitType::String, Value::String(text)) => WitValue::String(text),
        (WitType::List(item), json) if item.is_byte() => WitValue::Bytes(
            json.as_str()
                .and_then(|text| BASE64_STANDARD.decode(text).ok())
                .ok_or_else(|| Mismatch::expected("bytes as a padded base64 string", &json))?,
        ),
        (WitType::List(item), Value::Array(array)) => {
            WitValue::List(items(std::iter::repeat(&**item), array)?)
        }
        (WitType::Tuple(types), Value::Array(array)) if types.len() == array.len() => {
            WitValue::Tuple(items(types.iter(), array)?)
        }
        (WitType::Record(fields), json) => {
            let values = members(
                fields.iter().map(|field| (field.name.as_str(), &field.ty)),
                json,
            )?;
            WitValue::Record(
                fields
                    .iter()
                    .map(|field| field.name.clone())
                    .zip(values)
                    .collect(),
            )
        }
        (WitType::Variant(cases), json) => variant(cases, json)?,
        (WitType::Enum(cases), json) => WitValue::Enum(cases[position(cases, &json)?].name.clone()),
        (WitType::Flags(flags), Value::Array(array)) => {
            let mut set = vec![false; flags.len()];
            for (index, json) in array.iter().enumerate() {
                set[position(flags, json).map_err(|mismatch| mismatch.in_item(index))?] = true;
            }
            WitValue::Flags(
                flags
                    .iter()
                    .zip(set)
                    .filter(|(_, set)| *set)
                    .map(|(flag, _)| flag.name.clone())
                    .collect(),
            )
        }
        (WitType::Option(_), Value::Null) => WitValue::Option(None),
        (WitType::Option(some), json) if some.is_option() => match tag(&json) {
            Some("some") => WitValue::Option(payload("some", Some(some), json)?),
            _ => return Err(Mismatch::expected(r#"null or {"some": …}"#, &json)),
        },
        (WitType::Option(some), json) => WitValue::Option(Some(Box::new(value(some, json)?))),
        (WitType::Result { ok, err }, json) => match tag(&json) {
            Some("ok") => WitValue::Result(Ok(payload("ok", ok.as_deref(), json)?)),
            Some("err") => WitValue::Result(Err(payload("err", err.as_deref(), json)?)),
            _ => return Err(Mismatch::expected(r#"{"ok": …} or {"err": …}"#, &json)),
        },
        (_, json) => return Err(Mismatch::expected(clip(&ty.to_string()), &json)),
    })
}

fn items<'a>(
    types: impl Iterator<Item = &'a WitType>,
    array: Vec<Value>,
) -> Result<Vec<WitValue>, Mismatch> {
    let pairs = types.zip(array).enumerate();
    pairs
        .map(|(index, (ty, json))| value(ty, json).map_err(|mismatch| mismatch.in_item(index)))
        .collect()
}

fn integer<T: TryFrom<i128>>(ty: &WitType, json: &Value) -> Result<T, Mismatch> {
    let whole = json.as_f64().filter(|float| float.fract() == 0.0);
    let exact = match json {
        Value::Number(number) => number.as_i128().or_else(|| {
            whole
                .filter(|float| float.abs() < INEXACT_FROM)
                .map(|float| float as i128)
        }),
        Value::String(digits) => digits.parse().ok(),
        _ => None,
    };
    exact
        .and_then(|exact| T::try_from(exact).ok())
        .ok_or_else(|| {
            let (minimum, maximum) = ty.bounds().unwrap_or_default();
            let form = if exact.is_none() && whole.is_some() {
                ", in plain digits"
            } else {
                ""
            };
            Mismatch::expected(
                format!("an integer from {minimum} to {maximum}{form}"),
                json,
            )
        })
}

fn float(json: &Value) -> Result<f64, Mismatch> {
    match json.as_str() {
        Some("NaN") => Ok(f64::NAN),
        Some("Infinity") => Ok(f64::INFINITY),
        Some("-Infinity") => Ok(f64::NEG_INFINITY),
        _ => json
            .as_f64()
            .ok_or_else(|| Mismatch::expected("a number", json)),
    }
}

fn position(labels: &[Label], json: &Value) -> Result<usize, Mismatch> {
    labels
        .iter()
        .position(|label| *json == label.name)
        .ok_or_else(|| {
            Mismatch::expected(
                list(
                    labels
                        .iter()
                        .map(|label| format!("\"{}\"", clip(&label.name))),
                    " or ",
                ),
                json,
            )
        })
}

fn variant(cases: &[Case], json: Value) -> Result<WitValue, Mismatch> {
    let chosen = |case: &&Case| {
        Some(&*case.name)
            == if case.payload.is_some() {
                tag(&json)
            } else {
                json.as_str()
            }
    };
    match cases.iter().find(chosen) {
        Some(Case {
            name,
            payload: None,
            ..
        }) => Ok(WitValue::Variant(name.clone(), None)),
        Some(case) => Ok(WitValue::Variant(
            case.name.clone(),
            payload(&case.name, case.payload.as_ref(), json)?,
        )),
        None => {
            let forms = cases.iter().map(|case| match case.payload {
                Some(_) => format!("{{\"{}\": …}}", clip(&case.name)),
                None => format!("\"{}\"", clip(&case.name)),
            });
            Err(Mismatch::expected(list(forms, " or "), &json))
        }
    }
}

/// The key of an object that has exactly one.
fn tag(json: &Value) -> Option<&str> {
    json.as_object()
        .filter(|object| object.len() == 1)?
        .keys()
        .next()
        .map(String::as_str)
}

fn payload(
    tag: &str,
    ty: Option<&WitType>,
    mut tagged: Value,
) -> Result<Option<Box<WitValue>>, Mismatch> {
    match (ty, tagged.get_mut(tag).map(Value::take).unwrap_or_default()) {
        (Some(ty), json) => value(ty, json).map(|value| Some(Box::new(value))),
        (None, Value::Null) => Ok(None),
        (None, json) => Err(Mismatch::expected("null", &json)),
    }
    .map_err(|mismatch| mismatch.in_key(tag))
}
