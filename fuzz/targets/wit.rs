//! WIT to JSON and back.
//!
//! An input that begins as WebAssembly does is a component, whose functions are tried. Any other input chooses
//! a type. What is left of it gives values of the type, and then JSON that may not fit.
#![no_main]

use arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use toolcell_schema::validate::Validator;
use toolcell_schema::wit::{
    Case, Field, Function, Label, Named, WitType as T, WitValue as V, inspect,
};
use toolcell_schema::{names, strict};

/// Some of these are also the tags and words of the JSON forms.
const NAMES: [&str; 9] = [
    "a", "some", "ok", "err", "null", "true", "max-size", "base-URL", "result",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut input = Unstructured::new(data);
    if data.starts_with(b"\0asm") {
        check_component(data);
    } else if let Ok(ty) = any_type(&mut input, 4) {
        _ = check_type(&ty, input);
    }
});

fn check_component(bytes: &[u8]) {
    let Ok(component) = inspect(bytes) else {
        return;
    };
    // The description is cached as JSON.
    let cached = serde_json::to_string(&component).unwrap();
    assert_eq!(component, serde_json::from_str(&cached).unwrap());
    for (index, tool) in component.tools.iter().enumerate() {
        assert!(names::is_valid(&tool.name), "{}", tool.name);
        assert!(
            component.tools[..index]
                .iter()
                .all(|other| other.name != tool.name)
        );
        for schema in tool.output_schema.iter().chain([&tool.input_schema]) {
            Validator::new(schema).unwrap();
        }
        for ty in tool
            .function
            .params
            .iter()
            .map(|(_, ty)| ty)
            .chain(&tool.function.result)
            .take(3)
        {
            _ = check_type(ty, Unstructured::new(&bytes[bytes.len() / 2..]));
        }
    }
}

fn check_type(ty: &T, mut input: Unstructured) -> Result<()> {
    // The tuple keeps a `result` from counting as the call's own.
    let echo = Function {
        interface: None,
        export: "echo".into(),
        params: vec![("value".into(), ty.clone())],
        result: Some(T::Tuple(vec![ty.clone()])),
    };
    let schemas = [echo.input_schema(), echo.output_schema().unwrap()];
    let [Ok(for_input), Ok(for_output)] = schemas.each_ref().map(Validator::new) else {
        // The wrapping can take a component's type past a limit.
        return Ok(());
    };
    // Debug text tells -0.0 from 0.0, and takes NaN as equal to itself.
    let round_trip = |value: &V| {
        let output = echo.output(Some(V::Tuple(vec![value.clone()]))).unwrap();
        let output: Value = strict::parse(output.to_string()).unwrap();
        for_output.output(&output).unwrap();
        let arguments = json!({"value": output[0]});
        let lowered = echo.arguments(arguments.clone()).unwrap();
        assert_eq!(format!("{lowered:?}"), format!("{:?}", [value]));
        arguments
    };

    let value = any_value(&mut input, ty)?;
    let arguments = round_trip(&value);
    match for_input.arguments(arguments.clone()) {
        Ok(checked) => {
            let lowered = echo.arguments(checked).unwrap();
            assert_eq!(format!("{lowered:?}"), format!("{:?}", [value]));
        }
        // Only a result may be a number that is not finite.
        Err(error) => assert!(
            ["NaN", "Infinity"]
                .iter()
                .any(|word| arguments.to_string().contains(word)),
            "{error}"
        ),
    }

    if let Ok(json) = strict::parse(input.take_rest()) {
        let checked = for_input.arguments(json!({"value": json}));
        match checked.and_then(|arguments| echo.arguments(arguments)) {
            Ok(values) => _ = round_trip(&values[0]),
            Err(error) => assert!(
                error.message.contains("`value") || error.message.contains("deep"),
                "{error}"
            ),
        }
    }
    Ok(())
}

fn distinct_names(input: &mut Unstructured) -> Result<Vec<String>> {
    let names = NAMES.iter().cycle().skip(input.choose_index(NAMES.len())?);
    Ok(names
        .take(input.int_in_range(1..=4)?)
        .map(|name| name.to_string())
        .collect())
}

