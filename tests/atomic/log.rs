//! The log that one process's commits share.

use std::fs;

use serde_json::{Value, json};

use super::neighbours::hold;
use super::{assert_no_drafts, tree};
use crate::support::{McpClient, Project, system_program, wait_until};

fn two_files(directory: &str) -> Value {
    json!({"directory": directory, "count": 2})
}

/// The text of each log in toolcell's data.
fn logs(project: &Project) -> Vec<String> {
    let folders = ["drafts", "commits"].map(|name| format!("toolcell-home/data/{name}"));
    let folders = folders
        .iter()
        .flat_map(|it| fs::read_dir(project.beside(it)));
    let read = |entry: fs::DirEntry| fs::read_to_string(entry.path().join("log")).ok();
    folders.flatten().flatten().filter_map(read).collect()
}

#[test]
fn a_log_stays_small_and_goes_with_its_process() {
    let project = Project::with("probe", "write = ['.']");
    let directory = "d".repeat(200);
    project.mkdir(&directory);
    let mut client = project.serve(&[]);
    let mut sizes = Vec::new();
    for _ in 0..150 {
        client.call("write_many", two_files(&directory));
        sizes.push(logs(&project).concat().len());
    }
    assert!(sizes.iter().all(|size| *size <= 256 << 10), "{sizes:?}");
    assert!(!sizes.is_sorted());
    client.close();
    assert_eq!(logs(&project), [""; 0]);
}

#[test]
fn a_kill_while_commits_wait_takes_back_none_that_was_acknowledged() {
    let project = Project::with("probe", "write = ['.']");
    ["done", "waiting"].iter().for_each(|it| project.mkdir(it));
    ["a", "b"].iter().for_each(|name| project.write(name, name));
    let mut client = project.serve(&[]);
    client.call("write_many", two_files("done"));
    let lock = hold(&project);
    client.start_call("write_many", two_files("waiting"));
    let steps = json!([{"rename-at": ["a", "moved"]}, {"unlink-file-at": "b"}]);
    client.start_call("raw_fs", json!({"steps": steps}));
    wait_until("both have written their moves down", || {
        let log = logs(&project).concat();
        log.matches("\"applying\"").count() == 2 && log.contains("\"place\"")
    });
    // Whoever holds the lock makes the very move that one of them waits to make.
    fs::rename(project.path("a"), project.path("moved")).unwrap();
    // This kills it.
    drop(client);
    drop(lock);

    assert_eq!(project.run(&["tool:list"]).success().stderr, "");
    let mut left = Vec::from_iter(tree(&project.root).into_keys());
    left.retain(|name| !name.starts_with("toolcell.") && name != "probe.wasm");
    assert_eq!(left, ["b", "done", "done/0", "done/1", "moved", "waiting"]);
    assert_no_drafts(&project);
}

/// These need strace.
mod external {
    use super::*;

    /// Serves the project with `fault` in the syncs of its log, which are the only ones that it makes with `fdatasync`.
    fn serve_with(project: &Project, fault: &str) -> McpClient {
        project.run(&["tool:list"]).success();
        let mut strace = project.program(system_program("strace"));
        strace.args(["-fqqy", "--seccomp-bpf", "-o", &project.beside("trace")]);
        strace.args(["-e", "trace=fdatasync", "-e"]);
        strace.arg(format!("inject=fdatasync:{fault}"));
        strace.args([Project::binary(), "mcp:serve"]);
        McpClient::start(strace)
    }

    #[test]
    fn commits_that_wait_for_the_disk_together_share_one_sync_of_their_journals() {
        let project = Project::with("probe", "write = ['.']");
        let directories = ["a", "b", "c", "d", "e", "f"];
        directories.iter().for_each(|name| project.mkdir(name));
        let mut client = serve_with(&project, "delay_enter=500ms");
        let calls = directories.map(|name| client.start_call("write_many", two_files(name)));
        for call in calls {
            assert_ne!(client.result(call)["isError"], true);
        }
        client.close();
        // Alone, each would sync the log twice: for its journal, and to mark that it stands.
        let trace = fs::read_to_string(project.beside("trace")).unwrap();
        let syncs = trace.matches("/log>").count();
        assert!((7..12).contains(&syncs), "{trace}");
    }

    #[test]
    fn a_sync_that_fails_fails_its_commit_and_no_later_one() {
        let project = Project::with("probe", "write = ['t']");
        project.mkdir("t");
        // strace counts for each thread, and a commit makes both of its syncs on one.
        for nth in [1, 2] {
            let mut client = serve_with(&project, &format!("error=EIO:when={nth}"));
            let told = client.call_error("write_many", two_files("t"));
            assert!(told.contains("nothing was changed"), "{told}");
            assert!(tree(project.path("t")).is_empty());
            assert_eq!(logs(&project), [""; 0]);
            wait_until("a commit succeeds", || {
                let call = client.start_call("write_many", two_files("t"));
                client.result(call)["isError"] != true
            });
            client.close();
            assert_eq!(tree(project.path("t")).len(), 2);
            ["t/0", "t/1"]
                .iter()
                .for_each(|it| fs::remove_file(project.path(it)).unwrap());
        }
    }
}
