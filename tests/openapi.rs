//! `plugin:build` of an OpenAPI description, and the bounds on a URL that its tools declare.

mod external;

use serde_json::{Value, json};

use crate::support::{Project, Request, Server, assert_contains, head};

const TOKEN: &str = "canary-token-0123456789";

/// A server that answers by how the path ends, and otherwise with `{"ok":true}`.
fn service() -> Server {
    Server::answering(|request, stream| {
        let json = "content-type: application/json";
        let (status, body) = match request.path().rsplit('/').next().unwrap() {
            "missing" => (
                "404 Not Found".into(),
                format!("no such item{}", " x".repeat(9_000)),
            ),
            "moved" => ("302 Found\r\nlocation: /v1/admin".into(), String::new()),
            "wide" => (
                format!("200 OK\r\n{json}"),
                "[12345678901234567890123]".into(),
            ),
            "empty" => ("204 No Content".into(), String::new()),
            "long" => (
                format!("200 OK\r\n{json}"),
                Value::from_iter(0..20_000).to_string(),
            ),
            "paged" => (
                format!(
                    "200 OK\r\n{json}\r\nx-total-count: 7\r\nlink: </a?page=1>; rel=\"prev\", </a?ids=1,2&page=3>; rel=\"next\""
                ),
                "[9007199254740993]".into(),
            ),
            _ => (format!("200 OK\r\n{json}"), r#"{"ok": true}"#.into()),
        };
        head(stream, &status, body.len())?;
        stream.write_all(body.as_bytes())
    })
}

/// Builds `file` as the project's plugin, for the server at `url`. Gives what the build has printed as JSON.
fn build(project: &Project, file: &str, url: &str, flags: &[&str], secret: &str) -> Value {
    let command = [
        &[
            "plugin:build",
            file,
            "--out",
            "tools.wasm",
            "--json",
            "--server",
            url,
        ],
        flags,
    ]
    .concat();
    let built = project.run(&command).success().json();
    project.grant_tools(&format!(
        "http = ['{url}']\nsecrets.{secret}.from-env = 'API_TOKEN'"
    ));
    built
}

fn project() -> Project {
    Project::new()
        .with_private_cache()
        .trusted()
        .with_env("API_TOKEN", TOKEN)
}

/// The request that a call makes.
#[track_caller]
fn sent(project: &Project, server: &Server, tool: &str, arguments: Value) -> Request {
    assert_eq!(
        project.call(tool, arguments).ok(),
        json!({"status": 200, "body": {"ok": true}})
    );
    server.requests().pop().unwrap()
}

/// One build serves all the checks of what its tools send and give.
#[test]
fn each_operation_is_a_tool_that_sends_its_own_request() {
    let (project, server) = (project(), service());
    let description = include_str!("openapi/shop.yaml").replace("SERVER", &server.url(""));
    project.write(
        "shop.yaml",
        format!("\u{feff}{}", description.replace('\n', "\r\n")),
    );
    let built = build(&project, "shop.yaml", &server.url("/v1"), &[], "key");
    assert_contains(
        &built["left_out"].to_string(),
        &[
            "upload",
            "application/octet-stream",
            "elsewhere",
            "no reference is fetched",
        ],
    );
    assert_eq!(
        (
            built["tools"].as_array().unwrap().len(),
            server.connections()
        ),
        (11, 0)
    );

    check_parameters(&project, &server);
    check_bodies(&project, &server);
    check_answers(&project);
    check_only_a_delete_asks_once_exposed(&project);
    check_paths_are_exact(&project, &server);
    assert!(!project.audit_log().contains(TOKEN));
}

fn check_only_a_delete_asks_once_exposed(project: &Project) {
    project
        .call_with("get_item", json!({"id": "a"}), &["--exposed"])
        .ok();
    project
        .call_with("empty_bin", json!({}), &["--exposed"])
        .denied("flow");
    project.call("empty_bin", json!({})).ok();
}

fn check_parameters(project: &Project, server: &Server) {
    let get = sent(
        project,
        server,
        "get_item",
        json!({"id": "a b?#", "id_query": 7}),
    );
    assert_eq!(
        (&*get.line, get.header("x-key")),
        ("GET /v1/items/a%20b%3F%23?id=7", Some(TOKEN))
    );
    let arguments = json!({
        "tag": ["a&b", "é"], "ids": [1, "2,3"], "pipes": [1, 2], "filter": {"price": {"gt": 5}}, "where": {"a": 1}, "sale": "no",
        "X-Trace": [1, 2], "session": "a;b",
    });
    let search = sent(project, server, "search", arguments);
    assert_eq!(
        search.line,
        "GET /v1/search?tag=a%26b&tag=%C3%A9&ids=1,2%2C3&pipes=1%7C2&filter%5Bprice%5D%5Bgt%5D=5&where=%7B%22a%22%3A1%7D&sale=no"
    );
    assert_eq!(
        ["x-trace", "cookie", "x-key"].map(|name| search.header(name)),
        [Some("1,2"), Some("session=a%3Bb"), None]
    );
    project
        .call("search", json!({"X-Trace": ["a\r\nHost: b"]}))
        .error("invalid-arguments");
    let report = sent(
        project,
        server,
        "report",
        json!({"years": [2025, 2026], "number": "7", "format": "csv", "view": "all"}),
    );
    assert_eq!(report.line, "GET /v1/reports/2025,2026/7.csv/;view=all/");
    let file = sent(
        project,
        server,
        "file",
        json!({"branch": "fix/a", "rest": "docs/a b.md"}),
    );
    assert_eq!(file.line, "GET /v1/branches/fix%2Fa/files/docs/a%20b.md");
    let top = sent(project, server, "file", json!({"branch": "main"}));
    assert_eq!(top.line, "GET /v1/branches/main/files/");
}

fn check_bodies(project: &Project, server: &Server) {
    let item =
        json!({"name": null, "price": 0.5, "parts": [{"name": "a", "parts": [{"name": "b"}]}]});
    let put = sent(
        project,
        server,
        "put_item",
        json!({"id": "1", "body": item}),
    );
    assert_eq!(
        (put.header("content-type"), &put.body),
        (Some("application/json"), &item.to_string())
    );
    for wrong in [
        json!({"name": "a", "price": 0}),
        json!({"name": "a", "parts": [{"name": "b", "parts": [{}]}]}),
    ] {
        project
            .call("put_item", json!({"id": "1", "body": wrong}))
            .error("invalid-arguments");
    }
    sent(
        project,
        server,
        "post_items_all",
        json!({"body": {"name": "a"}}),
    );
    let form = sent(
        project,
        server,
        "charge",
        json!({"body": {"note": "a&b=c", "items": [{"price": 1}]}}),
    );
    assert_eq!(form.body, "note=a%26b%3Dc&items%5B0%5D%5Bprice%5D=1");
    let parts = sent(
        project,
        server,
        "comment",
        json!({"body": {"text": "hello"}}),
    );
    let boundary = parts
        .header("content-type")
        .unwrap()
        .split_once("boundary=")
        .unwrap()
        .1;
    assert_eq!(
        parts.body,
        format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"text\"\r\n\r\nhello\r\n--{boundary}--\r\n"
        )
    );
}

