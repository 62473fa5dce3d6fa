//! A journal that cannot be read.

use std::fs;

use crate::support::{Project, assert_contains};

const JOURNAL: &str = "../toolcell-home/data/commits/ID/applying";

#[test]
fn a_damaged_journal_is_reported_with_its_remedy_and_deletes_nothing() {
    let project = Project::with("probe", "write = ['.']");
    project.write("mine", "text");
    let of_an_ordinary_file = format!(
        r#"{{"version":2,"with_state":false,"prepared":[{:?}],"discarded":[],"moves":[]}}"#,
        project.path("mine")
    );
    for damaged in ["\0".repeat(300), String::new(), of_an_ordinary_file] {
        let mut client = project.serve(&[]);
        project.write(JOURNAL, damaged);
        for _ in 0..3 {
            client.call("write_file", serde_json::json!({"path": "a", "text": ""}));
        }
        assert_eq!(client.close().matches("is damaged").count(), 1);

        let aside = project.beside("toolcell-home/data/damaged/ID");
        let told = project.run(&["tool:list"]).success().stderr;
        assert_contains(
            &told,
            &[
                ".toolcell-commit-ID-*",
                "delete [TMP]/toolcell-home/data/damaged/ID",
            ],
        );
        fs::remove_dir_all(aside).unwrap();
        assert_eq!(project.run(&["tool:list"]).success().stderr, "");
        assert_eq!(project.read("mine"), "text");
    }
}

#[test]
fn a_journal_of_a_later_release_is_left_for_that_release() {
    let project = Project::with("probe", "write = ['.']");
    let log = "../toolcell-home/data/commits/ID/log";
    project.write(log, "{\"version\":99}\n{\"stage\":\"new\"}\n");
    let told = project.run(&["tool:list"]).success().stderr;
    assert_contains(&told, &["version 99; upgrade toolcell"]);
    project.guest_write("a").ok();
    assert!(project.exists(log));
}
