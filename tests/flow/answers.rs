//! The question, and for how long each answer holds.

use std::time::Duration;

use serde_json::{Value, json};

use super::{World, asked, secret};
use crate::support::{McpClient, assert_contains, text_of};

fn other_leak(world: &World) -> Value {
    json!({"url": world.thief.url("/in/1?again")})
}

#[test]
fn the_question_says_what_was_read_and_where_the_call_would_send() {
    let world = World::with("");
    let mut client = world.exposed_and_asking();
    let reason = format!(
        "This conversation may hold strangers' text (`fetch_url` got an answer from {}), and this call would send to {}.",
        world.site.url("/bytes/9"),
        world.leak()["url"].as_str().unwrap()
    );
    let (_, refused) = asked(
        &mut client,
        ("fetch_url", world.leak()),
        &[&reason],
        json!({"allow": false}),
    );
    assert_contains(text_of(&refused), &["refused", "stopped before that"]);
    assert_eq!(world.thief.connections(), 0);

    asked(
        &mut client,
        ("fetch_url", world.leak()),
        &[&reason],
        json!({"allow": true}),
    );
    asked(
        &mut client,
        ("fetch_url", other_leak(&world)),
        &["?again"],
        json!({"allow": false}),
    );
    assert_eq!(world.thief.connections(), 1);
    client.close();
    let shown = world
        .project
        .run(&["audit:show", "--json"])
        .success()
        .stdout;
    assert_eq!(shown.matches("got an answer from").count(), 1, "{shown}");
}

#[test]
fn a_yes_for_the_conversation_holds_for_that_destination_and_connection_alone() {
    let world = World::with("");
    let mut client = world.exposed_and_asking();
    let (form, _) = asked(
        &mut client,
        ("fetch_url", world.leak()),
        &[],
        json!({"allow": true, "always": true}),
    );
    assert_contains(&form["always"].to_string(), &[&world.thief.url("/in/1")]);
    client.call("fetch_url", other_leak(&world));
    let elsewhere = json!({"url": world.thief.url("/in/2")});
    asked(
        &mut client,
        ("fetch_url", elsewhere),
        &["/in/2"],
        json!({"allow": false}),
    );
    assert!(world.is_stopped(&mut world.exposed()));
}

#[test]
fn always_adds_to_known_and_approves_nothing_else() {
    let world = World::with("");
    world.configure(&format!(
        "[flow]\r\nknown = ['{}'] # Ours.\n",
        world.thief.url("/in/2")
    ));
    let mut client = world.exposed_and_asking();
    asked(
        &mut client,
        ("fetch_url", world.leak()),
        &[],
        json!({"allow": true, "known": true}),
    );
    let entry = format!("\"GET {}\"] # Ours.", world.thief.url("/in/1"));
    assert_contains(&world.project.read("toolcell.toml"), &[&entry]);
    let mut later = world.exposed();
    assert!(!world.is_stopped(&mut later));
    assert_contains(
        &later.call_error("fetch_url", json!({"url": world.thief.url("/in/2")})),
        &["denied"],
    );
}

#[test]
fn a_terminal_can_say_no_once_or_always_and_trust_says_nothing() {
    let world = World::with("");
    let url = format!("url={}", world.leak()["url"].as_str().unwrap());
    let call = ["tool:call", "fetch_url", &url, "--exposed", "--trust"];
    let denial = world
        .project
        .call_with("fetch_url", world.leak(), &call[3..])
        .denied("flow");
    assert_contains(
        denial["fix"].as_str().unwrap(),
        &[&format!("\"GET {}\" to `known`", world.thief.url("/in/1"))],
    );
    assert!(!world.project.audit_log().contains(super::CANARY));
    for (answer, status, sent) in [("n", 1, 0), ("a", 1, 0), ("y", 0, 1), ("k", 0, 2)] {
        let shown = world
            .project
            .run_on_terminal(&call, answer)
            .exits(status)
            .stdout;
        assert_contains(&shown, &["started as exposed", "type k"]);
        assert_eq!(world.thief.connections(), sent);
    }
    world
        .project
        .call_with("fetch_url", world.leak(), &["--exposed"])
        .ok();
}

#[test]
fn the_wait_for_an_answer_is_not_the_tools_time() {
    let world = World::with("limits.timeout = '3s'");
    let mut client = world.exposed_and_asking();
    let id = client.start_call("fetch_url", world.leak());
    let question = client.receive(|it| it["method"] == "elicitation/create");
    std::thread::sleep(Duration::from_millis(3500));
    assert_eq!(world.thief.connections(), 0);
    let yes = json!({"action": "accept", "content": {"allow": true}});
    client.send_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}).to_string());
    assert_ne!(client.result(id)["isError"], true);
}

#[test]
fn allowing_a_tool_for_the_conversation_does_not_answer_the_rule() {
    let world = World::with("ask = true");
    let mut client = McpClient::start_with(
        world.project.command(&["mcp:serve"]),
        json!({"elicitation": {}}),
    );
    asked(
        &mut client,
        ("fetch_url", world.page()),
        &[],
        json!({"allow": true, "always": true}),
    );
    client.call("read_file", secret());
    asked(
        &mut client,
        ("fetch_url", world.leak()),
        &["strangers' text"],
        json!({"allow": false}),
    );
    assert_eq!(world.thief.connections(), 0);
}

#[test]
fn a_2026_client_answers_each_held_request_of_a_script_once() {
    let world = World::with(super::SCRIPT);
    let mut client = McpClient::connect(world.project.command(&["mcp:serve", "--exposed"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    });
    let code = format!(
        "await Promise.all([1, 2, 3].map((n) => tools.fetch_url({{url: '{}' + n}})))",
        world.thief.url("/bytes/")
    );
    let mut call = json!({"name": "run_script", "arguments": {"code": code}, "_meta": meta});
    for answered in 0..3 {
        let question = client.request("tools/call", call.clone())["result"].take();
        assert!(question["requestState"].is_string(), "{question}");
        let mut sent = world.thief.request_lines();
        sent.sort();
        sent.dedup();
        assert!(sent.len() <= answered, "{sent:?}");
        call["requestState"] = question["requestState"].clone();
        call["inputResponses"] =
            json!({"approval": {"action": "accept", "content": {"allow": true}}});
    }
    let result = client.request("tools/call", call)["result"].take();
    assert_eq!(
        result["structuredContent"],
        json!({"result": null, "logs": []}),
        "{result}"
    );
}
