//! State that lasts from call to call, in SQLite and in Redis.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    HttpServer, McpClient, Project, Redis, assert_contains, call_of, fixture, text_of, total,
};

/// Where a test's projects keep their state.
enum Store {
    Sqlite,
    Redis(Redis),
}

impl Store {
    fn project(&self) -> Project {
        match self {
            Self::Sqlite => Project::new(),
            Self::Redis(redis) => Project::new().with_env("TOOLCELL_STATE_URL", &redis.url()),
        }
    }

    fn with(&self, name: &str, table: &str) -> Project {
        let project = self.project();
        self.configure(&project, name, table);
        project
    }

    /// A state server demands an id.
    fn configure(&self, project: &Project, name: &str, table: &str) {
        project.configure(name, table);
        if matches!(self, Self::Redis(_)) {
            project.write(
                "toolcell.toml",
                format!("id = 'acme'\n{}", project.read("toolcell.toml")),
            );
        }
    }
}

/// Makes two tests of each function that takes a store. The one in Redis also checks that the server was
/// sent `$command`, which shows that the state did not go to SQLite instead.
macro_rules! in_both_stores {
    ($command:literal: $($test:ident)*) => {$(
        mod $test {
            #[test]
            fn sqlite() {
                super::$test(&crate::state::Store::Sqlite);
            }

            mod external {
                use crate::state::Store;
                use crate::support::{Redis, assert_contains};

                #[test]
                fn redis() {
                    let store = Store::Redis(Redis::start());
                    super::super::$test(&store);
                    let Store::Redis(redis) = store else { unreachable!() };
                    assert_contains(&redis.ask(&["INFO", "commandstats"]), &[concat!("cmdstat_", $command, ":")]);
                }
            }
        }
    )*};
}

// These come after the macro so that they can use it.
mod keys;
mod ownership;

in_both_stores! {
    "hset":
    state_lasts_and_is_committed_only_on_success
    only_a_tool_that_declares_it_sees_or_changes_state
    without_the_grant_a_reader_sees_nothing_and_the_state_is_kept
    the_flag_grants_state
    state_has_a_quota
    concurrent_writers_in_several_processes_lose_no_update
    another_source_under_the_same_name_starts_empty
    with_an_id_state_follows_a_move_but_a_copy_must_be_approved
    a_repeat_under_one_key_gives_the_same_result_and_changes_nothing
    another_call_under_a_used_key_and_a_bad_key_are_refused
    a_call_that_changes_no_state_leaves_its_key_unused
    each_client_has_its_own_keys_and_state
    removing_a_plugin_deletes_its_state_only_when_asked
}

fn add(project: &Project, amount: u64) -> Value {
    project
        .call(
            if amount == 0 { "peek" } else { "keep" },
            json!({"add": amount}),
        )
        .ok()["total"]
        .clone()
}

fn state_lasts_and_is_committed_only_on_success(store: &Store) {
    let project = store.with("contract", "state = true\nlimits.timeout = '3s'");
    assert_eq!((add(&project, 2), add(&project, 3)), (json!(2), json!(5)));
    assert_eq!(
        project
            .call("keep", json!({"add": 1, "fail": "no"}))
            .error("failed"),
        "no"
    );
    project
        .call("keep", json!({"add": 1, "spin": true}))
        .error("timeout");
    assert_contains(
        &project
            .call("keep", json!({"add": 1, "json": "{"}))
            .error("failed"),
        &["result is malformed"],
    );
    assert_eq!(add(&project, 0), 5);
}

fn only_a_tool_that_declares_it_sees_or_changes_state(store: &Store) {
    let project = store.with("contract", "state = true");
    add(&project, 2);
    project
        .call("peek", json!({"add": 1}))
        .denied("not-declared");
    assert_eq!(project.call("offline", json!({"add": 0})).ok()["total"], 0);
    assert_eq!(add(&project, 0), 2);
}

fn without_the_grant_a_reader_sees_nothing_and_the_state_is_kept(store: &Store) {
    let project = store.with("contract", "state = true # counts");
    add(&project, 2);
    project
        .run(&["policy:revoke", "contract", "--allow-state"])
        .success();
    assert_contains(&project.read("toolcell.toml"), &["state = false # counts"]);
    assert_eq!(add(&project, 0), 0);
    project.run_fix(&project.call("keep", json!({})).denied("not-granted"));
    assert_eq!(add(&project, 0), 2);
}

fn the_flag_grants_state(store: &Store) {
    let (project, plugin) = (store.project(), fixture("contract"));
    let call = |flags: &[&str]| {
        project.call_with(
            "keep",
            json!({"add": 1}),
            &[&["--plugin", &plugin], flags].concat(),
        )
    };
    assert_eq!(call(&[]).denied("not-granted")["fix"], "--allow-state");
    assert_eq!(
        [1, 2].map(|_| call(&["--allow-state"]).ok()["total"].clone()),
        [1, 2]
    );
}

fn state_has_a_quota(store: &Store) {
    let project = store.with("contract", "state = true");
    project.call("keep", json!({"state_bytes": 8 << 20})).ok();
    assert_contains(
        &project
            .call("keep", json!({"state_bytes": (8 << 20) + 1}))
            .error("limit"),
        &["8.0 MiB of state"],
    );
}

