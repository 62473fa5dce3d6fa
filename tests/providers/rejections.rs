//! The scripted server refuses what providers do, or the other tests would prove little.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

/// Takes a request that was accepted, with two calls and their results, and damages it in each way.
/// A damage is a JSON pointer, its new value (null removes it), and the reason to expect.
#[track_caller]
fn refuses(wire: Wire, model: &str, damages: &[(&str, Value, &str)]) -> (Provider, Value) {
    let calls = read("a.txt")
        .and_call("read_file", json!({"path": "b.txt"}))
        .reasoning("Both.");
    let provider = Provider::start(wire, [calls, Reply::text("Done."), Reply::text("Again.")]);
    run_as(&project(), &provider, model, &[]).success();
    let accepted = provider.requests()[1].clone();
    for (pointer, value, reason) in damages {
        let mut request = accepted.clone();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match (request.pointer_mut(parent).expect(pointer), value.is_null()) {
            (Value::Array(items), true) => drop(items.remove(key.parse().unwrap())),
            (Value::Array(items), false) => items.insert(key.parse().unwrap(), value.clone()),
            (object, true) => drop(object.as_object_mut().unwrap().remove(key).expect(pointer)),
            (object, false) => object[key] = value.clone(),
        }
        assert_contains(&provider.post(&request), &["HTTP/1.1 400", reason]);
    }
    assert_contains(&provider.post(&accepted), &["HTTP/1.1 200"]);
    (provider, accepted)
}

#[test]
fn anthropics_rules() {
    let text = json!({"type": "text", "text": "Hi."});
    let damages = [
        ("/messages/2/content/1", Value::Null, "unanswered"),
        ("/messages/2/content/0", text, "unanswered"),
        ("/messages/1/content/3", Value::Null, "orphan"),
        (
            "/messages/1/content/3/id",
            json!("toolu_1_0"),
            "duplicate id",
        ),
        ("/messages/1/content/3/id", json!("a.b:0"), "illegal id"),
        ("/messages/1/content/3/name", json!("a<b"), "illegal name"),
        (
            "/messages/1/content/3/input",
            json!("{"),
            "broken arguments",
        ),
        ("/messages/0/content/0/text", json!(" "), "empty content"),
        ("/messages/1/content/0", Value::Null, "thinking is missing"),
        ("/messages/1/content/0/thinking", json!("Both"), "altered"),
        ("/messages/1/content/1/data", json!("x"), "altered"),
        ("/messages/0/content/0/text", json!("Other."), "altered"),
        ("/system", json!("New."), "altered"),
        ("/tools/0", Value::Null, "altered"),
        ("/tools/0/input_schema/oneOf", json!([]), "root union"),
        ("/max_tokens", Value::Null, "max_tokens"),
    ];
    refuses(Wire::Anthropic, "thinking", &damages);
}

#[test]
fn the_rules_of_chat_completions() {
    let damages = [
        ("/messages/3", Value::Null, "unanswered"),
        (
            "/messages/3",
            json!({"role": "user", "content": "Hi."}),
            "unanswered",
        ),
        ("/messages/1", Value::Null, "orphan"),
        (
            "/messages/1/tool_calls/1/id",
            json!("call_1_0"),
            "duplicate id",
        ),
        (
            "/messages/1/tool_calls/1/id",
            json!("x".repeat(41)),
            "illegal id",
        ),
        (
            "/messages/1/tool_calls/0/function/name",
            json!("a<b"),
            "illegal name",
        ),
        (
            "/messages/1/tool_calls/0/function/arguments",
            json!("{\"a\":\"x"),
            "broken arguments",
        ),
        ("/messages/1/tool_calls", json!([]), "empty content"),
        (
            "/messages/1/reasoning_content",
            Value::Null,
            "reasoning_content",
        ),
        (
            "/messages/2/content",
            json!([{"type": "image_url"}]),
            "only text",
        ),
        ("/model", json!("gemini"), "signature"),
        ("/tools", json!([]), "tools is empty"),
        ("/tools/0/function/name", json!("a.b"), "illegal name"),
        (
            "/tools/0/function/parameters/anyOf",
            json!([]),
            "root union",
        ),
        (
            "/tools/0/function/parameters/properties/a",
            json!({"type": "array"}),
            "without items",
        ),
        (
            "/tools/0/function/parameters/properties/a",
            json!(true),
            "boolean schema",
        ),
    ];
    refuses(Wire::Chat, "deepseek", &damages);
}

#[test]
fn the_rules_of_responses() {
    let damages = [
        ("/input/5", Value::Null, "unanswered"),
        ("/input/3", Value::Null, "orphan"),
        ("/input/3/call_id", json!("call_1_0"), "duplicate id"),
        ("/input/3/arguments", json!("{"), "broken arguments"),
        (
            "/input/1/encrypted_content",
            json!("partial"),
            "neither stored nor whole",
        ),
        (
            "/input/2",
            json!({"type": "message", "role": "user"}),
            "the item that followed",
        ),
        ("/input/0/content/0/type", json!("text"), "unknown block"),
        ("/tools/0/strict", Value::Null, "strict"),
    ];
    refuses(Wire::Responses, "model", &damages);
}

#[test]
fn geminis_rules() {
    let property = "/tools/0/functionDeclarations/0/parameters/properties/a";
    let damages = [
        ("/contents/2/parts/1", Value::Null, "unanswered"),
        ("/contents/1/parts/2", Value::Null, "orphan"),
        (
            "/contents/1/parts/1/thoughtSignature",
            Value::Null,
            "signature",
        ),
        (
            "/contents/1/parts/1/thoughtSignature",
            json!("forged"),
            "signature",
        ),
        ("/contents/0/parts", json!([]), "empty content"),
        (property, json!({"$ref": "#"}), "unknown keyword"),
        (
            property,
            json!({"type": ["string", "null"]}),
            "list of types",
        ),
        (property, json!({"type": "array"}), "without items"),
    ];
    let (provider, mut split) = refuses(Wire::Gemini, "model", &damages);
    for at in [1, 2] {
        let mut second = split["contents"][at].clone();
        second["parts"] = json!([split["contents"][at]["parts"].as_array_mut().unwrap().pop()]);
        split["contents"].as_array_mut().unwrap().push(second);
    }
    assert_contains(&provider.post(&split), &["HTTP/1.1 400", "signature"]);
}
