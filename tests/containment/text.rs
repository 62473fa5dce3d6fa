//! A plugin's words on a person's screen.

use serde_json::json;

use super::guests::holding;
use crate::support::{Project, assert_contains};

const TRICKY: &str = "plain\u{1b}[2J\u{9b}\u{202e}\u{200b}\u{e0041}é";

#[track_caller]
fn assert_harmless(shown: &str) {
    assert_contains(shown, &["plain", "é"]);
    for hidden in ["\u{1b}[2J", "\u{9b}", "\u{202e}", "\u{200b}", "\u{e0041}"] {
        assert!(!shown.contains(hidden), "{hidden:?} is in {shown:?}");
    }
}

/// A project with `guest.wasm`, whose one tool has this description.
fn described_as(description: &str) -> Project {
    let docs = json!({"worlds": {"guest": {"func_exports": {"run": {"docs": description}}}}});
    let section = format!("\x0cpackage-docs\x01{docs}");
    assert!(section.len() < 128, "its size has to fit in one byte");
    let project = Project::new();
    project.write(
        "guest.wasm",
        [holding(""), vec![0, section.len() as u8], section.into()].concat(),
    );
    project
}

#[test]
fn joiners_are_shown_within_emoji_and_words_that_need_them() {
    let needed = "👩\u{200d}👧 می\u{200c}رود";
    let project = described_as(&format!("{needed} a\u{200d} é\u{200c}\u{200c}\u{202e}"));
    assert_contains(
        &project
            .run(&["tool:list", "--plugin", "guest.wasm"])
            .success()
            .stdout,
        &[needed, "a\\u{200d} é\u{200c}\\u{200c}\\u{202e}"],
    );
}

#[test]
fn a_description_cannot_control_the_terminal() {
    let project = described_as(TRICKY);
    for command in [
        &["tool:list", "--plugin", "guest.wasm"][..],
        &["plugin:inspect", "guest.wasm"],
    ] {
        assert_harmless(&project.run(command).success().stdout);
    }
}

#[test]
fn results_errors_and_paths_cannot_control_the_terminal() {
    let project = Project::with("probe", "read = ['a.txt']");
    project.write("a.txt", TRICKY);
    assert_harmless(
        &project
            .run_on_terminal(&["tool:call", "read_file", "path=a.txt"], "")
            .success()
            .stdout,
    );
    assert_harmless(
        &project
            .run(&["tool:call", "panic_with", &format!("message={TRICKY}")])
            .exits(1)
            .stderr,
    );
    let denial = project
        .run(&["tool:call", "read_file", &format!("path={TRICKY}\nforged")])
        .exits(1)
        .stderr;
    assert_harmless(&denial);
    assert!(!denial.contains("\nforged"), "{denial}");
}
