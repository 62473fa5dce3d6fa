//! Converts between the schema crate's values and wasmtime's, so that the schema crate need not
//! link wasmtime.

use toolcell_schema::wit::WitValue;
use wasmtime::component::Val;

pub fn lower(value: WitValue) -> Val {
    let boxed = |value: Option<Box<WitValue>>| value.map(|value| Box::new(lower(*value)));
    match value {
        WitValue::Bool(value) => Val::Bool(value),
        WitValue::S8(value) => Val::S8(value),
        WitValue::U8(value) => Val::U8(value),
        WitValue::S16(value) => Val::S16(value),
        WitValue::U16(value) => Val::U16(value),
        WitValue::S32(value) => Val::S32(value),
        WitValue::U32(value) => Val::U32(value),
        WitValue::S64(value) => Val::S64(value),
        WitValue::U64(value) => Val::U64(value),
        WitValue::F32(value) => Val::Float32(value),
        WitValue::F64(value) => Val::Float64(value),
        WitValue::Char(value) => Val::Char(value),
        WitValue::String(value) => Val::String(value),
        WitValue::Bytes(bytes) => Val::List(bytes.into_iter().map(Val::U8).collect()),
        WitValue::List(items) => Val::List(items.into_iter().map(lower).collect()),
        WitValue::Record(fields) => Val::Record(
            fields
                .into_iter()
                .map(|(name, value)| (name, lower(value)))
                .collect(),
        ),
        WitValue::Tuple(items) => Val::Tuple(items.into_iter().map(lower).collect()),
        WitValue::Variant(case, payload) => Val::Variant(case, boxed(payload)),
        WitValue::Enum(case) => Val::Enum(case),
        WitValue::Option(value) => Val::Option(boxed(value)),
        WitValue::Result(result) => Val::Result(result.map(boxed).map_err(boxed)),
        WitValue::Flags(names) => Val::Flags(names),
    }
}

pub fn lift(value: Val) -> wasmtime::Result<WitValue> {
    let boxed = |value: Option<Box<Val>>| value.map(|value| lift(*value).map(Box::new)).transpose();
    let all = |items: Vec<Val>| items.into_iter().map(lift).collect::<wasmtime::Result<_>>();
    Ok(match value {
        Val::Bool(value) => WitValue::Bool(value),
        Val::S8(value) => WitValue::S8(value),
        Val::U8(value) => WitValue::U8(value),
        Val::S16(value) => WitValue::S16(value),
        Val::U16(value) => WitValue::U16(value),
        Val::S32(value) => WitValue::S32(value),
        Val::U32(value) => WitValue::U32(value),
        Val::S64(value) => WitValue::S64(value),
        Val::U64(value) => WitValue::U64(value),
        Val::Float32(value) => WitValue::F32(value),
        Val::Float64(value) => WitValue::F64(value),
        Val::Char(value) => WitValue::Char(value),
        Val::String(value) => WitValue::String(value),
        Val::List(items) => WitValue::List(all(items)?),
        Val::Record(fields) => WitValue::Record(
            fields
                .into_iter()
                .map(|(name, value)| Ok((name, lift(value)?)))
                .collect::<wasmtime::Result<_>>()?,
        ),
        Val::Tuple(items) => WitValue::Tuple(all(items)?),
        Val::Variant(case, payload) => WitValue::Variant(case, boxed(payload)?),
        Val::Enum(case) => WitValue::Enum(case),
        Val::Option(value) => WitValue::Option(boxed(value)?),
        Val::Result(Ok(value)) => WitValue::Result(Ok(boxed(value)?)),
        Val::Result(Err(value)) => WitValue::Result(Err(boxed(value)?)),
        Val::Flags(names) => WitValue::Flags(names),
        _ => wasmtime::bail!("the result holds a value that has no JSON form"),
    })
}
