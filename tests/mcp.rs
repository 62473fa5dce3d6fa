//! `mcp:serve` on stdio, spoken to in raw JSON-RPC.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{
    McpClient, Project, Server, assert_contains, call_of, fixture, text_of, wait_until,
};

const RUNNING: usize = 32;
const WAITING: usize = 1024;

/// A probe whose calls outlast any test unless they are cancelled.
fn patient_probe(server: &Server) -> Project {
    Project::with(
        "probe",
        &format!("http = ['{}']\nlimits.timeout = '1h'", server.url("")),
    )
    .trusted()
}

#[test]
fn it_greets_lists_calls_and_exits_when_stdin_closes() {
    let project = Project::new();
    let mut client = project.serve(&["--plugin", &fixture("echo")]);
    assert_eq!(client.greeting["serverInfo"]["name"], "toolcell");
    assert!(client.greeting["capabilities"]["tools"].is_object());
    insta::assert_snapshot!(format!("{:#}", Value::from(client.tools())), @r#"
    [
      {
        "name": "echo",
        "description": "echo: func(text: string) -> string",
        "inputSchema": {
          "type": "object",
          "properties": {
            "text": {
              "type": "string"
            }
          },
          "required": [
            "text"
          ],
          "additionalProperties": false
        },
        "annotations": {
          "readOnlyHint": true,
          "destructiveHint": false,
          "openWorldHint": false
        }
      }
    ]
    "#);
    let result = client.call("echo", json!({"text": "a \"quoted\"\nline"}));
    assert_eq!(
        (text_of(&result), result.get("structuredContent")),
        ("a \"quoted\"\nline", None)
    );
    assert_eq!(client.close(), "");
}

#[test]
fn both_generations_get_instructions_that_no_plugin_wrote() {
    let [echo, probe] = ["echo", "probe"].map(|name| Project::with(name, ""));
    let instructions = echo.serve(&[]).greeting["instructions"].take();
    let text = instructions.as_str().unwrap();
    assert!(text.len() <= 2048, "Claude Code would cut them");
    assert_contains(
        text,
        &[
            "Relative paths",
            "changes no file",
            "Only the user can lift",
        ],
    );
    let params = json!({"_meta": call_of("ping", json!({}), None)["_meta"]});
    let found =
        McpClient::connect(probe.command(&["mcp:serve"])).request("server/discover", params);
    assert_eq!(found["result"]["instructions"], instructions, "{found}");
}

#[test]
fn structured_content_matches_the_output_schema() {
    let project = Project::with("types", "");
    let mut client = project.serve(&[]);
    let tools = client.tools();
    let person = json!({"full_name": "n", "age": 1, "tags": []});
    for (name, value, structured) in [
        ("echo_record", person.clone(), person),
        (
            "echo_u64",
            json!(u64::MAX),
            json!({"result": "18446744073709551615"}),
        ),
        (
            "echo_u64",
            json!(1_u64 << 53),
            json!({"result": 1_u64 << 53}),
        ),
        (
            "echo_u64",
            json!("9007199254740993"),
            json!({"result": "9007199254740993"}),
        ),
        (
            "echo_s64",
            json!("-9007199254740993"),
            json!({"result": "-9007199254740993"}),
        ),
        ("echo_f64", json!(1e19), json!({"result": 1e19})),
        ("echo_list", json!([1]), json!({"result": [1]})),
        ("echo_option", json!(null), json!({"result": null})),
        ("echo_option", json!("text"), json!({"result": "text"})),
        (
            "echo_variant",
            json!({"circle": 0.5}),
            json!({"result": {"circle": 0.5}}),
        ),
    ] {
        let result = client.call(name, json!({"value": value}));
        assert_eq!(result["structuredContent"], structured);
        assert!(!text_of(&result).is_empty());
        let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
        assert!(
            jsonschema::is_valid(&tool["outputSchema"], &structured),
            "{tool}"
        );
        assert!(
            jsonschema::is_valid(&tool["inputSchema"], &json!({"value": value})),
            "{tool}"
        );
    }
    for tool in &tools {
        assert_eq!(tool["inputSchema"]["type"], "object", "{tool}");
        assert!(
            tool.get("outputSchema")
                .is_none_or(|schema| schema["type"] == "object"),
            "{tool}"
        );
    }
}

#[test]
fn only_the_schemas_of_wide_integers_allow_digits_and_only_for_mcp() {
    let project = Project::with("types", "");
    let tools = project.serve(&[]).tools();
    let widened = tools
        .iter()
        .filter(|tool| tool.to_string().contains("[0-9]"));
    assert_eq!(
        widened.map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["echo_u64", "echo_s64"]
    );
    assert!(!json!(project.tools()).to_string().contains("[0-9]"));
}

#[test]
fn a_large_integer_is_quoted_at_any_depth() {
    let project = Project::with("sampler", "state = true").trusted();
    let mut client = project.serve(&[]);
    client.call("pin", json!({"value": {"ids": [u64::MAX, 7]}}));
    let shown = client.call("show", json!({}));
    assert_eq!(
        shown["structuredContent"]["result"]["pinned"],
        json!([{"ids": ["18446744073709551615", 7]}])
    );
}

#[test]
fn a_failed_call_is_a_result_that_a_model_can_act_on() {
    let project = Project::with("probe", "");
    project.write("a.txt", "text");
    let mut client = project.serve(&[]);
    let errors = [
        client.call_error("read_file", json!({"path": "a.txt"})),
        client.call_error("read_file", json!({"pth": "a.txt"})),
        client.call_error("raed_file", json!({})),
    ];
    insta::assert_snapshot!(errors.join("\n\n").replace(&project.root, "[ROOT]"), @"
    denied: Permission denied (os error 2)
    read [ROOT]/a.txt is not granted
    hint: only the user can allow this, with: toolcell policy:grant probe --allow-read [ROOT]/a.txt

    invalid-arguments: `pth`: unknown key; the nearest known key is `path` (known: path)

    unknown-tool: there is no tool named `raed_file`; the nearest is `read_file`
    ");
    client.assert_healthy();
}

#[test]
fn the_server_outlives_whatever_a_guest_does() {
    let project = Project::with("probe", "tools.spin.limits.timeout = '100ms'");
    let mut client = project.serve(&[]);
    for (tool, arguments, text) in [
        ("spin", json!({}), "timeout"),
        (
            "panic_with",
            json!({"message": "out of cheese"}),
            "out of cheese",
        ),
        ("exit_with", json!({"status": 0}), "exit"),
        ("recurse", json!({"depth": u64::MAX}), "stack"),
        ("allocate", json!({"mebibytes": 1000}), "memory"),
        ("big_result", json!({"bytes": 5 << 20}), "limit"),
    ] {
        assert_contains(&client.call_error(tool, arguments), &[text]);
        client.assert_healthy();
    }
    client.close();
}

#[test]
fn the_server_outlives_bad_messages() {
    let project = Project::with("probe", "");
    let mut client = project.serve(&[]);
    for line in [
        &b"not json"[..],
        b"",
        b"{\"jsonrpc\":",
        b"\xff\xfe",
        b"[]",
        b"{\"id\": true}",
    ] {
        client.send_line(line);
        client.assert_healthy();
    }
    assert_eq!(
        client.request("no/such/method", json!({}))["error"]["code"],
        -32601
    );
    assert!(client.request("tools/call", json!({"arguments": {}}))["error"].is_object());
    client.assert_healthy();
}

#[test]
fn deep_and_large_arguments_get_an_answer_that_states_the_limit() {
    let project = Project::with("probe", "");
    let mut client = project.serve(&[]);
    let nested = |levels: usize| "[".repeat(levels) + &"]".repeat(levels);
    let large = format!("\"{}\"", "x".repeat(8 << 20));
    for (path, limit) in [
        (nested(70), "64 levels"),
        (nested(100_000), "64 levels"),
        (large, "8 MiB"),
    ] {
        let params = format!(r#"{{"name":"read_file","arguments":{{"path":{path}}}}}"#);
        client.send_line(format!(
            r#"{{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{params}}}"#
        ));
        let answer =
            client.receive(|message| message["id"] == "big" || message["error"].is_object());
        assert_contains(&answer.to_string(), &[limit]);
        client.assert_healthy();
    }
}

#[test]
fn a_guest_neither_prints_into_the_stream_nor_reads_from_it() {
    let project = Project::with("probe", "");
    let mut client = project.serve(&[]);
    assert_eq!(
        text_of(&client.call("print_lines", json!({"line": "noise", "times": 20_000}))),
        "printed"
    );
    assert_eq!(text_of(&client.call("read_stdin", json!({}))), "");
    client.assert_healthy();
}

#[test]
fn nothing_carries_over_between_calls() {
    let project = Project::with("probe", "");
    let mut client = project.serve(&[]);
    for marker in 1..=50 {
        assert_eq!(
            client.call("swap_marker", json!({"marker": marker}))["structuredContent"]["result"],
            0
        );
    }
}

#[test]
fn calls_run_at_the_same_time() {
    let server = Server::start();
    let project = patient_probe(&server);
    let mut client = project.serve(&[]);
    let url = server.url(&format!("/gather/{RUNNING}"));
    let calls: Vec<_> = (0..RUNNING)
        .map(|_| client.start_call("fetch", json!({"url": url})))
        .collect();
    for id in calls {
        assert_eq!(client.result(id)["structuredContent"]["body"], "hello");
    }
}

#[test]
fn spinning_guests_starve_nobody_and_can_be_cancelled() {
    let project = patient_probe(&Server::start());
    let mut client = project.serve(&[]);
    let mut spinners: Vec<_> = (1..RUNNING)
        .map(|_| client.start_call("spin", json!({})))
        .collect();
    client.assert_healthy();
    // With every place taken, the next call runs only if cancelling frees one.
    spinners.push(client.start_call("spin", json!({})));
    client.request("ping", json!({}));
    spinners.into_iter().for_each(|id| client.cancel(id));
    client.assert_healthy();
}

#[test]
fn cancelling_a_call_closes_its_connection() {
    let server = Server::start();
    let project = patient_probe(&server);
    let mut client = project.serve(&[]);
    let id = client.start_call("fetch", json!({"url": server.url("/silent")}));
    wait_until("the request arrives", || server.requests().len() == 1);
    client.cancel(id);
    wait_until("the connection closes", || server.closed_connections() == 1);
    client.assert_healthy();
}

#[test]
fn a_client_that_is_gone_has_its_calls_cancelled() {
    let server = Server::start();
    let project = patient_probe(&server);
    let mut command = project.command(&["mcp:serve"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let call = call_of("fetch", json!({"url": server.url("/silent")}), None);
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call});
    writeln!(child.stdin.as_mut().unwrap(), "{request}").unwrap();
    wait_until("the request arrives", || server.requests().len() == 1);
    child.stdout = None;
    wait_until("the server exits", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
    assert_contains(&project.audit_log(), &[r#""error":"cancelled""#, "/silent"]);
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let project = Project::with("probe", "");
    let mut command = project.program("nohup");
    command.args([Project::binary(), "mcp:serve"]);
    let mut client = McpClient::start(command);
    client.signal(rustix::process::Signal::HUP);
    (0..20).for_each(|_| client.assert_healthy());
}

#[test]
fn the_queue_is_bounded() {
    let server = Server::start();
    let project = patient_probe(&server);
    let mut client = project.serve(&[]);
    let arguments = json!({"url": server.url("/silent")});
    let mut calls: Vec<_> = (0..RUNNING)
        .map(|_| client.start_call("fetch", arguments.clone()))
        .collect();
    wait_until("every place is taken", || {
        server.requests().len() == RUNNING
    });

    let queued: Vec<_> = (0..=WAITING)
        .map(|_| client.start_call("ping", json!({})))
        .collect();
    let refused = client.receive(|message| message.get("result").is_some());
    assert_eq!(refused["result"]["isError"], true);
    assert_contains(text_of(&refused["result"]), &["overloaded"]);

    calls.drain(..).for_each(|id| client.cancel(id));
    for id in queued.into_iter().filter(|id| refused["id"] != *id) {
        assert_eq!(text_of(&client.result(id)), "pong");
    }
}

#[test]
fn bad_configuration_ends_the_server_with_nothing_on_stdout() {
    assert_contains(
        &Project::with("echo", "raed = []")
            .run(&["mcp:serve"])
            .refused(),
        &["raed"],
    );
}
