//! State that lasts from call to call.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, assert_contains, fixture};

fn add(project: &Project, amount: u64) -> Value {
    project.call(if amount == 0 { "peek" } else { "keep" }, json!({"add": amount})).ok()["total"].clone()
}

#[test]
fn state_lasts_and_is_committed_only_on_success() {
    let project = Project::with("contract", "state = true\nlimits.timeout = '3s'");
    assert_eq!((add(&project, 2), add(&project, 3)), (json!(2), json!(5)));
    project.call("keep", json!({"add": 1, "fail": "no"})).error("failed");
    project.call("keep", json!({"add": 1, "spin": true})).error("timeout");
    project.call("keep", json!({"add": 1, "json": "{"})).error("failed");
    assert_eq!(add(&project, 0), 5);
}

#[test]
fn only_a_tool_that_declares_it_sees_or_changes_state() {
    let project = Project::with("contract", "state = true");
    add(&project, 2);
    project.call("peek", json!({"add": 1})).denied("not-declared");
    assert_eq!(project.call("offline", json!({"add": 0})).ok()["total"], 0);
    assert_eq!(add(&project, 0), 2);
}

#[test]
fn without_the_grant_a_reader_sees_nothing_and_the_state_is_kept() {
    let project = Project::with("contract", "state = true # counts");
    add(&project, 2);
    project.run(&["policy:revoke", "contract", "--allow-state"]).success();
    assert_contains(&project.read("toolcell.toml"), &["state = false # counts"]);
    assert_eq!(add(&project, 0), 0);
    project.run_fix(&project.call("keep", json!({})).denied("not-granted"));
    assert_eq!(add(&project, 0), 2);
}

#[test]
fn the_flag_grants_state() {
    let (project, plugin) = (Project::new(), fixture("contract"));
    let call = |flags: &[&str]| {
        project.call_with("keep", json!({"add": 1}), &[&["--plugin", &plugin], flags].concat())
    };
    assert_eq!(call(&[]).denied("not-granted")["fix"], "--allow-state");
    assert_eq!([1, 2].map(|_| call(&["--allow-state"]).ok()["total"].clone()), [1, 2]);
}

#[test]
fn state_has_a_quota() {
    let project = Project::with("contract", "state = true");
    project.call("keep", json!({"state_bytes": 8 << 20})).ok();
    assert_contains(
        &project.call("keep", json!({"state_bytes": (8 << 20) + 1})).error("limit"),
        &["8.0 MiB of state"],
    );
}

#[test]
fn concurrent_writers_in_several_processes_lose_no_update() {
    let project = Project::with("contract", "state = true");
    let mut servers = [project.serve(&[]), project.serve(&[]), project.serve(&[])];
    let calls =
        servers.each_mut().map(|server| [(); 30].map(|()| server.start_call("keep", json!({"add": 1}))));
    for (server, calls) in servers.iter_mut().zip(calls) {
        calls.into_iter().for_each(|id| assert_ne!(server.result(id)["isError"], true));
    }
    assert_eq!(add(&project, 0), 90);
}

#[test]
fn another_source_under_the_same_name_starts_empty() {
    let project = Project::with("contract", "state = true");
    add(&project, 2);
    let first = project.read("toolcell.toml");
    project.install("contract", "other.wasm");
    for (source, total) in [("other.wasm", 0), ("./contract.wasm", 2)] {
        fs::remove_file(project.path("toolcell.lock")).unwrap();
        project.write("toolcell.toml", first.replace("contract.wasm", source));
        assert_eq!(add(&project, 0), total);
    }
}

#[test]
fn with_an_id_state_follows_a_move_but_a_copy_must_be_approved() {
    let project = Project::new();
    for directory in ["first", "copy"] {
        project.install("contract", &format!("{directory}/a.wasm"));
        project.write(
            &format!("{directory}/toolcell.toml"),
            "id = 'acme'\n[plugins.a]\nsource = 'a.wasm'\nstate = true",
        );
    }
    let call = |root| project.call_with("keep", json!({"add": 1}), &["--project-root", root]);
    call("first").ok();
    fs::rename(project.path("first"), project.path("moved")).unwrap();
    assert_eq!(call("moved").ok()["total"], 2);
    call("copy").denied("untrusted");
    project.run(&["policy:trust", "--yes", "--project-root", "copy"]).success();
    assert_eq!(call("copy").ok()["total"], 3);
}
