//! Plugins that are written with the SDK.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, Server, assert_contains, fixture};

const FROZEN: &[u8] = include_bytes!("compat/sampler-1.0.0.wasm");

/// A project whose plugin has state, and can be replaced by another version at `notes.wasm`.
fn notes() -> Project {
    Project::with("notes", "pin = false\nstate = true").trusted()
}

fn client(servers: &[&Server]) -> Project {
    let rules: Vec<_> = servers.iter().map(|server| server.url("/")).collect();
    Project::with("client", &format!("http = {rules:?}")).trusted()
}

#[test]
fn hello_is_short_and_small_and_needs_no_grant() {
    assert!(
        include_str!("../plugins/examples/hello/src/lib.rs")
            .lines()
            .count()
            <= 10
    );
    let size = fs::metadata(fixture("hello")).unwrap().len();
    assert!(size <= 200_000, "{size} bytes");
    assert_eq!(
        Project::with("hello", "")
            .call("greet", json!({"name": "Zoë"}))
            .ok(),
        "Hello, Zoë!"
    );
}

#[test]
fn types_and_comments_describe_the_tools() {
    let tools = notes().serve(&[]).tools();
    let forecast = tools
        .iter()
        .find(|tool| tool["name"] == "get_forecast")
        .unwrap();
    assert_eq!(forecast["description"], "Look up today's forecast.");
    let input = &forecast["inputSchema"];
    assert_eq!(input["required"], json!(["city"]));
    assert_eq!(
        input["properties"]["city"],
        json!({"type": "string", "description": "The city's name in English."})
    );
    assert_contains(
        &input["properties"]["units"].to_string(),
        &["metric", "imperial", "Metric, unless given."],
    );
    assert_eq!(
        forecast["outputSchema"]["properties"]["high"]["description"],
        "The day's highest temperature."
    );
}

#[test]
fn errors_keep_their_kind_and_words() {
    let project = Project::with("sampler", "");
    let parse = |text: &str| project.call("parse", json!({"text": text}));
    assert_eq!(parse("7").ok(), 7);
    assert_contains(&parse("x").error("failed"), &["not a byte: invalid digit"]);
    assert_contains(
        &parse("0").error("invalid-arguments"),
        &["zero is not positive"],
    );
}

fn drawing() -> Value {
    json!([{"type": "text", "text": "a dot"}, {"type": "image", "data": "ZG90", "mimeType": "image/png"}])
}

#[test]
fn a_result_can_mix_text_and_images() {
    let project = Project::with("sampler", "");
    assert_eq!(project.call("draw", json!({})).json["content"], drawing());
    assert_eq!(
        project.serve(&[]).call("draw", json!({}))["content"],
        drawing()
    );
}

#[test]
fn path_parameters_reach_what_they_name() {
    let project = Project::with("sampler", "read = ['in']\nwrite = ['out']");
    for (path, text) in [
        ("in/a", "1"),
        ("in/é b", "2"),
        ("out/keep", ""),
        ("private", "3"),
    ] {
        project.write(path, text);
    }
    let join = |from| project.call("join", json!({"from": ["in/a", from], "to": "out/all"}));
    assert_eq!(join("in/é b").ok(), json!([project.path("out/all")]));
    join("private").denied("not-granted");
    assert_eq!(project.read("out/all"), "12");
}

#[test]
fn fields_last_from_one_successful_call_to_the_next() {
    let project = Project::with("sampler", "state = true").trusted();
    project.call("pin", json!({"value": 1})).ok();
    assert_contains(
        &project
            .call("pin", json!({"value": 2, "fail": true}))
            .error("failed"),
        &["failed after pinning"],
    );
    project.call("pin", json!({"value": 3})).ok();
    assert_eq!(
        project.call("show", json!({})).ok()["pinned"],
        json!([1, 3])
    );
}

#[test]
fn without_state_a_reader_sees_the_default_and_a_writer_is_denied() {
    let project = Project::with("sampler", "");
    project
        .call("pin", json!({"value": 1}))
        .denied("not-granted");
    assert_eq!(
        project.call("show", json!({})).ok(),
        json!({"pinned": [], "color": "yellow"})
    );
}

#[test]
fn an_added_field_takes_its_default_and_outlasts_a_downgrade() {
    let project = notes();
    project.call("pin_note", json!({"text": "milk"})).ok();
    project.install("sampler", "notes.wasm");
    assert_eq!(
        project.call("show", json!({})).ok(),
        json!({"pinned": ["milk"], "color": "yellow"})
    );
    project.call("paint", json!({"color": "red"})).ok();
    project.install("notes", "notes.wasm");
    project.call("pin_note", json!({"text": "tea"})).ok();
    project.install("sampler", "notes.wasm");
    assert_eq!(
        project.call("show", json!({})).ok(),
        json!({"pinned": ["milk", "tea"], "color": "red"})
    );
}

#[test]
fn state_that_does_not_decode_is_an_error_and_is_kept() {
    let project = notes();
    project.install("sampler", "notes.wasm");
    project.call("pin", json!({"value": 1})).ok();
    project.install("notes", "notes.wasm");
    let message = project
        .call("pin_note", json!({"text": "milk"}))
        .error("failed");
    assert_contains(
        &message,
        &["cannot read its stored state", "field `pinned`"],
    );
    project.install("sampler", "notes.wasm");
    assert_eq!(project.call("show", json!({})).ok()["pinned"], json!([1]));
}

