//! Secrets are added by the host, and never reach a guest.

mod masks;

use serde_json::json;

use crate::support::{Project, Server, assert_contains};

const VALUE: &str = "canary/7f3a+9c1e";

fn table(server: &Server, others: &[&Server], secret: &str) -> String {
    let rules: Vec<_> = others
        .iter()
        .chain([&server])
        .map(|server| server.url(""))
        .collect();
    format!(
        "http = {rules:?}\n[plugins.probe.secrets.token]\nsend-to = '{}'\n{secret}",
        server.url("")
    )
}

const BEARER: &str = "from-env = 'TOKEN'\nheader = 'Authorization'\nformat = 'Bearer {}'";

fn project(table: &str) -> Project {
    Project::with("probe", table)
        .trusted()
        .with_env("TOKEN", VALUE)
}

#[test]
fn the_host_sets_a_header_or_a_parameter_over_the_guests() {
    let server = Server::start();
    let own = json!([
        ["authorization", "mine"],
        ["authorization", "too"],
        ["range", "bytes=0-1"]
    ]);
    project(&table(&server, &[], BEARER))
        .call("fetch", json!({"url": server.url("/"), "headers": own}))
        .ok();
    project(&table(&server, &[], "from-env = 'TOKEN'\nquery = 'key'"))
        .guest_fetch(&server.url("/?%6bey=mine&a=b%20c"))
        .ok();
    let requests = server.requests();
    assert_eq!(
        requests[0].header("authorization"),
        Some(&*format!("Bearer {VALUE}"))
    );
    assert_eq!(
        (
            requests[0].header("range"),
            requests[0].header("accept-encoding")
        ),
        (None, Some("identity"))
    );
    assert_eq!(requests[1].line, "GET /?a=b%20c&key=canary%2F7f3a%2B9c1e");
}

#[test]
fn a_secret_goes_nowhere_else() {
    let (server, other) = (Server::start(), Server::start());
    let neighbour = format!(
        "[plugins.other]\nsource = 'probe.wasm'\nprefix = 'other'\nhttp = ['{}']",
        server.url("")
    );
    let project = project(&table(
        &server,
        &[&other],
        &format!("{BEARER}\nplaceholder-env = 'API'\n{neighbour}"),
    ));
    let dummy = "toolcell-placeholder";
    assert_eq!(
        project.call("env_vars", json!({})).ok(),
        json!([["API", dummy]])
    );
    project.guest_fetch(&other.url("/")).ok();
    project
        .call("other_fetch", json!({"url": server.url("/")}))
        .ok();
    assert!(!format!("{:?}{:?}", server.requests(), other.requests()).contains("canary"));
    let url = server.url(&format!("/?{dummy}"));
    project
        .call(
            "fetch",
            json!({"url": url, "method": "POST", "headers": [["x-a", dummy]], "body": dummy}),
        )
        .ok();
    assert_eq!(
        format!("{:?}", server.requests()).matches("canary").count(),
        1
    );

    let cleartext =
        format!("[plugins.probe.secrets.token]\nsend-to = 'http://example.com'\n{BEARER}");
    assert_contains(
        &self::project(&cleartext).run(&["tool:list"]).refused(),
        &["in the clear"],
    );
}

#[test]
fn send_to_grants_nothing() {
    let server = Server::start();
    let project = project(&format!(
        "[plugins.probe.secrets.token]\nsend-to = '{}'\n{BEARER}",
        server.url("")
    ));
    let denial = project.guest_fetch(&server.url("/")).denied("not-granted");
    assert_eq!(server.connections(), 0);
    project.run_fix(&denial);
    project.guest_fetch(&server.url("/")).ok();
}

#[test]
fn a_redirect_carries_no_secret() {
    let (server, other) = (Server::start(), Server::start());
    let url = server.url(&format!("/redirect?to={}", other.url("/")));
    project(&table(&server, &[&other], BEARER))
        .call("fetch_following", json!({"url": url}))
        .ok();
    assert!(server.requests()[0].header("authorization").is_some());
    assert_eq!(other.requests()[0].header("authorization"), None);
}

