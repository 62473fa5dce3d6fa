//! The JSON form of each WIT type.

use serde_json::{Value, json};
use toolcell_core::{ErrorKind, ToolError};
use toolcell_schema::validate::Validator;
use toolcell_schema::wit::{Function, WitType as T, WitValue as V};

use crate::{assert_contains, case, echo, field, label, list, option};

fn boxed<X>(value: X) -> Option<Box<X>> {
    Some(Box::new(value))
}

fn take(ty: &T, value: Value) -> Result<V, ToolError> {
    let function = echo(ty);
    let arguments = Validator::new(&function.input_schema())
        .unwrap()
        .arguments(json!({"value": value}))?;
    Ok(function.arguments(arguments)?.remove(0))
}

fn returning(ty: T) -> Function {
    Function {
        result: Some(ty),
        ..echo(&T::Bool)
    }
}

fn shape() -> T {
    T::Variant(vec![
        case("no-shape", None),
        case("unit-circle", Some(T::U8)),
    ])
}

#[test]
fn each_type_has_its_json_form() {
    let unit_result = T::Result {
        ok: None,
        err: boxed(T::String),
    };
    for (ty, value, json) in [
        (T::U64, V::U64(u64::MAX), json!(u64::MAX)),
        (T::S64, V::S64(i64::MIN), json!(i64::MIN)),
        (T::F32, V::F32(0.1), json!(0.1)),
        (T::Char, V::Char('🦀'), json!("🦀")),
        (list(T::U8), V::Bytes(b"hi".to_vec()), json!("aGk=")),
        (list(T::U16), V::List(vec![V::U16(1)]), json!([1])),
        (
            T::Tuple(vec![T::Bool, T::S8]),
            V::Tuple(vec![V::Bool(true), V::S8(-1)]),
            json!([true, -1]),
        ),
        (
            T::Enum(vec![label("dark-red")]),
            V::Enum("dark-red".into()),
            json!("dark-red"),
        ),
        (
            T::Flags(vec![label("a"), label("b-c")]),
            V::Flags(vec!["b-c".into()]),
            json!(["b-c"]),
        ),
        (
            T::Record(vec![field("max-size", T::U8)]),
            V::Record(vec![("max-size".into(), V::U8(1))]),
            json!({"max_size": 1}),
        ),
        (
            shape(),
            V::Variant("no-shape".into(), None),
            json!("no-shape"),
        ),
        (
            shape(),
            V::Variant("unit-circle".into(), boxed(V::U8(2))),
            json!({"unit-circle": 2}),
        ),
        (option(T::U8), V::Option(boxed(V::U8(1))), json!(1)),
        (option(option(T::U8)), V::Option(None), json!(null)),
        (
            option(option(T::U8)),
            V::Option(boxed(V::Option(None))),
            json!({"some": null}),
        ),
        (
            unit_result.clone(),
            V::Result(Ok(None)),
            json!({"ok": null}),
        ),
        (
            unit_result,
            V::Result(Err(boxed(V::String("no".into())))),
            json!({"err": "no"}),
        ),
    ] {
        assert_eq!(
            echo(&ty).output(Some(V::Tuple(vec![value.clone()]))),
            Ok(json!([json]))
        );
        assert_eq!(take(&ty, json), Ok(value));
    }
}

