//! A reply, as each provider streams it. Every one costs 30 tokens in, of which 20 are read from
//! the cache, and 7 out.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Reply, Wire, list};

/// The events with its content, and those that end it.
type Events = (Vec<Value>, Vec<Value>);

/// It depends on nothing but what is signed, so any server can check it.
pub fn signature(signed: &Value) -> String {
    hex::encode(Sha256::digest(signed.to_string()))
}

/// Anthropic binds thinking to all that came before it.
pub fn thinking_signature(request: &Value, earlier: &[Value], thinking: &str) -> String {
    signature(&json!([
        request["system"],
        request["tools"],
        earlier,
        thinking
    ]))
}

pub fn events(reply: &Reply, wire: Wire, request: &Value) -> Events {
    let turn = list(&request[wire.history()]).len();
    match wire {
        Wire::Anthropic => anthropic(reply, turn, request),
        Wire::Chat => chat(reply, turn),
        Wire::Responses => responses(reply, turn, request),
        Wire::Gemini => gemini(reply),
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

fn reason(reply: &Reply, [answered, called, truncated]: [&'static str; 3]) -> &'static str {
    match (reply.is_truncated, reply.calls.is_empty()) {
        (true, _) => truncated,
        (false, true) => answered,
        (false, false) => called,
    }
}

fn anthropic(reply: &Reply, turn: usize, request: &Value) -> Events {
    let deltas = |kind: &str, key: &str, text: &str| {
        halves(text)
            .map(|half| json!({"type": kind, key: half}))
            .to_vec()
    };
    let mut blocks = Vec::new();
    if let Some(thinking) = &reply.reasoning {
        let signed = thinking_signature(request, list(&request["messages"]), thinking);
        let pieces = [
            deltas("thinking_delta", "thinking", thinking),
            deltas("signature_delta", "signature", &signed),
        ];
        blocks.push((
            json!({"type": "thinking", "thinking": "", "signature": ""}),
            pieces.concat(),
        ));
        blocks.push((
            json!({"type": "redacted_thinking", "data": signature(&"redacted".into())}),
            vec![],
        ));
    }
    blocks.push((
        json!({"type": "text", "text": ""}),
        deltas("text_delta", "text", &reply.text),
    ));
    for (number, (name, arguments)) in reply.calls.iter().enumerate() {
        let start = json!({"type": "tool_use", "id": format!("toolu_{turn}_{number}"), "name": name, "input": {}});
        blocks.push((
            start,
            deltas("input_json_delta", "partial_json", &arguments.to_string()),
        ));
    }
    let usage = json!({"input_tokens": 6, "cache_creation_input_tokens": 4, "cache_read_input_tokens": 20, "output_tokens": 1});
    let mut events = vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (start, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": reason(reply, ["end_turn", "tool_use", "max_tokens"])});
    let end = json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 7}});
    (events, vec![end, json!({"type": "message_stop"})])
}

fn chat(reply: &Reply, turn: usize) -> Events {
    let mut deltas = vec![json!({"role": "assistant", "content": null})];
    let reasoning = reply
        .reasoning
        .iter()
        .flat_map(|reasoning| halves(reasoning));
    deltas.extend(reasoning.map(|half| json!({"reasoning_content": half})));
    if reply.is_piecemeal {
        deltas.extend(
            reply
                .text
                .chars()
                .map(|character| json!({"content": character})),
        );
    } else {
        deltas.extend(halves(&reply.text).map(|half| json!({"content": half})));
    }
    let turn = if reply.is_piecemeal { 0 } else { turn };
    // The fragments of parallel calls take turns.
    for half in 0..2 {
        for (index, (name, arguments)) in reply.calls.iter().enumerate() {
            let mut call = json!({"index": index, "function": {"arguments": halves(&arguments.to_string())[half]}});
            if half == 0 {
                call["id"] = format!("call_{turn}_{index}").into();
                call["function"]["name"] = name.as_str().into();
            }
            deltas.push(json!({"tool_calls": [call]}));
        }
    }
    let end = json!({"choices": [{"delta": {}, "finish_reason": reason(reply, ["stop", "tool_calls", "length"])}]});
    (
        deltas
            .iter()
            .map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}]}))
            .collect(),
        vec![
            end,
            json!({"choices": [], "usage": {"prompt_tokens": 30, "prompt_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 4}, "completion_tokens": 7}}),
        ],
    )
}

fn responses(reply: &Reply, turn: usize, request: &Value) -> Events {
    let mut items = Vec::new();
    if let Some(summary) = &reply.reasoning {
        let summary = [json!({"type": "summary_text", "text": summary})];
        let mut item = json!({"type": "reasoning", "id": format!("rs_{turn}"), "summary": summary});
        if list(&request["include"]).contains(&"reasoning.encrypted_content".into()) {
            item["encrypted_content"] = signature(&item["id"]).into();
        }
        items.push(item);
    }
    if !reply.text.is_empty() {
        let phase = if reply.calls.is_empty() {
            "final_answer"
        } else {
            "commentary"
        };
        let content = [json!({"type": "output_text", "text": reply.text})];
        items.push(
            json!({"type": "message", "role": "assistant", "phase": phase, "content": content}),
        );
    }
    for (number, (name, arguments)) in reply.calls.iter().enumerate() {
        let (id, arguments) = (format!("call_{turn}_{number}"), arguments.to_string());
        items.push(
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
        );
    }
    let mut events = vec![json!({"type": "response.created", "response": {"error": null}})];
    for item in &items {
        let begun = json!({"type": item["type"], "id": item["id"], "encrypted_content": "partial"});
        events.push(json!({"type": "response.output_item.added", "item": begun}));
        if item["type"] == "message" {
            events.extend(
                halves(&reply.text)
                    .map(|half| json!({"type": "response.output_text.delta", "delta": half})),
            );
        }
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    let status = reason(reply, ["completed", "completed", "incomplete"]);
    let response = json!({
        "status": status,
        "incomplete_details": reply.is_truncated.then(|| json!({"reason": "max_output_tokens"})),
        "output": items,
        "usage": {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 4}, "output_tokens": 7},
    });
    (
        events,
        vec![json!({"type": format!("response.{status}"), "response": response})],
    )
}

fn gemini(reply: &Reply) -> Events {
    let mut parts = Vec::from_iter(
        reply
            .reasoning
            .iter()
            .map(|text| json!({"text": text, "thought": true})),
    );
    parts.extend(halves(&reply.text).map(|half| json!({"text": half})));
    for (number, (name, arguments)) in reply.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": name, "args": arguments}});
        if number == 0 {
            part["thoughtSignature"] = signature(arguments).into();
        }
        parts.push(part);
    }
    if reply.calls.is_empty() {
        parts.push(json!({"text": "", "thoughtSignature": signature(&Value::Null)}));
    }
    let end = json!({
        "candidates": [{"finishReason": reason(reply, ["STOP", "STOP", "MAX_TOKENS"])}],
        "usageMetadata": {"promptTokenCount": 30, "cachedContentTokenCount": 20, "candidatesTokenCount": 4, "thoughtsTokenCount": 3},
    });
    let chunk =
        |part: &Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    (parts.iter().map(chunk).collect(), vec![end])
}
