//! What the audit log keeps.

mod outcomes;
mod questions;
mod retention;

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{McpClient, Project, Server, assert_contains};

fn records(project: &Project) -> Vec<Value> {
    project
        .audit_log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn each_call_is_recorded_without_its_arguments_or_queries_unless_asked() {
    let server = Server::start();
    let table = format!("write = ['.']\nhttp = ['{}']", server.url(""));
    let project = Project::with("probe", &table).trusted();
    project.write("a.txt", "text");
    project
        .call("copy_file", json!({"path": "a.txt", "to": "b.txt"}))
        .ok();
    project.guest_fetch(&server.url("/p?private")).ok();
    project
        .guest_fetch(&Server::start().url("/?private"))
        .denied("not-granted");
    project
        .call("panic_with", json!({"message": "private"}))
        .error("crashed");
    project
        .call("nothing", json!({"a": "private"}))
        .error("unknown-tool");
    assert!(!project.audit_log().contains("private"));
    let [copy, fetch, denied, crashed, unknown] = &records(&project)[..] else {
        panic!("{}", project.audit_log())
    };
    assert_eq!(
        copy["digest"],
        project
            .run(&["plugin:inspect", "probe.wasm", "--json"])
            .json()["digest"]
    );
    assert_eq!(
        (&copy["read"], &copy["written"]),
        (
            &json!([project.path("a.txt")]),
            &json!([project.path("b.txt")])
        )
    );
    assert!(copy["version"] == 1 && copy["ok"] == true && copy["duration_ms"].is_f64());
    assert_eq!(
        fetch["requests"],
        json!([format!("GET {}", server.url("/p"))])
    );
    assert_eq!(denied["denials"][0]["cause"], "not-granted");
    assert_eq!(
        (&crashed["error"], &unknown["error"]),
        (&json!("crashed"), &json!("unknown-tool"))
    );

    project.configure("probe", &format!("{table}\n[audit]\narguments = true"));
    project.guest_fetch(&server.url("/p?private")).ok();
    let last = records(&project).pop().unwrap();
    assert_eq!(
        (&last["arguments"]["url"], &last["requests"][0]),
        (
            &json!(server.url("/p?private")),
            &json!(format!("GET {}", server.url("/p?private")))
        )
    );
}

#[test]
fn a_change_or_a_denial_is_on_record_before_its_reply() {
    let project = Project::with("probe", "write = ['out']");
    let mut client = project.serve(&[]);
    client.call("write_file", json!({"path": "out", "text": ""}));
    assert_eq!(records(&project).len(), 1);
    assert_contains(
        &client.call_error("write_file", json!({"path": "other", "text": ""})),
        &["denied: ", "other is not granted"],
    );
    assert_eq!(records(&project).len(), 2);
}

#[test]
fn several_servers_share_the_log_and_lose_nothing_at_exit() {
    let project = Project::with("probe", "");
    let mut servers = [project.serve(&[]), project.serve(&[]), project.serve(&[])];
    for server in &mut servers {
        (0..100).for_each(|_| _ = server.start_call("ping", json!({})));
    }
    servers.into_iter().for_each(|server| drop(server.close()));
    assert_eq!(records(&project).len(), 300);
}

#[test]
fn a_server_does_not_exit_while_a_record_waits_for_another_writer() {
    let project = Project::with("probe", "");
    let mut server = project.serve(&[]);
    let log = fs::read_dir(project.beside("toolcell-home/data/audit"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let other_writer = File::create(log.path().join("lock")).unwrap();
    other_writer.lock().unwrap();
    server.assert_healthy();
    // Long enough that the write has begun, and then that a server which did not wait would be gone.
    thread::sleep(Duration::from_millis(300));
    let closing = thread::spawn(move || server.close());
    thread::sleep(Duration::from_millis(300));
    drop(other_writer);
    closing.join().unwrap();
    assert_eq!(records(&project).len(), 1);
}

#[test]
fn a_signal_loses_neither_finished_nor_running_calls() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let project = Project::with("probe", "");
        // The tests themselves may be running under `nohup`.
        let mut command = project.program("env");
        command.args(["--default-signal=HUP", Project::binary(), "mcp:serve"]);
        let mut server = McpClient::start(command);
        server.start_call("spin", json!({}));
        (0..20).for_each(|_| server.assert_healthy());
        server.stop(signal);
        let records = records(&project);
        assert_eq!(
            (records.len(), &records[20]["error"]),
            (21, &json!("cancelled"))
        );
    }
}

#[test]
fn a_plugins_text_cannot_forge_a_line() {
    let project = Project::with("probe", "");
    let forged = "x\"}\n{\"tool\":\"forged\"}\r\x1b[2J\u{9b}\u{2028}\u{202e}";
    project.guest_write(forged).denied("not-granted");
    project.call(forged, json!({})).error("unknown-tool");
    assert!(
        project
            .audit_log()
            .chars()
            .all(|c| c == '\n' || (c.is_ascii() && !c.is_control()))
    );
    let [denied, unknown] = &records(&project)[..] else {
        panic!("{}", project.audit_log())
    };
    assert_eq!(
        (&denied["denials"][0]["resource"], &unknown["tool"]),
        (&json!(project.path(forged)), &json!(forged))
    );
}

#[test]
fn a_flood_of_denials_is_bounded_and_counted() {
    let project = Project::with("contract", "");
    project.call("offline", json!({"flood": 5000})).ok();
    project.call("offline", json!({"flood": 3})).ok();
    let counts = |record: &Value| {
        (
            record["denials"].as_array().unwrap().len(),
            record["dropped"].as_u64(),
        )
    };
    assert_eq!(
        records(&project).iter().map(counts).collect::<Vec<_>>(),
        [(100, Some(4900)), (3, None)]
    );
}

#[test]
fn nothing_runs_where_the_log_cannot_be_written() {
    let project = Project::with("probe", "");
    project.write("../toolcell-home/data/audit", "in the way");
    assert!(
        project
            .run(&["tool:call", "ping"])
            .refused()
            .contains("the audit log")
    );
    std::fs::remove_file(project.beside("toolcell-home/data/audit")).unwrap();
    project.call("ping", json!({})).ok();
}
