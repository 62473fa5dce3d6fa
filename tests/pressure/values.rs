//! JSON is bounded in values, so its shape does not decide how much memory it takes.

use std::io::read_to_string;

use rustix::process::Pid;
use serde_json::json;

use super::{MIB, call_text, peak_memory, post_text, send_raw, team_project};
use crate::support::{HttpServer, Project, assert_contains};

const LIMIT: &str = "limit of 250000 JSON values";
const SIZE: usize = 7_600_000;

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// Arguments of about `SIZE` bytes, and what the reply to each says. Those that are within the limit
/// hold as many values as it allows, in the shapes that cost most, and then a string with an escape.
fn shapes() -> Vec<(String, &'static str)> {
    let padded = |values: String| {
        let padding = "x".repeat(SIZE - values.len());
        format!(r#"{{"text":{values},"padding":"\n{padding}"}}"#)
    };
    let refused = [r#"{"":{}}"#, "0", "[0]", r#""a""#].map(|item| {
        (
            format!(r#"{{"text":{}}}"#, list(item, SIZE / (item.len() + 1))),
            LIMIT,
        )
    });
    let parsed = [(r#"{"a":"a"}"#, 6), ("[[[0]]]", 13), (r#""\n""#, 1)]
        .map(|(item, values)| (padded(list(item, 249_900 / values)), "invalid-arguments"));
    refused.into_iter().chain(parsed).collect()
}

#[track_caller]
fn assert_in_proportion(pid: Pid, before: usize, arguments: &str) {
    let grown = peak_memory(pid) - before;
    println!("{} MiB for {arguments:.30}", grown / MIB);
    assert!(
        grown <= 12 * SIZE,
        "{} MiB for {arguments:.30}",
        grown / MIB
    );
}

#[test]
fn a_message_on_stdio_takes_at_most_twelve_times_its_size() {
    let project = Project::with("echo", "");
    for (arguments, answer) in shapes() {
        // A member that is not usual sends a message through the slower parser.
        for unusual in ["", r#","unusual":0"#] {
            let mut client = project.serve(&[]);
            client.call("echo", json!({"text": "warm"}));
            let before = peak_memory(client.pid());
            client.send_line(call_text(99, "echo", &(arguments.clone() + unusual)));
            let reply = client.receive(|message| message["id"] == 99);
            assert_contains(&reply.to_string(), &[answer]);
            assert_in_proportion(client.pid(), before, &arguments);
        }
    }
}

#[test]
fn a_request_over_http_takes_at_most_twelve_times_its_size() {
    let project = team_project("echo", "");
    for (arguments, answer) in shapes() {
        let server = HttpServer::serve(&project);
        server.call("a", "echo", json!({"text": "warm"}));
        let before = peak_memory(server.pid());
        let request = post_text("", &call_text(99, "echo", &arguments));
        let reply = read_to_string(send_raw(&server.address, &request)).unwrap();
        assert_contains(&reply, &[answer, r#""id":99"#]);
        assert_in_proportion(server.pid(), before, &arguments);
    }
}

#[test]
fn many_values_reach_the_tool_and_are_refused_outside_its_arguments() {
    let project = team_project("contract", "");
    let (mut stdio, http) = (project.serve(&[]), HttpServer::serve(&project));
    let many = json!(Vec::from_iter(0..100_000));
    let arguments = json!({"path": many});
    assert!(stdio.call("offline", arguments.clone())["structuredContent"] == arguments);
    assert!(http.call("a", "offline", arguments.clone())["structuredContent"] == arguments);
    let newer = http
        .client("token-of-client-a")
        .call("offline", arguments.clone());
    assert!(newer["structuredContent"] == arguments);

    let params = json!({"name": "offline", "_meta": arguments});
    for reply in [
        stdio.request("tools/call", params.clone()).to_string(),
        http.post(
            "authorization: Bearer token-of-client-a\r\n",
            "tools/call",
            params,
        )
        .1,
    ] {
        assert_contains(
            &reply,
            &["limit of 25000 JSON values", "outside a call's arguments"],
        );
    }
}

#[test]
fn the_command_line_takes_many_values_up_to_the_limit() {
    let project = Project::with("contract", "");
    let call = |count| {
        let arguments = format!(r#"{{"url":{}}}"#, list("0", count));
        project.run_with_stdin(&["tool:call", "offline", "-"], arguments)
    };
    call(249_991).success();
    assert_contains(&call(249_992).refused(), &[LIMIT]);
}

#[test]
fn strings_are_not_converted_into_more_values_than_the_limit() {
    let project = Project::with("probe", "");
    let mut client = project.serve(&[]);
    let before = peak_memory(client.pid());
    let steps = list(r#"{"select":0}"#, 450_000);
    assert_contains(
        &client.call_error("try_fs", json!({"steps": steps})),
        &["invalid-arguments", "`steps`: expected"],
    );
    assert_in_proportion(client.pid(), before, &steps);
    client.call("try_fs", json!({"steps": list(r#"{"select":0}"#, 2)}));
}

#[test]
fn a_results_values_are_limited_in_proportion_to_the_output_limit() {
    let dense = json!({"json": list("[]", 140_000)});
    let client_of = |table| {
        let project = Project::with("contract", table);
        (project.serve(&[]), project)
    };
    assert_contains(
        &client_of("").0.call_error("offline", dense.clone()),
        &["limit: ", "524288 JSON values", "raise `output`"],
    );
    client_of("limits.output = '5MiB'").0.call("offline", dense);
}
