//! Where llama.cpp and other servers depart from the API that they imitate.

use serde_json::json;

use super::*;

#[test]
fn a_messages_call_may_start_with_no_input_or_with_all_of_it() {
    for call in [
        anthropic_call(
            json!({"name": "read_file"}),
            &["{", "\"path\": ", "\"a.txt\"}"],
            "tool_use",
        ),
        anthropic_call(
            json!({"name": "read_file", "input": {"path": "a.txt"}}),
            &[],
            "tool_use",
        ),
    ] {
        let provider = then_answers(Wire::Anthropic, call);
        assert_eq!(outcomes(run(&project(), &provider, &[])), ["ok"]);
        assert_eq!(
            provider.history()[2]["content"][0]["content"][0]["text"],
            NOTE
        );
    }
}

/// It has no sequence numbers or indexes, and is always `completed`.
fn llama_response(item: Value, delta: Value, tokens: u32) -> Reply {
    let response =
        json!({"status": "completed", "output": [item], "usage": {"output_tokens": tokens}});
    Reply::events([
        json!({"type": "response.output_item.added", "item": {"type": item["type"], "status": "in_progress"}}),
        delta,
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ])
}

#[test]
fn a_responses_call_needs_no_index_id_or_done_arguments() {
    let arguments = r#"{"path":"a.txt"}"#;
    let item = json!({"type": "function_call", "call_id": "fc_1", "name": "read_file", "arguments": arguments});
    let delta = json!({"type": "response.function_call_arguments.delta", "item_id": "fc_1", "delta": arguments});
    let provider = then_answers(Wire::Responses, llama_response(item.clone(), delta, 9));
    assert_eq!(outcomes(run(&project(), &provider, &[])), ["ok"]);
    assert_eq!(provider.history()[1], item);
    assert_eq!(provider.requests()[1]["store"], false);
}

#[test]
fn a_completed_response_that_used_every_token_was_cut_off() {
    for (tokens, stop) in [(16, "max-tokens"), (15, "answered")] {
        let item =
            json!({"type": "message", "content": [{"type": "output_text", "text": "The word"}]});
        let delta = json!({"type": "response.output_text.delta", "delta": "The"});
        let provider = Provider::start(Wire::Responses, [llama_response(item, delta, tokens)]);
        let ran = run(&project(), &provider, &["--max-tokens", "16"]);
        assert_eq!(each(&ran, "done", "stop"), [stop]);
        assert_eq!(joined(&ran, "text", "text"), "The word");
    }
}

#[test]
fn chat_fragments_may_repeat_the_id_and_name_or_hold_an_object() {
    let repeated = ["{\"path\":", "\"a.txt\"}", ""]
        .map(|fragment| chat_call(Some(0), "one", "read_file", fragment));
    let object = json!({"tool_calls": [{"index": 1, "function": {"name": "read_file", "arguments": {"path": "b.txt"}}}]});
    let provider = then_answers(
        Wire::Chat,
        chat(repeated.into_iter().chain([object]), "tool_calls"),
    );
    assert_eq!(outcomes(run(&project(), &provider, &[])), ["ok", "ok"]);
}

#[test]
fn reasoning_goes_back_under_the_name_by_which_it_came() {
    let deltas = [
        json!({"reasoning": "Look."}),
        chat_call(Some(0), "one", "read_file", r#"{"path":"a.txt"}"#),
    ];
    let provider = then_answers(Wire::Chat, chat(deltas, "tool_calls"));
    run(&project(), &provider, &[]).success();
    let reply = &provider.history()[1];
    assert!(
        reply["reasoning"] == "Look." && reply.get("reasoning_content").is_none(),
        "{reply}"
    );
}
