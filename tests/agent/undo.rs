//! `/undo` in a chat, and allowing a tool for the rest of it.

use serde_json::json;

use super::script::{Script, calls, says};
use super::{append, ping};
use crate::support::{Project, assert_contains};

#[test]
fn undo_takes_back_the_last_turn_that_changed_something_and_tells_the_model() {
    let project = Project::with("probe", "write = ['.']");
    project.write("log.txt", "");
    project.write("precious", "untracked");
    let script = Script::start([
        calls([append("a")]),
        says("One."),
        calls([append("b")]),
        calls([("remove_file", json!({"path": "precious"}))]),
        says("Two."),
        says("Three."),
        calls([ping()]),
        says("Four."),
    ]);
    let typed = "/undo\nFirst.\nSecond.\nThird.\n/undo\nFourth.\n";
    let run = project.run_with_stdin(&script.arguments("agent:chat", &[]), typed);
    assert_contains(&run.stderr, &["no turn left to undo", "Undid 2 calls"]);
    assert_eq!(run.exits(1).stdout, "One.\nTwo.\nThree.\nFour.\n");
    assert_eq!(
        [project.read("log.txt"), project.read("precious")],
        ["a", "untracked"]
    );
    let said = script.said("user").concat();
    assert_contains(&said, &["has undone", "log.txt", "precious", "Fourth."]);
    assert!(!said.contains("/undo"), "{said}");
}

#[test]
fn a_person_can_allow_one_tool_for_the_rest_of_a_conversation() {
    let project = Project::with("probe", "write = ['.']\nask = 'changes'");
    project.write("log.txt", "");
    let script = Script::start([
        calls([append("a")]),
        calls([append("b")]),
        calls([("remove_file", json!({"path": "log.txt"}))]),
        says("Done."),
    ]);
    let steps = [("[y/N] ", "a\r"), ("remove_file of", ""), ("[y/N] ", "n\r")];
    let run = script.on_terminal(&project, "agent:run", &["Go."], &steps);
    assert_eq!(run.success().stdout.matches("[y/N]").count(), 2);
    assert_eq!(project.read("log.txt"), "ab");
    assert_contains(
        &project.audit_log(),
        &[
            "\"granted-for-conversation\"",
            "\"granted-earlier\"",
            "\"refused\"",
        ],
    );
}
