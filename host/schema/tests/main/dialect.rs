use serde_json::{Value, json};
use toolcell_core::Tool;
use toolcell_schema::dialect::Dialect;

use crate::assert_contains;

fn tool(schema: Value) -> Tool {
    Tool::new("t", "A tool.", schema)
}

fn taking(value: Value) -> Tool {
    tool(json!({"type": "object", "properties": {"v": value}, "required": ["v"]}))
}

#[track_caller]
fn plain(tool: Tool) -> Value {
    Dialect::OpenAi.adapt(&[tool]).unwrap().tools[0]["function"]["parameters"].clone()
}

/// Why a tool is withheld. Its neighbour never is.
#[track_caller]
fn withheld(dialect: Dialect, tool: Tool) -> Option<String> {
    let mut adapted = dialect
        .adapt(&[tool, Tool::new("other", "", json!({}))])
        .unwrap();
    assert_eq!(adapted.tools.len() + adapted.withheld.len(), 2);
    adapted
        .withheld
        .pop()
        .inspect(|one| assert_ne!(one.name, "other"))
        .map(|one| one.reason)
}

#[test]
fn each_dialect_has_its_envelope() {
    let schema =
        json!({"type": "object", "properties": {"v": {"type": "string"}}, "required": ["v"]});
    let sent =
        |dialect: Dialect| Value::from(dialect.adapt(&[tool(schema.clone())]).unwrap().tools);
    let function = json!({"name": "t", "description": "A tool.", "parameters": schema});
    assert_eq!(sent(Dialect::Mcp)[0]["inputSchema"], schema);
    assert_eq!(
        sent(Dialect::Anthropic),
        json!([{"name": "t", "description": "A tool.", "input_schema": schema}])
    );
    assert_eq!(
        sent(Dialect::OpenAi),
        json!([{"type": "function", "function": function}])
    );
    assert_eq!(
        sent(Dialect::OpenAiResponses),
        json!([{"type": "function", "name": "t", "description": "A tool.", "parameters": schema, "strict": false}])
    );
    assert_eq!(
        sent(Dialect::Gemini),
        json!([{"functionDeclarations": [function]}])
    );
    assert!(Dialect::Gemini.adapt(&[]).unwrap().tools.is_empty());
    let bare = Dialect::Gemini
        .adapt(&[tool(json!({"type": "object"}))])
        .unwrap();
    assert_eq!(
        bare.tools[0]["functionDeclarations"][0].get("parameters"),
        None
    );
}

#[test]
fn an_optional_documented_enum_becomes_a_plain_one() {
    let schema = plain(tool(json!({
        "type": "object",
        "properties": {"mode": {"description": "How.", "anyOf": [{"$ref": "#/$defs/Mode"}, {"type": "null"}]}},
        "$defs": {"Mode": {"oneOf": [{"enum": ["a", "b"]}, {"const": "c", "description": "The third."}]}},
    })));
    let mode = json!({"type": "string", "enum": ["a", "b", "c"], "description": "How.\n\"c\": The third."});
    assert_eq!(
        schema,
        json!({"type": "object", "properties": {"mode": mode}})
    );
}

#[test]
fn a_dropped_constraint_stays_in_words() {
    let bounded =
        || taking(json!({"type": "integer", "format": "uint8", "maximum": 9, "default": 3}));
    assert_eq!(
        plain(bounded())["properties"]["v"],
        json!({"type": "integer", "maximum": 9, "description": "Default: 3."})
    );
    assert_eq!(
        Dialect::AnthropicStrict.adapt(&[bounded()]).unwrap().tools[0]["input_schema"]["properties"]
            ["v"],
        json!({"type": "integer", "description": "At most 9. Default: 3."})
    );
}

#[test]
fn a_union_at_the_root_becomes_one_object() {
    let branch = |tag: &str, key: &str| json!({"properties": {"op": {"const": tag}, key: {"type": "string"}}, "required": ["op", key]});
    let schema = plain(tool(
        json!({"type": "object", "oneOf": [branch("get", "id"), branch("put", "text")]}),
    ));
    assert_eq!(schema["required"], json!(["op"]));
    assert_eq!(schema["properties"]["op"]["enum"], json!(["get", "put"]));
    assert_contains(
        schema["description"].as_str().unwrap(),
        r#"{op: "put", text}"#,
    );
}

