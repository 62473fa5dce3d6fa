//! Generated values of generated types, through JSON text and back.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::Union;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use toolcell_schema::mcp;
use toolcell_schema::validate::Validator;
use toolcell_schema::wit::{Function, Named, WitType as T, WitValue as V};

use crate::{case, echo, field, label, list, option};

/// Some of these are also the tags and words of the JSON forms.
const NAMES: [&str; 9] = [
    "a", "some", "ok", "err", "null", "true", "max-size", "base-URL", "result",
];

fn types() -> impl Strategy<Value = T> {
    let names = || subsequence(&NAMES[..], 1..=4).prop_shuffle();
    let labels = || names().prop_map(|names| names.into_iter().map(label).collect());
    let leaf = prop_oneof![
        8 => select(vec![
            T::Bool, T::S8, T::U8, T::S16, T::U16, T::S32, T::U32, T::S64, T::U64, T::F32, T::F64, T::Char,
            T::String, list(T::U8),
        ]),
        1 => labels().prop_map(T::Enum),
        1 => labels().prop_map(T::Flags),
    ];
    leaf.prop_recursive(4, 32, 3, move |inner| {
        let payload = || prop::option::of(inner.clone());
        prop_oneof![
            inner.clone().prop_map(list),
            inner.clone().prop_map(option),
            inner.clone().prop_map(|ty| option(option(ty))),
            inner.clone().prop_map(|ty| {
                T::Named(Box::new(Named {
                    name: "t".into(),
                    qualified: None,
                    docs: Some("Docs.".into()),
                    ty,
                }))
            }),
            vec(inner.clone(), 1..4).prop_map(T::Tuple),
            (names(), vec(inner.clone(), 4)).prop_map(|(names, types)| T::Record(
                names
                    .into_iter()
                    .zip(types)
                    .map(|(n, ty)| field(n, ty))
                    .collect()
            )),
            (names(), vec(payload(), 4)).prop_map(|(names, types)| T::Variant(
                names
                    .into_iter()
                    .zip(types)
                    .map(|(n, ty)| case(n, ty))
                    .collect()
            )),
            (payload(), payload()).prop_map(|(ok, err)| T::Result {
                ok: ok.map(Box::new),
                err: err.map(Box::new)
            }),
        ]
    })
}

fn values(ty: &T) -> BoxedStrategy<V> {
    macro_rules! number {
        ($case:ident, $rust:ident $(, $special:ident)*) => {
            prop_oneof![any::<$rust>(), select(vec![$rust::MIN, $rust::MAX $(, $rust::$special)*])]
                .prop_map(V::$case)
                .boxed()
        };
    }
    match ty {
        T::Bool => any::<bool>().prop_map(V::Bool).boxed(),
        T::S8 => number!(S8, i8),
        T::U8 => number!(U8, u8),
        T::S16 => number!(S16, i16),
        T::U16 => number!(U16, u16),
        T::S32 => number!(S32, i32),
        T::U32 => number!(U32, u32),
        T::S64 => number!(S64, i64),
        T::U64 => number!(U64, u64),
        T::F32 => number!(F32, f32, NAN, INFINITY, NEG_INFINITY),
        T::F64 => number!(F64, f64, NAN, INFINITY, NEG_INFINITY),
        T::Char => any::<char>().prop_map(V::Char).boxed(),
        T::String => prop_oneof![
            any::<String>(),
            select(&["null", "10", "[1]", "{}"][..]).prop_map(String::from)
        ]
        .prop_map(V::String)
        .boxed(),
        T::List(item) if *item.unnamed() == T::U8 => {
            vec(any::<u8>(), 0..8).prop_map(V::Bytes).boxed()
        }
        T::List(item) => vec(values(item), 0..3).prop_map(V::List).boxed(),
        T::Tuple(members) => members
            .iter()
            .map(values)
            .collect::<Vec<_>>()
            .prop_map(V::Tuple)
            .boxed(),
        T::Record(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| (Just(field.name.clone()), values(&field.ty)))
                .collect();
            fields.prop_map(V::Record).boxed()
        }
        T::Variant(cases) => Union::new(
            cases
                .iter()
                .map(|case| (Just(case.name.clone()), payloads(case.payload.as_ref()))),
        )
        .prop_map(|(name, payload)| V::Variant(name, payload))
        .boxed(),
        T::Enum(cases) => select(cases.clone())
            .prop_map(|case| V::Enum(case.name))
            .boxed(),
        T::Flags(flags) => subsequence(flags.clone(), 0..=flags.len())
            .prop_map(|flags| V::Flags(flags.into_iter().map(|flag| flag.name).collect()))
            .boxed(),
        T::Option(some) => prop_oneof![payloads(None), payloads(Some(some))]
            .prop_map(V::Option)
            .boxed(),
        T::Result { ok, err } => prop_oneof![
            payloads(ok.as_deref()).prop_map(Ok),
            payloads(err.as_deref()).prop_map(Err)
        ]
        .prop_map(V::Result)
        .boxed(),
        T::Named(named) => values(&named.ty),
    }
}

