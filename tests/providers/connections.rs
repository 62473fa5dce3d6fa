//! URLs, keys, and what is said when a server refuses.

use serde_json::json;

use super::*;
use crate::support::{Server, assert_contains};

const KEY: &str = "key-of-the-test";
const NAMED: [&str; 2] = ["--api-key-env", "OPENAI_API_KEY"];

fn answers(wire: Wire) -> Provider {
    Provider::start(wire, [Reply::text("Done.")])
}

#[test]
fn a_base_url_may_be_written_in_any_usual_way() {
    let project = project();
    for (wire, name, base, target) in [
        (Wire::Chat, "org/name:7b", "", "/v1/chat/completions"),
        (Wire::Chat, "m", "/v1/", "/v1/chat/completions"),
        (
            Wire::Chat,
            "m",
            "/api/paas/v4",
            "/api/paas/v4/chat/completions",
        ),
        (
            Wire::Chat,
            "m",
            "/v1beta/openai/",
            "/v1beta/openai/chat/completions",
        ),
        (
            Wire::Chat,
            "m",
            "/my/chat/completions?api-version=1",
            "/my/chat/completions?api-version=1",
        ),
        (Wire::Responses, "m", "/", "/v1/responses"),
        (Wire::Anthropic, "m", "/v1", "/v1/messages"),
        (
            Wire::Anthropic,
            "m",
            "/v1/gateway/anthropic",
            "/v1/gateway/anthropic/v1/messages",
        ),
        (
            Wire::Gemini,
            "a?b",
            "",
            "/v1beta/models/a%3Fb:streamGenerateContent?alt=sse",
        ),
        (
            Wire::Gemini,
            "models/m",
            "/v1/",
            "/v1/models/m:streamGenerateContent?alt=sse",
        ),
    ] {
        let provider = answers(wire);
        run_at(
            &project,
            &format!("{}/{name}", wire.provider()),
            &(provider.url() + base),
            &[],
        )
        .success();
        let request = &provider.requests()[0];
        assert_eq!(provider.server.requests()[0].path(), target);
        assert!(wire == Wire::Gemini || request["model"] == name);
    }
}

#[test]
fn a_bad_model_or_base_url_is_refused_before_anything_is_sent() {
    let (project, provider) = (project(), answers(Wire::Chat));
    for model in ["claude", "openai/", "nobody/model"] {
        assert_contains(
            &run_at(&project, model, &provider.url(), &[]).refused(),
            &[model, "openai-chat/NAME"],
        );
    }
    let with = |start: &str| {
        run_at(
            &project,
            "openai-chat/m",
            &provider.url().replace("http://", start),
            &[],
        )
    };
    assert_contains(&with("").refused(), &["http://"]);
    assert_contains(&with("ftp://").refused(), &["http://"]);
    let refusal = with(&format!("http://me:{KEY}@")).refused();
    assert!(
        refusal.contains("--api-key-env") && !refusal.contains(KEY),
        "{refusal}"
    );
    assert!(provider.requests().is_empty());
}

#[test]
fn a_key_is_in_no_message() {
    let echo = |status| {
        Reply::status(
            status,
            json!({"error": {"message": format!("Bad key {KEY}\x1b[2J")}}),
        )
    };
    let provider = Provider::start(
        Wire::Chat,
        [echo(500).header("retry-after", "0"), echo(401), echo(401)],
    );
    let url = format!("{}?key={KEY}", provider.url());
    let ran = run_at(
        &project().with_env("OPENAI_API_KEY", KEY),
        "openai-chat/m",
        &url,
        &NAMED,
    );
    assert!(!format!("{ran:?}").contains(KEY), "{ran:?}");
    assert_contains(
        &error(ran),
        &[
            "401",
            "Bad key [key]\\u{1b}",
            "check the key in OPENAI_API_KEY",
        ],
    );
    assert_contains(
        &error(run(&project(), &provider, &[])),
        &["no key was sent", "--api-key-env"],
    );

    let refusal = run(
        &project().with_env("OPENAI_API_KEY", &format!("{KEY}\nx")),
        &provider,
        &NAMED,
    )
    .refused();
    assert!(
        refusal.contains("OPENAI_API_KEY") && !refusal.contains(KEY),
        "{refusal}"
    );
}