#[test]
fn a_recursive_type_goes_on_as_json_text() {
    let tree = tool(
        json!({"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}}),
    );
    assert_contains(
        &plain(tree.clone())["properties"]["kids"]["items"]["description"],
        "kids",
    );
    let restored = Dialect::Gemini.restore(&tree, json!({"kids": [r#"{"kids": [{}]}"#]}));
    assert_eq!(restored, json!({"kids": [{"kids": [{}]}]}));
}

#[test]
fn null_means_absent_unless_it_overrides_a_default() {
    let nullable = |default: Value| json!({"type": ["integer", "null"], "default": default});
    let tool = tool(
        json!({"properties": {"a": {"type": "string"}, "b": nullable(json!(null)), "c": nullable(json!(5))}}),
    );
    assert_eq!(
        Dialect::OpenAiStrict.restore(&tool, json!({"a": null, "b": null, "c": null})),
        json!({"c": null})
    );
}

#[test]
fn odd_keys_get_distinct_names() {
    let text = json!({"type": "string"});
    let tool = tool(json!({"properties": {"a b": text, "a_b": text, "1é": text}}));
    let restored = Dialect::Gemini.restore(&tool, json!({"a_b_2": "x", "a_b": "y", "_1_": "z"}));
    assert_eq!(restored, json!({"a b": "x", "a_b": "y", "1é": "z"}));
}

#[test]
fn what_would_lose_a_part_is_left_for_validation() {
    let map = taking(json!({"type": "object", "additionalProperties": {"type": "integer"}}));
    let entries = |second: &str| json!([{"key": "a", "value": 1}, {"key": second, "value": 2}]);
    let restore =
        |value: Value| Dialect::OpenAiStrict.restore(&map, json!({"v": value}))["v"].clone();
    assert_eq!(restore(entries("a")), entries("a"));
    assert_eq!(restore(entries("b")), json!({"a": 1, "b": 2}));
    assert_eq!(
        restore(entries("b").to_string().into()),
        json!({"a": 1, "b": 2})
    );
}

#[test]
fn what_cannot_be_expressed_is_withheld() {
    let reason = |tool| withheld(Dialect::OpenAiStrict, tool);
    assert_contains(
        reason(tool(json!({"type": "string"}))).unwrap(),
        "no object",
    );
    assert_contains(
        reason(taking(json!({"$ref": "#/missing"}))).unwrap(),
        "$ref",
    );
    assert_contains(reason(Tool::new("a.b", "", json!({}))).unwrap(), "name");
    let nested = |levels| {
        taking((1..levels).fold(
            json!({"type": "string"}),
            |inner, _| json!({"items": inner}),
        ))
    };
    assert_eq!(reason(nested(10)), None);
    assert_contains(reason(nested(11)).unwrap(), "11 levels");
    assert_eq!(withheld(Dialect::OpenAi, nested(11)), None);
}

#[test]
fn a_schema_that_multiplies_is_withheld() {
    let repeated = |times| {
        let uses: Value = (0..times)
            .map(|index| (format!("p{index}"), json!({"$ref": "#/$defs/Big"})))
            .collect();
        tool(json!({"properties": uses, "$defs": {"Big": {"description": "x".repeat(100_000)}}}))
    };
    assert_eq!(withheld(Dialect::OpenAi, repeated(5)), None);
    assert_contains(withheld(Dialect::OpenAi, repeated(2000)).unwrap(), "1 MiB");
    let crossed =
        |unions| taking(json!({"allOf": vec![json!({"anyOf": [{}, {}, {}, {}]}); unions]}));
    assert_eq!(withheld(Dialect::OpenAi, crossed(3)), None);
    assert_contains(withheld(Dialect::OpenAi, crossed(25)).unwrap(), "1 MiB");
}

#[test]
fn a_request_past_a_limit_names_only() {
    let optional = json!({"properties": {"a": {"type": "string"}, "b": {"type": "string"}}});
    let union = taking(json!({"type": ["string", "null"]})).input_schema;
    for (dialect, schema, most) in [
        (Dialect::OpenAi, json!({}), 128),
        (Dialect::Gemini, json!({}), 512),
        (Dialect::AnthropicStrict, json!({}), 20),
        (Dialect::AnthropicStrict, optional, 12),
        (Dialect::AnthropicStrict, union, 16),
    ] {
        let tools: Vec<_> = (0..=most)
            .map(|index| Tool::new(format!("t{index}"), "", schema.clone()))
            .collect();
        assert_contains(dialect.adapt(&tools).unwrap_err(), "`only");
        assert!(dialect.adapt(&tools[..most]).is_ok());
    }
}
