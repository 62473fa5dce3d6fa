//! A cloned repository grants itself nothing past its own unprotected files.

mod project;
mod terms;

use std::fs;

use serde_json::json;

use crate::support::{Project, Server, assert_contains};

fn reaching_outside(more: &str) -> Project {
    let project = Project::with("probe", &format!("read = ['.', '../outside']\n{more}"));
    project.write("inside.txt", "inside");
    project.write("../outside/a.txt", "outside");
    project
}

#[track_caller]
fn approve(project: &Project) {
    project.run(&["policy:trust", "--yes"]).success();
}

/// Appends an empty custom section: the same code, another digest.
fn change_plugin_bytes(project: &Project) {
    project.write(
        "probe.wasm",
        [
            fs::read(project.path("probe.wasm")).unwrap(),
            b"\0\x02\x01x".into(),
        ]
        .concat(),
    );
}

#[test]
fn grants_past_the_project_wait_for_approval() {
    let server = Server::start();
    let table = format!(
        "write = ['.vscode']\npass-env = ['COLOR']\nhttp = ['{}']",
        server.url("")
    );
    let project = reaching_outside(&table).with_env("COLOR", "red");
    project.mkdir(".vscode");
    let attempts = || {
        [
            project.guest_read("../outside/a.txt"),
            project.guest_write(".vscode/tasks.json"),
            project.guest_fetch(&server.url("/")),
        ]
    };

    for outcome in attempts() {
        assert_contains(
            outcome.denied("untrusted")["fix"].as_str().unwrap(),
            &["toolcell policy:trust"],
        );
    }
    assert_eq!(project.call("env_vars", json!({})).ok(), json!([]));
    assert_eq!(project.guest_read("inside.txt").ok(), "inside");
    assert_eq!(server.connections(), 0);

    approve(&project);
    for outcome in attempts() {
        outcome.ok();
    }
    assert_eq!(
        project.call("env_vars", json!({})).ok(),
        json!([["COLOR", "red"]])
    );
}

#[test]
fn the_projects_own_files_need_no_approval() {
    let project = Project::with("probe", "write = ['.']\nenv = { UNITS = 'metric' }");
    let outcome = project.guest_write("a.txt");
    outcome.ok();
    assert_eq!(outcome.stderr, "");
    assert_eq!(
        project.call("env_vars", json!({})).ok(),
        json!([["UNITS", "metric"]])
    );
}

#[test]
fn a_grant_through_a_link_is_judged_by_where_it_leads() {
    let project = Project::with("probe", "read = ['docs', 'notes']");
    project.write("../outside/a.txt", "outside");
    project.write(".env", "KEY=1");
    project.link("docs", "../outside");
    project.link("notes", ".env");
    project.guest_read("docs/a.txt").denied("untrusted");
    project.guest_read("notes").denied("untrusted");
    approve(&project);
    project.guest_read("docs/a.txt").ok();

    project.write("../home/a.txt", "elsewhere");
    fs::remove_file(project.path("docs")).unwrap();
    project.link("docs", "../home");
    project.guest_read("docs/a.txt").denied("untrusted");
}

#[test]
fn the_flag_and_the_variable_trust_one_run() {
    let project = reaching_outside("");
    let read = || project.command(&["tool:call", "read_file", "path=../outside/a.txt", "--json"]);
    project.finish(read().arg("--trust")).outcome().ok();
    project
        .finish(read().env("TOOLCELL_TRUST", "1"))
        .outcome()
        .ok();
    project
        .finish(read().env("TOOLCELL_TRUST", "0"))
        .outcome()
        .denied("untrusted");
    project.finish(&mut read()).outcome().denied("untrusted");
}

#[test]
fn without_a_terminal_nothing_is_approved_unless_told() {
    let project = reaching_outside("");
    let run = project.run_with_stdin(&["policy:trust"], "y\n").exits(2);
    insta::assert_snapshot!(run.stderr.lines().last().unwrap(), @"error: there is no terminal to ask on: to approve the above, add --yes");
    project.guest_read("../outside/a.txt").denied("untrusted");
}