#[test]
fn an_echo_is_masked_or_refused() {
    let (server, other) = (Server::start(), Server::start());
    for secret in [BEARER, "from-env = 'TOKEN'\nquery = 'key'"] {
        let project = project(&table(&server, &[&other], secret));
        let response = project.guest_fetch(&server.url("/echo")).ok();
        for part in ["headers", "body"].map(|part| response[part].to_string()) {
            assert!(
                part.contains(&"*".repeat(VALUE.len())) && !part.contains("7f3a"),
                "{part}"
            );
        }
        project
            .guest_fetch(&server.url("/gzip"))
            .denied("protected");
        project.guest_fetch(&other.url("/gzip")).ok();
    }
}

#[test]
fn the_guest_itself_never_sees_an_echo() {
    let (server, other) = (Server::start(), Server::start());
    let url = server.url(&format!("/redirect?to={}", other.url(&format!("/{VALUE}"))));
    project(&table(&server, &[&other], BEARER))
        .call("fetch_following", json!({"url": url}))
        .ok();
    assert_eq!(
        other.request_lines(),
        [format!("GET /{}", "*".repeat(VALUE.len()))]
    );
}

#[test]
fn no_result_log_or_record_holds_the_value() {
    let server = Server::start();
    let project = project(&format!(
        "read = ['.']\n{}\n[audit]\narguments = true",
        table(&server, &[], BEARER)
    ));
    project.write("notes.txt", format!("{VALUE} sk-live-0123456789abcdef"));
    assert_eq!(
        project.guest_read("notes.txt").ok(),
        format!("{} sk-live-0123456789abcdef", "*".repeat(VALUE.len()))
    );
    for (tool, arguments) in [
        ("panic_with", json!({"message": VALUE})),
        ("print_lines", json!({"line": VALUE, "times": 1})),
        ("write_file", json!({"path": VALUE, "text": ""})),
        (
            "fetch",
            json!({"url": server.url(&format!("/{VALUE}?{VALUE}"))}),
        ),
    ] {
        let outcome = project.call(tool, arguments);
        assert!(
            !format!("{}{}", outcome.json, outcome.stderr).contains("7f3a"),
            "{tool}"
        );
    }
    assert!(project.audit_log().contains("print_lines") && !project.audit_log().contains("7f3a"));
}

