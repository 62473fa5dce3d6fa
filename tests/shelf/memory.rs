//! `builtin:memory`.

use sha2::{Digest, Sha256};

use super::*;

fn remember(project: &Project, text: &str) -> Value {
    project.call("remember", json!({"text": text})).ok()["id"].take()
}

/// The ids that `recall` gives, in its order.
fn recall(project: &Project, arguments: Value) -> Vec<u64> {
    let (notes, _) = all_pages(project, "recall", arguments);
    let notes = notes
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    notes.map(|note| note["id"].as_u64().unwrap()).collect()
}

#[test]
fn recall_puts_the_best_note_first() {
    let project = project_with("memory", "state = true");
    for text in [
        "The service deploys on Fridays",
        "The service reads DATABASE_URL, and the database is Postgres",
        "The service's owner works at a café",
        "会议在东京",
    ] {
        remember(&project, text);
    }
    let found = |query: &str| recall(&project, json!({"query": query}));
    assert_eq!(found("when is the service deployed")[0], 1);
    assert_eq!(found("databases"), [2]);
    assert_eq!(found("CAFE"), [3]);
    assert_eq!(found("东京"), [4]);
    assert_eq!(found("nothing"), [0; 0]);
    assert_eq!(recall(&project, json!({"limit": 3})), [4, 3, 2, 1]);
}

#[test]
fn a_note_is_kept_once_and_its_id_is_never_used_again() {
    let project = project_with("memory", "state = true");
    assert_eq!(
        [
            remember(&project, "one\n{\"id\": 7}"),
            remember(&project, "two"),
            remember(&project, " two ")
        ],
        [1, 2, 2]
    );
    project.call("forget", json!({"id": 2})).ok();
    assert_eq!(remember(&project, "three"), 3);
    assert_contains(
        &project
            .call("forget", json!({"id": 2}))
            .error("invalid-arguments"),
        &["no note"],
    );
    project
        .call("remember", json!({"text": " "}))
        .error("invalid-arguments");
    assert_eq!(recall(&project, json!({})), [3, 1]);

    configure(&project, "memory", "");
    project
        .call("remember", json!({"text": "four"}))
        .denied("not-granted");
}

#[test]
fn stored_notes_are_still_recalled() {
    let project = Project::new().trusted();
    project.write(
        "toolcell.toml",
        "version = 1\nid = 'frozen'\n[plugins.memory]\nsource = 'builtin:memory'\nstate = true",
    );
    let database = format!(
        "../toolcell-home/data/state/{}.db",
        hex::encode(Sha256::digest("frozen"))
    );
    project.write(&database, include_bytes!("../compat/memory-1.db"));
    let note = text(project.call("recall", json!({"query": "kept"})));
    assert_eq!(
        note,
        "{\"id\":1,\"date\":\"2026-12-31\",\"text\":\"This is kept\"}\n"
    );
    assert_eq!(remember(&project, "new"), 3);
}
