//! Idempotency keys on calls that write files or send requests, and what becomes of kept results.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Store, add, connect, keyed};
use crate::support::{
    McpClient, Project, Redis, Server, assert_contains, call_of, text_of, total, wait_until,
};

/// Starts a call with the key `one`, and does not wait for it.
fn start_keyed(client: &mut McpClient, id: u64, tool: &str, arguments: &Value) {
    let call = call_of(tool, arguments.clone(), Some(json!("one")));
    client.send_line(
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call}).to_string(),
    );
}

in_both_stores! {
    "get":
    a_repeat_under_one_key_appends_nothing
    a_post_is_sent_once_and_a_get_each_time
    a_failure_is_kept_only_if_something_of_the_call_stands
    a_commit_that_is_refused_leaves_the_key_unused
    the_repeat_of_a_call_that_was_killed_after_a_post_is_uncertain
    replicas_share_the_keys_of_a_plugin_without_state_and_copies_on_one_machine_do_not
    deleting_state_deletes_its_kept_results_and_no_others
}

fn sender(store: &Store, server: &Server) -> Project {
    store
        .with("probe", &format!("http = ['{}']", server.url("")))
        .trusted()
}

fn a_repeat_under_one_key_appends_nothing(store: &Store) {
    for writes in ["", "writes = 'direct'"] {
        let project = store.with("probe", &format!("write = ['.']\n{writes}"));
        project.write("log", "");
        let append = |key| {
            let mut client = connect(&project);
            let result = keyed(
                &mut client,
                "append_file",
                json!({"path": "log", "text": "line\n"}),
                key,
            );
            client.close();
            result
        };
        assert_eq!(append("one"), append("one"));
        assert_eq!(project.read("log"), "line\n");
        assert_eq!(project.audit_log().matches(r#""replayed":true"#).count(), 1);
        append("two");
        assert_eq!(project.read("log"), "line\nline\n");

        let removed = project
            .run(&["plugin:remove", "probe", "--only-state", "--json"])
            .success();
        assert_eq!(removed.json()["state_deleted"], true);
        append("one");
        assert_eq!(project.read("log"), "line\nline\nline\n");
        project
            .run(&["plugin:remove", "probe", "--only-state"])
            .success();
        assert!(
            project
                .files_under("../toolcell-home/data/state/locks")
                .is_empty()
        );
    }
}

fn a_post_is_sent_once_and_a_get_each_time(store: &Store) {
    let server = Server::start();
    let project = sender(store, &server);
    let mut client = connect(&project);
    for method in ["POST", "POST", "GET", "GET"] {
        let result = keyed(
            &mut client,
            "fetch",
            json!({"url": server.url("/"), "method": method}),
            method,
        );
        assert_eq!(result["structuredContent"]["body"], "hello", "{result}");
    }
    assert_eq!(server.request_lines(), ["POST /", "GET /", "GET /"]);
}

fn replicas_share_the_keys_of_a_plugin_without_state_and_copies_on_one_machine_do_not(
    store: &Store,
) {
    let sent = if matches!(store, Store::Sqlite) { 2 } else { 1 };
    let server = Server::start();
    let project = sender(store, &server);
    for directory in ["first", "second"] {
        project.install("probe", &format!("{directory}/probe.wasm"));
        let table = format!(
            "id = 'acme'\n[plugins.p]\nsource = 'probe.wasm'\nhttp = ['{}']",
            server.url("")
        );
        project.write(&format!("{directory}/toolcell.toml"), table);
        let mut client =
            McpClient::connect(project.command(&["mcp:serve", "--project-root", directory]));
        let result = keyed(
            &mut client,
            "fetch",
            json!({"url": server.url("/"), "method": "POST"}),
            "one",
        );
        assert_eq!(result["structuredContent"]["body"], "hello", "{result}");
    }
    assert_eq!(server.requests().len(), sent);
}

fn a_failure_is_kept_only_if_something_of_the_call_stands(store: &Store) {
    for (writes, is_kept) in [("", false), ("writes = 'direct'", true)] {
        let project = store.with("contract", &format!("write = ['.']\n{writes}"));
        let mut client = connect(&project);
        let [first, second] = [(); 2].map(|()| {
            keyed(
                &mut client,
                "anything",
                json!({"write": "a", "fail": "no"}),
                "one",
            )
        });
        assert_eq!(text_of(&first), "failed: no");
        assert_contains(text_of(&second), &["failed: no"]);
        assert_eq!(
            text_of(&second).contains("how the first call with this key ended"),
            is_kept
        );
    }
}

fn a_commit_that_is_refused_leaves_the_key_unused(store: &Store) {
    let server = Server::start();
    let project = store
        .with(
            "contract",
            &format!("write = ['.']\nhttp = ['{}']", server.url("")),
        )
        .trusted();
    let arguments = json!({"write": "a", "get": server.url("/gather/2")});
    let mut client = connect(&project);
    start_keyed(&mut client, 100, "anything", &arguments);
    wait_until("the guest has written", || server.requests().len() == 1);
    project.write("a", "another program's");
    project
        .call("online", json!({"get": server.url("/release")}))
        .ok();
    assert_contains(text_of(&client.result(100)), &["conflict"]);
    assert_ne!(
        keyed(&mut client, "anything", arguments, "one")["isError"],
        true
    );
    assert_eq!(project.read("a"), "written");
}

#[test]
fn a_repeat_waits_for_the_call_that_is_still_running() {
    let server = Server::start();
    let project = sender(&Store::Sqlite, &server);
    let arguments = json!({"url": server.url("/gather/2"), "method": "POST"});
    let mut clients = [connect(&project), connect(&project)];
    clients
        .iter_mut()
        .for_each(|client| start_keyed(client, 100, "fetch", &arguments));
    wait_until("one has sent its request", || !server.requests().is_empty());
    project.guest_fetch(&server.url("/release")).ok();
    for client in &mut clients {
        assert_eq!(client.result(100)["structuredContent"]["body"], "hello");
    }
    assert_eq!(server.request_lines(), ["POST /gather/2", "GET /release"]);
}

fn the_repeat_of_a_call_that_was_killed_after_a_post_is_uncertain(store: &Store) {
    let server = Server::start();
    let project = sender(store, &server);
    let arguments = json!({"url": server.url("/silent"), "method": "POST"});
    let mut killed = connect(&project);
    start_keyed(&mut killed, 100, "fetch", &arguments);
    wait_until("the server has the request", || {
        server.requests().len() == 1
    });
    killed.signal(Signal::KILL);
    let repeat = keyed(&mut connect(&project), "fetch", arguments, "one");
    assert_contains(text_of(&repeat), &["uncertain", "has left no result"]);
    assert_eq!(server.requests().len(), 1);
}

fn deleting_state_deletes_its_kept_results_and_no_others(store: &Store) {
    let other = "[plugins.other]\nsource = 'contract.wasm'\nprefix = 'other'\nstate = true";
    let project = store.with("contract", &format!("state = true\n{other}"));
    add(&project, 5);
    let mut client = connect(&project);
    let mut repeat = |tool| total(&keyed(&mut client, tool, json!({"add": 2}), "one"));
    assert_eq!(["keep", "keep", "other_keep"].map(&mut repeat), [7, 7, 2]);
    let remove = || {
        project
            .run(&["plugin:remove", "contract", "--only-state"])
            .success()
            .stderr
    };
    assert_contains(&remove(), &["Deleted the state"]);
    assert_contains(&remove(), &["contract has no state"]);
    assert_eq!(["keep", "other_keep"].map(&mut repeat), [2, 2]);
    assert_eq!(add(&project, 0), 2);
    assert_contains(
        &project.run(&["plugin:remove", "typo", "--state"]).refused(),
        &["typo"],
    );
}

/// These need Redis.
mod external {
    use super::*;

    #[test]
    fn deleting_state_works_in_a_cluster() {
        deleting_state_deletes_its_kept_results_and_no_others(
            &Store::Redis(Redis::start_cluster()),
        );
    }

    #[test]
    fn a_result_under_the_name_that_release_0_1_gave_it_in_redis_is_found() {
        let store = Store::Redis(Redis::start());
        let Store::Redis(redis) = &store else {
            unreachable!()
        };
        let project = store.with("contract", "state = true");
        let repeat = || {
            total(&keyed(
                &mut connect(&project),
                "keep",
                json!({"add": 2}),
                "one",
            ))
        };
        assert_eq!(repeat(), 2);
        let name = redis.ask(&["KEYS", "*{*"]).trim().to_owned();
        let untagged = format!(
            "{}{}",
            name.split_once('{').unwrap().0,
            name.split_once("}:").unwrap().1
        );
        assert_eq!(redis.ask(&["RENAME", &name, &untagged]).trim(), "OK");
        assert_eq!(repeat(), 2);
    }
}