fn check_answers(project: &Project) {
    let get = |id| project.call("get_item", json!({"id": id}));
    let failure = get("missing").error("failed");
    assert!(
        failure.contains("status 404: no such item") && failure.len() < 2_500,
        "{failure}"
    );
    assert_contains(&get("moved").error("failed"), &["status 302", "/v1/admin"]);
    assert_eq!(get("wide").ok()["body"], "[12345678901234567890123]");
    assert_eq!(get("empty").ok(), json!({"status": 204}));
    assert_eq!(
        get("paged").ok(),
        json!({"status": 200, "next_page": "/a?ids=1,2&page=3", "total_count": 7, "body": [9007199254740993u64]})
    );

    let (mut arguments, mut whole) = (json!({"id": "long"}), String::new());
    for _ in 0..4 {
        let part = project.call("get_item", arguments.clone()).ok();
        whole += part["body"].as_str().unwrap();
        arguments["answer_part"] = part["note"].as_str().unwrap().split('"').nth(1).into();
    }
    let numbers: Vec<u32> = serde_json::from_str(&whole).unwrap();
    assert!(arguments["answer_part"].is_null() && numbers.into_iter().eq(0..20_000));
}

fn check_paths_are_exact(project: &Project, server: &Server) {
    let earlier = server.requests().len();
    for id in [
        "1/secrets",
        "all",
        "..",
        ".",
        "%2e%2e",
        "1%2Fsecrets",
        "a\\b",
        "..;",
    ] {
        project
            .call("get_item", json!({"id": id}))
            .error("invalid-arguments");
    }
    for (branch, rest) in [
        ("a/../..", "b"),
        ("a", "../../../admin"),
        ("a", "/admin"),
        ("a", "b//c"),
    ] {
        project
            .call("file", json!({"branch": branch, "rest": rest}))
            .error("invalid-arguments");
    }
    assert_eq!(
        project.call("get_item", json!({"id": ""})).json["ok"],
        false
    );
    assert_eq!(server.requests().len(), earlier);
    project.grant_tools(&format!("http = ['GET {}']", server.url("/v1")));
    let denial = project
        .call("put_item", json!({"id": "1", "body": {"name": "a"}}))
        .denied("not-granted");
    assert_eq!(
        denial["resource"],
        format!("PUT {}", server.url("/v1/items/1"))
    );
}

