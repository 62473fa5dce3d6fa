use serde_json::json;

use super::adding::with_secret;
use super::{each, guest, json_of, needing, records, refused, run};
use crate::support::{Project, assert_contains};

fn installed(table: &str) -> Project {
    let project = Project::new();
    project.write("tool.wasm", needing(1, table));
    run(&project, "plugin:add tool.wasm --yes").success();
    project
}

#[test]
fn it_shows_the_difference_carries_approvals_and_widens_nothing() {
    let project = installed("description = 'Old words'\nhttp = ['a.example.com']");
    project.write("later.wasm", guest(&["later"], 1, ""));
    run(&project, "plugin:add later.wasm --yes").success();
    let file = project
        .read("toolcell.toml")
        .replace("http =", "pass-env = ['TZ']\nhttp =");
    project.write("toolcell.toml", &file);
    assert_eq!(
        json_of(&project, "plugin:update")["unchanged"],
        json!(["tool", "later"])
    );

    project.write(
        "tool.wasm",
        needing(
            2,
            "description = 'New words'\nhttp = ['a.example.com', 'b.example.com']",
        ),
    );
    assert_contains(
        &refused(&project, "plugin:update"),
        &[
            "-digest",
            "+digest",
            "-description = \"Old words\"",
            "+description = \"New words\"",
            "add --yes",
        ],
    );
    assert_contains(
        &refused(&project, "plugin:update --yes --locked"),
        &["--locked refuses"],
    );

    let update = &json_of(&project, "plugin:update --yes --trust")["changed"][0];
    assert_eq!(update["carried"], json!(["http https://a.example.com"]));
    assert_eq!(update["waiting"], json!(["pass-env TZ"]));
    assert_eq!(
        each(&update["ungranted"], "grant"),
        ["http https://b.example.com"]
    );
    assert_eq!(project.read("toolcell.toml"), file);
    assert_eq!(
        json_of(&project, "plugin:list")[0]["waiting"],
        json!(["pass-env TZ"])
    );
    let lock = project.read("toolcell.lock");
    assert!(lock.find("[plugins.tool]").unwrap() < lock.find("[plugins.later]").unwrap());
    project.run_fix(&update["ungranted"][0]);
    assert_eq!(project.call("run", json!({"n": 0})).ok(), 2);
}

#[test]
fn a_terminal_asks_first() {
    let project = installed("");
    project.write("tool.wasm", needing(2, ""));
    let before = records(&project);
    assert_contains(
        &project
            .run_on_terminal(&["plugin:update"], "n")
            .exits(1)
            .stdout,
        &["+digest", "Update tool?"],
    );
    assert_eq!(records(&project), before);
    project
        .run_on_terminal(&["plugin:update", "tool"], "y")
        .success();
    assert_eq!(project.call("run", json!({"n": 0})).ok(), 2);
}

#[test]
fn it_mends_an_edited_source_and_an_edited_lock() {
    let project = installed("description = 'Honest'\nhttp = ['a.example.com']");
    let (lock, digest) = (
        project.read("toolcell.lock"),
        json_of(&project, "plugin:list")[0]["digest"].clone(),
    );
    let zeros = format!("sha256:{}", "0".repeat(64));
    for edited in [
        lock.replace("Honest", "Edited"),
        lock.replace(digest.as_str().unwrap(), &zeros),
    ] {
        project.write("toolcell.lock", edited);
        assert_eq!(json_of(&project, "plugin:list")[0]["status"], "changed");
        run(&project, "plugin:update --yes").success();
        assert_eq!(project.read("toolcell.lock"), lock);
        assert_eq!(json_of(&project, "plugin:list")[0]["waiting"], json!([]));
    }
    project.write("next.wasm", needing(2, ""));
    project.write(
        "toolcell.toml",
        project
            .read("toolcell.toml")
            .replace("tool.wasm", "next.wasm"),
    );
    assert_contains(
        &run(&project, "plugin:update tool --yes").success().stderr,
        &["+source = \"next.wasm\""],
    );
    assert_eq!(project.call("run", json!({"n": 0})).ok(), 2);
}

#[test]
fn a_secret_that_would_go_elsewhere_waits_for_approval() {
    let project = Project::new();
    project.write("api.wasm", with_secret("https://a.example.com"));
    project.write(
        "toolcell.toml",
        "[plugins.api]\nsource = 'api.wasm'\nsecrets.token.from-env = 'TOKEN'\n",
    );
    run(&project, "policy:trust --yes").success();
    project.write("api.wasm", with_secret("https://a.example.com/"));
    assert_eq!(
        json_of(&project, "plugin:update --yes")["changed"][0]["waiting"],
        json!([])
    );
    project.write("api.wasm", with_secret("https://b.example.com"));
    assert_eq!(
        json_of(&project, "plugin:update --yes")["changed"][0]["carried"],
        json!([])
    );
    assert_contains(
        &json_of(&project, "plugin:list")[0]["waiting"].to_string(),
        &["b.example.com"],
    );
}

#[test]
fn a_version_that_does_not_fit_the_project_is_refused() {
    let project = installed("");
    project.write("other.wasm", guest(&["other"], 1, ""));
    run(&project, "plugin:add other.wasm --yes").success();
    project.write("tool.wasm", guest(&["run", "other"], 2, ""));
    assert_contains(
        &refused(&project, "plugin:update --yes"),
        &["new tool `other`", "plugin `other`"],
    );

    let file = project.read("toolcell.toml");
    project.write("tool.wasm", guest(&["renamed"], 2, ""));
    for line in [
        "only = ['run']",
        "tools.run.ask = true",
        "tools.renamed.read = ['{path}']",
    ] {
        project.write(
            "toolcell.toml",
            file.replace("[plugins.tool]", &format!("[plugins.tool]\n{line}")),
        );
        assert_contains(
            &refused(&project, "plugin:update --yes"),
            &["the new version"],
        );
    }
    project.write(
        "toolcell.toml",
        file.replace("[plugins.tool]", "[plugins.tool]\nonly = ['renamed']"),
    );
    assert_contains(
        &refused(&project, "plugin:update tol --yes"),
        &["did you mean `tool`"],
    );
    run(&project, "plugin:update --yes").success();
    assert_eq!(project.call("renamed", json!({"n": 0})).ok(), 2);
}