#[test]
fn neither_a_redirect_nor_a_proxy_takes_a_local_request_elsewhere() {
    let elsewhere = Server::start();
    let project = project()
        .with_env("OPENAI_API_KEY", KEY)
        .with_env("HTTP_PROXY", &elsewhere.url(""));
    let provider = then_answers(
        Wire::Anthropic,
        Reply::status(307, "").header("location", &elsewhere.url("/new")),
    );
    assert_contains(
        &error(run(&project, &provider, &NAMED)),
        &["307", "not followed", &elsewhere.url("/new")],
    );
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_refusal_names_its_cause_and_the_fix() {
    let says =
        |status, message: &str| Reply::status(status, json!({"error": {"message": message}}));
    let stream = |body: &str| Reply::status(200, body).header("content-type", "text/event-stream");
    let page = Reply::status(200, "<html>\n Welcome").header("content-type", "text/html");
    for (reply, parts) in [
        (
            says(404, "No such model"),
            &[
                "/v1/chat/completions answered 404",
                "No such model",
                "--base-url",
            ][..],
        ),
        (
            says(400, "This model's maximum context length is 8192"),
            &["8192", "too long", "`only`"],
        ),
        (
            says(500, "the request exceeds the available context size"),
            &["too long"],
        ),
        (
            says(400, "To use function tools, use /v1/responses"),
            &["openai/NAME"],
        ),
        (
            page,
            &["text/html, not a stream", "<html> Welcome", "--base-url"],
        ),
        (
            Reply::status(200, json!({"choices": []})),
            &["application/json, not a stream"],
        ),
        (stream("data: oops\n\n"), &["not JSON", "oops"]),
        (Reply::status(422, "x".repeat(1 << 20)), &["422", "x…"]),
    ] {
        let message = error(run(&project(), &then_answers(Wire::Chat, reply), &[]));
        assert_contains(&message, parts);
        assert!(message.len() < 1000, "{message}");
    }
}

#[test]
fn a_server_that_is_not_running_is_named() {
    // The port stays ours, and nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let message = error(run_at(&project(), "openai-chat/m", &url, &[]));
    assert_contains(
        &message,
        &[
            &format!("cannot reach {url}"),
            "refused",
            "after 3 attempts",
            "is running",
        ],
    );
}

#[test]
fn events_and_calls_are_bounded() {
    let padded = |bytes: usize| {
        chat(
            [json!({"content": "Done.", "padding": "x".repeat(bytes)})],
            "stop",
        )
    };
    let calls = (0..1001).map(|id| chat_call(Some(0), &id.to_string(), "read_file", "{}"));
    let provider = Provider::start(
        Wire::Chat,
        [
            padded(15 << 20),
            padded(17 << 20),
            chat(calls, "tool_calls"),
        ],
    );
    run(&project(), &provider, &[]).success();
    assert_contains(
        &error(run(&project(), &provider, &[])),
        &["more than 16 MiB"],
    );
    assert_contains(
        &error(run(&project(), &provider, &[])),
        &["more than 1000 calls"],
    );
}

#[test]
fn events_of_the_wrong_shape_are_no_answer_and_no_crash() {
    let odd = [json!(null), json!(7), json!([[]]), json!("x"), json!({"0": -1})].map(|odd| {
        let kinds =
            ["content_block_start", "content_block_delta", "message_delta", "response.output_item.done"];
        kinds.map(|kind| {
            json!({
                "type": kind, "index": odd, "content_block": odd, "delta": odd, "item": odd, "usage": odd,
                "choices": [{"delta": {"tool_calls": [odd]}}], "candidates": [{"content": {"parts": [odd]}}],
            })
        })
    });
    for wire in Wire::ALL {
        let provider = Provider::start(
            wire,
            vec![Reply::events(odd.concat().into_iter().chain([json!(7)])); 5],
        );
        assert_contains(&error(run(&project(), &provider, &[])), &["broke off"]);
    }
}

#[test]
fn anthropic_is_asked_to_cache_every_request() {
    let provider = then_answers(Wire::Anthropic, read("a.txt"));
    run(&project(), &provider, &[]).success();
    let markers: Vec<_> = provider
        .requests()
        .iter()
        .map(|it| it["cache_control"].clone())
        .collect();
    assert_eq!(markers, vec![json!({"type": "ephemeral"}); 2]);
}

#[test]
fn a_member_that_the_server_does_not_take_is_avoided_from_then_on() {
    let unsupported =
        json!({"message": "No.", "param": "max_tokens", "code": "unsupported_parameter"});
    let extra = json!({"message": "cache_control: Extra inputs are not permitted"});
    let flags = ["--max-tokens", "99"];
    for (wire, complaint, member, limit) in [
        (
            Wire::Chat,
            unsupported,
            "max_tokens",
            "max_completion_tokens",
        ),
        (Wire::Anthropic, extra, "cache_control", "max_tokens"),
    ] {
        let refusal = Reply::status(400, json!({"error": complaint}));
        let provider =
            Provider::start(wire, [refusal.clone(), read("a.txt"), Reply::text("Done.")]);
        run(&project(), &provider, &flags).success();
        let requests = provider.requests();
        let has_member: Vec<_> = requests.iter().map(|it| it.get(member).is_some()).collect();
        assert_eq!(has_member, [true, false, false]);
        assert_eq!(requests[2][limit], 99);

        let provider = Provider::start(wire, vec![refusal; 3]);
        assert_contains(&error(run(&project(), &provider, &flags)), &["400"]);
        assert_eq!(provider.requests().len(), 2);
    }
    let too_large = Reply::status(
        400,
        json!({"error": {"message": "max_tokens is too large"}}),
    );
    let provider = then_answers(Wire::Chat, too_large);
    assert_contains(&error(run(&project(), &provider, &flags)), &["too large"]);
}