#[test]
fn progress_and_logs_are_streamed() {
    let run = Project::with("sampler", "")
        .run(&["tool:call", "work", "--stream"])
        .success();
    assert_contains(&run.stderr, &["halfway there", "step 1 was slow"]);
    assert_eq!(run.stdout, "finished");
}

#[test]
fn requests_overlap() {
    // Past 30 futures, `join_all` polls only those that were woken.
    for count in [3, 40] {
        let server = Server::start();
        let urls = vec![server.url(&format!("/gather/{count}")); count];
        assert_eq!(
            client(&[&server])
                .call("get_all", json!({"urls": urls}))
                .ok(),
            json!(vec!["hello"; count])
        );
    }
}

#[test]
fn text_is_decoded_as_declared_or_is_an_error() {
    let get = |parameters: &str, body: &[u8]| {
        let site = Server::with_pages(&[(
            "/",
            &format!("200 OK\ncontent-type: text/plain{parameters}"),
            body,
        )]);
        let project = Project::with("client", &format!("http = ['{}']", site.url("/"))).trusted();
        project.call("get_all", json!({"urls": [site.url("/")]}))
    };
    for (parameters, body) in [
        ("", "café".as_bytes()),
        ("; charset=ISO-8859-1", b"caf\xe9"),
        (";a=b; Charset=\"macintosh\"", b"caf\x8e"),
        ("; charset=latin1", b"\xff\xfec\0a\0f\0\xe9\0"),
    ] {
        assert_eq!(get(parameters, body).ok(), json!(["café"]), "{parameters}");
    }
    for parameters in ["", "; charset=utf-8", "; charset=unheard-of"] {
        assert_contains(
            &get(parameters, b"caf\xe9").error("failed"),
            &["not valid UTF-8", "`bytes`"],
        );
    }
}

#[test]
fn large_bodies_go_both_ways() {
    let server = Server::start();
    let (project, url) = (client(&[&server]), server.url("/bytes/300000"));
    let whole = project
        .call("send", json!({"url": url, "upload": 1_000_000}))
        .ok();
    assert_eq!(whole["body"].as_str().unwrap().len(), 300_000);
    assert_eq!(server.requests()[0].body.len(), 1_000_000);
    assert_eq!(
        project.call("send", json!({"url": url, "limit": 3})).ok()["body"],
        "xxx"
    );
}

#[test]
fn each_redirect_is_checked_and_leaves_credentials_behind() {
    let (first, second) = (Server::start(), Server::start());
    let url = first.url(&format!("/redirect?to={}", second.url("/end")));
    let (following, narrow) = (json!({"url": url, "redirects": 1}), client(&[&first]));
    assert_eq!(narrow.call("send", json!({"url": url})).ok()["status"], 302);
    assert_contains(
        &narrow.call("send", following.clone()).error("denied"),
        &[&second.url("/end")],
    );
    assert_eq!(second.connections(), 0);

    let expected =
        json!({"status": 200, "url": second.url("/end"), "by": "loopback", "body": "hello"});
    assert_eq!(
        client(&[&first, &second]).call("send", following).ok(),
        expected
    );
    assert_eq!(first.requests()[0].header("x-key"), Some("k"));
    assert_eq!(second.requests()[0].header("x-key"), None);
}

#[test]
fn a_timeout_covers_the_headers_and_the_body() {
    let server = Server::start();
    let project = client(&[&server]);
    let send = |path, timeout| {
        project.call(
            "send",
            json!({"url": server.url(path), "timeout_ms": timeout}),
        )
    };
    for path in ["/silent", "/stall"] {
        assert_contains(&send(path, 300).error("failed"), &["timed out"]);
    }
    assert_eq!(send("/", 60_000).ok()["body"], "hello");
}

#[test]
fn a_plugin_built_for_the_first_contract_still_runs() {
    let project = Project::with("sampler", "pin = false\nstate = true\nwrite = ['out']").trusted();
    project.write("sampler.wasm", FROZEN);
    project.write("out/a", "1");
    assert_eq!(project.call("work", json!({})).ok(), "finished");
    assert_eq!(project.call("draw", json!({})).json["content"], drawing());
    project
        .call("parse", json!({"text": "0"}))
        .error("invalid-arguments");
    let written = project
        .call("join", json!({"from": ["out/a"], "to": "out/b"}))
        .ok();
    assert_eq!(
        (written, project.read("out/b")),
        (json!([project.path("out/b")]), "1".into())
    );
    project.call("pin", json!({"value": "old"})).ok();

    // Today's SDK reads what that one stored.
    project.install("sampler", "sampler.wasm");
    assert_eq!(
        project.call("show", json!({})).ok()["pinned"],
        json!(["old"])
    );
}

#[test]
fn a_tool_can_tell_a_denial_from_a_timeout() {
    let (granted, other) = (Server::start(), Server::start());
    let why_not = |url: String| {
        client(&[&granted])
            .call("why_not", json!({"url": url}))
            .ok()
    };
    assert_eq!(why_not(other.url("/")), json!([true, false]));
    assert_eq!(why_not(granted.url("/silent")), json!([false, true]));
}