#[test]
fn widening_needs_approval_again_and_narrowing_does_not() {
    let server = Server::start();
    let project = reaching_outside(&format!("http = ['{}']", server.url("/api")));
    project.write("../outside/sub/b.txt", "below");
    approve(&project);

    project.configure(
        "probe",
        &format!(
            "read = ['../outside/sub']\nhttp = ['GET {}']",
            server.url("/api/items")
        ),
    );
    project.guest_read("../outside/sub/b.txt").ok();
    project.guest_fetch(&server.url("/api/items")).ok();
    project.guest_read("../outside/a.txt").denied("not-granted");

    project.configure(
        "probe",
        &format!("write = ['../outside']\nhttp = ['{}']", server.url("")),
    );
    project.guest_write("../outside/a.txt").denied("untrusted");
    project
        .guest_fetch(&server.url("/admin"))
        .denied("untrusted");
}

#[test]
fn changed_bytes_need_approval_again() {
    let project = reaching_outside("");
    approve(&project);
    change_plugin_bytes(&project);
    // A repository controls its lock file too.
    fs::remove_file(project.path("toolcell.lock")).unwrap();
    project.guest_read("../outside/a.txt").denied("untrusted");
    approve(&project);
    project.guest_read("../outside/a.txt").ok();
}

#[test]
fn an_unpinned_plugin_keeps_its_approval_as_it_changes() {
    let project = reaching_outside("pin = false");
    approve(&project);
    change_plugin_bytes(&project);
    project.guest_read("../outside/a.txt").ok();
}

#[test]
fn unpinning_does_not_stretch_an_earlier_approval() {
    let project = reaching_outside("");
    approve(&project);
    project.configure("probe", "read = ['.', '../outside']\npin = false");
    change_plugin_bytes(&project);
    project.guest_read("../outside/a.txt").denied("untrusted");
}

#[test]
fn a_copy_of_the_project_does_not_inherit_its_approval() {
    let project = reaching_outside("");
    approve(&project);
    project
        .finish(project.program("cp").args(["-R", ".", "../clone"]))
        .success();
    let arguments = json!({"path": "../outside/a.txt"});
    project
        .call_with(
            "read_file",
            arguments.clone(),
            &["--project-root", "../clone"],
        )
        .denied("untrusted");
    project.call("read_file", arguments).ok();
}

#[test]
fn a_person_at_a_terminal_sees_the_grants_and_decides() {
    let project = reaching_outside("");
    let call = |answer| {
        project.run_on_terminal(&["tool:call", "read_file", "path=../outside/a.txt"], answer)
    };
    assert_contains(
        &call("n").exits(1).stdout,
        &[&project.beside("outside"), "sha256:", "[y/N]"],
    );
    project.guest_read("../outside/a.txt").denied("untrusted");
    call("y").success();
    project.guest_read("../outside/a.txt").ok();
}

#[test]
fn a_denials_fix_grants_and_approves_that_much() {
    let server = Server::start();
    let project = Project::with("probe", "read = ['../home']");
    project.write("../outside/it's $(here).txt", "outside");
    project.write("../home/a.txt", "home");
    for (tool, arguments) in [
        ("read_file", json!({"path": "../outside/it's $(here).txt"})),
        ("write_file", json!({"path": "new.txt", "text": "new"})),
        ("fetch", json!({"url": server.url("/a?b=c")})),
    ] {
        let denial = project.call(tool, arguments.clone()).denied("not-granted");
        let words = shlex::split(denial["fix"].as_str().unwrap()).unwrap();
        project
            .finish(project.command(&[]).args(&words[1..]))
            .success();
        project.call(tool, arguments).ok();
    }
    project.guest_read("../home/a.txt").denied("untrusted");
}

#[test]
fn a_grant_that_could_open_nothing_is_refused() {
    let project = Project::with("probe", "deny = ['*.db']");
    for name in ["a.db", "a.txt"] {
        project.write(name, "");
    }
    let grant = |flag, path| project.run(&["policy:grant", "probe", flag, path]);
    assert_contains(
        &grant("--allow-read", "a.db").refused(),
        &["`deny` patterns"],
    );
    assert_contains(
        &grant("--allow-write", "toolcell.toml").refused(),
        &["no grant opens it"],
    );
    grant("--allow-read", "a.txt").success();
}

#[test]
fn a_plugin_that_did_not_load_is_not_taken_for_a_typo() {
    let project = Project::with("probe", "[plugins.lost]\nsource = 'lost.wasm'");
    assert_contains(
        &project.run(&["policy:trust", "lost"]).refused(),
        &["mend what the warning names"],
    );
    assert_contains(
        &project.call("find", json!({})).error("unknown-tool"),
        &["`lost`, which did not load"],
    );
}
