//! What the history keeps, for how long, and from whom.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{change, configure, listed, project_with, tree, undo, write};
use crate::support::{Outcome, Project, assert_contains};

const HISTORY: &str = "../toolcell-home/data/history";
const HOUR: Duration = Duration::from_secs(3600);

fn directory(project: &Project) -> String {
    let key = hex::encode(Sha256::digest(&project.root));
    project.path(&format!("{HISTORY}/{key}"))
}

/// Makes every entry so far older.
fn let_pass(project: &Project, time: Duration) {
    let database = rusqlite::Connection::open(directory(project) + "/history.db").unwrap();
    let earlier = "UPDATE entries SET time = time - ?";
    database
        .execute(earlier, [time.as_millis() as i64])
        .unwrap();
}

fn is_in_a_file(project: &Project, text: &str) -> bool {
    let holds =
        |path: &String| fs::read(path).is_ok_and(|it| String::from_utf8_lossy(&it).contains(text));
    project.files_under(HISTORY).iter().any(holds)
}

fn delete_kibibytes(project: &Project, size: usize) -> Outcome {
    project.write("t/big", "x".repeat(size << 10));
    project.call("delete_file", json!({"path": "t/big"}))
}

#[test]
fn an_old_file_is_kept_without_a_copy() {
    let project = project_with("");
    for (tool, arguments) in [
        ("delete_file", json!({"path": "t/notes.txt"})),
        ("write_file", json!({"path": "t/d/run.sh", "content": ""})),
    ] {
        let path = project.path(arguments["path"].as_str().unwrap());
        let inode = fs::metadata(path).unwrap().ino();
        change(&project, tool, arguments);
        let kept = project.files_under(HISTORY);
        assert!(
            kept.iter()
                .any(|it| fs::metadata(it).unwrap().ino() == inode),
            "{tool}"
        );
    }
}

#[test]
fn a_file_with_a_second_name_is_kept_as_it_was() {
    let project = project_with("");
    fs::hard_link(project.path("t/notes.txt"), project.path("other")).unwrap();
    change(&project, "delete_file", json!({"path": "t/notes.txt"}));
    project.write("other", "changed");
    undo(&project, &[]).ok();
    assert_eq!(project.read("t/notes.txt"), "one\ntwo\n");
}

#[test]
fn an_entry_expires_with_its_files() {
    let project = project_with("");
    write(&project, "t/notes.txt", "new");
    let_pass(&project, 48 * HOUR);
    let younger = write(&project, "t/d/run.sh", "new");
    let_pass(&project, 119 * HOUR);
    assert_eq!(listed(&project).len(), 2);
    let_pass(&project, 2 * HOUR);
    let newest = write(&project, "t/other", "new");
    assert!(!is_in_a_file(&project, "one\ntwo") && is_in_a_file(&project, "echo\n"));
    assert_eq!(listed(&project), [newest, younger]);
}

#[test]
fn the_size_limit_drops_the_oldest_but_none_under_a_day_old() {
    let project = project_with("[history]\nsize = '100KiB'");
    let kept = [(); 2].map(|()| delete_kibibytes(&project, 40).json["id"].clone());
    let_pass(&project, 23 * HOUR);
    let unkept = delete_kibibytes(&project, 40);
    unkept.ok();
    assert_contains(
        unkept.json["not_kept"].as_str().unwrap(),
        &["no room", "[history]"],
    );
    assert_eq!(json!(listed(&project)), json!([kept[1], kept[0]]));
    project.write("t/big", "x".repeat(40 << 10));
    let result = project
        .serve(&[])
        .call("delete_file", json!({"path": "t/big"}));
    assert_contains(&result.to_string(), &["cannot be undone"]);

    let_pass(&project, 2 * HOUR);
    assert!(delete_kibibytes(&project, 200).json["not_kept"].is_string());
    assert_eq!(listed(&project).len(), 2);
    let newest = delete_kibibytes(&project, 40).json;
    assert!(newest["not_kept"].is_null());
    assert_eq!(json!(listed(&project)), json!([newest["id"], kept[1]]));
}

#[test]
fn a_keep_of_zero_keeps_nothing() {
    let project = project_with("[history]\nkeep = '0s'");
    write(&project, "t/notes.txt", "new");
    assert_eq!(listed(&project), [""; 0]);
    assert!(!project.exists(HISTORY));
    for (table, cause) in [("keep = '7'", "a unit"), ("days = 7", "unknown key")] {
        configure(&project, &format!("[history]\n{table}"));
        assert_contains(&project.run(&["tool:list"]).refused(), &[cause]);
    }
}

#[test]
fn what_is_forgotten_is_in_no_file() {
    let project = project_with("");
    let first = write(&project, "t/notes.txt", "first secret");
    let second = write(&project, "t/d/run.sh", "second secret");
    assert!(is_in_a_file(&project, "one\ntwo") && is_in_a_file(&project, "first secret"));
    project.run(&["change:forget", &first]).success();
    assert!(!is_in_a_file(&project, "one\ntwo") && !is_in_a_file(&project, "first secret"));
    assert_eq!(listed(&project), [second]);
    project.run(&["change:forget", "--all"]).success();
    assert!(!is_in_a_file(&project, "echo\n") && !is_in_a_file(&project, "second secret"));
    assert_contains(
        &project.run(&["change:forget", &first]).refused(),
        &["no call"],
    );
}

#[test]
fn no_tool_and_no_other_user_can_read_the_history() {
    let project = Project::with("probe", "write = ['..']").trusted();
    project.write("a", "old");
    project.guest_write("a").ok();
    for file in project.files_under(HISTORY) {
        project.guest_read(&file).denied("protected");
    }
    project.guest_read("../outside/../project/a").ok();
    let mode = fs::metadata(directory(&project)).unwrap().mode();
    assert_eq!(mode & 0o077, 0);
}

#[test]
fn the_history_follows_a_project_that_moves() {
    let mut project = project_with("");
    project.write(
        "toolcell.toml",
        format!("id = 'mine'\n{}", project.read("toolcell.toml")),
    );
    let before = tree(&project);
    change(
        &project,
        "delete_file",
        json!({"path": "t/d", "recursive": true}),
    );
    fs::rename(&project.root, project.beside("moved")).unwrap();
    project.root = project.beside("moved");
    undo(&project, &[]).ok();
    assert_eq!(tree(&project), before);
    assert!(!project.exists("../project"));
}
