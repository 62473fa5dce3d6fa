//! The record and the reply say what really happened, also when the process is killed.

use serde_json::{Value, json};

use super::records;
use crate::support::{Project, Server, assert_contains, text_of, wait_until};

fn shown(project: &Project) -> Vec<Value> {
    let printed = project.run(&["audit:show", "--json"]).success();
    assert!(!printed.stderr.contains("damaged"), "{}", printed.stderr);
    printed
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_killed_call_is_on_record_once_with_what_it_had_sent_and_written() {
    for writes in ["", "writes = 'direct'"] {
        let server = Server::start();
        let table = format!("write = ['.']\nhttp = ['{}']\n{writes}", server.url(""));
        let project = Project::with("contract", &table).trusted();
        let mut client = project.serve(&[]);
        client.call("online", json!({"get": server.url("/")}));
        client.start_call(
            "anything",
            json!({"write": "a", "get": server.url("/silent")}),
        );
        wait_until("the server has the request", || {
            server.requests().len() == 2
        });
        // Dropping the client is `kill -9`.
        drop(client);

        let [ended, killed] = &shown(&project)[..] else {
            panic!("{}", project.audit_log())
        };
        assert_eq!((&ended["ok"], &killed["ok"]), (&json!(true), &json!(false)));
        assert_eq!(
            (&killed["tool"], &killed["error"]),
            (&json!("anything"), &json!("uncertain"))
        );
        assert_eq!(
            killed["requests"],
            json!([format!("GET {}", server.url("/silent"))])
        );
        assert_eq!(project.exists("a"), !writes.is_empty());
        assert_eq!(
            killed["written"],
            json!(project.exists("a").then(|| [project.path("a")]))
        );
        assert_contains(
            &project.run(&["audit:show"]).success().stdout,
            &["uncertain", "unknown   whether"],
        );
        assert_eq!(records(&project).len(), 2);
    }
}

#[test]
fn the_notes_on_a_killed_call_hold_no_query_and_no_secret() {
    let server = Server::start();
    let secret = "secrets.token = { from-env = 'TOKEN', send-to = 'https://api.example.com', query = 'key' }";
    let project = Project::with(
        "contract",
        &format!("http = ['{}']\n{secret}", server.url("")),
    );
    let project = project.trusted().with_env("TOKEN", "canary");
    let mut client = project.serve(&[]);
    client.start_call(
        "online",
        json!({"get": server.url("/canary?private"), "spin": true}),
    );
    wait_until("the server has the request", || {
        server.requests().len() == 1
    });
    drop(client);
    // The next start puts the call on record too.
    project.tools();
    assert_eq!(
        records(&project)[0]["requests"],
        json!([format!("GET {}", server.url("/******"))])
    );
}

#[test]
fn a_call_that_is_running_is_not_taken_for_a_killed_one() {
    let server = Server::start();
    let project = Project::with("probe", &format!("http = ['{}']", server.url(""))).trusted();
    let mut client = project.serve(&[]);
    let id = client.start_call("fetch", json!({"url": server.url("/gather/2")}));
    wait_until("the server has the request", || {
        server.requests().len() == 1
    });
    assert_eq!(shown(&project).len(), 0);
    project.guest_fetch(&server.url("/release")).ok();
    client.result(id);
    drop(client);
    assert_eq!(
        shown(&project)
            .iter()
            .map(|record| &record["ok"])
            .collect::<Vec<_>>(),
        [true, true]
    );
}

#[test]
fn a_write_counts_as_discarded_only_if_a_change_was_thrown_away() {
    let project = Project::with("probe", "write = ['.']");
    let create = json!({"open-at": ["new", ["create", "write"]]});
    let undone = json!({"steps": [create, {"select": 0}, {"unlink-file-at": "new"}]});
    project.call("raw_fs", undone.clone()).ok();
    project.call_with("raw_fs", undone, &["--dry-run"]).ok();
    project
        .call_with("raw_fs", json!({"steps": [create]}), &["--dry-run"])
        .ok();
    project
        .call("try_fs", json!({"steps": [create], "then_panic": true}))
        .error("crashed");
    project.call("raw_fs", json!({"steps": [create]})).ok();
    let discarded: Vec<_> = records(&project)
        .iter()
        .map(|record| record["discarded"] == true)
        .collect();
    assert_eq!(discarded, [false, false, true, true, false]);
}

#[test]
fn after_a_failed_commit_discarded_follows_how_the_call_wrote() {
    let direct = "writes = 'direct'";
    for (before, after) in [("", direct), (direct, "")] {
        let server = Server::start();
        let table = |writes| {
            format!(
                "state = true\nwrite = ['.']\nhttp = ['{}']\n{writes}",
                server.url("")
            )
        };
        let project = Project::with("contract", &table(before)).trusted();
        project.call("keep", json!({"add": 1})).ok();
        let mut client = project.serve(&[]);
        let id = client.start_call(
            "anything",
            json!({"write": "a", "get": server.url("/gather/2"), "add": 1}),
        );
        wait_until("the guest has written", || server.requests().len() == 1);
        project.configure("contract", &table(after));
        project
            .run(&["plugin:remove", "contract", "--only-state"])
            .success();
        project
            .call("online", json!({"get": server.url("/release")}))
            .ok();
        assert_contains(text_of(&client.result(id)), &["conflict"]);
        let record = records(&project)
            .into_iter()
            .find(|record| record["tool"] == "anything")
            .unwrap();
        assert_eq!(
            (record["discarded"] == true, project.exists("a")),
            (before != direct, before == direct)
        );
        assert_eq!(record.get("state_changed"), None);
    }
}

#[test]
fn a_guests_own_failure_after_a_denial_keeps_its_kind_and_has_the_denial_beside_it() {
    let project = Project::with("contract", "");
    project.write("file-0", "");
    let own = project.call(
        "anything",
        json!({"flood": 1, "fail": "the total is negative"}),
    );
    assert_contains(
        &own.error("failed"),
        &["the total is negative", "if it needed what was denied"],
    );
    assert_eq!(own.json["denials"][0]["resource"], project.path("file-0"));
    assert_contains(
        &project
            .call("anything", json!({"flood": 1, "json": "{"}))
            .error("failed"),
        &["result is malformed"],
    );
    assert_eq!(
        records(&project)
            .iter()
            .map(|record| &record["error"])
            .collect::<Vec<_>>(),
        ["failed"; 2]
    );
    project
        .call("anything", json!({"read": "file-0"}))
        .denied("not-granted");
    project
        .call(
            "anything",
            json!({"flood": 1, "fail": "cannot open `file-0`"}),
        )
        .denied("not-granted");

    // The second file is allowed, and really is missing.
    project.configure("contract", "read = ['.']\ndeny = ['file-0']");
    assert_contains(
        &project
            .call("anything", json!({"flood": 2, "fail": "no such file"}))
            .error("failed"),
        &["no such file"],
    );
    project
        .call("anything", json!({"flood": 1, "fail": "no such file"}))
        .denied("deny-rule");

    let project = Project::with("probe", "");
    let crash = project.call(
        "try_fs",
        json!({"steps": [{"stat-at": "a"}], "then_panic": true}),
    );
    assert_contains(&crash.error("crashed"), &["told to"]);
    assert_eq!(crash.json["denials"][0]["resource"], project.path("a"));
}

#[test]
fn a_log_that_cannot_be_read_is_not_shown_as_empty() {
    let project = Project::with("probe", "");
    assert_contains(
        &project.run(&["audit:show"]).success().stderr,
        &["has no such call"],
    );
    project.write("../toolcell-home/data/audit", "in the way");
    assert_contains(&project.run(&["audit:show"]).refused(), &["cannot read"]);
}
