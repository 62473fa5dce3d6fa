//! Schemas as MCP clients get them.

use serde_json::{Value, json};
use toolcell_core::Tool;
use toolcell_schema::mcp::{input_schema, output_schema, structured, tool};
use toolcell_schema::validate::Validator;

use crate::assert_contains;

#[test]
fn a_tool_carries_its_schemas_and_annotations() {
    let mut count = Tool::new("count", "Counts.", json!({"type": "object"}));
    count.output_schema = Some(json!({"type": "integer", "format": "uint32"}));
    count.read_only = true;
    let expected = json!({
        "name": "count",
        "description": "Counts.",
        "inputSchema": {"type": "object", "properties": {}},
        "outputSchema": {
            "type": "object",
            "properties": {"result": {"type": "integer"}},
            "required": ["result"],
            "additionalProperties": false,
        },
        "annotations": {"readOnlyHint": true, "destructiveHint": false, "openWorldHint": true},
    });
    assert_eq!(tool(&count), expected);
}

#[test]
fn odd_keywords_are_made_plain_and_data_is_left_alone() {
    let odd = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "any": true,
            "count": {"type": "integer", "format": "uint32", "x-mcp-header": "Count"},
            "list": {"type": "array"},
            "pair": {"type": "array", "prefixItems": [true, {"oneOf": [true]}], "items": false},
            "format": {"type": "string", "format": "uri", "default": {"$schema": true}},
        },
    });
    let plain = json!({
        "type": "object",
        "properties": {
            "any": {},
            "count": {"type": "integer"},
            "list": {"type": "array", "items": {}},
            "pair": {
                "type": "array",
                "items": {
                    "description": "The first 2 items match the entries of `anyOf`, in order.",
                    "anyOf": [{}, {"anyOf": [{}]}],
                },
                "maxItems": 2,
            },
            "format": {"type": "string", "format": "uri", "default": {"$schema": true}},
        },
    });
    assert_eq!(Value::from(input_schema(&odd)), plain);
}

#[test]
fn an_input_schema_is_always_a_flat_object() {
    for odd in [
        json!(true),
        json!(7),
        json!({"type": "null"}),
        json!({"$ref": "#"}),
        json!({"required": 1, "properties": []}),
    ] {
        assert_eq!(
            Value::from(input_schema(&odd)),
            json!({"type": "object", "properties": {}})
        );
    }
    let union = json!({
        "allOf": [{"properties": {"id": {"type": "string"}}, "required": ["id"]}],
        "oneOf": [{"properties": {"op": {"const": "get"}}, "required": ["op"]}, {"properties": {"op": {"const": "put"}}}],
    });
    let flat = json!({
        "type": "object",
        "properties": {"id": {"type": "string"}, "op": {"anyOf": [{"const": "get"}, {"const": "put"}]}},
        "required": ["id"],
    });
    assert_eq!(Value::from(input_schema(&union)), flat);
}

#[test]
fn a_string_result_is_plain_text() {
    for schema in [
        json!({"type": "string"}),
        json!({"$ref": "#/$defs/a", "$defs": {"a": {"enum": ["x"]}}}),
    ] {
        assert_eq!(
            (
                output_schema(Some(&schema)),
                structured(Some(&schema), json!("x"))
            ),
            (None, Err(json!("x")))
        );
    }
}

#[test]
fn the_schema_decides_whether_a_result_is_wrapped() {
    let lists = json!({
        "type": "array",
        "items": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/Leaf"}]},
        "$defs": {"Leaf": {"type": "integer"}},
    });
    for (schema, value, content, stray) in [
        (
            json!({"type": "object", "required": ["a"]}),
            json!({"a": 1}),
            json!({"a": 1}),
            json!({}),
        ),
        (
            json!({"type": ["object", "null"]}),
            json!({}),
            json!({"result": {}}),
            json!({"result": 1}),
        ),
        (
            json!({"type": ["string", "null"]}),
            json!("x"),
            json!({"result": "x"}),
            json!({"result": 1}),
        ),
        (json!(true), json!(null), json!({"result": null}), json!({})),
        (
            lists,
            json!([1, [2]]),
            json!({"result": [1, [2]]}),
            json!({"result": [["2"]]}),
        ),
    ] {
        let sent = Validator::new(&output_schema(Some(&schema)).unwrap().into()).unwrap();
        assert_eq!(structured(Some(&schema), value).as_ref(), Ok(&content));
        assert_eq!(sent.output(&content), Ok(()));
        assert_contains(
            sent.output(&stray).unwrap_err(),
            "does not match its schema",
        );
    }
}

#[test]
fn with_no_schema_the_value_decides() {
    assert_eq!(output_schema(None), None);
    assert_eq!(structured(None, json!({"a": 1})), Ok(json!({"a": 1})));
    assert_eq!(structured(None, json!([1])), Ok(json!({"result": [1]})));
    assert_eq!(
        (structured(None, json!("x")), structured(None, Value::Null)),
        (Err(json!("x")), Err(Value::Null))
    );
}

#[test]
fn an_output_schema_leaves_out_what_clients_enforce_differently() {
    let schema = json!({
        "type": "object",
        "properties": {"a": {"type": "string", "pattern": "(?i)a", "format": "email"}},
        "patternProperties": {"^x": true},
        "additionalProperties": false,
    });
    let sent = output_schema(Some(&schema)).unwrap();
    assert_eq!(
        Value::from(sent),
        json!({"type": "object", "properties": {"a": {"type": "string"}}})
    );
}

#[test]
fn an_output_schema_allows_the_digits_of_any_large_integer_that_it_allowed() {
    for schema in [
        json!({"type": "integer"}),
        json!({"type": "number", "minimum": 0}),
        json!({"type": ["integer", "null"], "format": "uint64", "description": "An id."}),
        json!({"enum": [1, u64::MAX]}),
        json!({"allOf": [{"$ref": "#/$defs/Id"}, {"type": "integer"}], "$defs": {"Id": {"const": u64::MAX}}}),
    ] {
        let sent = Validator::new(&output_schema(Some(&schema)).unwrap().into()).unwrap();
        let content = structured(Some(&schema), json!(u64::MAX)).unwrap();
        assert_eq!(content, json!({"result": "18446744073709551615"}));
        assert_eq!(sent.output(&content), Ok(()), "{schema}");
        assert_contains(
            sent.output(&json!({"result": "many"})).unwrap_err(),
            "does not match its schema at `result`",
        );
    }
}