fn concurrent_writers_in_several_processes_lose_no_update(store: &Store) {
    let project = store.with("contract", "state = true");
    let mut servers = [project.serve(&[]), project.serve(&[]), project.serve(&[])];
    let calls = servers
        .each_mut()
        .map(|server| [(); 30].map(|()| server.start_call("keep", json!({"add": 1}))));
    for (server, calls) in servers.iter_mut().zip(calls) {
        calls
            .into_iter()
            .for_each(|id| assert_ne!(server.result(id)["isError"], true));
    }
    assert_eq!(add(&project, 0), 90);
}

fn another_source_under_the_same_name_starts_empty(store: &Store) {
    let project = store.with("contract", "state = true");
    add(&project, 2);
    let first = project.read("toolcell.toml");
    project.install("contract", "other.wasm");
    for (source, total) in [("other.wasm", 0), ("./contract.wasm", 2)] {
        fs::remove_file(project.path("toolcell.lock")).unwrap();
        project.write("toolcell.toml", first.replace("contract.wasm", source));
        assert_eq!(add(&project, 0), total);
    }
}

fn with_an_id_state_follows_a_move_but_a_copy_must_be_approved(store: &Store) {
    let project = store.project();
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
    project
        .run(&["policy:trust", "--yes", "--project-root", "copy"])
        .success();
    assert_eq!(call("copy").ok()["total"], 3);
}

fn keyed(client: &mut McpClient, tool: &str, arguments: Value, key: impl Into<Value>) -> Value {
    client.request("tools/call", call_of(tool, arguments, Some(key.into())))["result"].take()
}

fn connect(project: &Project) -> McpClient {
    McpClient::connect(project.command(&["mcp:serve"]))
}

fn a_repeat_under_one_key_gives_the_same_result_and_changes_nothing(store: &Store) {
    let project = store.with("contract", "state = true");
    let first = keyed(
        &mut connect(&project),
        "keep",
        json!({"add": 2, "path": "a"}),
        "one",
    );
    assert_eq!((total(&first), add(&project, 3)), (2, json!(5)));
    let mut later = connect(&project);
    assert_eq!(
        keyed(&mut later, "keep", json!({"path": "a", "add": 2}), "one"),
        first
    );
    assert_eq!(add(&project, 0), 5);
    assert_eq!(
        total(&keyed(
            &mut later,
            "keep",
            json!({"add": 2, "path": "a"}),
            "two"
        )),
        7
    );
}

fn another_call_under_a_used_key_and_a_bad_key_are_refused(store: &Store) {
    let project = store.with("contract", "state = true");
    let mut client = connect(&project);
    assert_eq!(
        total(&keyed(&mut client, "keep", json!({"add": 1}), "one")),
        1
    );
    for (tool, amount) in [("keep", 2), ("anything", 1)] {
        let refused = keyed(&mut client, tool, json!({"add": amount}), "one");
        assert_contains(
            text_of(&refused),
            &["invalid-arguments", "used for a different call"],
        );
    }
    for key in [json!(""), json!(7), json!("k".repeat(257))] {
        assert_contains(
            text_of(&keyed(&mut client, "keep", json!({"add": 1}), key)),
            &["1 to 256 bytes"],
        );
    }
    assert_eq!(
        total(&keyed(
            &mut client,
            "keep",
            json!({"add": 1}),
            "k".repeat(256)
        )),
        2
    );
}

fn a_call_that_changes_no_state_leaves_its_key_unused(store: &Store) {
    let project = store.with("contract", "state = true");
    let mut client = connect(&project);
    let failed = keyed(&mut client, "keep", json!({"add": 1, "fail": "no"}), "one");
    assert_eq!(
        (&failed["isError"], text_of(&failed)),
        (&json!(true), "failed: no")
    );
    assert_eq!(
        total(&keyed(&mut client, "keep", json!({"add": 0}), "one")),
        0
    );
    assert_eq!(
        total(&keyed(&mut client, "keep", json!({"add": 4}), "one")),
        4
    );
}

fn each_client_has_its_own_keys_and_state(store: &Store) {
    let project = store.with(
        "contract",
        "state = true\n[clients]\na.token-env = 'A'\nb.token-env = 'B'",
    );
    let project = project
        .with_env("A", "token-of-client-a")
        .with_env("B", "token-of-client-b");
    project.run(&["policy:trust", "--yes"]).success();
    let replica = HttpServer::serve(&project);
    let keep = |token, amount: u64| {
        total(&replica.client(token).send(&call_of(
            "keep",
            json!({"add": amount}),
            Some(json!("one")),
        )))
    };
    assert_eq!(
        [
            keep("token-of-client-a", 1),
            keep("token-of-client-b", 5),
            keep("token-of-client-a", 1),
            keep("token-of-client-b", 5)
        ],
        [1, 5, 1, 5]
    );
    assert_eq!(add(&project, 0), 0);
}

fn removing_a_plugin_deletes_its_state_only_when_asked(store: &Store) {
    let project = store.with("contract", "state = true");
    add(&project, 2);
    for (flags, left) in [(&[][..], 2), (&["--state"], 0)] {
        project
            .run(&[&["plugin:remove", "contract"], flags].concat())
            .success();
        store.configure(&project, "contract", "state = true");
        assert_eq!(add(&project, 0), left);
    }
}
