//! Whose state is, and whether it may still be stored when the call ends.

use std::fs;

use serde_json::{Value, json};

use super::{Store, add};
use crate::support::{Project, Redis, Server, assert_contains, text_of, wait_until};

const WITHOUT_ID: &str = "[plugins.contract]\nsource = 'contract.wasm'\nstate = true\n";

fn run_in(project: &Project, directory: &str, arguments: &[&str]) -> String {
    project
        .finish(
            project
                .command(arguments)
                .current_dir(project.path(directory)),
        )
        .success()
        .stdout
}

fn count_in(project: &Project, directory: &str) -> Value {
    let printed = run_in(
        project,
        directory,
        &["tool:call", "keep", r#"{"add": 1}"#, "--json"],
    );
    serde_json::from_str::<Value>(&printed).unwrap()["output"]["total"].take()
}

/// Makes a project in `directory` with toolcell's own commands.
fn create(project: &Project, directory: &str, with_init: bool) {
    project.install("contract", &format!("{directory}/contract.wasm"));
    if with_init {
        run_in(project, directory, &["init"]);
    }
    run_in(
        project,
        directory,
        &["plugin:add", "contract.wasm", "--allow-state", "--yes"],
    );
}

fn rename(project: &Project, from: &str, to: &str) {
    fs::rename(project.path(from), project.path(to)).unwrap();
}

in_both_stores! {
    "hset":
    state_follows_a_renamed_project_and_a_new_one_in_its_place_starts_empty
    state_is_stored_only_if_it_is_still_granted_and_still_there
}

fn state_follows_a_renamed_project_and_a_new_one_in_its_place_starts_empty(store: &Store) {
    for with_init in [false, true] {
        let project = store.project();
        create(&project, "app", with_init);
        assert_eq!([(); 3].map(|()| count_in(&project, "app")), [1, 2, 3]);
        rename(&project, "app", "renamed");
        create(&project, "app", with_init);
        assert_eq!(
            ["app", "renamed"].map(|directory| count_in(&project, directory)),
            [1, 4]
        );
    }
}

#[test]
fn a_project_that_gains_an_id_takes_its_state_along() {
    for by_hand in [false, true] {
        let project = Project::new();
        project.install("contract", "app/contract.wasm");
        project.write("app/toolcell.toml", WITHOUT_ID);
        assert_eq!(count_in(&project, "app"), 1);
        if by_hand {
            project.write(
                "app/toolcell.toml",
                format!("id = 'project-docs'\n{WITHOUT_ID}"),
            );
            run_in(&project, "app", &["tool:list"]);
        } else {
            run_in(&project, "app", &["plugin:add", "builtin:files", "--yes"]);
        }
        rename(&project, "app", "renamed");
        project.install("contract", "app/contract.wasm");
        project.write("app/toolcell.toml", WITHOUT_ID);
        assert_eq!(
            ["app", "renamed"].map(|directory| count_in(&project, directory)),
            [1, 2]
        );
    }
}

#[test]
fn a_new_project_leaves_alone_what_another_without_an_id_kept_at_its_path() {
    let project = Project::new();
    project.install("contract", "app/contract.wasm");
    project.write("app/toolcell.toml", WITHOUT_ID);
    assert_eq!(count_in(&project, "app"), 1);
    rename(&project, "app", "old");
    create(&project, "app", false);
    assert_eq!(count_in(&project, "app"), 1);
    run_in(&project, "app", &["plugin:remove", "contract", "--state"]);
    rename(&project, "app", "new");
    rename(&project, "old", "app");
    assert_eq!(count_in(&project, "app"), 2);
}

/// Adds 1 to the state and writes a file, with `meanwhile` done after the call has read its state.
fn overtaken(project: &Project, server: &Server, meanwhile: impl FnOnce()) -> Value {
    let waiting = server.requests().len() + 1;
    let gather = server.url(&format!("/gather/{}", waiting + 1));
    let mut client = project.serve(&[]);
    let id = client.start_call("anything", json!({"write": "a", "get": gather, "add": 1}));
    wait_until("the guest waits for the server", || {
        server.requests().len() == waiting
    });
    meanwhile();
    project
        .call("online", json!({"get": server.url("/release")}))
        .ok();
    client.result(id)
}

fn state_is_stored_only_if_it_is_still_granted_and_still_there(store: &Store) {
    let server = Server::start();
    let table = format!("state = true\nwrite = ['.']\nhttp = ['{}']", server.url(""));
    let project = store.with("contract", &table).trusted();
    let file = project.read("toolcell.toml");
    add(&project, 5);

    let revoked = overtaken(&project, &server, || {
        project.write("toolcell.toml", file.replace("state = true", ""))
    });
    assert_contains(
        text_of(&revoked),
        &[
            "denied: its state was not stored",
            "any request that it sent stands",
        ],
    );
    project.write("toolcell.toml", &file);
    assert_eq!((add(&project, 0), project.exists("a")), (json!(5), false));

    let renamed = format!("id = 'another'\n{}", file.replace("id = 'acme'", ""));
    let moved = overtaken(&project, &server, || {
        project.write("toolcell.toml", &renamed)
    });
    assert_contains(text_of(&moved), &["conflict", "`id`"]);

    add(&project, 1);
    let deleted = overtaken(&project, &server, || {
        project
            .run(&["plugin:remove", "contract", "--only-state"])
            .success();
    });
    assert_contains(text_of(&deleted), &["conflict", "this plugin's state"]);
    assert_eq!((add(&project, 0), project.exists("a")), (json!(0), false));

    let edited = overtaken(&project, &server, || {
        project.write("toolcell.toml", format!("{renamed}# edited"))
    });
    assert_eq!(
        (&edited["structuredContent"]["total"], project.exists("a")),
        (&json!(1), true)
    );
}

/// This needs Redis.
mod external {
    use super::*;

    #[test]
    fn a_state_server_demands_an_id_which_finds_what_was_kept_under_the_path() {
        for deletes in [false, true] {
            let store = Store::Redis(Redis::start());
            let project = store.project();
            project.install("contract", "contract.wasm");
            // The flags keep state under the directory, just as release 0.1 did for a project with no id.
            project
                .call_with(
                    "keep",
                    json!({"add": 3}),
                    &["--plugin", "contract.wasm", "--allow-state"],
                )
                .ok();
            project.write("toolcell.toml", WITHOUT_ID.replace("true", "false"));
            project.tools();
            project.write("toolcell.toml", WITHOUT_ID);
            assert_contains(
                &project.run(&["tool:list"]).refused(),
                &["a state server needs", "`id = \""],
            );

            project.write("toolcell.toml", format!("id = 'first'\n{WITHOUT_ID}"));
            if deletes {
                project
                    .run(&["plugin:remove", "contract", "--only-state"])
                    .success();
            }
            assert_eq!(add(&project, 1), if deletes { 1 } else { 4 });
            project.write("toolcell.toml", format!("id = 'second'\n{WITHOUT_ID}"));
            assert_eq!(add(&project, 1), 1);
        }
    }
}
