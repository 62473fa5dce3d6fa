//! A call gets only its own tool's needs.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, Server, assert_contains, fixture};

fn project(table: &str) -> Project {
    let project = Project::with("contract", table);
    for name in ["docs/a.txt", "docs/b.txt", "other/c.txt"] {
        project.write(name, name);
    }
    project
}

#[test]
fn a_tool_cannot_reach_the_host_that_its_neighbour_may() {
    let server = Server::start();
    let project = project(&format!("http = ['{}']", server.url(""))).trusted();
    let get = json!({"get": server.url("/")});
    assert_eq!(
        project
            .call("offline", get.clone())
            .denied("not-declared")
            .get("fix"),
        None
    );
    assert_eq!(server.connections(), 0);
    assert_eq!(project.call("online", get).ok()["status"], 200);
}

#[test]
fn files_and_variables_must_be_declared_too() {
    let project = project("write = ['.']\nenv = { TZ = 'UTC', OTHER = 'x' }");
    assert_eq!(
        project.call("docs", json!({"read": "docs/a.txt"})).ok()["read"],
        "docs/a.txt"
    );
    project
        .call("docs", json!({"read": "other/c.txt"}))
        .denied("not-declared");
    project
        .call("docs", json!({"write": "docs/a.txt"}))
        .denied("not-declared");
    project
        .call("anything", json!({"write": "docs/a.txt"}))
        .ok();
    assert_eq!(
        project.call("zoned", json!({"env": "TZ"})).ok()["env"],
        "UTC"
    );
    assert_eq!(
        project.call("zoned", json!({"env": "OTHER"})).ok()["env"],
        Value::Null
    );
    assert_eq!(
        project.call("anything", json!({"env": "OTHER"})).ok()["env"],
        "x"
    );
}

#[test]
fn a_required_need_with_nothing_left_is_denied_before_any_code_runs_and_its_fix_works() {
    let server = Server::start();
    for (tool, arguments) in [
        ("docs", json!({})),
        ("online", json!({})),
        ("zoned", json!({})),
        ("keep", json!({})),
        (
            "reader",
            json!({"path": "docs/a.txt", "read": "docs/a.txt"}),
        ),
        ("writer", json!({"path": "new.txt", "write": "new.txt"})),
        (
            "fetcher",
            json!({"url": server.url("/a?b"), "get": server.url("/a?b")}),
        ),
    ] {
        let project = project("");
        let outcome = project.call(tool, arguments.clone());
        assert_contains(
            &outcome.error("denied"),
            &["the tool did not run", "toolcell policy:grant contract"],
        );
        project.run_fix(&outcome.denied("not-granted"));
        project.call(tool, arguments).ok();
    }
    project("").call("anything", json!({})).ok();
}

#[test]
fn a_grant_narrower_than_the_need_is_enough() {
    let project = project("read = ['docs/a.txt']");
    project.call("docs", json!({"read": "docs/a.txt"})).ok();
    project
        .call("docs", json!({"read": "docs/b.txt"}))
        .denied("not-granted");
    project
        .call("reader", json!({"path": ".", "read": "docs/a.txt"}))
        .ok();
}

#[test]
fn a_need_that_waits_for_approval_says_so() {
    let project = project("http = ['example.com']");
    assert_eq!(
        project.call("online", json!({})).denied("untrusted")["fix"],
        "toolcell policy:trust contract"
    );
    project.trusted().call("online", json!({})).ok();
}

#[test]
fn one_call_gets_one_file() {
    let project = project("read = ['.']");
    let result = project
        .call(
            "reader",
            json!({"path": "other/../docs/a.txt", "read": "docs/a.txt", "reach": 1}),
        )
        .ok();
    assert_eq!(result["path"], project.path("docs/a.txt"));
    assert_eq!(result["reach"]["read"], json!([project.path("docs/a.txt")]));
    project
        .call(
            "reader",
            json!({"path": "docs/a.txt", "read": "docs/b.txt"}),
        )
        .denied("narrowed");
    assert_contains(
        &project
            .call("reader", json!({"path": ""}))
            .error("invalid-arguments"),
        &["is empty"],
    );
}

