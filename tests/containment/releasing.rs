//! What a call held is given back, however it ends.

use std::path::PathBuf;

use serde_json::json;

use super::guests::{ENDLESS, holding, watch};
use super::process::Process;
use super::watched::Watched;
use crate::support::{assert_contains, wait_until};

const PATIENT: &str = "limits.timeout = '10m'";

fn holds(server: &Watched, path: &str) -> bool {
    Process::of(&server.project)
        .descriptors()
        .contains(&PathBuf::from(server.project.path(path)))
}

#[test]
fn a_call_can_be_cancelled_while_it_is_instantiated() {
    let guest = |code| holding(&format!("(func $start {code}) (start $start)"));
    let mut server = watch(&[
        ("stuck", guest(ENDLESS), PATIENT),
        ("prompt", guest(""), ""),
    ]);
    let process = Process::of(&server.project);
    let (before, id) = (
        process.ticks(),
        server.client.start_call("stuck_run", json!({})),
    );
    wait_until("the start function spins", || process.ticks() > before + 20);
    server.client.cancel(id);
    server.assert_contained("stuck_run", "cancelled", 1);
    assert_eq!(server.allows("prompt_run", json!({})), 7);
}

#[test]
fn a_call_can_be_cancelled_while_it_works_on_files() {
    let mut server = Watched::probe(&format!("read = ['guarded']\n{PATIENT}"));
    let opening = |count: u32| json!({"path": "guarded/canary.txt", "count": count, "keep": false});
    let id = server.client.start_call("open_many", opening(u32::MAX));
    wait_until("the file is open", || holds(&server, "guarded/canary.txt"));
    server.client.cancel(id);
    server.assert_contained("open_many", "cancelled", 1);
    assert!(!holds(&server, "guarded/canary.txt"));
    assert_eq!(server.allows("open_many", opening(3)), 3);
}

#[test]
fn hoarded_files_and_streams_are_closed() {
    let mut server = Watched::probe("read = ['guarded']");
    let path = "guarded/canary.txt";
    server.refuses(
        "open_many",
        json!({"path": path, "count": 300, "keep": true}),
        "limit",
    );
    server.refuses(
        "raw_fs",
        json!({"steps": [{"hoard-streams": [path, 300]}]}),
        "limit",
    );
    server.allows("raw_fs", json!({"steps": [{"hoard-streams": [path, 200]}]}));
    assert!(!holds(&server, path));
}

#[test]
fn a_pipe_ties_up_no_thread() {
    let mut server = Watched::probe("write = ['out']");
    server
        .project
        .finish(server.project.program("mkfifo").arg("out/pipe"))
        .success();
    let process = Process::of(&server.project);
    let threads = process.status("Threads");
    for _ in 0..40 {
        assert_contains(
            &server
                .client
                .call_error("read_file", json!({"path": "out/pipe"})),
            &["failed: Not supported"],
        );
    }
    server.assert_contained("read_file", "failed", 40);
    wait_until("no thread is left over", || {
        process.status("Threads") <= threads
    });
    server.allows("write_file", json!({"path": "out/file", "text": ""}));
}
