//! Random operations through a guest, and directly on a twin tree.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustix::io::Errno;
use serde_json::{Value, json};

use super::{assert_no_drafts, tree};
use crate::support::{Project, assert_contains};

/// Acts on the twin, and writes down the same steps for the guest, with the results that it must see.
struct Twin {
    root: PathBuf,
    /// As the guest numbers them. None for a directory; otherwise the file, and whether it may be written.
    handles: Vec<Option<(File, bool)>>,
    steps: Vec<Value>,
    results: Vec<String>,
}

impl Twin {
    fn note(&mut self, step: Value, result: io::Result<String>) {
        let name = |error: io::Error| match Errno::from_io_error(&error).unwrap() {
            Errno::NOENT => "no-entry",
            Errno::EXIST => "exist",
            Errno::ISDIR => "is-directory",
            Errno::NOTDIR => "not-directory",
            Errno::NOTEMPTY => "not-empty",
            Errno::INVAL => "invalid",
            other => panic!("{other}"),
        };
        self.steps.push(step);
        self.results
            .push(result.unwrap_or_else(|error| name(error).into()));
    }

    fn done(&mut self, step: Value, result: io::Result<()>) {
        self.note(step, result.map(|()| "ok".into()));
    }

    fn on_path(&mut self, operation: u8, path: &str, other: &str) {
        let real = self.root.join(path);
        self.done(json!({"select": 0}), Ok(()));
        match operation {
            0 | 1 => self.done(json!({"create-directory-at": path}), fs::create_dir(real)),
            2 => self.done(json!({"remove-directory-at": path}), fs::remove_dir(real)),
            3 => self.done(json!({"unlink-file-at": path}), fs::remove_file(real)),
            4..=7 => self.done(
                json!({"rename-at": [path, other]}),
                fs::rename(real, self.root.join(other)),
            ),
            8 if real.is_dir() => {
                let mut names: Vec<_> = real
                    .read_dir()
                    .unwrap()
                    .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                    .collect();
                names.sort();
                self.done(json!({"open-at": [path, ["read"]]}), Ok(()));
                self.handles.push(None);
                self.note(json!("read-directory"), Ok(names.join(" ")));
            }
            _ if real.is_dir() && operation == 10 => {}
            8 => self.note(
                json!({"stat-at": path}),
                real.metadata()
                    .map(|found| format!("RegularFile {}", found.len())),
            ),
            _ => {
                let modes = [
                    &["write", "create"][..],
                    &["read"],
                    &["write"],
                    &["write", "create", "truncate"],
                    &["write", "create", "exclusive"],
                ];
                let mode = modes[usize::from(operation - 9)];
                let has = |flag| mode.contains(&flag);
                let mut options = File::options();
                options
                    .read(true)
                    .write(has("write"))
                    .create(has("create"))
                    .truncate(has("truncate"))
                    .create_new(has("exclusive"));
                let opened = options
                    .open(real)
                    .map(|file| self.handles.push(Some((file, has("write")))));
                self.done(json!({"open-at": [path, mode]}), opened);
            }
        }
    }

    fn on_handle(&mut self, operation: u8, pick: usize, size: u64) {
        let at = self.handles.len() - 1 - pick % self.handles.len();
        let Some((file, is_writable)) = &self.handles[at] else {
            return;
        };
        let (file, operation) = (
            file.try_clone().unwrap(),
            if *is_writable { operation } else { 0 },
        );
        let (length, fill) = (
            file.metadata().unwrap().len(),
            vec![b'x'; size as usize + 1],
        );
        self.done(json!({"select": at}), Ok(()));
        match operation {
            0 => {
                let mut bytes = vec![0; length as usize];
                self.note(
                    json!({"read": [0, 1000]}),
                    file.read_exact_at(&mut bytes, 0)
                        .map(|()| String::from_utf8(bytes).unwrap()),
                );
            }
            1 => self.done(
                json!({"write": [pick, size + 1]}),
                file.write_all_at(&fill, pick as u64),
            ),
            2 => self.done(
                json!({"append-via-stream": size + 1}),
                file.write_all_at(&fill, length),
            ),
            _ => self.done(json!({"set-size": size}), file.set_len(size)),
        }
    }
}

