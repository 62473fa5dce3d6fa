//! What goes to each provider, and what is made of its replies.

use serde_json::json;

use super::*;
use crate::support::provider::signature;
use crate::support::{assert_contains, fixture};

/// Reads a picture and a text, and gives the history that held the results.
fn round_trip(wire: Wire) -> Value {
    let calls = Reply::text("Voyons… ")
        .reasoning("Both.")
        .and_call("read_file", json!({"path": "picture.png"}))
        .and_call("read_file", json!({"path": "a.txt"}));
    let provider = Provider::start(wire, [calls, Reply::text(NOTE)]);
    let ran = run(
        &project(),
        &provider,
        &["--system", "Be brief.", "--max-tokens", "4711"],
    )
    .success();
    assert_eq!(joined(&ran, "text", "text"), format!("Voyons… {NOTE}"));
    assert_eq!(
        [
            each(&ran, "usage", "input_tokens"),
            each(&ran, "usage", "output_tokens")
        ],
        [[30; 2], [7; 2]]
    );
    assert_eq!(outcomes(ran), ["ok", "ok"]);
    let body = provider.requests()[1].to_string();
    assert_contains(
        &body,
        &[
            "Be brief.",
            ":4711",
            "Both.",
            "Voyons… ",
            NOTE,
            "start_line",
        ],
    );
    provider.history()
}

#[test]
fn anthropic_takes_an_image_in_the_result() {
    let image = json!({"type": "base64", "media_type": "image/png", "data": PNG_IN_BASE64});
    assert_eq!(
        round_trip(Wire::Anthropic)[2]["content"][0]["content"],
        json!([{"type": "image", "source": image}])
    );
}

#[test]
fn chat_completions_takes_an_image_after_the_results() {
    let image = json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{PNG_IN_BASE64}")}});
    assert_eq!(
        round_trip(Wire::Chat)[5],
        json!({"role": "user", "content": [image]})
    );
}

#[test]
fn responses_takes_an_image_in_the_output_and_its_reasoning_encrypted() {
    let history = round_trip(Wire::Responses);
    assert_eq!(
        history[1]["encrypted_content"],
        signature(&history[1]["id"])
    );
    assert_eq!(history[2]["phase"], "commentary");
    assert_eq!(
        history[5]["output"][0]["image_url"],
        format!("data:image/png;base64,{PNG_IN_BASE64}")
    );
}

#[test]
fn gemini_takes_an_image_after_the_responses() {
    let image = json!({"inlineData": {"mimeType": "image/png", "data": PNG_IN_BASE64}});
    assert_eq!(round_trip(Wire::Gemini)[2]["parts"][2], image);
}

#[test]
fn geminis_signed_text_is_not_joined_to_its_neighbours() {
    let parts = json!([
        {"text": "A"}, {"text": "B", "thoughtSignature": "one"}, {"text": "C"}, {"text": "", "thoughtSignature": "two"},
    ]);
    let reply = Reply::events([
        json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}),
    ]);
    let (project, provider) = (project(), then_answers(Wire::Gemini, reply));
    for _ in 0..2 {
        run(&project, &provider, &["--session", "session.json"]).success();
    }
    assert_eq!(provider.history()[1]["parts"], parts);
}

