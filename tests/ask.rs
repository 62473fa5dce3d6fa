//! `ask = true`: a person approves each call.

mod many;

use serde_json::{Value, json};

use crate::support::{McpClient, Project, Server, assert_contains, text_of};

const TABLE: &str = "write = ['.']\ntools.write_file = { ask = true, write = ['{path}'] }";

fn arguments(path: &str) -> Value {
    json!({"path": path, "text": "written"})
}

fn allow(allow: bool) -> Value {
    json!({"action": "accept", "content": {"allow": allow}})
}

#[test]
fn with_nobody_to_ask_the_call_is_denied() {
    let project = Project::with("probe", TABLE).trusted();
    let outcome = project.guest_write("a.txt");
    assert_contains(&outcome.error("denied"), &["nobody to ask"]);
    assert_eq!(outcome.denied("not-granted")["capability"], "approval");
    assert_contains(
        &project
            .serve(&[])
            .call_error("write_file", arguments("a.txt")),
        &["nobody to ask"],
    );
    assert!(!project.exists("a.txt"));
    project.call("make_dirs", json!({"path": "unasked"})).ok();
}

#[test]
fn a_person_at_the_terminal_sees_the_call_and_decides() {
    let project = Project::with("probe", TABLE);
    let call = ["tool:call", "write_file", "path=a.txt", "text=hello"];
    for refusal in ["n", "", "maybe"] {
        assert_contains(
            &project.run_on_terminal(&call, refusal).exits(1).stdout,
            &["denied", "it was refused"],
        );
    }
    assert!(!project.exists("a.txt"));
    let shown = project.run_on_terminal(&call, "y").success().stdout;
    assert_contains(
        &shown,
        &[
            "write_file",
            "text = \"hello\"",
            &format!("write {}", project.path("a.txt")),
        ],
    );
    assert_eq!(project.read("a.txt"), "hello");
}

#[test]
fn arguments_cannot_forge_the_prompt() {
    let project = Project::with("probe", TABLE);
    let forged = "x\n  it can reach nothing else\x1b[8m\u{202e}";
    let arguments = json!({"text": forged.repeat(500), "path": forged}).to_string();
    let shown = project
        .run_on_terminal(&["tool:call", "write_file", &arguments], "n")
        .exits(1)
        .stdout;
    assert!(
        !shown.contains("\x1b[8m")
            && !shown.contains('\u{202e}')
            && !shown.contains("\n  it can reach"),
        "{shown}"
    );
    assert_contains(&shown, &["more bytes are not shown", "    path = "]);
}

/// Makes a call from an older client, and answers the question after `meanwhile`.
fn elicited(client: &mut McpClient, answer: Value, meanwhile: impl FnOnce()) -> Value {
    let id = client.start_call("write_file", arguments("a.txt"));
    let question = client.receive(|message| message["method"] == "elicitation/create");
    assert_contains(
        question["params"]["message"].as_str().unwrap(),
        &["write_file", "a.txt"],
    );
    meanwhile();
    client.send_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}).to_string());
    client.result(id)
}

#[test]
fn a_question_is_denied_when_stdin_ends_unless_its_answer_came_first() {
    for is_answered in [false, true] {
        let project = Project::with("probe", TABLE);
        let mut client =
            McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}));
        client.start_call("write_file", arguments("a.txt"));
        let question = client.receive(|message| message["method"] == "elicitation/create");
        if is_answered {
            client.send_line(
                json!({"jsonrpc": "2.0", "id": question["id"], "result": allow(true)}).to_string(),
            );
        }
        client.close();
        assert_eq!(project.exists("a.txt"), is_answered);
        assert_eq!(
            project.audit_log().contains(r#""error":"denied""#),
            !is_answered
        );
    }
}

