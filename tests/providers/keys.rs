//! A key goes only to the server that it was given for.

use super::*;
use crate::support::{Server, assert_contains};

const KEY: &str = "key-of-the-test";

/// Each API with a usual variable for its key, and one for its base URL.
const VARIABLES: [(Wire, &str, &str); 6] = [
    (Wire::Anthropic, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    (Wire::Chat, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    (Wire::Chat, "OPENAI_API_KEY", "OPENAI_API_BASE"),
    (Wire::Responses, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    (Wire::Gemini, "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    (Wire::Gemini, "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
];

fn answers_twice(wire: Wire) -> Provider {
    then_answers(wire, Reply::text("Done."))
}

/// The key that each request had in its API's header.
fn keys(provider: &Provider) -> Vec<Option<String>> {
    let (header, prefix) = match provider.wire {
        Wire::Anthropic => ("x-api-key", ""),
        Wire::Chat | Wire::Responses => ("authorization", "Bearer "),
        Wire::Gemini => ("x-goog-api-key", ""),
    };
    let requests = provider.server.requests();
    requests
        .iter()
        .map(|request| Some(request.header(header)?.strip_prefix(prefix).unwrap().into()))
        .collect()
}

/// Runs with no `--base-url`. A request for a hosted service would end at a proxy here, and fail the test.
fn run_with_no_flag(project: &Project, wire: Wire) -> Run {
    let (proxy, model) = (Server::start(), format!("{}/model", wire.provider()));
    let mut command = project.command(&["agent:run", "Go on.", "--json", "--model", &model]);
    let run = project.finish(command.env("HTTPS_PROXY", proxy.url("")));
    assert_eq!(proxy.connections(), 0);
    run
}

#[test]
fn another_server_gets_only_a_key_that_is_named_for_it() {
    for (wire, usual, _) in VARIABLES {
        let provider = answers_twice(wire);
        let project = project()
            .with_env(usual, "the-providers-key")
            .with_env("MINE", &format!(" {KEY}\r\n"));
        run(&project, &provider, &[]).success();
        run(&project, &provider, &["--api-key-env", "MINE"]).success();
        assert_eq!(keys(&provider), [None, Some(KEY.into())], "{usual}");
    }
}

#[test]
fn a_gateway_in_the_environment_gets_the_usual_key_and_nobody_else_does() {
    for (wire, usual, base) in VARIABLES {
        let (gateway, other) = (answers_twice(wire), answers_twice(wire));
        let project = project()
            .with_env(usual, KEY)
            .with_env(base, &gateway.url());
        run_with_no_flag(&project, wire).success();
        run(&project, &gateway, &[]).success();
        run(&project, &other, &[]).success();
        assert_eq!(
            (keys(&gateway), keys(&other)),
            (vec![Some(KEY.into()); 2], vec![None]),
            "{base}"
        );
    }
}

#[test]
fn a_malformed_gateway_is_refused_and_not_passed_by() {
    for (wire, usual, base) in VARIABLES {
        let project = project().with_env(usual, KEY).with_env(base, "gateway");
        assert_contains(
            &run_with_no_flag(&project, wire).refused(),
            &[base, "not an http:// or https:// URL"],
        );
    }
}

#[test]
fn a_key_that_was_held_back_or_is_missing_is_explained() {
    let provider = Provider::start(Wire::Chat, vec![Reply::status(401, "who?"); 2]);
    let with_key = project().with_env("OPENAI_API_KEY", KEY);
    let message = error(run(&with_key, &provider, &[]));
    assert_contains(
        &message,
        &[
            "no key was sent",
            "OPENAI_API_KEY goes only to https://",
            "--api-key-env",
        ],
    );
    let gateway = project().with_env("OPENAI_BASE_URL", &provider.url());
    assert_contains(
        &error(run_with_no_flag(&gateway, Wire::Chat)),
        &["no key was sent; set the key in OPENAI_API_KEY"],
    );

    let refusal = run(&with_key, &provider, &["--api-key-env", KEY]).refused();
    assert!(
        refusal.contains("--api-key-env") && refusal.contains("not set") && !refusal.contains(KEY),
        "{refusal}"
    );
    assert_eq!(keys(&provider), [None, None]);
}