fn reset(project: &Project) {
    for top in ["t", "../outside/t"] {
        let _ = fs::remove_dir_all(project.path(top));
        for file in ["w/f", "w/a/f", "w/a/b/f", "w/a/a", "w/b/a/f"] {
            project.write(&format!("{top}/{file}"), file);
        }
    }
}

/// Does one call's worth of random operations on the twin.
fn random_call(project: &Project, runner: &mut TestRunner) -> Twin {
    let path = || {
        prop::collection::vec(prop::sample::select(vec!["a", "b", "f"]), 0..3)
            .prop_map(|names| [&["t/w"], &names[..]].concat().join("/"))
    };
    let operations = prop::collection::vec((0..22u8, path(), path(), 0..4usize, 0..9u64), 1..70);
    let mut twin = Twin {
        root: project.beside("outside").into(),
        handles: vec![None],
        steps: vec![],
        results: vec![],
    };
    for (operation, path, other, pick, size) in operations.new_tree(runner).unwrap().current() {
        match operation {
            0..14 => twin.on_path(operation, &path, &other),
            _ => twin.on_handle(operation % 4, pick, size),
        }
    }
    twin
}

#[test]
fn random_calls_are_undone_as_a_run_redone_and_undone_one_by_one() {
    let project = Project::with("probe", "write = ['t']");
    let mut runner = TestRunner::deterministic();
    for case in 0..25 {
        reset(&project);
        let (mut client, mut trees) = (project.serve(&[]), vec![tree(project.path("t"))]);
        for _ in 0..4 {
            client.call(
                "try_fs",
                json!({"steps": random_call(&project, &mut runner).steps}),
            );
            trees.push(tree(project.path("t")));
        }
        client.close();
        let undo = |arguments: &[&str]| {
            let outcome = project
                .run(&[&["change:undo", "--json"], arguments].concat())
                .outcome();
            assert_eq!(
                outcome.json["stands"],
                json!([]),
                "case {case}: {}",
                outcome.json
            );
            (outcome.json, tree(project.path("t")))
        };
        let calls = project.run(&["change:list", "--json"]).tools();
        let (undone, left) = undo(&["--run", calls[0]["run"].as_str().unwrap()]);
        assert_eq!(left, trees[0], "case {case}");
        assert_eq!(
            undo(&[undone["id"].as_str().unwrap()]).1,
            trees[4],
            "case {case}"
        );
        let mut earlier = vec![trees[4].clone()];
        earlier.extend(calls.iter().map(|_| undo(&[]).1));
        earlier.reverse();
        earlier.dedup();
        trees.dedup();
        assert_eq!(earlier, trees, "case {case}");
        project.run(&["change:forget", "--all"]).success();
    }
}

#[test]
fn a_guest_sees_what_direct_operations_give_and_only_success_changes_the_tree() {
    let project = Project::with("probe", "write = ['t']");
    let (mut runner, mut client, mut changed) =
        (TestRunner::deterministic(), project.serve(&[]), 0);
    for case in 0..120 {
        reset(&project);
        let twin = random_call(&project, &mut runner);
        let before = tree(project.path("t"));
        assert_contains(
            &client.call_error("try_fs", json!({"steps": twin.steps, "then_panic": true})),
            &["crashed: ", "told to"],
        );
        assert_eq!(tree(project.path("t")), before, "case {case}");
        let seen =
            client.call("try_fs", json!({"steps": twin.steps}))["structuredContent"]["result"]
                .take();
        for (at, expected) in twin.results.iter().enumerate() {
            assert_eq!(
                seen[at],
                *expected,
                "case {case}: {}",
                json!(twin.steps[..=at])
            );
        }
        assert_eq!(
            tree(project.path("t")),
            tree(project.beside("outside/t")),
            "case {case}: {}",
            json!(twin.steps)
        );
        changed += usize::from(tree(project.path("t")) != before);
    }
    assert!(changed > 90, "{changed}");
    assert_no_drafts(&project);
}
