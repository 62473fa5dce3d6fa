//! Applying, when the host is killed or the disk fills. strace does either at one chosen system call.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{assert_no_drafts, paused, tree};
use crate::support::{Outcome, Project, Run, assert_contains, system_program, wait_until};

/// All that a commit does to the disk. A `?` lets an architecture lack one.
const SYSTEM_CALLS: &str = "renameat2 ?renameat ?rename linkat unlinkat ?unlink mkdirat copy_file_range fsync fdatasync pwrite64";

/// How many renames [`every_kind_of_change`] takes.
const LAST_RENAME: usize = 10;

fn reset(project: &Project) {
    let _ = fs::remove_dir_all(project.path("t"));
    for file in ["edited", "deleted", "d/moved", "d/also-edited", "old/inner"] {
        project.write(&format!("t/{file}"), file);
    }
}

fn every_kind_of_change() -> Value {
    let write = |path| {
        [
            json!({"open-at": [path, ["write", "create"]]}),
            json!({"write": [0, 3]}),
            json!({"select": 0}),
        ]
    };
    let mut steps = vec![
        json!({"create-directory-at": "t/new"}),
        json!({"rename-at": ["t/d", "t/new/d"]}),
    ];
    steps.extend(
        ["t/edited", "t/new/file", "t/new/d/also-edited"]
            .into_iter()
            .flat_map(write),
    );
    steps.extend([
        json!({"unlink-file-at": "t/deleted"}),
        json!({"unlink-file-at": "t/old/inner"}),
        json!({"remove-directory-at": "t/old"}),
    ]);
    json!({"steps": steps})
}

/// Runs with `fault` at the `nth` use of one system call, or with `1+` at each. None if there were fewer.
pub fn with_fault(
    project: &Project,
    arguments: &[&str],
    system_call: &str,
    fault: &str,
    nth: impl std::fmt::Display,
) -> Option<Run> {
    let (trace, inject) = (
        project.beside("trace"),
        format!("inject={system_call}:{fault}:when={nth}"),
    );
    let mut strace = project.program(system_program("strace"));
    strace.args([
        "-fqq",
        "-o",
        &trace,
        "-e",
        &format!("trace={system_call}"),
        "-e",
        &inject,
        Project::binary(),
    ]);
    let run = project.finish(strace.args(arguments));
    let trace =
        fs::read_to_string(&trace).unwrap_or_else(|error| panic!("{error}: {}", run.stderr));
    (run.status.is_none() || trace.contains("INJECTED") || trace.contains("SIGSTOP")).then_some(run)
}

/// Stops a call at the `nth` use of one system call, and lets it go on after `meanwhile`.
pub fn while_stopped(
    project: &Project,
    call: &[&str],
    system_call: &str,
    nth: usize,
    meanwhile: impl FnOnce(),
) -> Outcome {
    thread::scope(|scope| {
        let running = scope.spawn(|| with_fault(project, call, system_call, "signal=STOP", nth));
        let stopped = || {
            let trace = fs::read_to_string(project.beside("trace")).ok()?;
            let line = trace
                .lines()
                .find(|line| line.contains("stopped by SIGSTOP"))?;
            Pid::from_raw(line.split(' ').next()?.parse().ok()?)
        };
        wait_until("the call has stopped", || stopped().is_some());
        // The call has to go on even if an assertion fails, or this scope would never end.
        let done = panic::catch_unwind(AssertUnwindSafe(meanwhile));
        kill_process(stopped().unwrap(), Signal::CONT).unwrap();
        done.unwrap();
        running.join().unwrap().unwrap().outcome()
    })
}

#[test]
fn a_frozen_journal_that_stopped_halfway_through_an_exchange_is_undone() {
    let project = Project::with("probe", "");
    let mut journal =
        include_str!("../compat/journal-2.json").replace("/frozen/t", &project.path("t"));
    // The tree as the kill left it. Inode numbers cannot be chosen, so the journal gets today's.
    for (path, text, inode, nanoseconds) in [
        (
            "t/.toolcell-commit-PVXliF3kSmcRVEnp-2",
            "old",
            10510625,
            692187062,
        ),
        ("t/edited", "new", 10510785, 743469089),
    ] {
        project.write(path, text);
        let file = fs::File::open(project.path(path)).unwrap();
        file.set_permissions(fs::Permissions::from_mode(0o644))
            .unwrap();
        file.set_modified(UNIX_EPOCH + Duration::new(1798557099, nanoseconds))
            .unwrap();
        let now = file.metadata().unwrap().ino();
        journal = journal.replace(&format!("\"inode\":{inode}"), &format!("\"inode\": {now}"));
    }
    project.write(
        "../toolcell-home/data/commits/PVXliF3kSmcRVEnp/applying",
        journal,
    );
    assert_eq!(project.run(&["tool:list"]).success().stderr, "");
    assert_eq!(
        tree(project.path("t")),
        [("edited".into(), Some("old".into()))].into()
    );
}