#[test]
fn an_unset_secret_is_an_error_before_anything_is_sent() {
    let (server, other) = (Server::start(), Server::start());
    let table = table(&server, &[&other], BEARER);
    for (project, why) in [
        (Project::with("probe", &table).trusted(), "TOKEN is not set"),
        (project(&table).with_env("TOKEN", ""), "TOKEN is empty"),
        (project(&table).with_env("TOKEN", "a\r\nx-b: c"), "one line"),
    ] {
        let denial = project.guest_fetch(&server.url("/")).denied("not-granted");
        assert_contains(denial["resource"].as_str().unwrap(), &[why]);
        project.guest_fetch(&other.url("/")).ok();
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_secrets_file_is_read_as_editors_save_it_and_closed_to_guests() {
    let server = Server::start();
    let project = project(&format!(
        "write = ['.']\n{}",
        table(&server, &[], "from-file = 'keys/token'\nheader = 'X-Key'")
    ));
    project.write("keys/token", format!("\u{feff}{VALUE}\r\n"));
    project.write("keys/other", "open");
    project.guest_fetch(&server.url("/")).ok();
    assert_eq!(server.requests()[0].header("x-key"), Some(VALUE));
    project.guest_read("keys/token").denied("protected");
    project.guest_rename("keys", "moved").denied("protected");
    project.guest_read("keys/other").ok();
}

#[test]
fn what_was_copied_along_with_a_token_is_named_and_nothing_is_sent() {
    let server = Server::start();
    let project = project(&table(
        &server,
        &[],
        &BEARER.replace("from-env = 'TOKEN'", "from-file = 'token'"),
    ));
    for (text, cause) in [
        ("Bearer 4711", "`Bearer` before the value"),
        ("bearer 4711", "`Bearer` before the value"),
        ("\"4711\"", "quotes"),
        ("'4711',", "quotes"),
        ("<4711>", "brackets"),
        ("Authorization: Bearer 4711", "the header's name"),
        ("API_TOKEN=4711", "a variable's name"),
        ("export token=4711", "a variable's name"),
        ("4711 # production", "several words"),
        ("4711\u{200b}", "an invisible character"),
    ] {
        project.write("token", text);
        let denial = project.guest_fetch(&server.url("/")).denied("not-granted");
        let (_, words) = denial["resource"]
            .as_str()
            .unwrap()
            .split_once(" holds ")
            .unwrap();
        assert!(
            words.contains(cause) && !words.contains("4711"),
            "{text}: {words}"
        );
    }
    assert_eq!(server.connections(), 0);
    for token in ["Bearer4711", "QUJD4711==", "47\"11", "a=4711"] {
        project.write("token", token);
        project.guest_fetch(&server.url("/")).ok();
        assert_eq!(
            server.requests().pop().unwrap().header("authorization"),
            Some(&*format!("Bearer {token}"))
        );
    }
}

#[test]
fn a_secret_waits_for_approval_and_again_when_it_is_pointed_elsewhere() {
    let server = Server::start();
    let project = Project::with("probe", &table(&server, &[], BEARER))
        .with_env("TOKEN", VALUE)
        .with_env("AWS", "other");
    let shown = project.run(&["policy:trust", "--yes"]).success().stderr;
    assert_contains(
        &shown,
        &[
            "secret token: the variable TOKEN",
            &server.url(""),
            "Authorization",
        ],
    );
    project.guest_fetch(&server.url("/")).ok();
    project.write(
        "toolcell.toml",
        project.read("toolcell.toml").replace("'TOKEN'", "'AWS'"),
    );
    project.guest_fetch(&server.url("/")).denied("untrusted");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn pass_env_cannot_name_a_secrets_variable() {
    let project = project(&table(&Server::start(), &[], BEARER));
    assert_contains(
        &project
            .run(&["policy:grant", "probe", "--pass-env", "TOKEN"])
            .refused(),
        &["holds a secret"],
    );
    project
        .run(&["policy:grant", "probe", "--pass-env", "TZ"])
        .success();
}

#[test]
fn an_author_declares_how_and_only_the_tool_that_declares_it_sends_it() {
    let server = Server::start();
    let (grant, get) = (
        format!("http = ['{}']", server.url("")),
        json!({"get": server.url("/")}),
    );
    let project = Project::with("contract", &grant)
        .trusted()
        .with_env("TOKEN", VALUE);
    assert_contains(
        &project.call("signed", get.clone()).error("denied"),
        &["did not run", "secrets.token.from-env"],
    );
    project.configure(
        "contract",
        &format!(
            "{grant}\nsecrets.token = {{ from-env = 'TOKEN', send-to = '{}' }}",
            server.url("")
        ),
    );
    project.call("signed", get.clone()).ok();
    project.call("online", get).ok();
    let sent: Vec<_> = server
        .requests()
        .iter()
        .map(|request| request.header("x-key").map(str::to_owned))
        .collect();
    assert_eq!(sent, [Some(format!("Key {VALUE}")), None]);
}

#[test]
fn the_built_in_fetch_sends_any_secret_and_one_that_no_tool_would_send_is_refused() {
    let (server, project) = (Server::start(), Project::new().trusted());
    let configure = |source| {
        let table = table(&server, &[], BEARER);
        project.write(
            "toolcell.toml",
            format!("[plugins.probe]\nsource = '{source}'\n{table}"),
        );
    };
    configure("builtin:files");
    assert_contains(
        &project.run(&["tool:list"]).refused(),
        &["it would never be sent"],
    );
    configure("builtin:fetch");
    project
        .call("fetch_url", json!({"url": server.url("/")}))
        .denied("not-granted");
    project
        .with_env("TOKEN", VALUE)
        .call("fetch_url", json!({"url": server.url("/")}))
        .ok();
    let [request] = &server.requests()[..] else {
        panic!("{:?}", server.request_lines())
    };
    assert_eq!(
        request.header("authorization"),
        Some(&*format!("Bearer {VALUE}"))
    );
}
