//! Changes to files and state in an exposed conversation.

use serde_json::json;

use super::{CANARY, MEMORY, SCRIPT, World, asked, path, secret, write};
use crate::support::assert_contains;

#[test]
fn what_the_history_cannot_keep_is_replaced_or_removed_only_after_a_yes() {
    for history in ["keep = '0s'", "size = '1MiB'"] {
        let world = World::with(&format!("[history]\n{history}"));
        world.project.write("t/large", vec![b'x'; 2 << 20]);
        let mut client = world.exposed_and_asking();
        client.call("write_file", write("t/new"));
        for (tool, arguments) in [
            ("delete_file", path("t/large")),
            ("write_file", write("t/large")),
        ] {
            asked(
                &mut client,
                (tool, arguments),
                &["with no undo", "t/large"],
                json!({"allow": false}),
            );
        }
        assert_eq!(world.project.read("t/large").len(), 2 << 20);
        asked(
            &mut client,
            ("delete_file", path("t/large")),
            &[],
            json!({"allow": true}),
        );
        assert!(!world.project.exists("t/large"));
    }
}

#[test]
fn a_direct_write_is_asked_about_when_it_would_lose_a_file() {
    let world = World::with(
        "[plugins.direct]\nsource = 'builtin:files'\nprefix = 'd'\nwrite = ['t']\nwrites = 'direct'",
    );
    world.project.write("t/d/kept", "x");
    let mut client = world.exposed();
    client.call("d_write_file", write("t/new"));
    for (tool, arguments) in [
        ("d_delete_file", secret()),
        ("d_delete_file", json!({"path": "t/d", "recursive": true})),
        ("d_write_file", write("t/secret.txt")),
        (
            "d_move_file",
            json!({"source": "t/new", "destination": "t/secret.txt", "overwrite": true}),
        ),
    ] {
        assert_contains(
            &client.call_error(tool, arguments),
            &["with no undo", "remove t/"],
        );
    }
    let deletion = ("d_delete_file", json!({"path": "t/d", "recursive": true}));
    asked(
        &mut world.exposed_and_asking(),
        deletion,
        &["t/d/kept"],
        json!({"allow": true}),
    );
    assert!(!world.project.exists("t/d"));
    assert_eq!(world.project.read("t/secret.txt"), CANARY);
    assert!(world.exposes("read_file", path("t/new")));
    world.project.call("d_delete_file", secret()).ok();
}

#[test]
fn strict_shows_the_diff_of_each_change_once_the_conversation_is_exposed() {
    let world = World::with(&format!("{MEMORY}{SCRIPT}[flow]\nmode = 'strict'"));
    world.project.call("write_file", write("t/clean")).ok();
    let mut client = world.exposed_and_asking();
    asked(
        &mut client,
        ("write_file", write("t/a")),
        &["+text", "change something"],
        json!({"allow": false}),
    );
    asked(
        &mut client,
        ("remember", json!({"text": "x"})),
        &["state"],
        json!({"allow": false}),
    );
    assert!(!world.project.exists("t/a") && !world.exposes("recall", json!({})));
    asked(
        &mut client,
        ("write_file", write("t/a")),
        &[],
        json!({"allow": true, "always": true}),
    );
    client.call("write_file", write("t/b"));

    let code = format!(
        "await tools.fetch_url({}); await tools.write_file({})",
        world.page(),
        write("t/c")
    );
    world
        .project
        .call_with("run_script", json!({"code": code}), &["--dry-run"])
        .ok();
    world
        .project
        .call("run_script", json!({"code": code}))
        .denied("flow");
    assert!(!world.project.exists("t/c"));
}
