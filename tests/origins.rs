//! `origins`, arguments with slashes in a URL, and granting a secret by command.

use serde_json::json;

use crate::support::{Project, Server, assert_contains, fixture};

const VENDOR: &str = "https://api.vendor.example";

/// A project whose plugin is the probe, with these declared needs.
fn declaring(needs: &str, table: &str) -> Project {
    let project = Project::new().with_env("PROBE_TOKEN", "canary-token");
    let section = [&[15], &b"toolcell-plugin"[..], needs.as_bytes()].concat();
    let length = [section.len() as u8 | 0x80, (section.len() >> 7) as u8];
    let probe = std::fs::read(fixture("probe")).unwrap();
    project.configure("probe", table);
    project.write("probe.wasm", [&probe[..], &[0], &length, &section].concat());
    project
}

fn with_secret() -> String {
    format!(
        "[tools.fetch]\nhttp = ['GET {VENDOR}/repos/']\nsecrets.token = {{ send-to = '{VENDOR}', header = 'X-Token' }}"
    )
}

#[test]
fn a_tool_its_rules_and_its_secret_move_to_the_users_own_server() {
    let server = Server::start();
    let real = server.url("/v3");
    let table = format!(
        "http = ['{real}']\nsecrets.token.from-env = 'PROBE_TOKEN'\norigins.'{VENDOR}' = '{real}'"
    );
    let project = declaring(&with_secret(), &table);
    let shown = project.run(&["policy:trust", "--yes"]).success();
    assert_contains(
        &(shown.stdout + &shown.stderr),
        &[&format!("{VENDOR} is at {real}")],
    );
    for url in [format!("{VENDOR}/repos/a?q"), format!("{real}/repos/a?q")] {
        project.guest_fetch(&url).ok();
        let request = server.requests().pop().unwrap();
        assert_eq!(
            (&*request.line, request.header("x-token")),
            ("GET /v3/repos/a?q", Some("canary-token"))
        );
    }
    project
        .guest_fetch(&format!("{VENDOR}/admin"))
        .denied("not-declared");
    project
        .guest_fetch(&format!("{VENDOR}/repos/..%2fadmin"))
        .denied("not-declared");
    assert_eq!(server.requests().len(), 2);
    assert_contains(&project.audit_log(), &[&format!("GET {real}/repos/a")]);
}

#[test]
fn adding_or_removing_an_entry_needs_approval() {
    let server = Server::start();
    let (url, http) = (server.url("/a"), format!("http = ['{}']", server.url("")));
    let moved = format!("{http}\norigins.'{VENDOR}' = '{}'", server.url(""));
    let project = Project::with("probe", &http);
    project.run(&["policy:trust", "--yes"]).success();
    for table in [&moved, &http] {
        project.guest_fetch(&url).ok();
        project.configure("probe", table);
        project.guest_fetch(&url).denied("untrusted");
        project.run(&["policy:trust", "--yes"]).success();
    }
}

#[test]
fn an_argument_has_slashes_only_where_the_rule_allows_them() {
    let server = Server::start();
    let base = server.url("/api");
    for (place, value, path) in [
        ("{body/}", "group/app", Some("group%2Fapp")),
        ("{body...}", "docs/a b", Some("docs/a%20b")),
        ("{body}", "group/app", None),
        ("{body/}", "a/../b", None),
        ("{body...}", "a//b", None),
    ] {
        let table = format!("http = ['{base}']\ntools.fetch.http = ['{base}/{place}']");
        let project = Project::with("probe", &table).trusted();
        let get = |path: &str| {
            let url = format!("{base}/{path}");
            project.call(
                "fetch",
                json!({"method": "POST", "url": url, "body": value}),
            )
        };
        match path {
            Some(path) => {
                get(path).ok();
                assert_eq!(
                    server.request_lines().pop().unwrap(),
                    format!("POST /api/{path}")
                );
                get("group").denied("narrowed");
            }
            None => assert_contains(&get("x").error("invalid-arguments"), &["`body`", "slash"]),
        }
    }
}

#[test]
fn a_dry_run_says_that_it_sends_no_post() {
    let server = Server::start();
    let project = Project::with("probe", &format!("http = ['{}']", server.url(""))).trusted();
    let post = json!({"method": "POST", "url": server.url("/"), "body": ""});
    let denial = project
        .call_with("fetch", post.clone(), &["--dry-run"])
        .denied("narrowed");
    assert_contains(&denial.to_string(), &["a dry run sends no POST"]);
    project.call("fetch", post).ok();
}

#[test]
fn a_file_need_can_add_an_ending_to_its_argument() {
    let table = "write = ['.']\ntools.copy_file = { read = ['{path}'], write = ['{path}-wal'] }";
    let project = Project::with("probe", table);
    project.write("a.db", "text");
    let copy = |to| project.call("copy_file", json!({"path": "a.db", "to": to}));
    copy("a.db-shm").denied("narrowed");
    copy("a.db-wal").ok();
}

#[test]
fn one_command_offers_all_that_a_plugin_declares() {
    let server = Server::start();
    let project = declaring(
        &with_secret(),
        &format!("pin = false\norigins.'{VENDOR}' = '{}'", server.url("")),
    );
    let fetch = || project.guest_fetch(&format!("{VENDOR}/repos/a"));
    project.run(&["policy:trust", "--yes"]).success();
    let unasked = project.run(&["policy:grant", "probe"]).refused();
    assert_contains(&unasked, &[&server.url("/repos"), "secret token", "--yes"]);
    let left = project.run(&["policy:grant", "probe", "--yes"]).success();
    assert_contains(&left.stderr, &["--secret", "token=PROBE_TOKEN"]);
    fetch().denied("not-granted");

    let answers = [("Grant http", "y\n"), ("Grant secret", "y\n")];
    project
        .run_dialogue(&["policy:grant", "probe"], &answers)
        .success();
    fetch().ok();
    let secret = |command| project.run(&[command, "probe", "--secret", "token=PROBE_TOKEN"]);
    secret("policy:revoke").success();
    fetch().denied("not-granted");
    secret("policy:grant").success();
    fetch().ok();
    assert!(
        server
            .requests()
            .iter()
            .all(|it| it.header("x-token") == Some("canary-token"))
    );

    let pasted = project
        .run(&["policy:grant", "probe", "--secret", "token=ghp_abc"])
        .refused();
    assert!(
        pasted.contains("NAME=VARIABLE") && !pasted.contains("ghp_abc"),
        "{pasted}"
    );
}

#[test]
fn state_that_no_tool_can_use_is_pointed_out() {
    let warning = |fixture| {
        Project::with(fixture, "state = true")
            .run(&["tool:list"])
            .success()
            .stderr
    };
    assert_contains(&warning("echo"), &["none of its tools can use state"]);
    assert_eq!(warning("notes"), "");
}
