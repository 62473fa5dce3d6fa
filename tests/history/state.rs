//! Undoing a plugin's state, and what is kept under an idempotency key.

use serde_json::json;

use super::{change, listed, undo};
use crate::support::{McpClient, Project, assert_contains, call_of};

fn project() -> Project {
    Project::with("contract", "write = ['.']\nstate = true")
}

fn total(project: &Project) -> u64 {
    let result = project.call("peek", json!({"add": 0})).ok();
    result["total"].as_u64().unwrap()
}

#[test]
fn state_and_files_are_undone_together() {
    let project = project();
    let first = change(&project, "anything", json!({"add": 1, "write": "a"}));
    change(&project, "anything", json!({"add": 10}));
    assert_contains(
        &undo(&project, &[&first]).error("conflict"),
        &["the state of `contract` has changed"],
    );
    assert_eq!((total(&project), project.exists("a")), (11, true));

    undo(&project, &[]).ok();
    assert_eq!((total(&project), project.exists("a")), (1, true));
    let undone = undo(&project, &[]).json;
    assert_eq!((total(&project), project.exists("a")), (0, false));
    undo(&project, &[undone["id"].as_str().unwrap()]).ok();
    assert_eq!((total(&project), project.exists("a")), (1, true));
}

#[test]
fn an_undone_call_runs_again_under_its_key() {
    let project = project();
    let mut client = McpClient::connect(project.command(&["mcp:serve"]));
    let call = call_of(
        "anything",
        json!({"add": 1, "write": "a"}),
        Some(json!("key")),
    );
    for _ in 0..2 {
        client.request("tools/call", call.clone());
    }
    assert_eq!(total(&project), 1);
    undo(&project, &[]).ok();
    client.request("tools/call", call);
    assert_eq!((total(&project), project.exists("a")), (1, true));
}

#[test]
fn deleting_a_plugins_state_deletes_what_the_history_has_of_it() {
    let project = project();
    change(&project, "anything", json!({"add": 1}));
    let with_file = change(&project, "anything", json!({"add": 1, "write": "a"}));
    project
        .run(&["plugin:remove", "contract", "--only-state"])
        .success();
    assert_eq!(listed(&project), [with_file]);
    undo(&project, &[]).ok();
    assert_eq!((total(&project), project.exists("a")), (0, false));
}