#[test]
fn a_live_calls_drafts_are_left_alone() {
    let project = Project::with("probe", "write = ['.']\ntools.append_file.ask = 'changes'");
    project.write("a", "");
    paused(
        &project,
        "append_file",
        json!({"path": "a", "text": "mine"}),
        |_| _ = project.guest_write("b").ok(),
    );
    assert_eq!(project.read("a"), "mine");
}

/// These need strace.
mod external {
    use super::*;

    /// Tries `fault` at every step of a call, and counts how often that left none and all of its changes.
    fn at_every_step(
        project: &Project,
        tool: &str,
        arguments: Value,
        fault: &str,
        total: impl Fn() -> u64,
    ) -> [usize; 2] {
        let call = ["tool:call", tool, &arguments.to_string(), "--json"];
        reset(project);
        let before = tree(project.path("t"));
        project.run(&call).success();
        let (after, mut counts, mut known_total) = (tree(project.path("t")), [0, 0], total());
        let step = known_total;
        for system_call in SYSTEM_CALLS.split(' ') {
            for nth in 1..100 {
                reset(project);
                let run = with_fault(project, &call, system_call, fault, nth);
                // Any start recovers.
                let (now, left) = (total(), tree(project.path("t")));
                let is_applied = left == after;
                assert!(
                    is_applied || left == before,
                    "{system_call} {nth}: {left:#?}"
                );
                assert_eq!(
                    now,
                    known_total + step * u64::from(is_applied),
                    "{system_call} {nth}"
                );
                assert_no_drafts(project);
                known_total = now;
                let Some(run) = run else { break };
                assert!(
                    run.status.is_none_or(|status| (status == 0) == is_applied),
                    "{system_call} {nth}: {run:?}"
                );
                counts[usize::from(is_applied)] += 1;
            }
        }
        counts
    }

    fn files_at_every_step(fault: &str) -> [usize; 2] {
        let project = Project::with("probe", "write = ['t']");
        at_every_step(&project, "raw_fs", every_kind_of_change(), fault, || {
            assert_eq!(project.run(&["tool:list"]).success().stderr, "");
            0
        })
    }

    #[test]
    fn a_kill_at_any_step_leaves_all_or_none() {
        let [none, all] = files_at_every_step("signal=KILL");
        assert!(none >= 20 && all >= 5, "{none} {all}");
    }

    #[test]
    fn a_kill_at_any_step_of_a_commit_with_no_journal_leaves_all_or_none() {
        let project = Project::with("probe", "write = ['t']");
        for (tool, arguments) in [
            ("write_file", json!({"path": "t/edited", "text": "new"})),
            ("write_file", json!({"path": "t/new", "text": "new"})),
            ("remove_file", json!({"path": "t/deleted"})),
            ("rename_path", json!({"path": "t/d", "to": "t/old/d"})),
        ] {
            let [none, all] = at_every_step(&project, tool, arguments, "signal=KILL", || {
                assert_eq!(project.run(&["tool:list"]).success().stderr, "");
                0
            });
            assert!(none >= 1 && all >= 1, "{tool}: {none} {all}");
        }
    }

    #[test]
    fn a_full_disk_at_any_step_is_an_error_and_loses_nothing() {
        let [none, _] = files_at_every_step("error=ENOSPC");
        assert!(none >= 20, "{none}");
    }

    #[test]
    fn state_and_files_go_together_through_a_kill() {
        let project = Project::with("contract", "write = ['t']\nstate = true");
        let total = || {
            project.call("peek", json!({"add": 0})).ok()["total"]
                .as_u64()
                .unwrap()
        };
        let [none, all] = at_every_step(
            &project,
            "anything",
            json!({"write": "t/edited", "add": 1}),
            "signal=KILL",
            total,
        );
        assert!(none >= 5 && all >= 3, "{none} {all}");
    }

    /// Kills a call just before its last rename.
    fn half_applied() -> Project {
        let project = Project::with("probe", "write = ['t']");
        let call = ["tool:call", "raw_fs", &every_kind_of_change().to_string()];
        reset(&project);
        project.run(&["tool:list"]).success();
        with_fault(&project, &call, "renameat2", "signal=KILL", LAST_RENAME).unwrap();
        assert_eq!(project.read("t/edited"), "xxxted");
        project
    }

    fn stored_log(project: &Project) -> String {
        let mut stored = project.files_under("../toolcell-home/data/commits");
        stored.retain(|file| file.ends_with("/log"));
        stored.pop().unwrap()
    }

