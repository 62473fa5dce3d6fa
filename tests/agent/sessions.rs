//! `--session`

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::script::{Script, calls, refuses, says, signal};
use super::{append, ping, project_with};
use crate::support::{Project, Server, assert_contains, wait_until};

fn saved<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    [arguments, &["--session", "s.json"]].concat()
}

#[test]
fn a_session_is_saved_privately_and_continued_with_its_round_trips() {
    let project = Project::with("probe", "");
    let script = Script::start([calls([ping()]), says("One."), says("Two.")]);
    script
        .run(&project, &saved(&["First?", "--system", "Be brief."]))
        .success();
    assert_eq!(
        serde_json::from_str::<Value>(&project.read("s.json")).unwrap()["version"],
        1
    );
    assert_eq!(
        fs::metadata(project.path("s.json"))
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );

    let run = script.run(&project, &saved(&["Second?"])).success();
    assert_eq!((&*run.stdout, &*run.stderr), ("Two.\n", ""));
    assert_eq!(script.said("user"), ["First?", "Second?"]);
    assert_eq!(script.said("system"), ["Be brief."]);
    assert_eq!(script.results(), ["pong"]);
}

#[test]
fn the_runs_tools_can_neither_read_nor_change_its_session() {
    let project = Project::with("probe", "write = ['.']");
    project.write("other.json", "open");
    let read = |path| ("read_file", json!({"path": path}));
    let write = ("write_file", json!({"path": "s.json", "text": ""}));
    let script = Script::start([
        calls([read("s.json"), write, read("other.json")]),
        says("Done."),
    ]);
    script.run(&project, &saved(&["Go."])).success();
    let results = script.results();
    results[..2]
        .iter()
        .for_each(|result| assert_contains(result, &["s.json is protected"]));
    assert_eq!(results[2], "open");
}

#[test]
fn a_run_that_reached_its_turn_limit_is_continued_without_a_prompt() {
    let project = project_with(&Server::start());
    let script = Script::start([
        calls([append("a")]),
        calls([append("b")]),
        calls([append("b")]),
        says("Done."),
    ]);
    let stopped = script
        .run(&project, &saved(&["Write.", "--max-turns", "1"]))
        .exits(1);
    assert_contains(&stopped.stderr, &["limit of 1", "without a PROMPT"]);
    assert_eq!((&*stopped.stdout, &*project.read("log.txt")), ("", "a"));

    assert_eq!(
        script
            .run(&project, &saved(&["--max-turns", "1"]))
            .success()
            .stdout,
        "Done.\n"
    );
    assert_eq!(project.read("log.txt"), "ab");
    assert_contains(&script.results()[1], &["not run"]);
    assert_eq!(script.said("user"), ["Write."]);
}

#[test]
fn a_failed_or_cut_off_reply_is_continued_without_a_prompt() {
    let project = Project::with("probe", "");
    let script = Script::start([refuses(), says("One,").truncated(), says("two.")]);
    assert_contains(
        &script.run(&project, &saved(&["Count."])).exits(1).stderr,
        &["400", "not today"],
    );
    assert_contains(
        &script.run(&project, &saved(&[])).exits(1).stderr,
        &["--max-tokens", "without a PROMPT"],
    );
    assert_eq!(script.run(&project, &saved(&[])).success().stdout, "two.\n");
    assert_eq!(script.said("user"), ["Count.", "Continue."]);
    assert_eq!(script.said("assistant"), ["One,"]);
}

#[test]
fn a_run_that_is_stopped_or_killed_during_a_tool_is_continued() {
    for (sent, told) in [
        (Signal::INT, "cancelled"),
        (Signal::TERM, "cancelled"),
        (Signal::KILL, "uncertain"),
    ] {
        let server = Server::start();
        let project = project_with(&server);
        let hang = ("fetch", json!({"url": server.url("/silent")}));
        let script = Script::start([calls([hang, append("late")]), says("Back.")]);
        let running = script.spawn(&project, &saved(&["Fetch."]));
        wait_until("the tool runs", || server.requests().len() == 1);
        assert_eq!(
            signal(running, sent).status,
            (sent != Signal::KILL).then_some(1)
        );

        assert_eq!(
            script.run(&project, &saved(&[])).success().stdout,
            "Back.\n"
        );
        let results = script.results();
        assert!(
            results.len() == 2 && results.iter().all(|result| result.contains(told)),
            "{results:?}"
        );
        assert_eq!(
            (server.requests().len(), &*project.read("log.txt")),
            (1, "")
        );
    }
}

