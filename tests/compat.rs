//! Source code that was written for release 0.1, built against today's library and SDK.

#[rustfmt::skip]
#[allow(clippy::all, deprecated, reason = "the file is frozen, so it cannot follow new advice")]
#[path = "compat/embedder-0.1.rs"]
mod embedder;

use serde_json::json;

use crate::support::provider::{Provider, Reply, Wire};
use crate::support::{Project, Server, assert_contains, head};

#[tokio::test]
async fn the_frozen_embedder_runs() {
    let (project, model) = (
        Project::new(),
        Provider::start(Wire::Chat, [Reply::text("Hello.")]),
    );
    let setting = embedder::Setting {
        root: project.root.clone().into(),
        home: project.beside("toolcell-home").into(),
        compiler: Project::binary().into(),
        sampler: include_bytes!("compat/sampler-1.0.0.wasm").into(),
        model_url: model.url(),
    };
    embedder::main(setting).await.unwrap();
    assert_eq!(
        model.server.requests()[0].header("authorization"),
        Some("Bearer made-up")
    );
}

#[test]
fn the_frozen_plugin_gives_each_kind_of_result_and_error() {
    let project = Project::with("frozen", "");
    let pair = json!({"left": 1, "right": "é"});
    assert_eq!(project.call("same", json!({"pair": pair})).ok(), pair);
    let doubled = project.call(
        "double",
        json!({"distance": {"amount": 2, "unit": "meters"}}),
    );
    assert_eq!(doubled.ok(), json!({"amount": 4, "unit": "sea-miles"}));
    assert_eq!(project.call("values", json!({})).ok(), "a b c d%2Fe%20f");

    let picture = json!({"type": "image", "data": "ZG90", "mimeType": "image/png"});
    assert_eq!(
        project.call("picture", json!({})).json["content"],
        json!([picture])
    );
    let captioned = json!([{"type": "text", "text": "a dot"}, picture]);
    assert_eq!(
        project.call("caption", json!({})).json["content"],
        captioned
    );
    let reported = project.run(&["tool:call", "report", "--stream"]).success();
    assert_contains(&reported.stderr, &["halfway", "line 3", "line 4", "again"]);

    for (way, kind, message) in [
        ("bail", "failed", "bailed 1"),
        ("msg", "failed", "outer: inner"),
        ("none", "failed", "nothing there"),
        ("parse", "failed", "not a byte: invalid digit"),
        ("string", "failed", "a string"),
        ("other", "invalid-arguments", "no such way"),
    ] {
        assert_contains(
            &project.call("fail", json!({"way": way})).error(kind),
            &[message],
        );
    }
}

#[test]
fn the_frozen_plugin_uses_state_and_files() {
    let table = "state = true\nread = ['docs']\nwrite = ['out']\nenv = { LANG = 'C' }";
    let project = Project::with("frozen", table).trusted();
    project.write("docs/a", "a");
    project.mkdir("out");
    assert_eq!(
        [json!({}), json!({"amount": 2})].map(|amount| project.call("add", amount).ok()),
        [1, 3]
    );
    assert_eq!(project.call("count", json!({})).ok(), 3);

    project
        .call(
            "join",
            json!({"from": ["docs/a"], "last": "docs/a", "to": "out/b"}),
        )
        .ok();
    assert_eq!(project.read("out/b"), "aa");
    let reach = project
        .call("reaches", json!({"folder": "out", "repo": "a"}))
        .ok();
    assert_eq!(
        (&reach["root"], &reach["write"]),
        (&json!(project.root), &json!([project.path("out")]))
    );
    assert_eq!(reach["env"], json!(["LANG"]));
}

#[test]
fn the_frozen_plugin_sends_requests() {
    let server = Server::answering(|request, stream| match request.path() {
        "/missing" => head(stream, "404 Not Found", 0),
        _ => head(stream, "200 OK\r\nx-by: me", 3).and_then(|()| stream.write_all(b"[7]")),
    });
    let (url, ungranted) = (server.url("/a"), Server::start());
    let project = Project::with("frozen", &format!("http = ['{}']", server.url(""))).trusted();
    let seen = project.call("exchange", json!({"url": url})).ok();
    assert_eq!(
        seen,
        json!({"status": 200, "url": format!("{url}?q=1"), "by": "me", "json": [7]})
    );
    assert_eq!(
        server.request_lines(),
        ["PUT /a?q=1", "GET /a", "GET /a", "POST /a"]
    );
    let sent = server.requests();
    assert_eq!(
        (sent[0].header("x-key"), &*sent[0].body, &*sent[3].body),
        (Some("k"), "text", "[1]")
    );

    assert_eq!(
        project.call("get_all", json!({"urls": [url, url]})).ok(),
        json!(["[7]", "[7]"])
    );
    let why_not = |url: String| project.call("why_not", json!({"url": url})).ok();
    assert_eq!(why_not(server.url("/missing")), json!([false, false, 404]));
    assert_eq!(why_not(ungranted.url("/")), json!([true, false, null]));
}
