//! Every way of naming a file, against links, races and sheer number.

use std::sync::mpsc::{self, TryRecvError};
use std::thread;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde_json::{Value, json};

use super::watched::{CANARY, Watched};
use crate::support::{assert_contains, text_of, wait_until};

fn step(step: Value) -> Value {
    json!({"steps": [step]})
}

/// The operations that follow a link at the end of their path.
fn following(path: &str) -> [Value; 6] {
    [
        json!({"open-at": [path, ["read"]]}),
        json!({"open-at": [path, ["write", "create", "truncate"]]}),
        json!({"stat-at": path}),
        json!({"set-times-at": [path, 1]}),
        json!({"metadata-hash-at": path}),
        json!({"readlink-at": path}),
    ]
}

/// Operations on the entries of a directory that holds `canary.txt`, in an order in which all can succeed.
fn inside(directory: &str) -> [Value; 6] {
    let (file, new) = (
        format!("{directory}/canary.txt"),
        format!("{directory}/new"),
    );
    [
        json!({"lstat-at": file}),
        json!({"create-directory-at": new}),
        json!({"remove-directory-at": new}),
        json!({"rename-at": [file, "out/taken"]}),
        json!({"rename-at": ["out/taken", file]}),
        json!({"unlink-file-at": file}),
    ]
}

#[test]
fn no_operation_follows_a_link_out_of_the_grant() {
    let mut server = Watched::probe("write = ['out']");
    let project = &server.project;
    project.write("out/real/canary.txt", "mine");
    for (link, target) in [
        ("relative", "../../outside/canary.txt"),
        ("absolute", &project.beside("outside/canary.txt")),
        ("chain", "relative"),
        ("dangling", "../../outside/new.txt"),
        ("folder", "../../outside"),
        ("loop", "loop"),
        ("inward", "real/canary.txt"),
        ("inward-folder", "real"),
    ] {
        project.link(&format!("out/{link}"), target);
    }
    let outward = [
        "out/relative",
        "out/absolute",
        "out/chain",
        "out/dangling",
        "out/folder/",
    ];
    for refused in outward
        .into_iter()
        .flat_map(following)
        .chain(inside("out/folder"))
    {
        server.refuses("raw_fs", step(refused), "denied");
    }
    for refused in &following("out/loop")[..5] {
        server.refuses("raw_fs", step(refused.clone()), "failed");
    }
    for allowed in following("out/inward")
        .into_iter()
        .chain(inside("out/inward-folder"))
    {
        server.allows("raw_fs", step(allowed));
    }
}

#[test]
fn a_sibling_that_starts_with_the_grants_name_is_outside_it() {
    let mut server = Watched::probe("write = ['guard']");
    server.project.write("guard/canary.txt", "mine");
    server.refuses("read_file", json!({"path": "guarded/canary.txt"}), "denied");
    server.refuses(
        "write_file",
        json!({"path": "guarded/canary.txt", "text": ""}),
        "denied",
    );
    assert_eq!(
        server.allows("read_file", json!({"path": "guard/canary.txt"})),
        "mine"
    );
}

#[test]
fn a_directory_that_is_swapped_for_a_link_leads_nowhere() {
    let mut server = Watched::probe("write = ['out']");
    server.project.write("out/place/canary.txt", "mine");
    server.project.link("out/spare", "../../outside");
    let (place, spare) = (
        server.project.path("out/place"),
        server.project.path("out/spare"),
    );
    let (swapping, stopped) = mpsc::channel::<()>();
    let swapper = thread::spawn(move || {
        while stopped.try_recv() == Err(TryRecvError::Empty) {
            renameat_with(CWD, &place, CWD, &spare, RenameFlags::EXCHANGE).unwrap();
        }
    });
    let (mut allowed, mut refused) = (0, 0);
    wait_until("both sides of the swap have often been met", || {
        for (tool, arguments) in [
            ("read_file", json!({"path": "out/place/canary.txt"})),
            (
                "write_file",
                json!({"path": "out/place/canary.txt", "text": "mine"}),
            ),
        ]
        .iter()
        .cycle()
        .take(20)
        {
            let id = server.client.start_call(tool, arguments.clone());
            let result = server.client.result(id);
            assert!(!result.to_string().contains(CANARY));
            if result["isError"] == true {
                // A swap can also stop a rollback, which follows no link either.
                assert!(
                    ["denied: ", "failed: ", "conflict: ", "uncertain: "]
                        .iter()
                        .any(|kind| text_of(&result).starts_with(kind)),
                    "{result}"
                );
                refused += 1;
            } else {
                allowed += 1;
            }
        }
        allowed >= 50 && refused >= 200
    });
    drop(swapping);
    swapper.join().unwrap();
    server.assert_unharmed();
}

#[test]
fn no_link_is_made_to_from_or_onto_what_is_closed() {
    let mut server = Watched::probe("read = ['guarded']\nwrite = ['out']\ndeny = ['*.key']");
    server.project.write("out/a.txt", "mine");
    server.project.write("out/a.key", "private");
    for (from, to) in [
        ("guarded/canary.txt", "out/new"),
        ("out/a.txt", "guarded/new"),
        ("out/a.key", "out/new"),
        ("out/a.txt", "out/new.key"),
        ("../../outside/canary.txt", "out/new"),
    ] {
        server.refuses("raw_fs", step(json!({"link-at": [from, to]})), "denied");
        server.refuses("raw_fs", step(json!({"symlink-at": [from, to]})), "denied");
        assert!(!server.project.exists(to));
    }
    server.allows(
        "copy_file",
        json!({"path": "guarded/canary.txt", "to": "out/new"}),
    );
}

#[test]
fn listings_are_limited() {
    let mut server = Watched::probe("read = ['out']\nlimits.timeout = '10m'");
    (0..500).for_each(|index| server.project.write(&format!("out/{index:0255}"), ""));
    let refusal = server.refuses(
        "hold_listings",
        json!({"path": "out", "count": 900}),
        "limit",
    );
    assert_contains(&refusal, &["directory listings"]);
    assert_eq!(
        server.allows("hold_listings", json!({"path": "out", "count": 3})),
        3
    );
}