#[test]
fn a_reply_that_was_stopped_is_asked_for_again() {
    let project = Project::with("probe", "");
    let script = Script::start([says("Hm").stalled(), says("Back.")]);
    let running = script.spawn(&project, &saved(&["Think."]));
    wait_until("the model is asked", || script.requests().len() == 1);
    assert_contains(
        &signal(running, Signal::INT).exits(1).stderr,
        &["stopped: cancelled"],
    );
    assert_eq!(
        script.run(&project, &saved(&[])).success().stdout,
        "Back.\n"
    );
    assert!(
        script.said("user").concat().ends_with("Continue."),
        "{:?}",
        script.said("user")
    );
}

#[test]
fn a_file_that_is_no_session_is_refused_and_kept() {
    let project = Project::with("probe", "");
    let script = Script::start([says("One."), says("Two.")]);
    script.run(&project, &saved(&["Hi."])).success();
    let good = project.read("s.json");
    for (bad, cause) in [
        (&good[..good.len() / 2], "not a saved conversation"),
        ("my notes", "not a saved conversation"),
        (
            &good.replacen("\"version\":1", "\"version\":2", 1),
            "version 2",
        ),
    ] {
        project.write("s.json", bad);
        assert_contains(
            &script.run(&project, &saved(&["Hi."])).refused(),
            &["s.json", cause],
        );
        assert_eq!(project.read("s.json"), bad);
    }
    for (path, cause) in [
        ("no/such/s.json", "No such file"),
        (".", "not a regular file"),
    ] {
        assert_contains(
            &script.run(&project, &["Hi.", "--session", path]).refused(),
            &[cause],
        );
    }
    project.write("s.json", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    script.run(&project, &saved(&["Again."])).success();
    assert_eq!(script.said("user"), ["Hi.", "Again."]);
}

#[test]
fn the_instructions_and_the_tool_list_are_fixed() {
    let project = Project::with("probe", "only = ['ping', 'trap']");
    let script = Script::start([
        says("One."),
        calls([ping(), ("unix_seconds", json!({}))]),
        says("Two."),
    ]);
    script
        .run(&project, &saved(&["Hi.", "--system", "A"]))
        .success();
    assert_contains(
        &script
            .run(&project, &saved(&["Hi.", "--system", "B"]))
            .refused(),
        &["--system"],
    );

    project.configure(
        "probe",
        "only = ['trap', 'unix_seconds']\ntools.trap.description = 'Other.'",
    );
    let run = script
        .run(&project, &saved(&["Hi.", "--system", "A"]))
        .success();
    assert_contains(
        &run.stderr,
        &["`ping` is gone", "`trap` differs", "`unix_seconds` is new"],
    );
    assert_eq!(script.requests()[2]["tools"], script.requests()[0]["tools"]);
    script
        .results()
        .iter()
        .for_each(|result| assert_contains(result, &["unknown-tool"]));
}

#[test]
fn one_process_at_a_time_has_a_session() {
    let project = Project::with("probe", "");
    let script = Script::start([says("Hm").stalled(), says("Other."), says("Free.")]);
    let first = script.spawn(&project, &saved(&["First."]));
    wait_until("the model is asked", || script.requests().len() == 1);
    project.link("alias.json", "s.json");
    let alias = ["Second.", "--session", "alias.json"];
    assert_contains(
        &script.run(&project, &alias).refused(),
        &["another toolcell", "alias.json"],
    );
    script
        .run(&project, &["Elsewhere.", "--session", "other.json"])
        .success();

    signal(first, Signal::KILL);
    script.run(&project, &alias).success();
    assert_contains(&project.read("s.json"), &["First.", "Second.", "Free."]);
}

#[test]
fn a_session_of_the_first_release_is_continued() {
    let script = Script::start([says("Again.")]);
    script
        .run(
            &crate::stored::frozen_project(),
            &["Second?", "--session", "conversation.json"],
        )
        .success();
    assert_eq!(script.said("user"), ["First?", "Second?"]);
    assert_eq!(script.results(), ["kept"]);
}