fn any_type(input: &mut Unstructured, depth: u8) -> Result<T> {
    let inner = |input: &mut Unstructured| any_type(input, depth - 1);
    let payload =
        |input: &mut Unstructured| input.arbitrary::<bool>()?.then(|| inner(input)).transpose();
    let labels = |names: Vec<String>| {
        names
            .into_iter()
            .map(|name| Label { name, docs: None })
            .collect()
    };
    let plain = [
        T::Bool,
        T::S8,
        T::U8,
        T::S16,
        T::U16,
        T::S32,
        T::U32,
        T::S64,
        T::U64,
        T::F32,
        T::F64,
        T::Char,
        T::String,
    ];
    Ok(
        match input.int_in_range(0..=if depth == 0 { 3 } else { 10 })? {
            0 | 1 => input.choose(&plain)?.clone(),
            2 => T::Enum(labels(distinct_names(input)?)),
            3 => T::Flags(labels(distinct_names(input)?)),
            4 => T::List(inner(input)?.into()),
            5 => T::Option(inner(input)?.into()),
            6 => T::Tuple(
                (0..input.int_in_range(1..=3)?)
                    .map(|_| inner(input))
                    .collect::<Result<_>>()?,
            ),
            7 => {
                let names = distinct_names(input)?.into_iter();
                T::Record(
                    names
                        .map(|name| {
                            Ok(Field {
                                name,
                                docs: None,
                                ty: inner(input)?,
                            })
                        })
                        .collect::<Result<_>>()?,
                )
            }
            8 => {
                let names = distinct_names(input)?.into_iter();
                T::Variant(
                    names
                        .map(|name| {
                            Ok(Case {
                                name,
                                docs: None,
                                payload: payload(input)?,
                            })
                        })
                        .collect::<Result<_>>()?,
                )
            }
            9 => T::Result {
                ok: payload(input)?.map(Box::new),
                err: payload(input)?.map(Box::new),
            },
            _ => T::Named(Box::new(Named {
                name: "t".into(),
                qualified: None,
                docs: Some("Docs.".into()),
                ty: inner(input)?,
            })),
        },
    )
}

fn any_payload(input: &mut Unstructured, ty: Option<&T>) -> Result<Option<Box<V>>> {
    ty.map(|ty| any_value(input, ty).map(Box::new)).transpose()
}

fn any_value(input: &mut Unstructured, ty: &T) -> Result<V> {
    Ok(match ty {
        T::Bool => V::Bool(input.arbitrary()?),
        T::S8 => V::S8(input.arbitrary()?),
        T::U8 => V::U8(input.arbitrary()?),
        T::S16 => V::S16(input.arbitrary()?),
        T::U16 => V::U16(input.arbitrary()?),
        T::S32 => V::S32(input.arbitrary()?),
        T::U32 => V::U32(input.arbitrary()?),
        T::S64 => V::S64(input.arbitrary()?),
        T::U64 => V::U64(input.arbitrary()?),
        T::F32 => V::F32(input.arbitrary()?),
        T::F64 => V::F64(input.arbitrary()?),
        T::Char => V::Char(input.arbitrary()?),
        T::String => V::String(input.arbitrary()?),
        T::List(item) if *item.unnamed() == T::U8 => V::Bytes(input.arbitrary()?),
        T::List(item) => V::List(
            (0..input.int_in_range(0..=2)?)
                .map(|_| any_value(input, item))
                .collect::<Result<_>>()?,
        ),
        T::Tuple(members) => V::Tuple(
            members
                .iter()
                .map(|ty| any_value(input, ty))
                .collect::<Result<_>>()?,
        ),
        T::Record(fields) => {
            let member = |field: &Field| Ok((field.name.clone(), any_value(input, &field.ty)?));
            V::Record(fields.iter().map(member).collect::<Result<_>>()?)
        }
        T::Variant(cases) => {
            let case = input.choose(cases)?;
            V::Variant(
                case.name.clone(),
                any_payload(input, case.payload.as_ref())?,
            )
        }
        T::Enum(cases) => V::Enum(input.choose(cases)?.name.clone()),
        T::Flags(flags) => {
            let set = flags.iter().filter(|_| input.arbitrary().unwrap_or(false));
            V::Flags(set.map(|flag| flag.name.clone()).collect())
        }
        T::Option(some) => {
            let some = input.arbitrary::<bool>()?.then_some(&**some);
            V::Option(any_payload(input, some)?)
        }
        T::Result { ok, .. } if input.arbitrary()? => {
            V::Result(Ok(any_payload(input, ok.as_deref())?))
        }
        T::Result { err, .. } => V::Result(Err(any_payload(input, err.as_deref())?)),
        T::Named(named) => any_value(input, &named.ty)?,
    })
}
