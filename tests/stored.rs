//! What earlier releases stored opens whole.

use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Project, assert_contains};

/// The project of `compat/stored-0.1`, with its data where that release kept it.
pub fn frozen_project() -> Project {
    let project = Project::new();
    let (data, key) = ("../toolcell-home/data", hex::encode(Sha256::digest(&project.root)));
    for (from, to) in [
        ("sampler-1.0.0.wasm", "sampler-1.0.0.wasm"),
        ("echo-1.0.0.wasm", "echo.wasm"),
        ("stored-0.1/toolcell.toml", "toolcell.toml"),
        ("stored-0.1/toolcell.lock", "toolcell.lock"),
        ("stored-0.1/conversation.json", "conversation.json"),
        ("stored-0.1/approvals.json", &format!("{data}/approvals/{key}.json")),
        ("stored-0.1/audit.jsonl", &format!("{data}/audit/{key}/audit.jsonl")),
        ("stored-0.1/state.db", &format!("{data}/state/state.db")),
    ] {
        project.write(to, fs::read(format!("{}/tests/compat/{from}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    }
    project
}

#[test]
fn pins_approvals_and_state_still_hold() {
    let project = frozen_project();
    assert_eq!(project.call_with("plain_echo", json!({"text": "hi"}), &["--locked"]).ok(), "hi");
    assert_eq!(project.call_with("show", json!({}), &["--locked"]).ok()["pinned"], json!(["old"]));
    let listed = project.run(&["plugin:list", "--json"]).success().json();
    for plugin in [&listed[0], &listed[1]] {
        assert_eq!((&plugin["status"], &plugin["waiting"]), (&json!("pinned"), &json!([])));
    }
}

#[test]
fn the_audit_log_is_still_read() {
    let shown = frozen_project().run(&["audit:show", "--json"]).success();
    assert_eq!((shown.stdout.lines().count(), &*shown.stderr), (4, ""));
    assert_contains(&shown.stdout, &[r#""state_changed":true"#, r#""resource":"/frozen""#]);
}