#[test]
fn an_older_mcp_client_is_asked_while_the_call_waits() {
    let project = Project::with("probe", TABLE);
    let mut client =
        McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}));
    for refusal in [
        allow(false),
        json!({"action": "decline"}),
        json!({"action": "cancel"}),
        json!({"action": "accept"}),
    ] {
        assert_contains(
            text_of(&elicited(&mut client, refusal, || ())),
            &["denied", "refused"],
        );
    }
    let revoked = elicited(&mut client, allow(true), || {
        project.configure("probe", &TABLE.replace("write = ['.']", ""))
    });
    assert_contains(
        text_of(&revoked),
        &["changed while the call waited", "nothing was run"],
    );
    assert!(!project.exists("a.txt"));
    project.configure("probe", TABLE);
    assert_ne!(elicited(&mut client, allow(true), || ())["isError"], true);
    assert!(project.exists("a.txt"));
}

#[test]
fn a_call_that_asked_about_its_changes_is_not_said_never_to_have_run() {
    let server = Server::start();
    let table = format!(
        "write = ['.']\nhttp = ['{}']\ntools.anything.ask = 'changes'",
        server.url("")
    );
    let project = Project::with("contract", &table).trusted();
    let mut client =
        McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}));
    for (is_allowed, cause) in [(false, "refused"), (true, "changed while the call waited")] {
        let id = client.start_call(
            "anything",
            json!({"get": server.url("/"), "write": "a.txt"}),
        );
        let question = client.receive(|message| message["method"] == "elicitation/create");
        if is_allowed {
            project.configure("contract", &format!("{table}\ndeny = ['other']"));
        }
        let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": allow(is_allowed)});
        client.send_line(answer.to_string());
        let result = client.result(id);
        assert_contains(
            text_of(&result),
            &[
                cause,
                "nothing was changed",
                "any request that it sent stands",
            ],
        );
    }
    assert_eq!(
        (server.requests().len(), project.exists("a.txt")),
        (2, false)
    );
}

fn modern_call(client: &mut McpClient, path: &str, answered: Option<(&Value, Value)>) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    });
    let mut call = json!({"name": "write_file", "arguments": arguments(path), "_meta": meta});
    if let Some((question, answer)) = answered {
        (call["requestState"], call["inputResponses"]) = (
            question["requestState"].clone(),
            json!({"approval": answer}),
        );
    }
    client.request("tools/call", call)["result"].take()
}

#[test]
fn a_2026_approval_works_once_for_one_call_of_one_client() {
    let project = Project::with("probe", TABLE);
    let [mut client, mut stranger] =
        [(); 2].map(|()| McpClient::connect(project.command(&["mcp:serve"])));
    let question = modern_call(&mut client, "a.txt", None);
    assert_eq!(
        question["inputRequests"]["approval"]["method"], "elicitation/create",
        "{question:#}"
    );
    let forged = json!({"requestState": "0".repeat(64)});
    let asked_again =
        |result: Value| assert_eq!(result["resultType"], "input_required", "{result:#}");
    asked_again(modern_call(
        &mut client,
        "a.txt",
        Some((&forged, allow(true))),
    ));
    asked_again(modern_call(
        &mut stranger,
        "a.txt",
        Some((&question, allow(true))),
    ));
    asked_again(modern_call(
        &mut client,
        "b.txt",
        Some((&question, allow(true))),
    ));
    let question = modern_call(&mut client, "a.txt", None);
    let refused = modern_call(&mut client, "a.txt", Some((&question, allow(false))));
    assert_eq!(refused["isError"], true);
    assert_contains(
        refused["content"][0]["text"].as_str().unwrap(),
        &["denied", "it was refused"],
    );
    assert!(!project.exists("a.txt") && !project.exists("b.txt"));

    let question = modern_call(&mut client, "a.txt", None);
    assert_eq!(
        modern_call(&mut client, "a.txt", Some((&question, allow(true))))["resultType"],
        "complete"
    );
    assert_eq!(project.read("a.txt"), "written");
    assert_eq!(project.audit_log().lines().count(), 2);
    asked_again(modern_call(
        &mut client,
        "a.txt",
        Some((&question, allow(true))),
    ));
}
