//! A save adds to the session's file, and one that is interrupted loses only itself.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::{Value, json};
use toolcell::agent::Conversation;

use super::ping;
use super::script::{Script, calls, says};
use crate::support::{Project, assert_contains};

fn texts(path: &str) -> Vec<String> {
    let saved = Conversation::load(path).unwrap().unwrap();
    saved.messages().iter().map(|it| it.text()).collect()
}

/// The bytes that this thread reads and writes during `work`, which only Linux counts.
#[cfg(target_os = "linux")]
fn bytes_moved(work: impl FnOnce()) -> [u64; 2] {
    let counts = || {
        let all = fs::read_to_string("/proc/thread-self/io").unwrap();
        ["rchar: ", "wchar: "].map(|name| {
            let count = all.lines().find_map(|line| line.strip_prefix(name));
            count.unwrap().parse::<u64>().unwrap()
        })
    };
    let before = counts();
    work();
    let after = counts();
    [after[0] - before[0], after[1] - before[1]]
}

#[cfg(target_os = "linux")]
#[test]
fn a_save_writes_as_much_at_turn_1000_as_at_turn_10() {
    let project = Project::new();
    let path = project.path("s.json");
    let words = "word ".repeat(200);
    let written_at = |turn: usize| {
        let mut conversation = Conversation::new(None, &[]);
        (0..turn).for_each(|_| conversation.say(&words));
        conversation.save(&path).unwrap();
        let mut loaded = Conversation::load(&path).unwrap().unwrap();
        let written = [(); 2].map(|()| {
            loaded.say(&words);
            let [read, written] = bytes_moved(|| loaded.save(&path).unwrap());
            assert!(read < 1000 && (1000..1100).contains(&written));
            written
        });
        assert_eq!(Conversation::load(&path).unwrap(), Some(loaded));
        written
    };
    assert_eq!(written_at(1000), written_at(10));
}

#[test]
fn a_run_adds_to_the_file_which_stays_one_json_document() {
    let project = Project::with("probe", "");
    let script = Script::start([says("One."), calls([ping()]), says("Two.")]);
    let run = |prompt| script.run(&project, &[prompt, "--session", "s.json"]);
    run("First?").success();
    let earlier = project.read("s.json");
    let held = fs::File::open(project.path("s.json")).unwrap();
    run("Second?").success();

    let now = project.read("s.json");
    assert_eq!(held.metadata().unwrap().len(), now.len() as u64);
    assert!(now.starts_with(earlier.trim_end_matches("]}\n")));
    let document: Value = serde_json::from_str(&now).unwrap();
    assert_eq!(
        document["messages"][5],
        json!({"role": "assistant", "parts": [{"type": "text", "text": "Two."}]})
    );
    let conversation: Conversation = serde_json::from_value(document.clone()).unwrap();
    assert_eq!(json!(conversation), document);
}

#[test]
fn a_save_that_stops_at_any_byte_loses_only_itself() {
    let project = Project::new();
    let path = project.path("s.json");
    let mut conversation = Conversation::new(None, &[]);
    conversation.say("kept");
    conversation.save(&path).unwrap();
    let start = project.read("s.json").len() - "]}\n".len();
    conversation.say("né\n]}\n");
    conversation.save(&path).unwrap();
    let whole = project.read("s.json").into_bytes();
    for end in start..whole.len() {
        // After a power cut, the part that was not written may read as zeros.
        for zeros in [0, whole.len() - end] {
            project.write("s.json", [&whole[..end], &vec![0; zeros]].concat());
            let has_line = end >= whole.len() - "]}\n".len();
            let mut expected = vec!["kept"];
            expected.extend(has_line.then_some("né\n]}\n"));
            let mut loaded = Conversation::load(&path).unwrap().unwrap();
            loaded.say("next");
            loaded.save(&path).unwrap();
            expected.push("next");
            assert_eq!(texts(&path), expected, "{end} {zeros}");
        }
    }
}

#[test]
fn a_run_says_that_the_last_save_was_cut_short_but_refuses_other_damage() {
    let project = Project::with("probe", "");
    let script = Script::start([says("One."), says("Two.")]);
    let run = |prompt| script.run(&project, &[prompt, "--session", "s.json"]);
    run("First?").success();
    let good = project.read("s.json");
    let torn = &good[..good.len() - 10];
    for bad in [&good[..], torn].map(|text| text.replace("First?\"", "First?")) {
        project.write("s.json", &bad);
        assert_contains(&run("Hi.").refused(), &["not a saved conversation"]);
        assert_eq!(project.read("s.json"), bad);
    }
    project.write("s.json", torn);
    assert_contains(&run("Second?").success().stderr, &["cut short"]);
    assert_eq!(
        texts(&project.path("s.json")),
        ["First?", "Second?", "Two."]
    );
}

#[test]
fn a_file_that_is_not_as_it_was_left_is_replaced_whole() {
    let project = Project::new();
    let path = project.path("s.json");
    let mut ours = Conversation::new(None, &[]);
    ours.save(&path).unwrap();
    let mut theirs = Conversation::load(&path).unwrap().unwrap();
    theirs.say("theirs");
    theirs.save(&path).unwrap();
    assert_eq!(texts(&path), ["theirs"]);
    ours.say("ours");
    ours.save(&path).unwrap();
    assert_eq!(texts(&path), ["ours"]);

    let grow = |text: &str| {
        let mut loaded = Conversation::load(&path).unwrap().unwrap();
        loaded.say(text);
        loaded.save(&path).unwrap();
    };
    fs::hard_link(&path, project.path("backup.json")).unwrap();
    grow("linked");
    assert_eq!(texts(&project.path("backup.json")), ["ours"]);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    grow("shared");
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o077, 0);
    assert_eq!(texts(&path), ["ours", "linked", "shared"]);
}
