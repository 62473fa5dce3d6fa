//! `mcp:serve --http`

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{HttpServer, Project, Server, assert_contains, text_of, wait_until};

mod approval;
mod batches;
mod older_clients;

const CLIENTS: &str = "[clients.a]\ntoken-env = 'A'\n[clients.b]\ntoken-env = 'B'\n";

fn project(fixture: &str, table: &str) -> Project {
    Project::with(fixture, table)
        .trusted()
        .with_env("A", "token-of-client-a")
        .with_env("B", "token-of-client-b")
}

/// Starts a server that logs JSON, and nothing else.
#[track_caller]
fn serve(project: &Project, flags: &[&str]) -> HttpServer {
    let server = HttpServer::serve_with(project, &[&["--log-json"], flags].concat());
    for line in server
        .printed("stderr")
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
    {
        assert!(serde_json::from_str::<Value>(line).is_ok(), "{line}");
    }
    server
}

fn await_running(team: &HttpServer, count: usize) {
    let wanted = format!("toolcell_calls_running {count}\n");
    wait_until("the calls run", || team.get("/metrics").contains(&wanted));
}

/// The client, tool and ending of the first `count` records of a server that has `--audit-stdout`.
fn first_records(team: &HttpServer, count: usize) -> Vec<String> {
    wait_until("the calls are on record", || {
        team.printed("stdout").matches('\n').count() >= count
    });
    let summary = |line| {
        let record: Value = serde_json::from_str(line).unwrap();
        ["client", "tool", "error"]
            .map(|field| record[field].as_str().unwrap_or("ok").to_owned())
            .join(" ")
    };
    team.printed("stdout")
        .lines()
        .take(count)
        .map(summary)
        .collect()
}

#[test]
fn only_a_known_token_host_and_origin_run_anything() {
    let allowed = "[server]\nallowed-hosts = ['tools.example.com']\nallowed-origins = ['https://app.example.com']";
    let project = project("probe", &format!("write = ['.']\n{allowed}\n{CLIENTS}"));
    let (team, token) = (
        serve(&project, &[]),
        "authorization: Bearer token-of-client-a\r\n",
    );
    for (headers, status) in [
        (String::new(), 401),
        ("authorization: Bearer token-\r\n".into(), 401),
        ("authorization: Bearer \r\n".into(), 401),
        ("authorization: Basic token-of-client-a\r\n".into(), 401),
        (
            format!("{token}host: tools.example.com.evil.example\r\n"),
            403,
        ),
        (format!("{token}host: evil.example@localhost\r\n"), 403),
        (format!("{token}origin: https://evil.example\r\n"), 403),
        (
            format!("{token}origin: https://app.example.com:8443\r\n"),
            403,
        ),
        (format!("{token}origin: null\r\n"), 403),
        (format!("{token}origin: https://tools.example.com\r\n"), 403),
        (
            format!("{token}host: tools.example.com\r\norigin: https://tools.example.com\r\n"),
            200,
        ),
        (
            format!("{token}host: Tools.example.com:443\r\norigin: https://app.example.com\r\n"),
            200,
        ),
    ] {
        let reply = team.post(
            &headers,
            "tools/call",
            json!({"name": "write_file", "arguments": {"path": "a", "text": ""}}),
        );
        assert_eq!(
            (reply.0, project.exists("a")),
            (status, status == 200),
            "{headers}{}",
            reply.1
        );
        let _ = std::fs::remove_file(project.path("a"));
    }
    team.await_logged("tools.example.com.evil.example");
    let preflight = team
        .send("OPTIONS /mcp", "origin: https://app.example.com\r\n", "")
        .1;
    assert_contains(
        &preflight,
        &[
            " 204 ",
            "access-control-allow-origin: https://app.example.com",
            "access-control-expose-headers: mcp-session-id",
        ],
    );
}

#[test]
fn it_does_not_start_open_or_with_ambiguous_tokens() {
    let refusal = |project: Project, flags: &[&str]| {
        project
            .run(&[&["mcp:serve", "--http"], flags].concat())
            .refused()
    };
    assert_contains(
        &refusal(project("probe", ""), &["127.0.0.1:0"]),
        &["needs a token"],
    );
    assert_contains(
        &refusal(project("probe", ""), &["0.0.0.0:0", "--no-auth"]),
        &["loopback only"],
    );
    assert_contains(
        &refusal(
            project("probe", CLIENTS).with_env("B", ""),
            &["127.0.0.1:0"],
        ),
        &["set B"],
    );
    assert_contains(
        &refusal(
            project("probe", CLIENTS).with_env("B", "token-of-client-a"),
            &["127.0.0.1:0"],
        ),
        &["same token"],
    );
    assert_contains(
        &refusal(
            project("probe", &format!("pass-env = ['A']\n{CLIENTS}")),
            &["127.0.0.1:0"],
        ),
        &["holds the token"],
    );
    let (open, single) = (
        project("probe", ""),
        project("probe", "").with_env("TOOLCELL_TOKEN", "token-of-client-x"),
    );
    assert_eq!(
        serve(&open, &["--no-auth"])
            .post("", "tools/list", json!({}))
            .0,
        200
    );
    assert_eq!(
        text_of(&serve(&single, &[]).call("x", "ping", json!({}))),
        "pong"
    );
}

