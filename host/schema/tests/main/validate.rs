//! Arguments and results against schemas of the kind that schemars writes.

use serde_json::{Value, json};
use toolcell_core::{ErrorKind, ToolError};
use toolcell_schema::validate::Validator;

use crate::assert_contains;

fn validator() -> Validator {
    let tagged = |kind: &str, size: &str| {
        json!({
            "type": "object",
            "properties": {"kind": {"type": "string", "const": kind}, "size": {"type": size}},
            "required": ["kind", "size"],
        })
    };
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "count": {"type": "integer", "format": "uint32", "minimum": 0},
            "dry_run": {"type": ["boolean", "null"]},
            "text": {"type": "string", "pattern": "^[^!]*$"},
            "either": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
            "anything": true,
            "tree": {"anyOf": [{"$ref": "#/$defs/Tree"}, {"type": "null"}]},
            "shape": {"oneOf": [tagged("circle", "number"), tagged("shirt", "string")]},
            "scores": {"type": "object", "additionalProperties": {"type": "number"}},
            "odd": {"not": {"multipleOf": 2}},
        },
        "additionalProperties": false,
        "$defs": {"Tree": {
            "type": "object",
            "properties": {"id": {"type": "integer"}, "children": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}},
            "required": ["id"],
            "additionalProperties": false,
        }},
    });
    Validator::new(&schema).unwrap()
}

#[test]
fn a_validator_can_be_shared() {
    let validator = validator();
    std::thread::scope(|scope| {
        drop(scope.spawn(|| assert_eq!(validator.arguments(Value::Null), Ok(json!({})))))
    });
}

#[test]
fn strings_are_converted_where_no_string_is_allowed() {
    for (sent, taken) in [
        (
            json!({"count": "10", "dry_run": "true"}),
            json!({"count": 10, "dry_run": true}),
        ),
        (json!({"dry_run": "null"}), json!({"dry_run": null})),
        (json!(r#"{"count": "1"}"#), json!({"count": 1})),
        (
            json!({"scores": {"a": "1.5"}}),
            json!({"scores": {"a": 1.5}}),
        ),
        (
            json!({"tree": r#"{"id": "1", "children": "[{\"id\": 2}]"}"#}),
            json!({"tree": {"id": 1, "children": [{"id": 2}]}}),
        ),
        (
            json!({"shape": {"kind": "circle", "size": "3"}}),
            json!({"shape": {"kind": "circle", "size": 3}}),
        ),
    ] {
        assert_eq!(validator().arguments(sent), Ok(taken));
    }
}

#[test]
fn strings_stay_where_they_are_allowed() {
    let with_count = |count: Value| json!({"count": count, "text": "10", "either": "10", "anything": "[1]", "shape": {"kind": "shirt", "size": "3"}});
    assert_eq!(
        validator().arguments(with_count(json!("1"))),
        Ok(with_count(json!(1)))
    );
}

#[test]
fn an_error_names_the_field_what_was_expected_and_what_came() {
    for (sent, message) in [
        (json!([]), "the arguments: expected an object, got []"),
        (
            json!({"count": "ten"}),
            r#"`count`: expected an integer 0 or more, got "ten""#,
        ),
        (
            json!({"count": -1}),
            "`count`: expected an integer 0 or more, got -1",
        ),
        (
            json!({"text": {"a": 1}}),
            r#"`text`: expected a string, got {"a":1}"#,
        ),
        (
            json!({"text": "no!"}),
            r#"`text`: "no!" does not match "^[^!]*$""#,
        ),
        (
            json!({"dryRun": true}),
            "`dryRun`: unknown key; the nearest known key is `dry_run`",
        ),
        (
            json!({"tree": 1}),
            r#"`tree`: expected {"id": …} or null, got 1"#,
        ),
        (
            json!({"tree": {"Id": 1}}),
            "`tree.Id`: unknown key; the nearest known key is `id`",
        ),
        (
            json!({"tree": {"id": 1, "children": [{}]}}),
            "`tree.children[0].id`: expected an integer, but it is missing",
        ),
        (
            json!({"shape": {"kind": "shirt", "size": 3}}),
            "`shape.size`: expected a string, got 3",
        ),
        (
            json!({"shape": {"kind": "cube"}}),
            r#"expected {"kind": "circle", "size": …} or {"kind": "shirt", "size": …}"#,
        ),
        (json!({"odd": 2}), "`odd`: "),
    ] {
        let error = validator().arguments(sent).unwrap_err();
        assert_eq!(error.kind, ErrorKind::InvalidArguments);
        assert_contains(error, message);
    }
}

#[test]
fn what_came_is_shown_short_and_on_one_line() {
    let noise = "\u{1b}\u{202e}\n".repeat(10_000);
    for sent in [
        json!({"count": noise}),
        json!({&noise: 1}),
        json!({"count": [noise]}),
    ] {
        let message = validator().arguments(sent).unwrap_err().message;
        assert!(
            message.len() < 500 && !message.contains(['\u{1b}', '\u{202e}', '\n']),
            "{message:?}"
        );
    }
}

#[test]
fn results_are_checked_and_never_converted() {
    assert_eq!(validator().output(&json!({"count": 1})), Ok(()));
    let message = r#"the tool's result does not match its schema at `count`: expected an integer 0 or more, got "1""#;
    assert_eq!(
        validator().output(&json!({"count": "1"})),
        Err(ToolError::failed(message))
    );
}

#[test]
fn the_end_of_a_large_value_is_reached() {
    let tree = |last: &str| {
        let children: Value = std::iter::repeat_n("1", 20_000)
            .chain([last])
            .map(|id| json!({"id": id}))
            .collect();
        json!({"tree": {"id": 0, "children": children}})
    };
    assert_eq!(
        validator().arguments(tree("2")).unwrap()["tree"]["children"][20_000],
        json!({"id": 2})
    );
    assert_contains(
        validator().arguments(tree("x")).unwrap_err(),
        "`tree.children[20000].id`",
    );
}