    #[test]
    fn a_file_that_was_edited_since_the_crash_is_kept_and_reported() {
        let project = half_applied();
        project.write("t/edited", "by hand");
        let told = project.run(&["tool:list"]).success().stderr;
        assert_contains(
            &told,
            &[
                "t/edited has been edited since, and is kept",
                "before the call is now at",
            ],
        );
        assert_eq!(
            (project.read("t/edited"), project.read("t/d/also-edited")),
            ("by hand".into(), "d/also-edited".into())
        );
        let (original, _) = tree(project.path("t"))
            .into_iter()
            .find(|(_, text)| text.as_deref() == Some("edited"))
            .unwrap();
        project
            .guest_read(&format!("t/{original}"))
            .denied("protected");
        assert_eq!(project.run(&["tool:list"]).success().stderr, "");
    }

    #[test]
    fn recovery_keeps_a_file_whose_old_contents_were_cleaned_away() {
        let project = half_applied();
        let (backup, _) = tree(project.path("t"))
            .into_iter()
            .find(|(_, text)| text.as_deref() == Some("edited"))
            .unwrap();
        fs::remove_file(project.path(&format!("t/{backup}"))).unwrap();
        assert_contains(
            &project.run(&["tool:list"]).success().stderr,
            &["t/edited is kept as the call wrote it"],
        );
        assert_eq!(project.read("t/edited"), "xxxted");
    }

    #[test]
    fn a_tree_that_was_moved_since_the_crash_is_reported() {
        let project = half_applied();
        fs::rename(project.path("t"), project.path("moved")).unwrap();
        assert_contains(
            &project.run(&["tool:list"]).success().stderr,
            &["/t is gone"],
        );
    }

    #[test]
    fn a_damaged_journal_is_reported_with_its_project() {
        let damages: [fn(&str) -> String; 5] = [
            |_| String::new(),
            |log| "\0".repeat(log.len()),
            |log| log[..log.len() - 1].to_owned(),
            |log| log.replace("applying", "app1ying"),
            |log| log.replace("t/deleted", "t/deletes"),
        ];
        for damage in damages {
            let project = half_applied();
            let (log, before) = (stored_log(&project), tree(project.path("t")));
            fs::write(&log, damage(&fs::read_to_string(&log).unwrap())).unwrap();
            let told = project.run(&["tool:list"]).success().stderr;
            let (_, name) = project.root.rsplit_once('/').unwrap();
            assert_contains(&told, &["is damaged", &format!("/{name} hold their old")]);
            assert_eq!(tree(project.path("t")), before);
        }
    }

    #[test]
    fn what_a_power_cut_spoils_after_the_last_sync_is_no_damage() {
        for tail in ["{\"commit\":", "\0\0\0\0\0\0\"settled\"}\n"] {
            let project = half_applied();
            let log = fs::File::options().append(true).open(stored_log(&project));
            log.unwrap().write_all(tail.as_bytes()).unwrap();
            assert_eq!(project.run(&["tool:list"]).success().stderr, "");
            let recovered = tree(project.path("t"));
            reset(&project);
            assert_eq!(recovered, tree(project.path("t")));
            assert_no_drafts(&project);
        }
    }

    #[test]
    fn a_kill_during_recovery_is_recovered_too() {
        for nth in 1..LAST_RENAME {
            let project = half_applied();
            with_fault(&project, &["tool:list"], "renameat2", "signal=KILL", nth).unwrap();
            assert_eq!(project.run(&["tool:list"]).success().stderr, "");
            let recovered = tree(project.path("t"));
            reset(&project);
            assert_eq!(recovered, tree(project.path("t")), "{nth}");
        }
    }

    #[test]
    fn recovery_keeps_a_new_file_that_a_program_has_open_for_writing() {
        let project = half_applied();
        let mut log = fs::File::options()
            .append(true)
            .open(project.path("t/edited"))
            .unwrap();
        assert_contains(
            &project.run(&["tool:list"]).success().stderr,
            &["t/edited has been edited since, and is kept"],
        );
        log.write_all(b" later").unwrap();
        assert_eq!(project.read("t/edited"), "xxxted later");
    }

    #[test]
    fn a_running_server_recovers_at_its_next_commit() {
        let project = Project::with("probe", "write = ['t']");
        reset(&project);
        let mut client = project.serve(&[]);
        with_fault(
            &project,
            &["tool:call", "raw_fs", &every_kind_of_change().to_string()],
            "renameat2",
            "signal=KILL",
            LAST_RENAME,
        )
        .unwrap();
        client.call("write_file", json!({"path": "t/other", "text": ""}));
        assert_eq!(project.read("t/edited"), "edited");
        assert_no_drafts(&project);
    }
}
