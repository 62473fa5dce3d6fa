//! Asking about many changes, many tools and many calls.

use serde_json::{Value, json};

use super::allow;
use crate::history::project_with;
use crate::support::{McpClient, Project, assert_contains};

fn client_of(project: &Project) -> McpClient {
    McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}))
}

/// Makes a call, answers its question, and gives that.
fn asked(client: &mut McpClient, tool: &str, arguments: Value, answer: Value) -> String {
    let id = client.start_call(tool, arguments);
    let question = client.receive(|message| message["method"] == "elicitation/create");
    client.send_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}).to_string());
    client.result(id);
    question["params"]["message"].as_str().unwrap().to_owned()
}

#[test]
fn a_question_starts_with_counts_and_names_and_is_bounded() {
    let project = project_with("ask = 'changes'");
    for number in 0..200 {
        project.write(&format!("t/many/{number:03}"), "old line\n".repeat(1000));
    }
    let mut client = client_of(&project);
    let delete = json!({"path": "t/many", "recursive": true});
    let replace = json!({"path": "t/many", "pattern": "old", "replacement": "new"});
    for (tool, arguments, counts, parts) in [
        (
            "delete_file",
            delete,
            "delete 200 files and 1 folder.",
            &["t/many/\n", "171 more", "-old line"][..],
        ),
        (
            "replace_in_files",
            replace,
            "modify 200 files.",
            &["t/many/029", "170 more", "-old line"],
        ),
    ] {
        let question = asked(&mut client, tool, arguments, allow(false));
        assert!(
            question.lines().next().unwrap().ends_with(counts),
            "{question:.200}"
        );
        assert_contains(&question, parts);
        assert!(question.len() < 24_000, "{}", question.len());
    }
}

#[test]
fn a_long_line_that_is_removed_does_not_hide_the_one_that_is_added() {
    let project = project_with("ask = 'changes'");
    project.write("t/long", "x".repeat(20_000) + "old\n");
    let edit = json!({"path": "t/long", "edits": [{"old_text": "old", "new_text": "new"}]});
    let question = asked(&mut client_of(&project), "edit_file", edit, allow(false));
    assert_contains(&question, &["xold\n+x", "bytes are not shown]x", "xnew\n"]);
}

#[test]
fn one_key_covers_all_of_a_plugins_changes() {
    let project = project_with("ask = 'changes'\ntools.create_directory.ask = false");
    for (tool, arguments) in [
        ("write_file", json!({"path": "t/notes.txt", "content": ""})),
        ("delete_file", json!({"path": "t/notes.txt"})),
        (
            "move_file",
            json!({"source": "t/notes.txt", "destination": "t/b"}),
        ),
    ] {
        assert_contains(
            &project.call(tool, arguments).error("denied"),
            &["nobody to ask"],
        );
    }
    let read = json!({"path": "t/notes.txt"});
    assert_eq!(project.call("read_file", read.clone()).ok(), "one\ntwo\n");
    project
        .call("create_directory", json!({"path": "t/new"}))
        .ok();
    project_with("ask = true")
        .call("read_file", read)
        .error("denied");
}

#[test]
fn a_tool_is_allowed_for_one_connection_while_its_grant_stays_the_same() {
    let project = project_with("ask = 'changes'");
    let write = |content| json!({"path": "t/new", "content": content});
    let answer = |allow| json!({"action": "accept", "content": {"allow": allow, "always": true}});
    let mut client = client_of(&project);
    asked(&mut client, "write_file", write("refused"), answer(false));
    asked(&mut client, "write_file", write("first"), answer(true));
    client.call("write_file", write("second"));

    asked(
        &mut client,
        "delete_file",
        json!({"path": "t/new"}),
        allow(false),
    );
    asked(
        &mut client_of(&project),
        "write_file",
        write("other"),
        allow(false),
    );
    project.write(
        "toolcell.toml",
        project.read("toolcell.toml").replace("['t']", "['.']"),
    );
    asked(&mut client, "write_file", write("wider"), allow(false));
    assert_eq!(project.read("t/new"), "second");
}
