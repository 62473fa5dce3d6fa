//! Environment variables, `wasi:config`, and what else a guest finds around it.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::support::{Project, assert_contains};

#[test]
fn by_default_the_environment_is_empty() {
    let project = Project::with("probe", "").with_env("COLOR", "red");
    assert_eq!(project.call("env_vars", json!({})).ok(), json!([]));
    assert_eq!(project.call("config_all", json!({})).ok(), json!([]));
    assert_eq!(
        project.call("config_get", json!({"key": "COLOR"})).ok(),
        Value::Null
    );
}

#[test]
fn the_environment_and_config_hold_just_what_is_granted() {
    let project = Project::with(
        "probe",
        "env = { UNITS = 'métric' }\npass-env = ['COLOR', 'UNSET']",
    )
    .with_env("COLOR", "red")
    .with_env("OTHER", "private")
    .trusted();
    let granted = json!([["COLOR", "red"], ["UNITS", "métric"]]);
    assert_eq!(project.call("env_vars", json!({})).ok(), granted);
    assert_eq!(project.call("config_all", json!({})).ok(), granted);
    assert_eq!(
        project.call("config_get", json!({"key": "UNITS"})).ok(),
        "métric"
    );
    assert_eq!(
        project.call("config_get", json!({"key": "OTHER"})).ok(),
        Value::Null
    );
}

#[test]
fn toolcells_own_variables_cannot_be_passed() {
    let project = Project::with("probe", "pass-env = ['TOOLCELL_HOME']").trusted();
    assert_contains(
        &project.run(&["tool:call", "env_vars"]).refused(),
        &["TOOLCELL_"],
    );
}

#[test]
fn the_hosts_stdin_is_not_the_guests() {
    let run = Project::with("probe", "")
        .run_with_stdin(&["tool:call", "read_stdin", "--json"], "private");
    assert_eq!(run.outcome().ok(), "");
}

#[test]
fn clocks_and_random_numbers_are_always_there() {
    let project = Project::with("probe", "");
    let before = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let seconds = project
        .call("unix_seconds", json!({}))
        .ok()
        .as_u64()
        .unwrap();
    assert!((before..=UNIX_EPOCH.elapsed().unwrap().as_secs()).contains(&seconds));
    let random = || project.call("random_bytes", json!({"count": 16})).ok();
    assert_ne!(random(), random());
}
