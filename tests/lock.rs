//! `toolcell.lock`

use std::fs;

use serde_json::json;

use crate::support::{Project, assert_contains};

fn pinned(fixture: &str) -> Project {
    let project = Project::with(fixture, "");
    project.tools();
    project
}

#[test]
fn first_use_pins_in_a_form_that_a_reviewer_can_read() {
    let project = pinned("sampler");
    let digest = project
        .run(&["plugin:inspect", "sampler.wasm", "--json"])
        .json()["digest"]
        .take();
    let lock = project.read("toolcell.lock");
    assert_contains(
        &lock,
        &[
            "version = 1",
            &format!("digest = {digest}"),
            "needs = [",
            "\n  \"type\": \"object\",\n",
        ],
    );
    project.write(
        "toolcell.lock",
        format!("\u{feff}{}", lock.replace('\n', "\r\n")),
    );
    project.run(&["tool:list", "--locked"]).success();
}

#[test]
fn a_new_pin_keeps_the_files_line_endings() {
    let project = pinned("echo");
    let lock = project.read("toolcell.lock").replace('\n', "\r\n");
    project.write("toolcell.lock", &lock);
    project.install("hello", "hello.wasm");
    project
        .run(&["plugin:add", "hello.wasm", "--yes"])
        .success();
    let longer = project.read("toolcell.lock");
    assert!(
        longer.starts_with(&lock) && longer.contains("[plugins.hello]\r\n"),
        "{longer:?}"
    );
    project.run(&["tool:list", "--locked"]).success();
}

#[test]
fn other_bytes_never_run() {
    let project = pinned("echo");
    project.install("probe", "echo.wasm");
    assert_contains(
        &project.run(&["tool:call", "ping"]).refused(),
        &["toolcell.lock pins", "toolcell plugin:update echo"],
    );
    project.install("echo", "echo.wasm");
    project.call("echo", json!({"text": "again"})).ok();
}

#[test]
fn nor_does_a_plugin_whose_source_tools_or_needs_differ_from_the_lock() {
    let project = pinned("contract");
    let lock = project.read("toolcell.lock");
    for (old, new) in [
        ("contract.wasm", "other.wasm"),
        ("time 0", "harmless"),
        ("http *", "http a.com"),
        ("\"flood\"", "\"f\""),
        ("tools.online", "tools.on"),
    ] {
        project.write("toolcell.lock", lock.replacen(old, new, 1));
        assert_contains(
            &project.run(&["tool:list"]).refused(),
            &["toolcell plugin:update contract"],
        );
    }
    project.write("toolcell.lock", lock);
    project.tools();
}

#[test]
fn a_damaged_or_newer_lock_stops_everything_and_is_kept() {
    let project = pinned("echo");
    let lock = project.read("toolcell.lock");
    for (text, why) in [
        (format!("{lock}<<<<<<< HEAD\n"), "merge conflict"),
        (format!("{lock}oops\n"), "restore it"),
        ("version = 2\nplugins = 1".into(), "upgrade toolcell"),
    ] {
        project.write("toolcell.lock", &text);
        assert_contains(
            &project.run(&["tool:list"]).refused(),
            &["toolcell.lock", why],
        );
        assert_eq!(project.read("toolcell.lock"), text);
    }
}

#[test]
fn locked_refuses_to_pin_and_refuses_what_is_unpinned() {
    let project = Project::with("echo", "");
    assert_contains(
        &project.run(&["tool:list", "--locked"]).refused(),
        &["--locked refuses to pin"],
    );
    assert!(!project.exists("toolcell.lock"));
    project.tools();
    project.run(&["tool:list", "--locked"]).success();
    project.configure("echo", "pin = false");
    assert_contains(
        &project.run(&["tool:list", "--locked"]).refused(),
        &["pin = false"],
    );
}

#[test]
fn built_ins_and_unpinned_plugins_are_not_in_the_lock() {
    let project = Project::with(
        "echo",
        "pin = false\n[plugins.files]\nsource = 'builtin:files'",
    );
    project.tools();
    assert!(!project.exists("toolcell.lock"));
    project.write("toolcell.toml", "[plugins.files]\nsource = 'builtin:files'");
    project.run(&["tool:list", "--locked"]).success();
}

#[test]
fn a_newcomer_never_takes_a_pinned_name_even_while_its_owner_is_broken() {
    let project = pinned("echo");
    project.install("echo", "new.wasm");
    project.write(
        "toolcell.toml",
        "[plugins.new]\nsource = 'new.wasm'\n[plugins.echo]\nsource = 'echo.wasm'",
    );
    for _ in 0..2 {
        let run = project.run(&["tool:list", "--json"]).success();
        assert_eq!(run.tools()[0]["plugin"], "echo");
        assert_contains(
            &run.stderr,
            &["withheld tool `echo` of plugin `new`", "`prefix`"],
        );
    }
    fs::remove_file(project.path("echo.wasm")).unwrap();
    assert_eq!(project.tools().len(), 0);
}

#[test]
fn calling_a_withheld_plugins_tool_says_how_to_get_it_back() {
    let project = Project::with("echo", "[plugins.files]\nsource = 'builtin:files'");
    project.call("echo", json!({"text": "a"})).ok();
    project.install("probe", "echo.wasm");
    let error = project
        .call("echo", json!({"text": "a"}))
        .error("unknown-tool");
    assert_contains(&error, &["toolcell plugin:update echo"]);
}