fn payloads(ty: Option<&T>) -> BoxedStrategy<Option<Box<V>>> {
    ty.map_or_else(
        || Just(None).boxed(),
        |ty| values(ty).prop_map(|value| Some(Box::new(value))).boxed(),
    )
}

fn typed_values() -> impl Strategy<Value = (T, V)> {
    types().prop_flat_map(|ty| (Just(ty.clone()), values(&ty)))
}

fn over_the_wire(value: &Value) -> Value {
    serde_json::from_str(&value.to_string()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn values_survive_json_and_pass_their_own_schemas((ty, value) in typed_values()) {
        let function = echo(&ty);
        let stored: Function = serde_json::from_str(&serde_json::to_string(&function).unwrap())?;
        prop_assert_eq!(&stored, &function);

        let output = over_the_wire(&function.output(Some(V::Tuple(vec![value.clone()])))?);
        Validator::new(&function.output_schema().unwrap())?.output(&output)?;

        // Debug text tells -0.0 from 0.0, and takes NaN as equal to itself.
        let arguments = json!({"value": output[0]});
        prop_assert_eq!(format!("{:?}", function.arguments(arguments.clone())?), format!("{:?}", [&value]));

        // Only a result may be non-finite.
        let finite = !["\"NaN\"", "Infinity\""].iter().any(|word| output.to_string().contains(word));
        let validated = Validator::new(&function.input_schema())?.arguments(arguments);
        let lowered = validated.ok().map(|arguments| function.arguments(arguments)).transpose()?;
        prop_assert_eq!(format!("{lowered:?}"), format!("{:?}", finite.then_some([&value])));
    }

    #[test]
    fn structured_content_passes_the_output_schema_sent_over_mcp((ty, value) in typed_values()) {
        let result = T::Result { ok: Some(Box::new(ty.clone())), err: None };
        let function = Function { result: Some(result), ..echo(&ty) };
        let output = function.output(Some(V::Result(Ok(Some(Box::new(value))))))?;
        let schema = function.output_schema();
        match (mcp::output_schema(schema.as_ref()), mcp::structured(schema.as_ref(), output.clone()).ok()) {
            (Some(sent), Some(content)) => {
                prop_assert_eq!(&sent["type"], "object");
                Validator::new(&sent.into())?.output(&content)?;
            }
            (None, None) => prop_assert!(output.is_string()),
            disagreeing => prop_assert!(false, "{disagreeing:?}"),
        }
    }

    #[test]
    fn a_value_of_another_type_is_refused_with_a_reason_or_fits((ty, (other, value)) in (types(), typed_values())) {
        let function = echo(&ty);
        let wrapped = Some(V::Tuple(vec![value]));
        if let Ok(output) = function.output(wrapped.clone()) {
            Validator::new(&function.output_schema().unwrap())?.output(&output)?;
        }
        let arguments = json!({"value": echo(&other).output(wrapped)?[0]});
        let validated = Validator::new(&function.input_schema())?.arguments(arguments);
        if let Err(error) = validated.and_then(|arguments| function.arguments(arguments)) {
            prop_assert!(error.message.starts_with("`value"), "{error}");
        }
    }
}
