//! The history, and `change:undo`.

mod keeping;
mod state;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Server, assert_contains};

/// A project whose file tools may write `t`, which has a little of everything.
pub fn project_with(tables: &str) -> Project {
    let project = Project::new();
    configure(&project, tables);
    fill(&project);
    project
}

fn configure(project: &Project, tables: &str) {
    let plugin = "[plugins.files]\nsource = 'builtin:files'\nwrite = ['t']";
    project.write("toolcell.toml", format!("version = 1\n{plugin}\n{tables}"));
}

fn fill(project: &Project) {
    let _ = fs::remove_dir_all(project.path("t"));
    project.write("t/notes.txt", "one\ntwo\n");
    project.write("t/d/run.sh", "echo\n");
    project.write("t/d/deep/picture", [0, 159, 146, 150]);
    project.mkdir("t/d/empty");
    for (path, mode) in [("t/d/run.sh", 0o751), ("t/d/deep", 0o700)] {
        fs::set_permissions(project.path(path), Permissions::from_mode(mode)).unwrap();
    }
    project.link("t/d/link", "run.sh");
}

/// Each entry below `t`, with its type and mode, and its contents or its target.
pub fn tree(project: &Project) -> BTreeMap<String, (String, String)> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![PathBuf::from(project.path("t"))]);
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let contents = if metadata.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            String::new()
        } else if metadata.is_symlink() {
            path.read_link().unwrap().display().to_string()
        } else {
            fs::read(&path).unwrap().escape_ascii().to_string()
        };
        let name = path.strip_prefix(&project.root).unwrap().display();
        found.insert(
            name.to_string(),
            (format!("{:o}", metadata.mode()), contents),
        );
    }
    found
}

