//! A tool's `ask` holds inside a script.

use std::time::Duration;

use serde_json::{Value, json};

use super::{FILES, MEMORY, configure, probe, project_with, script};
use crate::support::{McpClient, Server, assert_contains, text_of};

const TWO_FILES: &str =
    "for (const path of ['t/a', 't/b']) await tools.write_file({path, content: path + '\\n'});";

#[test]
fn changes_are_asked_about_once_with_the_whole_diff() {
    for (own, of_files) in [("ask = 'changes'", ""), ("", "ask = 'changes'")] {
        let project = project_with("");
        configure(
            &project,
            &format!("calls = ['*']\n{own}"),
            &format!("{MEMORY}{FILES}{of_files}"),
        );
        script(&project, "await tools.list_directory({path: 't'})").ok();
        assert_contains(
            &script(&project, TWO_FILES).error("denied"),
            &["nobody to ask"],
        );
        let code = format!("code={TWO_FILES} await tools.remember({{text: 'x'}})");
        project
            .run_on_terminal(&["tool:call", "run_script", &code], "n")
            .exits(1);
        assert!(!project.exists("t/a"));
        let shown = project
            .run_on_terminal(&["tool:call", "run_script", &code], "y")
            .success()
            .stdout;
        assert_contains(
            &shown,
            &["create 2 files, change the plugin's state", "+t/a", "+t/b"],
        );
        assert_eq!(shown.matches("Allow this call?").count(), 1);
        assert!(project.exists("t/b"));
    }
}

fn answer(client: &mut McpClient, about: &str, content: Value, after: Duration) {
    let question = client.receive(|message| message["method"] == "elicitation/create");
    assert_contains(question["params"]["message"].as_str().unwrap(), &[about]);
    std::thread::sleep(after);
    let result = json!({"action": "accept", "content": content});
    client.send_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string());
}

#[test]
fn each_inner_call_is_asked_about_and_the_wait_is_not_the_scripts_time() {
    let project = project_with("");
    configure(
        &project,
        "calls = ['*']\nlimits.timeout = '4s'",
        &format!("{FILES}tools.write_file.ask = true"),
    );
    project.call("list_directory", json!({"path": "t"})).ok();
    let mut client =
        McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}));
    let id = client.start_call(
        "run_script",
        json!({"code": format!("try {{ {TWO_FILES} }} catch (error) {{ return error.kind; }}")}),
    );
    answer(
        &mut client,
        "t/a",
        json!({"allow": true}),
        Duration::from_millis(4500),
    );
    answer(&mut client, "t/b", json!({"allow": false}), Duration::ZERO);
    assert_eq!(client.result(id)["structuredContent"]["result"], "denied");
    assert!(project.exists("t/a") && !project.exists("t/b"));
}

#[test]
fn allowing_the_script_for_a_conversation_answers_no_other_tools_question() {
    let project = project_with("");
    configure(
        &project,
        "calls = ['*']\nask = true",
        &format!("{FILES}ask = 'changes'"),
    );
    let mut client =
        McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}));
    let id = client.start_call("run_script", json!({"code": TWO_FILES}));
    answer(
        &mut client,
        "asks to run",
        json!({"allow": true, "always": true}),
        Duration::ZERO,
    );
    answer(
        &mut client,
        "create 2 files",
        json!({"allow": false}),
        Duration::ZERO,
    );
    assert_contains(text_of(&client.result(id)), &["refused"]);
    assert!(!project.exists("t/a"));
}

/// Calls as a 2026 client does, which repeats the call with each of `answers`. Gives the last result.
fn repeated(client: &mut McpClient, code: &str, answers: &[bool]) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    });
    let mut call = json!({"name": "run_script", "arguments": {"code": code}, "_meta": meta});
    for allow in answers {
        let question = client.request("tools/call", call.clone())["result"].take();
        assert!(question["requestState"].is_string(), "{question}");
        call["requestState"] = question["requestState"].clone();
        call["inputResponses"] =
            json!({"approval": {"action": "accept", "content": {"allow": allow}}});
    }
    client.request("tools/call", call)["result"].take()
}

#[test]
fn a_2026_client_answers_each_question_once_and_nothing_irreversible_is_repeated() {
    let site = Server::start();
    let sender = probe(&format!("http = ['{}']", site.url("")));
    let project = project_with(&format!("{sender}{FILES}tools.write_file.ask = true"));
    let mut client = McpClient::connect(project.command(&["mcp:serve"]));
    let post = format!(
        "await tools.p_fetch({{url: '{}', method: 'POST', body: ''}});",
        site.url("/echo")
    );

    let late = repeated(&mut client, &format!("{post} {TWO_FILES}"), &[]);
    assert_contains(text_of(&late), &["denied", "would repeat", "POST"]);
    assert_eq!((site.requests().len(), project.exists("t/a")), (1, false));

    let each = "for (const name of 'abc') await tools.write_file({path: 't/' + name, content: ''}).catch(() => {});";
    let ended = repeated(&mut client, &format!("{each} {post}"), &[true, false, true]);
    assert!(ended["structuredContent"].is_object(), "{ended}");
    assert_eq!(
        project.files_under("t"),
        ["t/a", "t/c"].map(|it| project.path(it))
    );
    assert_eq!(site.requests().len(), 2);
}
