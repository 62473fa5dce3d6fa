//! Schemas and values that would cost too much.

use serde_json::{Map, Value, json};
use toolcell_core::json::MAX_DEPTH;
use toolcell_schema::validate::{MAX_PATTERNS, MAX_REFERENCE_CHAIN, MAX_SCHEMA_BYTES, Validator};

use crate::assert_contains;

#[track_caller]
fn assert_bound(allowed: Value, refused: Value, message: &str) {
    Validator::new(&allowed).unwrap();
    assert_contains(Validator::new(&refused).unwrap_err(), message);
}

fn nest(levels: usize, core: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..levels).fold(core, |inner, _| wrap(inner))
}

/// Definitions that each refer to the next through `link`.
fn chain(length: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let reference = |index: usize| json!({"$ref": format!("#/$defs/d{index}")});
    let mut definitions: Map<_, _> = (0..length)
        .map(|index| (format!("d{index}"), link(reference(index + 1))))
        .collect();
    definitions.insert(format!("d{length}"), last);
    json!({"$ref": "#/$defs/d0", "$defs": definitions})
}

#[test]
fn a_schema_stays_within_itself() {
    let referring = |to: &str| json!({"$ref": to, "$defs": {"a b": true, "own": {"items": true}, "other": {"$id": "other", "items": true}}});
    for outside in [
        "https://example.invalid/a.json",
        "a.json",
        "#anchor",
        "#/$defs/b",
        "#/$defs/other/items",
    ] {
        assert_bound(
            referring("#/$defs/a%20b"),
            referring(outside),
            "does not point into the schema",
        );
    }
    assert_bound(
        json!({"$id": "urn:a"}),
        json!({"items": {"$id": "urn:a"}}),
        "$id",
    );
    assert_bound(
        json!({"properties": {"$dynamicRef": true}}),
        json!({"$dynamicRef": "#a"}),
        "$dynamicRef",
    );
}

#[test]
fn a_schema_may_recur_only_through_parts_of_the_value() {
    assert_bound(
        json!({"items": {"$ref": "#"}}),
        json!({"anyOf": [{"$ref": "#"}]}),
        "loop",
    );
    let aliases = |length| chain(length, |next| next, json!(true));
    assert_bound(
        aliases(MAX_REFERENCE_CHAIN - 1),
        aliases(MAX_REFERENCE_CHAIN),
        "limit of 12 in a row",
    );
}

#[test]
fn a_schema_is_bounded_with_its_references_written_out() {
    let doubling = |length| {
        chain(
            length,
            |next| json!({"properties": {"a": next, "b": next}}),
            json!(true),
        )
    };
    assert_bound(doubling(10), doubling(30), "limit of 20000 subschemas");
    let lists = |length| chain(length, |next| json!({"items": next}), json!(true));
    assert_bound(lists(31), lists(2000), "limit of 64 levels");
    let deep = |levels| nest(levels, json!(true), |inner| json!({"items": inner}));
    assert_bound(deep(MAX_DEPTH), deep(MAX_DEPTH + 1), "limit of 64 levels");
    let long = |bytes| json!({"title": "a".repeat(bytes)});
    assert_bound(
        long(MAX_SCHEMA_BYTES - 20),
        long(MAX_SCHEMA_BYTES),
        "limit of 256 KiB",
    );
}

#[test]
fn a_schema_must_be_well_formed_with_cheap_patterns() {
    assert_bound(json!(true), json!("string"), "an object or a boolean");
    assert_bound(
        json!({"type": "string"}),
        json!({"type": "text"}),
        "not valid at `#/type`",
    );
    assert_bound(
        json!({"pattern": "^(a+)+$"}),
        json!({"pattern": r"(a+)\1"}),
        "not valid",
    );
    assert_bound(
        json!({"pattern": "(a{10}){10}"}),
        json!({"pattern": "(a{1000}){1000}"}),
        "not valid",
    );
    let patterns = |count| json!({"anyOf": (0..count).map(|index| json!({"pattern": format!("{index}")})).collect::<Value>()});
    assert_bound(
        patterns(MAX_PATTERNS),
        patterns(MAX_PATTERNS + 1),
        "limit of 64 patterns",
    );
}

/// Trying each branch afresh at each level would take 2^60 steps.
#[test]
fn branches_that_recur_are_not_tried_without_end() {
    let branch =
        |title: &str| json!({"title": title, "type": "object", "properties": {"a": {"$ref": "#"}}});
    let value = |core| nest(60, core, |inner| json!({"a": inner}));
    for schema in [
        json!({"anyOf": [branch("x"), branch("y")]}),
        json!({"allOf": [branch("x"), branch("y")]}),
        json!({"if": branch("x"), "then": branch("y"), "else": branch("z")}),
        json!({"anyOf": [branch("x"), branch("y")], "unevaluatedProperties": false}),
    ] {
        let validator = Validator::new(&schema).unwrap();
        assert_eq!(validator.output(&value(json!({}))), Ok(()));
        let error = validator.arguments(value(json!("1"))).unwrap_err();
        assert_eq!(error.kind, toolcell_core::ErrorKind::InvalidArguments);
        assert_contains(error, ": expected ");
    }
}

#[test]
fn values_nest_only_so_deep_even_inside_strings() {
    let list = json!({"type": "array", "items": {"$ref": "#"}});
    let validator = Validator::new(&nest(
        MAX_REFERENCE_CHAIN - 1,
        list,
        |inner| json!({"anyOf": [inner]}),
    ))
    .unwrap();
    let lists = |levels, core| nest(levels, core, |inner| json!([inner]));
    let (deepest, too_deep) = (lists(MAX_DEPTH - 1, json!([])), lists(MAX_DEPTH, json!([])));
    assert_eq!(
        validator.arguments(deepest.to_string().into()).as_ref(),
        Ok(&deepest)
    );
    assert_eq!(validator.output(&deepest), Ok(()));
    assert_contains(
        validator.arguments(lists(MAX_DEPTH, json!(1))).unwrap_err(),
        "expected an array, got 1",
    );
    assert_contains(
        validator
            .arguments(json!([deepest.to_string()]))
            .unwrap_err(),
        "expected an array",
    );
    assert_contains(
        validator.output(&too_deep).unwrap_err(),
        "limit of 64 levels",
    );
    assert_contains(
        validator.arguments(too_deep).unwrap_err(),
        "limit of 64 levels",
    );
}