/// Makes a call, and gives its id.
#[track_caller]
fn change(project: &Project, tool: &str, arguments: Value) -> String {
    let outcome = project.call(tool, arguments);
    outcome.ok();
    outcome.json["id"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn write(project: &Project, path: &str, content: &str) -> String {
    change(
        project,
        "write_file",
        json!({"path": path, "content": content}),
    )
}

#[track_caller]
fn undo(project: &Project, arguments: &[&str]) -> Outcome {
    project
        .run(&[&["change:undo", "--json"], arguments].concat())
        .outcome()
}

/// The ids that `change:list` has, newest first.
#[track_caller]
fn listed(project: &Project) -> Vec<String> {
    let run = project.run(&["change:list", "--json", "--last", "1000"]);
    let id = |entry: &Value| entry["id"].as_str().unwrap().to_owned();
    run.success().tools().iter().map(id).collect()
}

fn calls_of_every_kind() -> Vec<(&'static str, Value)> {
    let moved = |from, to| json!({"source": from, "destination": to, "overwrite": true});
    vec![
        (
            "write_file",
            json!({"path": "t/notes.txt", "content": "new"}),
        ),
        ("write_file", json!({"path": "t/a/b/new", "content": "new"})),
        (
            "edit_file",
            json!({"path": "t/d/run.sh", "edits": [], "executable": false}),
        ),
        ("create_directory", json!({"path": "t/x/y"})),
        ("copy_file", moved("t/d/deep", "t/copy")),
        ("move_file", moved("t/d/deep/picture", "t/notes.txt")),
        ("move_file", moved("t/d/deep", "t/moved")),
        ("delete_file", json!({"path": "t/d/link"})),
        ("delete_file", json!({"path": "t/notes.txt"})),
        ("delete_file", json!({"path": "t/d", "recursive": true})),
    ]
}

fn undo_and_redo_each_kind(project: &Project) {
    let before = tree(project);
    for (tool, arguments) in calls_of_every_kind() {
        change(project, tool, arguments.clone());
        let after = tree(project);
        assert_ne!(after, before, "{arguments}");
        let mut last = undo(project, &[]);
        for expected in [&before, &after] {
            last.ok();
            assert_eq!(&tree(project), expected, "{tool} {arguments}");
            last = undo(project, &[last.json["id"].as_str().unwrap()]);
        }
        assert_eq!(tree(project), before, "{tool} {arguments}");
    }
}

#[test]
fn each_kind_of_change_is_undone_and_so_is_its_undo() {
    undo_and_redo_each_kind(&project_with(""));
}

#[cfg(target_os = "linux")]
#[test]
fn the_history_may_lie_on_another_file_system() {
    let (project, elsewhere) = (project_with(""), tempfile::tempdir_in("/dev/shm").unwrap());
    project.keep_data_in(elsewhere.path());
    undo_and_redo_each_kind(&project);
}

#[test]
fn a_whole_run_is_undone_at_once_and_other_runs_stay() {
    let project = project_with("");
    write(&project, "t/earlier", "stays");
    let (before, mut client) = (tree(&project), project.serve(&[]));
    for (tool, arguments) in calls_of_every_kind() {
        client.call(tool, arguments);
    }
    client.close();
    let after = tree(&project);
    let newest = project.run(&["change:list", "--json"]).json();
    let run = newest[0]["run"].as_str().unwrap();

    let undone = undo(&project, &["--run", run]);
    undone.ok();
    assert_eq!(undone.json["undoes"].as_array().unwrap().len(), 10);
    assert_eq!(tree(&project), before);
    let again = project.run(&["change:undo", "--run", run]).refused();
    assert_contains(&again, &["that run has been undone"]);
    undo(&project, &[undone.json["id"].as_str().unwrap()]).ok();
    assert_eq!(tree(&project), after);
}

#[test]
fn each_bare_undo_goes_one_call_further_back() {
    let project = project_with("");
    for content in ["first", "second"] {
        write(&project, "t/notes.txt", content);
    }
    for expected in ["first", "one\ntwo\n"] {
        let told = project.run(&["change:undo"]).success().stderr;
        assert_contains(&told, &["Undid 1 call: modify 1 file", "t/notes.txt"]);
        assert_eq!(project.read("t/notes.txt"), expected);
    }
    assert_contains(&project.run(&["change:undo"]).refused(), &["no call"]);
    assert_contains(
        &project.run(&["change:undo", "nonsense"]).refused(),
        &["no call \"nonsense\"", "change:list"],
    );
}

#[test]
fn a_file_that_has_changed_since_is_a_conflict_and_nothing_is_touched() {
    let replace = json!({"path": "t", "pattern": "o", "replacement": "0"});
    let delete = json!({"path": "t/d", "recursive": true});
    let rename = json!({"source": "t/d", "destination": "t/e"});
    type Meddling = fn(&Project);
    let meddlings: [(_, _, Meddling, _); 7] = [
        (
            "move_file",
            &rename,
            |it| it.write("t/e/deep/mine", "mine"),
            "t/e/deep/mine has changed",
        ),
        (
            "move_file",
            &rename,
            |it| it.write("t/e/run.sh", "mine"),
            "t/e/run.sh has changed",
        ),
        (
            "move_file",
            &rename,
            |it| fs::remove_file(it.path("t/e/link")).unwrap(),
            "t/e has changed",
        ),
        (
            "replace_in_files",
            &replace,
            |it| it.write("t/notes.txt", "0ne\ntw1\n"),
            "t/notes.txt has changed",
        ),
        (
            "replace_in_files",
            &replace,
            |it| fs::remove_file(it.path("t/d/run.sh")).unwrap(),
            "t/d/run.sh is gone",
        ),
        (
            "delete_file",
            &delete,
            |it| it.write("t/d", "mine"),
            "t/d has been made again",
        ),
        (
            "delete_file",
            &delete,
            |it| it.link("t/d", "../../outside"),
            "t/d has been made again",
        ),
    ];
    for (tool, arguments, meddle, cause) in meddlings {
        let project = project_with("");
        change(&project, tool, arguments.clone());
        meddle(&project);
        let meddled = tree(&project);
        assert_contains(&undo(&project, &[]).error("conflict"), &[cause]);
        assert_eq!(tree(&project), meddled);
    }

    let project = project_with("");
    write(&project, "t/notes.txt", "new");
    project.write("t/notes.txt", "new");
    project.write("t/unrelated", "mine");
    undo(&project, &[]).ok();
    assert_eq!(project.read("t/notes.txt"), "one\ntwo\n");
}

#[test]
fn an_undo_follows_no_link_that_has_taken_a_folders_place() {
    let project = project_with("");
    change(&project, "delete_file", json!({"path": "t/d/deep/picture"}));
    fs::remove_dir(project.path("t/d/deep")).unwrap();
    project.link("t/d/deep", &project.beside("outside"));
    assert_contains(&undo(&project, &[]).error("conflict"), &["t/d/deep"]);
    assert_eq!(project.files_under("../outside"), [""; 0]);
}

#[test]
fn a_call_is_listed_and_shown_and_a_dry_run_changes_nothing() {
    let project = project_with("");
    let id = write(&project, "t/notes.txt", "one\n\x1b[2J\n");
    project
        .call("read_file", json!({"path": "t/notes.txt"}))
        .ok();
    write(&project, "t/notes.txt", "later\n");
    let list = project.run(&["change:list"]).success().stdout;
    assert_contains(&list, &[&id, "write_file", "modify 1 file", "t/notes.txt"]);
    assert_eq!(listed(&project).len(), 2);

    let shown = project.run(&["change:show", &id]).success().stdout;
    assert_contains(&shown, &[" one\n-two\n+"]);
    assert!(
        !shown.contains("later") && !shown.contains('\x1b'),
        "{shown}"
    );
    let tried = project.run(&["change:undo", "--dry-run"]).success().stdout;
    assert_contains(&tried, &["-later\n+one\n"]);
    assert_eq!(project.read("t/notes.txt"), "later\n");
    assert_eq!(listed(&project).len(), 2);
}

#[test]
fn an_undo_is_on_record() {
    let project = project_with("");
    let id = write(&project, "t/new", "new");
    let undone = undo(&project, &[]).json;
    let record = project.run(&["audit:show", "--json", "--last", "1"]).json();
    assert_eq!(
        [&record["id"], &record["tool"], &record["undoes"]],
        [&undone["id"], &json!("change:undo"), &json!([id])]
    );
    assert_eq!(
        record["changes"],
        json!([{"kind": "delete", "path": project.path("t/new")}])
    );
}

#[test]
fn an_undo_says_what_it_cannot_take_back() {
    let server = Server::start();
    let table = format!("write = ['.']\nhttp = ['{}']", server.url(""));
    let project = Project::with("contract", &table).trusted();
    change(
        &project,
        "anything",
        json!({"write": "a", "get": server.url("/sent")}),
    );
    let told = project.run(&["change:undo"]).success().stderr;
    assert_contains(
        &told,
        &[
            "cannot be taken back",
            &format!("sent GET {}", server.url("/sent")),
        ],
    );
    assert!(!project.exists("a"));

    project.configure("contract", "write = ['.']\nwrites = 'direct'");
    let id = change(&project, "anything", json!({"write": "b"}));
    assert_contains(
        &project.run(&["change:undo", &id]).refused(),
        &[
            "nothing that this call did can be undone",
            "wrote b directly",
        ],
    );
}

#[test]
fn a_bare_undo_does_not_reach_past_a_call_that_cannot_be_undone() {
    for table in ["writes = 'direct'", "[history]\nsize = '4KiB'"] {
        let project = project_with("");
        let earlier = write(&project, "t/earlier", "");
        configure(&project, table);
        write(&project, "t/big", &"x".repeat(5000));
        assert_contains(
            &project.run(&["change:undo"]).refused(),
            &[
                "the latest change cannot be undone",
                &format!("change:undo {earlier}"),
            ],
        );
        assert!(project.exists("t/earlier"));
        undo(&project, &[&earlier]).ok();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn folders_and_linked_files_come_back_with_their_attributes_and_no_privilege() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    let project = project_with("");
    let paths = ["t/d/deep", "t/d/run.sh", "t/notes.txt"].map(|it| project.path(it));
    fs::hard_link(&paths[2], project.path("other")).unwrap();
    for (path, mode) in paths.iter().zip([0o2750, 0o4750, 0o640]) {
        setxattr(path, "user.mark", b"x", XattrFlags::empty()).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    for path in ["t/d", "t/notes.txt"] {
        change(
            &project,
            "delete_file",
            json!({"path": path, "recursive": true}),
        );
        undo(&project, &[]).ok();
    }
    for (path, mode) in paths.iter().zip([0o2750, 0o750, 0o640]) {
        assert_eq!(getxattr(path, "user.mark", &mut [0; 8]), Ok(1), "{path}");
        assert_eq!(fs::metadata(path).unwrap().mode() & 0o7777, mode, "{path}");
    }
}

#[test]
fn a_folder_that_has_gained_files_stays() {
    let project = project_with("");
    write(&project, "t/new/theirs", "");
    project.write("t/new/mine", "mine");
    let undone = undo(&project, &[]);
    undone.ok();
    assert_contains(&undone.json["stands"].to_string(), &["t/new stays"]);
    assert_eq!(project.files_under("t/new"), [project.path("t/new/mine")]);
}

#[test]
fn an_undo_is_held_to_the_ceiling_and_to_what_is_never_written() {
    let project = project_with("");
    write(&project, "t/notes.txt", "new");
    let ceiling = project.beside("ceiling.toml");
    let under = |allowed: &str| {
        let text = format!("version = 1\n{allowed} = ['{}']", project.root);
        fs::write(&ceiling, text).unwrap();
        undo(&project, &["--ceiling", &ceiling, "--dry-run"])
    };
    project.write("toolcell.toml", "version = 1");
    assert_contains(&under("read").error("denied"), &["t/notes.txt", "ceiling"]);
    under("write").ok();

    project.write(
        "toolcell.toml",
        "version = 1\n[plugins.p]\nsource = 't/notes.txt'",
    );
    assert_contains(&undo(&project, &[]).error("denied"), &["t/notes.txt"]);
    assert_eq!(project.read("t/notes.txt"), "new");
}

/// These need strace.
mod external {
    use super::*;
    use crate::atomic::crashes::with_fault;

    const SYSTEM_CALLS: &str =
        "renameat2 ?renameat ?rename linkat unlinkat ?unlink mkdirat fsync fdatasync pwrite64";

    /// Kills `command` at each of its steps, after `prepare` and before `check`. Gives how many steps there were.
    fn kill_at_every_step(
        project: &Project,
        command: &[&str],
        prepare: impl Fn(),
        check: impl Fn(&str),
    ) -> usize {
        let mut steps = 0;
        for system_call in SYSTEM_CALLS.split(' ') {
            for nth in 1..100 {
                prepare();
                let run = with_fault(project, command, system_call, "signal=KILL", nth);
                check(&format!("{system_call} {nth}"));
                if run.is_none() {
                    break;
                }
                steps += 1;
            }
        }
        steps
    }

    fn some_calls() -> [(&'static str, Value); 3] {
        [
            (
                "write_file",
                json!({"path": "t/notes.txt", "content": "new"}),
            ),
            (
                "replace_in_files",
                json!({"path": "t", "pattern": "o", "replacement": "0"}),
            ),
            ("delete_file", json!({"path": "t/d", "recursive": true})),
        ]
    }

    #[test]
    fn a_call_that_is_killed_at_any_step_has_not_happened_or_can_be_undone() {
        for (tool, arguments) in some_calls() {
            let project = project_with("");
            let before = tree(&project);
            project.tools();
            let call = ["tool:call", tool, &arguments.to_string()];
            let check = |step: &str| {
                let run = project.run(&["change:undo"]);
                assert_eq!(tree(&project), before, "{tool} {step}: {run:?}");
                assert!(
                    run.status == Some(0) || run.stderr.contains("no call"),
                    "{tool} {step}: {run:?}"
                );
            };
            let steps = kill_at_every_step(&project, &call, || (), check);
            assert!(steps >= 8, "{tool}: {steps}");
        }
    }

    #[test]
    fn an_undo_that_is_killed_at_any_step_is_whole_or_can_be_tried_again() {
        for (tool, arguments) in some_calls() {
            let project = project_with("");
            let before = tree(&project);
            let prepare = || _ = change(&project, tool, arguments.clone());
            prepare();
            let after = tree(&project);
            undo(&project, &[]).ok();
            let check = |step: &str| {
                let newest = project.run(&["change:list", "--json", "--last", "1"]);
                if newest.success().json()[0]["tool"] != "change:undo" {
                    assert_eq!(tree(&project), after, "{tool} {step}");
                    undo(&project, &[]).ok();
                }
                assert_eq!(tree(&project), before, "{tool} {step}");
            };
            let steps = kill_at_every_step(&project, &["change:undo"], prepare, check);
            assert!(steps >= 8, "{tool}: {steps}");
        }
    }
}
