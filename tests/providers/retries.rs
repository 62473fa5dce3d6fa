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
