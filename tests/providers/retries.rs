use std::time::Duration;

use futures_util::StreamExt;
use serde_json::json;
use toolcell::agent::{Message, Model, ModelClient, Part, Role};

use super::*;
use crate::support::assert_contains;

fn refusal(status: u16) -> Reply {
    Reply::status(status, json!({"error": {"message": "Not now"}}))
}

fn brief_refusal(status: u16) -> Reply {
    refusal(status).header("retry-after-ms", "1")
}

#[test]
fn each_provider_gets_its_sdks_number_of_attempts() {
    for (wire, attempts) in Wire::ALL.into_iter().zip([3, 3, 3, 5]) {
        let refusals = |count| {
            [429, 529, 408, 503, 500]
                .into_iter()
                .take(count)
                .map(brief_refusal)
        };
        let provider = Provider::start(wire, refusals(attempts - 1).chain([Reply::text("Done.")]));
        let ran = run(&project(), &provider, &[]).success();
        assert_eq!(each(&ran, "notice", "message").len(), attempts - 1);
        assert!(
            provider
                .requests()
                .iter()
                .all(|request| *request == provider.requests()[0])
        );

        let provider = Provider::start(wire, refusals(attempts).chain([Reply::text("Done.")]));
        assert_contains(
            &error(run(&project(), &provider, &[])),
            &["Not now", &format!("after {attempts} attempts")],
        );
    }
}

#[test]
fn only_what_may_pass_is_retried_unless_the_server_says_otherwise() {
    let failed = |code| {
        Reply::events([json!({"type": "response.failed", "response": {"error": {"code": code}}})])
    };
    for (wire, reply, is_retried) in [
        (Wire::Chat, brief_refusal(409), true),
        (Wire::Gemini, brief_refusal(409), false),
        (Wire::Chat, brief_refusal(400), false),
        (
            Wire::Anthropic,
            brief_refusal(400).header("x-should-retry", "true"),
            true,
        ),
        (
            Wire::Anthropic,
            brief_refusal(500).header("x-should-retry", "false"),
            false,
        ),
        (Wire::Responses, failed("server_error"), true),
        (Wire::Responses, failed("invalid_prompt"), false),
        (
            Wire::Chat,
            Reply::events([json!({"error": {"code": 503, "message": "Busy"}})]),
            true,
        ),
    ] {
        let provider = then_answers(wire, reply);
        run(&project(), &provider, &[]).exits(i32::from(!is_retried));
        assert_eq!(provider.requests().len(), 1 + usize::from(is_retried));
    }
}

#[test]
fn a_wait_is_the_servers_unless_it_is_over_two_minutes() {
    let notice = |reply| {
        joined(
            &run(&project(), &then_answers(Wire::Chat, reply), &[]).success(),
            "notice",
            "message",
        )
    };
    assert_contains(
        &notice(refusal(429).header("retry-after", "0.2")),
        &["in 0.2 s"],
    );
    assert_contains(
        &notice(
            refusal(429)
                .header("retry-after", "9")
                .header("retry-after-ms", "100"),
        ),
        &["in 0.1 s"],
    );
    assert_contains(
        &notice(refusal(429).header("retry-after", "-1e999")),
        &["in 0."],
    );
    for wait in ["121", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        let provider = then_answers(Wire::Chat, refusal(429).header("retry-after", wait));
        assert_contains(
            &error(run(&project(), &provider, &[])),
            &["429", "asks for a wait of"],
        );
    }
}

#[tokio::test]
async fn a_stream_that_goes_quiet_is_given_up() {
    let provider = Provider::start(Wire::Chat, vec![Reply::text("Half").stalled(); 3]);
    let client = ModelClient::new("openai-chat/model")
        .unwrap()
        .base_url(&provider.url())
        .unwrap();
    let client = client.api_key("").idle_timeout(Duration::from_millis(300));
    let messages = [Message::new(Role::User, vec![Part::text("Go on.")])];
    let mut events: Vec<_> = client.stream(None, &messages, &[]).collect().await;
    assert_contains(
        &events.pop().unwrap().unwrap_err().to_string(),
        &["sent nothing for 300ms"],
    );
}

#[test]
fn a_stream_that_breaks_off_before_any_text_is_tried_again_and_runs_once() {
    for wire in Wire::ALL {
        let replies = [
            write().ended_early(),
            write().hung_up(),
            read("a.txt"),
            Reply::text("Done."),
        ];
        let project = project();
        let ran = run(&project, &Provider::start(wire, replies), &[]);
        assert_contains(
            &joined(&ran, "notice", "message"),
            &["broke off", "attempt 3 of"],
        );
        assert_eq!(outcomes(ran), ["ok"]);
        assert!(!project.exists("new.txt"));
    }
}

#[test]
fn a_reply_that_went_wrong_by_chance_is_tried_again_unless_it_was_shown_or_blocked() {
    let call =
        json!({"functionCall": {"name": "write_file", "args": {"path": "new.txt", "content": ""}}});
    let thought = json!({"text": "Hmm.", "thought": true});
    let ended = |part: &Value, reason: &str| {
        Reply::events([
            json!({"candidates": [{"content": {"parts": [part]}, "finishReason": reason}]}),
        ])
    };
    for (wire, reply, is_retried) in [
        (Wire::Gemini, ended(&call, "MALFORMED_FUNCTION_CALL"), true),
        (Wire::Gemini, ended(&call, "UNEXPECTED_TOOL_CALL"), true),
        (Wire::Gemini, ended(&json!({"text": ""}), "STOP"), true),
        (Wire::Gemini, ended(&thought, "STOP"), true),
        (Wire::Gemini, ended(&thought, "SAFETY"), false),
        (
            Wire::Gemini,
            ended(&json!({"text": "So"}), "MALFORMED_FUNCTION_CALL"),
            false,
        ),
        (
            Wire::Chat,
            chat([], "function_call_filter: MALFORMED_FUNCTION_CALL"),
            true,
        ),
        (Wire::Chat, chat([], "content_filter"), false),
    ] {
        let (project, provider) = (project(), then_answers(wire, reply));
        run(&project, &provider, &[]).exits(i32::from(!is_retried));
        assert_eq!(provider.requests().len(), 1 + usize::from(is_retried));
        assert!(!project.exists("new.txt"));
    }
    let provider = Provider::start(Wire::Chat, vec![chat([], "network_error"); 4]);
    assert_contains(&error(run(&project(), &provider, &[])), &["network_error"]);
    assert_eq!(provider.requests().len(), 3);
}

#[test]
fn a_wait_is_read_from_the_words_of_an_error_in_a_stream() {
    let ran = |words: &str| {
        let error =
            json!({"code": "rate_limit_exceeded", "message": format!("Limit reached. {words}")});
        let failed =
            Reply::events([json!({"type": "response.failed", "response": {"error": error}})]);
        run(&project(), &then_answers(Wire::Responses, failed), &[])
    };
    for (words, wait) in [
        ("Please try again in 1.898s. Visit the site.", "in 1.9 s"),
        ("Please try again in 28ms.", "in 0.0 s"),
        ("Retry after 1 second.", "in 1.0 s"),
        ("Try again in 18446744073709551615s1000000000ns", "in 0."),
    ] {
        assert_contains(&joined(&ran(words).success(), "notice", "message"), &[wait]);
    }
    for (words, wait) in [
        ("Try again in 135 seconds.", "2m 15s"),
        ("Try again in 6m0.5s.", "6m"),
    ] {
        assert_contains(
            &error(ran(words)),
            &[&format!("asks for a wait of {wait})")],
        );
    }
}