#[test]
fn arguments_have_lenient_forms() {
    assert_eq!(
        take(&T::U64, json!("18446744073709551615")),
        Ok(V::U64(u64::MAX))
    );
    assert_eq!(
        take(&T::S64, json!("-9223372036854775808")),
        Ok(V::S64(i64::MIN))
    );
    assert_eq!(take(&T::U8, json!(2.0)), Ok(V::U8(2)));
    assert_eq!(
        take(&shape(), json!(r#"{"unit-circle": "2"}"#)),
        Ok(V::Variant("unit-circle".into(), boxed(V::U8(2))))
    );
    assert_eq!(
        echo(&option(T::U8)).arguments(Value::Null),
        Ok(vec![V::Option(None)])
    );
}

#[test]
fn a_bad_argument_is_named() {
    let file = T::Record(vec![field("file-data", list(T::U8))]);
    for (ty, json, message) in [
        (
            list(file),
            json!([{"file_data": "!"}]),
            r#"`value[0].file_data`: expected bytes as a padded base64 string, got "!""#,
        ),
        (
            T::U8,
            json!(256),
            "`value`: expected an integer from 0 to 255, got 256",
        ),
        (
            T::U64,
            json!("18446744073709551616"),
            r#"to 18446744073709551615, got "18446744073709551616""#,
        ),
        (
            T::S64,
            json!("-9223372036854775809"),
            r#"got "-9223372036854775809""#,
        ),
        (T::U64, json!(1e19), "in plain digits"),
        (
            T::F32,
            json!(1e39),
            "`value`: expected a number within ±3.4028235e38",
        ),
        (
            T::Char,
            json!("ab"),
            r#"expected a string of length 1, got "ab""#,
        ),
        (
            shape(),
            json!("square"),
            r#"`value`: expected "no-shape" or {"unit-circle": …}, got "square""#,
        ),
        (
            shape(),
            json!({"unit-circle": -1}),
            "`value.unit-circle`: expected an integer from 0 to 255, got -1",
        ),
        (
            option(T::Bool),
            json!(1),
            "`value`: expected true or false or null, got 1",
        ),
        (
            T::Tuple(vec![T::U8, T::Bool]),
            json!([1]),
            "expected an array of length 2, got [1]",
        ),
    ] {
        let error = take(&ty, json).unwrap_err();
        assert_eq!(error.kind, ErrorKind::InvalidArguments);
        assert_contains(error, message);
    }
}

#[test]
fn arguments_are_checked_without_a_validator_too() {
    let refusal = |arguments| echo(&T::U8).arguments(arguments).unwrap_err();
    assert_contains(
        refusal(json!({})),
        "`value`: expected u8, but it is missing",
    );
    assert_contains(
        refusal(json!({"value": 1, "valeu": 1})),
        "the nearest known key is `value`",
    );
    assert_contains(
        refusal(json!({"value": "300"})),
        "expected an integer from 0 to 255",
    );
    assert_contains(refusal(json!([1])), "the arguments: expected an object");
}

#[test]
fn results_have_forms_of_their_own() {
    for (number, word) in [
        (f64::NAN, "NaN"),
        (f64::INFINITY, "Infinity"),
        (f64::NEG_INFINITY, "-Infinity"),
    ] {
        assert_eq!(
            returning(T::F64).output(Some(V::F64(number))),
            Ok(json!(word))
        );
    }
    assert_eq!(
        returning(list(T::U8)).output(Some(V::List(vec![V::U8(104), V::U8(105)]))),
        Ok(json!("aGk="))
    );
    assert_eq!(
        returning(list(T::U8)).output(Some(V::List(vec![]))),
        Ok(json!(""))
    );
    assert_eq!(
        Function {
            result: None,
            ..echo(&T::Bool)
        }
        .output(None),
        Ok(Value::Null)
    );
}

#[test]
fn an_err_result_fails_the_call() {
    let fail =
        |err, payload| returning(T::Result { ok: None, err }).output(Some(V::Result(Err(payload))));
    assert_eq!(
        fail(boxed(T::String), boxed(V::String("no file".into()))),
        Err(ToolError::failed("no file"))
    );
    let circle = V::Variant("unit-circle".into(), boxed(V::U8(2)));
    assert_eq!(
        fail(boxed(shape()), boxed(circle)),
        Err(ToolError::failed(r#"{"unit-circle":2}"#))
    );
    assert_eq!(
        fail(None, None),
        Err(ToolError::failed("the tool failed and gave no reason"))
    );

    let unit = returning(T::Result {
        ok: None,
        err: None,
    });
    assert_eq!(
        (unit.output(Some(V::Result(Ok(None)))), unit.output_schema()),
        (Ok(Value::Null), None)
    );
}

#[test]
fn a_result_of_the_wrong_type_is_an_error() {
    let error = returning(list(T::Bool))
        .output(Some(V::List(vec![V::U8(1)])))
        .unwrap_err();
    assert_eq!(error.kind, ErrorKind::Failed);
    assert_contains(error, "at `[0]`: expected a value of type bool");
    assert_contains(
        returning(T::Bool).output(None).unwrap_err(),
        "does not match its schema",
    );
}

#[test]
fn a_list_is_found_at_any_depth_of_the_result() {
    assert!(returning(option(T::Variant(vec![case("a", Some(list(T::U8)))]))).returns_list());
    assert!(
        !Function {
            result: Some(T::String),
            ..echo(&list(T::U8))
        }
        .returns_list()
    );
}