#[test]
fn each_client_has_its_own_tools_state_and_name() {
    let project = project(
        "contract",
        &format!("state = true\nwrite = ['.']\n{CLIENTS}only = ['keep']"),
    );
    let team = serve(&project, &["--audit-stdout"]);
    assert_eq!(
        team.request("b", "tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    for hidden in ["anything", "anythin"] {
        assert_eq!(
            text_of(&team.call("b", hidden, json!({"write": "a"}))),
            format!("unknown-tool: there is no tool named `{hidden}`")
        );
    }
    assert!(!project.exists("a"));
    team.call("a", "anything", json!({"write": "a"}));
    assert!(project.exists("a"));
    let totals = ["a", "a", "b"].map(|client| {
        team.call(client, "keep", json!({"add": 1}))["structuredContent"]["total"].take()
    });
    assert_eq!(totals, [1, 2, 1]);
    assert_eq!(
        first_records(&team, 6),
        [
            "b anything unknown-tool",
            "b anythin unknown-tool",
            "a anything ok",
            "a keep ok",
            "a keep ok",
            "b keep ok"
        ]
    );
}

#[test]
fn one_clients_flood_or_spinning_is_refused_and_starves_nobody() {
    let limits = "[clients.a]\ntoken-env = 'A'\nconcurrency = 24\n[clients.b]\ntoken-env = 'B'\nrate = '3/h'";
    let project = project("probe", &format!("limits.timeout = '80s'\n{limits}"));
    let team = serve(&project, &["--audit-stdout"]);
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "spin"}})
            .to_string();
    let spin = |_| {
        let mut socket = TcpStream::connect(&team.address).unwrap();
        let headers = "host: localhost\r\nauthorization: Bearer token-of-client-a\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream";
        write!(
            socket,
            "POST /mcp HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        socket
    };
    let spinning: Vec<_> = (0..24).map(spin).collect();
    await_running(&team, 24);
    assert_contains(
        text_of(&team.call("a", "ping", json!({}))),
        &["overloaded", "24 calls at once"],
    );
    (0..3).for_each(|_| assert_eq!(text_of(&team.call("b", "ping", json!({}))), "pong"));
    assert_contains(
        text_of(&team.call("b", "ping", json!({}))),
        &["overloaded", "3 calls in"],
    );
    assert_eq!(
        first_records(&team, 5),
        [
            "a ping overloaded",
            "b ping ok",
            "b ping ok",
            "b ping ok",
            "b ping overloaded"
        ]
    );
    // Hanging up cancels a call.
    drop(spinning);
    await_running(&team, 0);
    assert_eq!(text_of(&team.call("a", "ping", json!({}))), "pong");
    assert_contains(
        &team.send("GET /metrics", "", "").1,
        &[
            "{outcome=\"overloaded\"} 2",
            "{outcome=\"cancelled\"} 24",
            "_count 30",
        ],
    );
}

#[test]
fn a_flood_past_the_rate_is_summed_up_and_cannot_fill_the_audit_log() {
    let project = project("probe", &format!("{CLIENTS}rate = '1/h'\n"));
    let mut team = serve(&project, &[]);
    let mut flooder = team.client("token-of-client-b");
    assert_eq!(text_of(&flooder.call("ping", json!({}))), "pong");
    for _ in 0..130 {
        assert_contains(
            text_of(&flooder.call("ping", json!({}))),
            &["overloaded", "1 call in"],
        );
    }
    assert_contains(&team.get("/metrics"), &["{outcome=\"overloaded\"} 130"]);
    team.signal(Signal::TERM);
    assert_eq!(team.exit_status(), Some(0));

    let unrecorded =
        |line: &str| serde_json::from_str::<Value>(line).unwrap()["unrecorded"].as_u64();
    let counts = Vec::from_iter(project.audit_log().lines().map(unrecorded));
    assert_eq!(
        counts,
        [&[None; 17][..], &[Some(15), Some(31), Some(63)]].concat()
    );
    assert_eq!(
        team.printed("stderr").matches("is at its limit").count(),
        19
    );
    assert_contains(
        &project.run(&["audit:show"]).success().stdout,
        &["63 more calls were refused"],
    );
}

#[test]
fn an_oversized_body_is_refused_before_it_is_sent() {
    let project = project("probe", CLIENTS);
    let team = serve(&project, &[]);
    let (status, reply) = team.send(
        "POST /mcp",
        "authorization: Bearer token-of-client-a\r\ncontent-length: 99999999\r\n",
        "",
    );
    assert!(status == 413 && reply.contains("limit of 9 MiB"), "{reply}");
    assert_eq!(
        text_of(&team.call(
            "a",
            "read_or",
            json!({"path": "no", "fallback": "x".repeat(1 << 20)})
        ))
        .len(),
        1 << 20
    );
}

