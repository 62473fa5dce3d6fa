//! `agent:chat`

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::script::{Script, calls, refuses, says};
use super::{append, ping};
use crate::support::{Project, assert_contains};

/// The editor turns on bracketed paste once it reads keys.
const READY: &str = "\x1b[?2004h";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

#[test]
fn without_a_terminal_each_line_is_a_prompt() {
    let project = Project::with("probe", "");
    let script = Script::start([
        calls([ping()]),
        says("One."),
        says("Two."),
        refuses(),
        says("Four."),
    ]);
    let chat = |input| project.run_with_stdin(&script.arguments("agent:chat", &[]), input);
    assert_eq!(
        chat("\u{feff}First?\r\n\r\nSecond?").success().stdout,
        "One.\nTwo.\n"
    );
    assert_eq!(script.said("user"), ["First?", "Second?"]);
    assert_eq!(script.results(), ["pong"]);

    let run = chat("Third?\nFourth?\n").exits(1);
    assert_eq!(run.stdout, "Four.\n");
    assert_contains(&run.stderr, &["error: ", "not today"]);
}

#[test]
fn ctrl_c_and_errors_end_the_turn_and_ctrl_d_the_chat() {
    let project = Project::with("probe", "write = ['.']\ntools.append_file.ask = true");
    project.write("log.txt", "");
    let script = Script::start([
        says("Thinking").stalled(),
        calls([("sleep_for", json!({"milliseconds": 600_000}))]),
        calls([append("a")]),
        refuses(),
        calls([append("b")]),
        says("Written."),
    ]);
    let steps = [
        (READY, "half a thought"),
        ("thought", CTRL_C),
        (READY, "Think.\r"),
        ("Thinking", CTRL_C),
        (READY, "Sleep.\r"),
        ("tool: sleep_for", CTRL_C),
        (READY, "Write a.\r"),
        ("[y/N] ", CTRL_C),
        (READY, "Fail.\r"),
        ("error: ", ""),
        (READY, "Write b.\r"),
        ("[y/N] ", "y\r"),
        ("Written.", ""),
        (READY, CTRL_D),
    ];
    let shown = script
        .on_terminal(&project, "agent:chat", &[], &steps)
        .success()
        .stdout;
    assert_eq!(shown.matches("stopped: cancelled").count(), 3, "{shown}");
    assert_eq!(project.read("log.txt"), "b");
    let results = script.results();
    assert!(
        results.len() == 3
            && results[..2]
                .iter()
                .all(|result| result.contains("cancelled")),
        "{results:?}"
    );
    assert!(!script.said("user").concat().contains("thought"));
}

#[test]
fn history_is_private_and_lasts_from_chat_to_chat() {
    let project = Project::with("probe", "");
    let script = Script::start([says("One."), says("Two."), says("Three.")]);
    let first = [
        (READY, "Remember me.\r"),
        (READY, " Forget me.\r"),
        (READY, CTRL_D),
    ];
    script
        .on_terminal(&project, "agent:chat", &[], &first)
        .success();
    let history = project.beside("toolcell-home/data/agent/history");
    assert_eq!(
        fs::metadata(history).unwrap().permissions().mode() & 0o077,
        0
    );

    let second = [(READY, UP), ("Remember me.", "\r"), (READY, CTRL_D)];
    script
        .on_terminal(&project, "agent:chat", &[], &second)
        .success();
    assert_eq!(script.said("user"), ["Remember me."]);
}