#[test]
fn a_session_continues_on_each_other_provider_without_its_reasoning() {
    let (project, session) = (project(), ["--session", "session.json"]);
    let long_id = "x".repeat(70);
    let odd_ids = ["functions.read_file:0", &long_id]
        .map(|id| chat_call(None, id, "read_file", r#"{"path":"a.txt"}"#));
    let first = then_answers(Wire::Chat, chat(odd_ids, "tool_calls"));
    run(&project, &first, &session).success();
    assert_eq!(first.history()[2]["tool_call_id"], "functions.read_file:0");
    for (number, wire) in Wire::ALL.into_iter().cycle().take(8).enumerate() {
        let thought = |wire| format!("A thought of {wire:?}.");
        let provider = then_answers(wire, read("picture.png").reasoning(&thought(wire)));
        // A run that stops at its limit leaves results, which the next prompt has to follow.
        let turns = if number % 3 == 0 { "0" } else { "1" };
        let ran = run(
            &project,
            &provider,
            &[&session[..], &["--max-turns", turns]].concat(),
        );
        assert_eq!(
            each(&ran, "done", "stop"),
            [if turns == "0" {
                "max-turns"
            } else {
                "answered"
            }],
            "{ran:?}"
        );
        let history = provider.requests()[0].to_string();
        assert_contains(&history, &[NOTE]);
        for other in Wire::ALL {
            assert_eq!(
                history.contains(&thought(other)),
                other == wire && number >= 4,
                "{history}"
            );
        }
    }
}

#[test]
fn a_blank_reply_and_reused_ids_leave_a_history_that_is_taken() {
    let project = project();
    let call = || {
        chat(
            [
                json!({"content": "\n"}),
                chat_call(Some(0), "0", "read_file", "{}"),
            ],
            "tool_calls",
        )
    };
    let first = Provider::start(
        Wire::Chat,
        [call(), call(), Reply::text(" ").reasoning("Hmm.")],
    );
    assert_eq!(
        each(
            &run(&project, &first, &["--session", "session.json"]),
            "tool_end",
            "id"
        )
        .len(),
        2
    );
    for wire in Wire::ALL {
        run(
            &project,
            &Provider::start(wire, [Reply::text("Done.")]),
            &["--session", "session.json"],
        )
        .success();
    }
}

#[test]
fn the_schemas_of_every_kind_of_type_are_taken_and_so_is_having_no_tools() {
    for wire in Wire::ALL {
        let provider = then_answers(wire, Reply::text("Done."));
        run(&Project::new(), &provider, &["--plugin", &fixture("types")]).success();
        let project = Project::new();
        project.write("toolcell.toml", "version = 1");
        run(&project, &provider, &[]).success();
        let requests = provider.requests();
        assert!(requests[0]["tools"].is_array() && requests[1].get("tools").is_none());
    }
}

#[test]
fn a_reply_that_ran_out_of_tokens_runs_nothing() {
    for wire in Wire::ALL {
        let project = project();
        let provider =
            Provider::start(wire, [write().truncated(), Reply::text("Half").truncated()]);
        assert_eq!(
            each(&run(&project, &provider, &[]).exits(1), "done", "stop"),
            ["max-tokens"]
        );
        assert_contains(&provider.history().to_string(), &["token limit"]);
        assert!(!project.exists("new.txt"));
    }
}

#[test]
fn a_reply_that_the_provider_stopped_runs_nothing_and_says_why() {
    let arguments = json!({"path": "new.txt", "content": "new"});
    let text = arguments.to_string();
    let item =
        json!({"type": "function_call", "call_id": "one", "name": "write_file", "arguments": text});
    let response = json!({"incomplete_details": {"reason": "steered"}, "output": [item]});
    let content = json!({"parts": [{"functionCall": {"name": "write_file", "args": arguments}}]});
    let candidate = json!({"content": content, "finishReason": "PROHIBITED_CONTENT"});
    let unenforced = anthropic_call(
        json!({"name": "write_file"}),
        &[&text],
        "schema_enforcement_failed",
    );
    for (wire, reply, reason) in [
        (Wire::Anthropic, unenforced, "schema_enforcement_failed"),
        (
            Wire::Chat,
            chat(
                [chat_call(Some(0), "one", "write_file", &text)],
                "content_filter",
            ),
            "content_filter",
        ),
        (
            Wire::Responses,
            Reply::events([json!({"type": "response.incomplete", "response": response})]),
            "steered",
        ),
        (
            Wire::Gemini,
            Reply::events([json!({"candidates": [candidate]})]),
            "PROHIBITED_CONTENT",
        ),
        (
            Wire::Gemini,
            Reply::events([json!({"promptFeedback": {"blockReason": "SAFETY"}})]),
            "SAFETY",
        ),
    ] {
        let project = project();
        assert_contains(
            &error(run(&project, &then_answers(wire, reply), &[])),
            &[reason],
        );
        assert!(!project.exists("new.txt"));
    }
}

#[test]
fn a_stream_that_breaks_off_after_text_runs_nothing_and_the_session_goes_on() {
    for wire in Wire::ALL {
        let (project, session) = (project(), ["--session", "session.json"]);
        let provider = Provider::start(
            wire,
            [
                write().after("Writing.").ended_early(),
                write().after("Writing.").hung_up(),
                write(),
                Reply::text("Done."),
            ],
        );
        for _ in 0..2 {
            assert_contains(&error(run(&project, &provider, &session)), &["broke off"]);
            assert!(!project.exists("new.txt"));
        }
        run(&project, &provider, &session).success();
        assert_eq!(project.read("new.txt"), "new");
    }
}