#[test]
fn a_reply_takes_a_form_that_the_request_accepts() {
    let project = project("conformance", CLIENTS);
    let team = serve(&project, &[]);
    let (json, events) = ("application/json", "text/event-stream");
    // Each row has the form of a quiet tool's reply, and then that of a tool that logs.
    for (accept, forms) in [
        ("application/json, text/event-stream", Some([json, events])),
        ("*/*", Some([json; 2])),
        ("", Some([json; 2])),
        ("Application/JSON; charset=utf-8", Some([json; 2])),
        ("text/html, application/*;q=0.1", Some([json; 2])),
        ("application/json, text/event-stream;q=0", Some([json; 2])),
        ("text/event-stream", Some([events; 2])),
        ("*/*, application/json;q=0.0", Some([events; 2])),
        ("text/html", None),
        ("*/*;q=0", None),
    ] {
        let headers = format!("authorization: Bearer token-of-client-a\r\naccept: {accept}\r\n");
        for (index, tool) in ["test_simple_text", "test_tool_with_logging"]
            .iter()
            .enumerate()
        {
            let (status, reply) = team.post(&headers, "tools/call", json!({"name": tool}));
            let Some(form) = forms.map(|forms| forms[index]) else {
                assert_eq!(status, 406, "{reply}");
                assert_contains(&reply, &["has to allow application/json"]);
                continue;
            };
            let (head, mut body) = reply.trim_end().split_once("\r\n\r\n").unwrap();
            assert_contains(head, &[" 200 ", &format!("content-type: {form}")]);
            if form == events {
                body = body.rsplit_once("data: ").unwrap().1;
            }
            let message: Value = serde_json::from_str(body).unwrap();
            assert!(message["result"]["content"].is_array(), "{accept}: {reply}");
        }
    }
}

#[test]
fn it_follows_its_file_and_is_not_ready_while_that_is_broken() {
    let project = project("probe", CLIENTS);
    let team = serve(&project, &[]);
    let statuses = || {
        [
            team.send("GET /healthz", "", "").0,
            team.send("GET /readyz", "", "").0,
            team.post(
                "authorization: Bearer token-of-client-b\r\n",
                "tools/list",
                json!({}),
            )
            .0,
        ]
    };
    assert_eq!(statuses(), [200, 200, 200]);
    project.configure("probe", "oops");
    assert_eq!(statuses(), [200, 503, 503]);
    project.configure("probe", "[clients.a]\ntoken-env = 'A'");
    assert_eq!(statuses(), [200, 200, 401]);
}

#[test]
fn sigterm_lets_a_running_call_finish() {
    let server = Server::start();
    let project = project(
        "probe",
        &format!("http = ['{}']\n{CLIENTS}", server.url("")),
    );
    let mut team = serve(&project, &[]);
    thread::scope(|scope| {
        let call = scope.spawn(|| team.call("a", "fetch", json!({"url": server.url("/gather/2")})));
        wait_until("the call runs", || server.requests().len() == 1);
        team.signal(Signal::TERM);
        wait_until("it takes no connections", || {
            TcpStream::connect(&team.address).is_err()
        });
        project.guest_fetch(&server.url("/")).ok();
        assert_eq!(call.join().unwrap()["structuredContent"]["body"], "hello");
    });
    assert_eq!(team.exit_status(), Some(0));
}

#[test]
fn the_operator_learns_who_called_who_was_held_back_and_who_is_locked_out() {
    let project = project("probe", &format!("{CLIENTS}rate = '1/h'\n"));
    let mut team = serve(&project, &[]);
    for (client, reply) in [("a", "pong"), ("b", "pong"), ("b", "overloaded")] {
        assert!(text_of(&team.call(client, "ping", json!({}))).starts_with(reply));
    }
    team.await_logged("client b is at its limit");
    project.configure("probe", &format!("{CLIENTS}[clients.c]\ntoken-env = 'A'"));
    assert_eq!(
        team.post(
            "authorization: Bearer token-of-client-a\r\n",
            "tools/list",
            json!({})
        )
        .0,
        401
    );
    team.await_logged("clients `a` and `c` have the same token");

    team.signal(Signal::TERM);
    assert_eq!(team.exit_status(), Some(0));
    let shown = project
        .run(&["audit:show", "--client", "b"])
        .success()
        .stdout;
    let [answered, "    client    b", refused, "    client    b"] =
        Vec::from_iter(shown.lines())[..]
    else {
        panic!("{shown}");
    };
    assert_contains(answered, &["ping", "ok"]);
    assert_contains(refused, &["ping", "overloaded"]);

    let refused = project
        .run(&["mcp:serve", "--http", "127.0.0.1:0", "--log-json"])
        .refused();
    let last: Value = serde_json::from_str(refused.lines().last().unwrap()).unwrap();
    assert_eq!(last["level"], "ERROR");
}