#[test]
fn hints_come_from_what_is_enforced() {
    let hints = |table: &str, tool: &str| {
        let tools = project(table).trusted().tools();
        let tool = tools.iter().find(|listed| listed["name"] == tool).unwrap();
        (tool["read_only"] == true, tool["open_world"] == true)
    };
    let all = "write = ['.']\nhttp = ['example.com']\nstate = true";
    assert_eq!(
        ["offline", "reader", "peek"].map(|tool| hints(all, tool)),
        [(true, false); 3]
    );
    assert_eq!(
        ["writer", "keep"].map(|tool| hints(all, tool)),
        [(false, false); 2]
    );
    assert_eq!(
        (hints(all, "fetcher"), hints(all, "online")),
        ((true, true), (false, true))
    );
    assert_eq!(hints("read = ['.']", "anything"), (true, false));
}

#[test]
fn a_plugin_describes_itself_with_nothing_and_the_same_way_each_time() {
    let described = || {
        let project = project("read = ['.']\nenv = { A = 'b' }").with_private_cache();
        project.tools()[0]["description"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let first = described();
    assert_contains(&first, &["time 0,", "files 0, variables 0"]);
    assert_eq!(first, described());
}

#[test]
fn a_badly_described_tool_is_withheld_and_the_others_work() {
    let run = project("").run(&["tool:list", "--json"]).success();
    assert_contains(
        &run.stderr,
        &[
            "withheld tool `bad-name`",
            "withheld tool `bad_need`",
            "`{missing}`",
        ],
    );
    assert!(run.tool_names().contains(&"offline".to_owned()));
}

#[test]
fn a_newer_contract_is_refused_naming_both_versions() {
    let (project, mut bytes) = (project(""), fs::read(fixture("contract")).unwrap());
    for interface in ["tools", "state", "context"] {
        let name = format!("toolcell:plugin/{interface}@1.1.0");
        while let Some(at) = bytes
            .windows(name.len())
            .position(|window| window == name.as_bytes())
        {
            bytes[at + name.len() - 3] = b'7';
        }
    }
    project.write("contract.wasm", bytes);
    let refusal = project.run(&["tool:list"]).refused();
    assert_contains(
        &refusal,
        &[
            "toolcell:plugin@1.7.0",
            "toolcell:plugin@1.1.0",
            "upgrade toolcell",
        ],
    );
}

#[test]
fn a_malformed_result_is_a_failure() {
    let project = project("");
    let image = |data, kind| json!({"content": json!([{"type": "image", "data": data, "mimeType": kind}]).to_string()});
    for (bad, cause) in [
        (json!({"json": "{"}), "result is malformed"),
        (json!({"json": "[".repeat(500)}), "recursion limit"),
        (image("!", "image/png"), "base64"),
        (image("AAAA", "x\n"), "a type such as image/png"),
    ] {
        assert_contains(&project.call("offline", bad).error("failed"), &[cause]);
    }
    assert_eq!(
        project.call("offline", image("AAAA", "image/png")).json["content"][0]["data"],
        "AAAA"
    );
}

#[test]
fn progress_and_logs_reach_the_stream_and_a_flood_is_cut() {
    let project = project("");
    let run = project
        .run(&["tool:call", "offline", r#"{"report":2}"#, "--stream"])
        .success();
    assert_contains(
        &run.stderr,
        &["[offline] 1/2 step\\u{1b}[2J\n[offline] info: line 1\n[offline] 2/2"],
    );
    let run = project
        .run(&[
            "tool:call",
            "offline",
            r#"{"report":5000}"#,
            "--stream",
            "--json",
        ])
        .success();
    let lines: Vec<Value> = run
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        lines[0],
        json!({"event": "progress", "done": 1.0, "total": 5000.0, "message": "step\x1b[2J"})
    );
    assert_eq!(
        lines.iter().filter(|line| line["event"] == "log").count(),
        1001
    );
    assert_eq!(lines.last().unwrap()["ok"], true);
}

#[test]
fn progress_and_logs_reach_an_mcp_client_that_asks() {
    let project = project("");
    let mut client = project.serve(&[]);
    client.request("logging/setLevel", json!({"level": "info"}));
    let call =
        json!({"name": "offline", "arguments": {"report": 2}, "_meta": {"progressToken": "p"}});
    client.request("tools/call", call);
    for step in [1.0, 2.0] {
        let progress = client.receive(|message| message["method"] == "notifications/progress");
        assert_eq!(
            (
                &progress["params"]["progressToken"],
                progress["params"]["progress"].as_f64()
            ),
            (&json!("p"), Some(step))
        );
    }
    assert_eq!(
        client.receive(|message| message["method"] == "notifications/message")["params"]["data"],
        "line 1"
    );
}
