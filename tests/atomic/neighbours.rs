//! Commits beside each other: in one process, in several, and beside one that is stopped or dead.

use std::fs::File;

use serde_json::{Value, json};

use super::{assert_no_drafts, tree};
use crate::support::{McpClient, Project, assert_contains, text_of, wait_until};

const FILES: [&str; 5] = [
    "mcp:serve",
    "--plugin",
    "builtin:files",
    "--allow-write",
    ".",
];

fn write(path: &str) -> Value {
    json!({"path": path, "text": "written"})
}

fn edit(old: &str, new: &str) -> Value {
    json!({"path": "list", "edits": [{"old_text": old, "new_text": new}]})
}

/// Holds the project's lock, as a process does that is stopped in the middle of a commit.
pub fn hold(project: &Project) -> File {
    let root = File::open(&project.root).unwrap();
    root.lock().unwrap();
    root
}

#[test]
fn a_commit_gives_up_on_a_lock_that_stays_held_and_never_lands_later() {
    let project = Project::with("probe", "write = ['t']\nlimits.timeout = '2s'");
    project.mkdir("t");
    let (mut client, lock) = (project.serve(&[]), hold(&project));
    let cancelled = client.start_call("write_file", write("t/cancelled"));
    wait_until("its file is prepared", || {
        !tree(project.path("t")).is_empty()
    });
    client.cancel(cancelled);
    assert_contains(
        &client.call_error("write_file", write("t/late")),
        &["overloaded", &project.root, "Ctrl-Z"],
    );
    drop(lock);
    client.call("write_file", write("t/after"));
    client.close();
    let only_the_last = [("after".into(), Some("written".into()))];
    assert_eq!(tree(project.path("t")), only_the_last.into());
    assert_contains(&project.audit_log(), &[r#""error":"cancelled""#]);
    assert_no_drafts(&project);
}

#[test]
fn a_commit_that_has_waited_lands_unless_its_call_was_cancelled() {
    let project = Project::with("probe", "write = ['t']");
    project.mkdir("t");
    let (mut client, lock) = (project.serve(&[]), hold(&project));
    let [kept, cancelled] =
        ["t/kept", "t/cancelled"].map(|path| client.start_call("write_file", write(path)));
    wait_until("both are prepared", || tree(project.path("t")).len() == 2);
    client.cancel(cancelled);
    wait_until("one has given up", || {
        project.audit_log().contains("cancelled")
    });
    drop(lock);
    assert_ne!(client.result(kept)["isError"], true);
    assert_eq!(project.files_under("t"), [project.path("t/kept")]);
}

#[test]
fn servers_with_different_data_directories_lose_no_update() {
    let project = Project::new();
    project.write("list", "END");
    let elsewhere = Project::new();
    let mut servers = [&project, &elsewhere].map(|owner| {
        let mut command = project.command(&FILES);
        command.env("TOOLCELL_HOME", owner.beside("toolcell-home"));
        McpClient::start(command)
    });
    let mut successes = 0;
    for _ in 0..60 {
        let calls = servers
            .each_mut()
            .map(|server| server.start_call("edit_file", edit("END", "xEND")));
        for (server, call) in servers.iter_mut().zip(calls) {
            let result = server.result(call);
            let has_failed = result["isError"] == true;
            assert!(
                !has_failed || text_of(&result).starts_with("conflict"),
                "{result}"
            );
            successes += usize::from(!has_failed);
        }
    }
    assert!(successes >= 60);
    assert_eq!(project.read("list"), "x".repeat(successes) + "END");
}

#[test]
fn edits_of_one_file_that_are_sent_together_all_land() {
    let project = Project::new();
    let lines = |word: &str| Vec::from_iter((0..60).map(|number| format!("{word} {number};\n")));
    project.write("list", lines("old").concat());
    let mut client = McpClient::start(project.command(&FILES));
    let edits = Vec::from_iter(lines("old").into_iter().zip(lines("new")));
    for batch in edits.chunks(5) {
        let start = |(old, new): &(String, String)| client.start_call("edit_file", edit(old, new));
        for call in Vec::from_iter(batch.iter().map(start)) {
            let result = client.result(call);
            assert_ne!(result["isError"], true, "{result}");
        }
    }
    assert_eq!(project.read("list"), lines("new").concat());
}

#[test]
fn calls_that_each_make_the_same_directory_all_land() {
    let project = Project::new();
    let (mut client, lock) = (McpClient::start(project.command(&FILES)), hold(&project));
    let calls = [0, 1, 2].map(|number| {
        let arguments = json!({"path": format!("new/deep/{number}"), "content": ""});
        client.start_call("write_file", arguments)
    });
    wait_until("all are prepared", || tree(&project.root).len() == 9);
    drop(lock);
    for call in calls {
        let result = client.result(call);
        assert_ne!(result["isError"], true, "{result}");
    }
    let made = ["new", "new/deep", "new/deep/0", "new/deep/1", "new/deep/2"];
    assert_eq!(Vec::from_iter(tree(&project.root).into_keys()), made);
}

/// These need strace.
mod external {
    use super::*;
    use crate::atomic::crashes::{while_stopped, with_fault};

    #[test]
    fn a_stopped_process_holds_up_no_other_project() {
        // The first stops between its renames, and the second while it stores its state, after four writes to its log.
        for (system_call, nth) in [("renameat2", 1), ("pwrite64", 4 + 3)] {
            let table = "write = ['.']\nstate = true";
            let (stopped, other) = (Project::with("contract", table), Project::new());
            let other = other.with_env("TOOLCELL_HOME", &stopped.beside("toolcell-home"));
            other.configure("contract", table);
            let change = json!({"write": "a", "add": 1});
            // With a server that keeps the database open, the call's only writes to it are those of its commit.
            let mut server = stopped.serve(&[]);
            server.call("anything", change.clone());
            let call = ["tool:call", "anything", &change.to_string(), "--json"];
            let outcome = while_stopped(&stopped, &call, system_call, nth, || {
                other.run(&["tool:list"]).success();
                assert_eq!(other.call("anything", change.clone()).ok()["total"], 1);
            });
            assert_eq!(
                (&outcome.ok()["total"], &*other.read("a")),
                (&json!(2), "written")
            );
        }
    }

    #[test]
    fn a_slow_copy_holds_up_no_other_write() {
        let project = Project::with("probe", "write = ['.']\nlimits.timeout = '5s'");
        let call = ["tool:call", "write_file", "path=slow", "text=x", "--json"];
        project.run(&["tool:list"]).success();
        let meanwhile = || _ = project.guest_write("quick").ok();
        while_stopped(&project, &call, "copy_file_range", 1, meanwhile).ok();
        assert_eq!(
            [project.read("slow"), project.read("quick")],
            ["x", "written"]
        );
    }

    #[test]
    fn a_running_server_reads_nothing_that_a_recovery_would_take_back() {
        let project = Project::with("probe", "write = ['t']");
        let mut client = project.serve(&[]);
        let empty = |path| json!({"open-at": [path, ["write", "truncate"]]});
        for (steps, expected) in [
            (json!([empty("t/a"), {"select": 0}, empty("t/b")]), "old"),
            (json!([empty("t/a")]), ""),
        ] {
            ["t/a", "t/b"]
                .iter()
                .for_each(|path| project.write(path, "old"));
            let call = ["tool:call", "raw_fs", &json!({"steps": steps}).to_string()];
            with_fault(&project, &call, "renameat2", "signal=KILL", 2).unwrap();
            assert_eq!(project.read("t/a"), "");
            let read = client.call("read_file", json!({"path": "t/a"}));
            assert_eq!(text_of(&read), expected);
            assert_eq!(project.guest_read("t/a").ok(), expected);
            assert_eq!(tree(project.path("t")).len(), 2);
        }
    }
}