/// The probe asks for any URL that it is given, so only the host holds it to its table's rule.
#[test]
fn the_host_allows_nothing_below_an_exact_path() {
    let server = Server::start();
    let base = server.url("/api");
    let project = Project::with(
        "probe",
        &format!("http = ['{base}']\ntools.fetch.http = ['POST {base}/v{{body}}.json/{{$}}']"),
    )
    .trusted();
    let send = |method, path| {
        project.call(
            "fetch",
            json!({"method": method, "url": format!("{base}/{path}"), "body": "1"}),
        )
    };
    for path in ["v1.json", "v1.json/", "v1.json?a=/b"] {
        send("POST", path).ok();
    }
    for (method, path) in [
        ("POST", "v1.json/more"),
        ("POST", "v1.json//"),
        ("POST", "v2.json"),
        ("POST", ""),
        ("PUT", "v1.json"),
    ] {
        send(method, path).denied("narrowed");
    }
}

#[test]
fn only_an_exact_rule_that_only_reads_takes_no_segments() {
    let server = Server::start();
    let base = server.url("/api");
    for (method, end, is_allowed) in [
        ("GET", "/{$}", true),
        ("GET", "", false),
        ("DELETE", "/{$}", false),
    ] {
        let table =
            format!("http = ['{base}']\ntools.fetch.http = ['{method} {base}/{{body...}}{end}']");
        let project = Project::with("probe", &table).trusted();
        let outcome = project.call("fetch", json!({"method": method, "url": base, "body": ""}));
        assert_eq!(outcome.json["ok"], is_allowed, "{method} {end}");
    }
}

#[test]
fn swagger_2_and_openapi_3_1_build_too() {
    let server = service();
    let list = json!({"name": "tags", "in": "query", "type": "array", "items": {"type": "string"}});
    let field = json!({"name": "size", "in": "formData", "type": "integer", "required": true});
    let swagger = json!({
        "swagger": "2.0", "basePath": "/base", "securityDefinitions": {"key": {"type": "apiKey", "in": "query", "name": "key"}},
        "paths": {"/pets": {"post": {"parameters": [list, field]}}},
    });
    let project = project();
    project.write("API.JSON", swagger.to_string());
    build(&project, "API.JSON", &server.url(""), &[], "key");
    let request = sent(
        &project,
        &server,
        "post_pets",
        json!({"tags": ["a", "b"], "body": {"size": 3}}),
    );
    assert_eq!(
        (request.line, &*request.body),
        (format!("POST /base/pets?tags=a,b&key={TOKEN}"), "size=3")
    );

    let schema = json!({"type": ["integer", "null"], "exclusiveMinimum": 0});
    let newest = json!({"openapi": "3.1.0", "paths": {"/n": {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}}});
    project.write("api.json", newest.to_string());
    // With no scheme in the description, the operator's own secret is sent.
    let own = format!(
        "own = {{ send-to = '{}', header = 'X-Own', from-env = 'API_TOKEN' }}\n#",
        server.url("")
    );
    build(&project, "api.json", &server.url(""), &[], &own);
    let request = sent(&project, &server, "post_n", json!({"body": null}));
    assert_eq!(
        (&*request.body, request.header("x-own")),
        ("null", Some(TOKEN))
    );
    project
        .call("post_n", json!({"body": 0}))
        .error("invalid-arguments");
}

#[test]
fn a_description_that_cannot_be_built_says_why() {
    let project = Project::new();
    let bomb = String::from_iter(
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))),
    );
    let circle =
        "openapi: 3.0.0\nservers: [{url: 'https://a.example'}]\npaths: {/a: {$ref: '#/paths/~1a'}}";
    for (text, flags, why) in [
        ("name: not one", &[][..], "not a description in OpenAPI"),
        ("openapi: [3", &[], "not YAML"),
        (&format!("a0: &a0 x\n{bomb}"), &[], "not YAML"),
        ("swagger: 2.0\nbasePath: /api", &[], "--server URL"),
        (
            "swagger: 2.0",
            &["--server", "https://u:p@a.example"],
            "no user",
        ),
        (circle, &[], "in a circle"),
        (
            include_str!("openapi/shop.yaml"),
            &["--only", "get_itme"],
            "did you mean `get_item`",
        ),
    ] {
        project.write("api.yaml", text);
        assert_contains(
            &project
                .run(&[&["plugin:build", "api.yaml"], flags].concat())
                .refused(),
            &[why],
        );
        assert!(!project.exists("api.wasm"));
    }
}
