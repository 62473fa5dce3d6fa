//! A commit loses nothing that another program writes.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::thread;

use serde_json::{Value, json};

use super::crashes::{while_stopped, with_fault};
use super::{assert_no_drafts, tree};
use crate::support::{Outcome, Project, assert_contains, wait_until};

fn append(path: &str, text: &str) {
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

#[test]
fn a_file_that_is_open_for_writing_is_not_replaced_or_deleted() {
    let project = Project::with("probe", "write = ['t']");
    ["t/log", "t/other"]
        .iter()
        .for_each(|path| project.write(path, "old"));
    let mut log = File::options()
        .append(true)
        .open(project.path("t/log"))
        .unwrap();
    for outcome in [
        project.guest_write("t/log"),
        project.call("remove_tree", json!({"path": "t"})),
        project.guest_rename("t/other", "t/log"),
    ] {
        assert_contains(&outcome.error("conflict"), &["t/log open for writing"]);
    }
    project.guest_rename("t/log", "t/moved").ok();
    log.write_all(b" later").unwrap();
    assert_eq!(
        (&*project.read("t/moved"), tree(project.path("t")).len()),
        ("old later", 2)
    );

    drop(log);
    let _reader = File::open(project.path("t/moved")).unwrap();
    project.guest_write("t/moved").ok();
}

fn with_log() -> Project {
    let project = Project::with("probe", "write = ['t']");
    project.write("t/log", "old");
    project
}

/// These need strace.
mod external {
    use super::*;

    /// Runs `steps` after deleting `t/z`, and does `meanwhile` once the commit has made that first rename.
    fn interrupted(project: &Project, steps: &[Value], meanwhile: impl FnOnce()) -> Outcome {
        project.write("t/z", "z");
        let steps =
            json!({"steps": ([&[json!({"unlink-file-at": "t/z"})], steps].concat())}).to_string();
        let call = ["tool:call", "raw_fs", &steps, "--json"];
        while_stopped(project, &call, "renameat2", 1, meanwhile)
    }

    fn emptying_log() -> Value {
        json!({"open-at": ["t/log", ["write", "truncate"]]})
    }

    #[track_caller]
    fn assert_undone(project: &Project, outcome: &Outcome, log: &str) {
        assert_contains(&outcome.error("conflict"), &["t/log"]);
        let expected =
            [("log", log), ("z", "z")].map(|(name, text)| (name.into(), Some(text.into())));
        assert_eq!(tree(project.path("t")), expected.into());
        assert_no_drafts(project);
    }

    #[test]
    fn a_program_that_opens_a_file_during_the_commit_writes_to_the_one_that_is_put_back() {
        for step in [emptying_log(), json!({"unlink-file-at": "t/log"})] {
            let (project, mut writer) = (with_log(), None);
            let path = project.path("t/log");
            let inode = format!(":{} ", fs::metadata(&path).unwrap().ino());
            let outcome = interrupted(&project, &[step], || {
                writer = Some(thread::spawn(move || append(&path, " theirs")));
                wait_until("the writer waits", || {
                    let locks = fs::read_to_string("/proc/locks").unwrap();
                    locks
                        .lines()
                        .any(|lock| lock.contains("BREAKING") && lock.contains(&inode))
                });
            });
            writer.unwrap().join().unwrap();
            assert_undone(&project, &outcome, "old theirs");
        }
    }

    #[test]
    fn a_file_that_an_editor_renames_into_place_during_the_commit_stays() {
        for step in [emptying_log(), json!({"unlink-file-at": "t/log"})] {
            let project = with_log();
            project.write("saved", "theirs");
            let save = || fs::rename(project.path("saved"), project.path("t/log")).unwrap();
            assert_undone(&project, &interrupted(&project, &[step], save), "theirs");
        }
    }

    #[test]
    fn a_file_that_enters_a_removed_directory_during_the_commit_stays() {
        let project = with_log();
        project.mkdir("t/d");
        let outcome = interrupted(&project, &[json!({"remove-directory-at": "t/d"})], || {
            project.write("t/d/f", "theirs")
        });
        assert_contains(&outcome.error("conflict"), &["t/d"]);
        assert_eq!(
            [project.read("t/d/f"), project.read("t/z")],
            ["theirs", "z"]
        );
    }

    #[test]
    fn a_write_to_another_file_during_the_commit_is_no_conflict() {
        let project = with_log();
        interrupted(&project, &[emptying_log()], || {
            append(&project.path("t/other"), "theirs")
        })
        .ok();
        assert_eq!(
            [project.read("t/log"), project.read("t/other")],
            ["", "theirs"]
        );
    }

    #[test]
    fn a_commit_that_cannot_be_undone_in_full_says_where_each_version_is() {
        let project = with_log();
        // The new `t/z` takes the name that the deleted one would go back to.
        let outcome = interrupted(&project, &[json!({"create-directory-at": "t/new"})], || {
            project.mkdir("t/new");
            project.write("t/z", "theirs");
        });
        assert_contains(
            &outcome.error("uncertain"),
            &["t/z before the call is now at"],
        );
        assert_eq!(project.read("t/z"), "theirs");
        assert!(
            tree(project.path("t"))
                .values()
                .any(|text| text.as_deref() == Some("z"))
        );
    }

    #[test]
    fn a_file_system_that_cannot_exchange_names_still_commits() {
        let project = with_log();
        let call = [
            "tool:call",
            "write_file",
            "path=t/log",
            "text=new",
            "--json",
        ];
        with_fault(&project, &call, "renameat2", "error=EINVAL", 1)
            .unwrap()
            .outcome()
            .ok();
        assert_eq!(
            tree(project.path("t")),
            [("log".into(), Some("new".into()))].into()
        );
    }
}
