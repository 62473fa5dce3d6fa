//! `--dry-run` and `ask = "changes"`.

use serde_json::json;

use super::{assert_no_drafts, paused, tree};
use crate::support::{Project, Server, assert_contains};

#[test]
fn a_dry_run_shows_the_diff_and_applies_nothing_even_with_direct_writes() {
    let project = Project::with("contract", "write = ['d']\nwrites = 'direct'\nstate = true");
    project.write("d/a", "one\r-forged\x1b[2J\n");
    let (before, arguments) = (tree(project.path("d")), json!({"write": "d/a", "add": 1}));
    let shown = project
        .run(&["tool:call", "anything", &arguments.to_string(), "--dry-run"])
        .success()
        .stdout;
    let diff = "@@ -1 +1 @@\n-one\\r-forged\\u{1b}[2J\n+written\n\\ No newline at end of file\n";
    assert_eq!(
        shown,
        format!(
            "modify {}\n{diff}change the plugin's state\n",
            project.path("d/a")
        )
    );
    let outcome = project
        .call_with("anything", arguments, &["--dry-run"])
        .json;
    assert_eq!(outcome["dry_run"], true);
    assert_eq!(
        project.call("peek", json!({"add": 0})).json.get("dry_run"),
        None
    );
    assert_contains(
        outcome["changes"][0]["diff"].as_str().unwrap(),
        &["-one\r", "+written"],
    );
    assert_eq!(
        (
            tree(project.path("d")),
            &project.call("peek", json!({"add": 0})).ok()["total"]
        ),
        (before, &json!(0))
    );
    assert_no_drafts(&project);
}

#[test]
fn each_kind_of_change_is_named() {
    let project = Project::with("probe", "write = ['.']");
    project.write("d/a", "text\n");
    project.write("binary", [0, 255]);
    let steps = json!([{"rename-at": ["d", "e"]}, {"unlink-file-at": "binary"}, {"create-directory-at": "new"}, {"set-times-at": ["e/a", 1]}]);
    let shown = project
        .run(&[
            "tool:call",
            "raw_fs",
            &json!({"steps": steps}).to_string(),
            "--dry-run",
        ])
        .success()
        .stdout;
    assert_eq!(
        shown.replace(&project.path(""), ""),
        "delete binary\n[not shown, as it is binary or large: 2 bytes become 0]\nmove d -> e/\ncreate new/\ntouch e/a\n"
    );
}

#[test]
fn a_preview_may_only_get_and_head() {
    let server = Server::start();
    let project = Project::with("probe", &format!("http = ['{}']", server.url(""))).trusted();
    let fetch = |method, flags| {
        project.call_with(
            "fetch",
            json!({"url": server.url("/"), "method": method}),
            flags,
        )
    };
    fetch("POST", &["--dry-run"]).denied("narrowed");
    fetch("GET", &["--dry-run"]).ok();
    project.configure(
        "probe",
        &format!("http = ['{}']\ntools.fetch.ask = 'changes'", server.url("")),
    );
    fetch("DELETE", &[]).denied("narrowed");
    fetch("HEAD", &[]).ok();
    assert_eq!(server.request_lines(), ["GET /", "HEAD /"]);
}

#[test]
fn a_person_approves_the_diff_and_just_that_is_applied() {
    let project = Project::with(
        "probe",
        "write = ['.']\nwrites = 'direct'\ntools.append_file.ask = 'changes'",
    );
    project.write("a", "one\n");
    let call = ["tool:call", "append_file", "path=a", "text=two\n"];
    assert_contains(&project.run(&call).exits(1).stderr, &["nobody to ask"]);
    assert_contains(
        &project.run_on_terminal(&call, "n").exits(1).stdout,
        &["modify", " one\r\n+two"],
    );
    assert_eq!(project.read("a"), "one\n");
    project.run_on_terminal(&call, "y").success();
    paused(
        &project,
        "append_file",
        json!({"path": "a", "text": "three\n"}),
        |question| {
            assert_contains(question, &[" two\n+three\n"]);
            assert_eq!(project.read("a"), "one\ntwo\n");
        },
    );
    assert_eq!(project.read("a"), "one\ntwo\nthree\n");
    assert_no_drafts(&project);
}
