//! A failed call changes nothing.

#[cfg(target_os = "linux")]
mod attributes;
pub mod crashes;
mod damage;
mod log;
mod model;
mod neighbours;
mod previews;
#[cfg(target_os = "linux")]
mod writers;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{McpClient, Project, assert_contains, text_of, wait_until};

/// Every entry below `top`, with a file's text.
fn tree(top: impl AsRef<Path>) -> BTreeMap<String, Option<String>> {
    let (top, mut found) = (top.as_ref(), BTreeMap::new());
    let mut pending = vec![top.to_owned()];
    while let Some(directory) = pending.pop() {
        for path in fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            found.insert(
                path.strip_prefix(top).unwrap().display().to_string(),
                fs::read_to_string(&path).ok(),
            );
            pending.extend(path.is_dir().then_some(path));
        }
    }
    found
}

/// The files below one of toolcell's data directories, but for the log that a running server keeps open.
fn stored_files(project: &Project, directory: &str) -> Vec<String> {
    let path = format!("../toolcell-home/data/{directory}");
    project.mkdir(&path);
    let mut files = project.files_under(&path);
    files.retain(|file| {
        let (directory, name) = file.rsplit_once('/').unwrap();
        let is_live = fs::File::open(directory).is_ok_and(|it| it.try_lock_shared().is_err());
        !(is_live && ["log", "project"].contains(&name))
    });
    files
}

fn drafts(project: &Project) -> Vec<String> {
    stored_files(project, "drafts")
}

#[track_caller]
fn assert_no_drafts(project: &Project) {
    // A server clears a small write's drafts away just after its reply.
    wait_until("the drafts are gone", || drafts(project).is_empty());
    assert_eq!(stored_files(project, "commits"), [""; 0]);
}

/// Serves a project whose `tool` stops before its commit, for a person to approve.
fn paused(project: &Project, tool: &str, arguments: Value, meanwhile: impl FnOnce(&str)) -> Value {
    let mut client =
        McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}));
    let id = client.start_call(tool, arguments);
    let question = client.receive(|message| message["method"] == "elicitation/create");
    meanwhile(question["params"]["message"].as_str().unwrap());
    let yes = json!({"action": "accept", "content": {"allow": true}});
    client.send_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}).to_string());
    let result = client.result(id);
    client.close();
    result
}

#[test]
fn no_way_of_failing_changes_anything() {
    let project = Project::with(
        "contract",
        "write = ['out']\nstate = true\nlimits = { timeout = '2s', output = '1KiB' }",
    );
    project.write("out/a", "before");
    let before = tree(project.path("out"));
    for (ending, value, kind) in [
        ("fail", "no", "failed"),
        ("spin", "", "timeout"),
        ("json", &*"1".repeat(2000), "limit"),
    ] {
        project
            .call(
                "anything",
                json!({"write": "out/a", "add": 1, ending: value}),
            )
            .error(kind);
        assert_eq!(tree(project.path("out")), before);
    }
    assert_eq!(project.audit_log().matches("\"discarded\":true").count(), 3);
    let mut client = project.serve(&[]);
    let id = client.start_call("anything", json!({"write": "out/new", "spin": true}));
    crate::support::wait_until("it has a draft", || !drafts(&project).is_empty());
    client.cancel(id);
    client.close();
    assert_eq!(tree(project.path("out")), before);
    assert_no_drafts(&project);

    let outcome = project.call("anything", json!({"write": "out/a", "add": 1}));
    assert_eq!(
        outcome.json["changes"],
        json!([{"kind": "modify", "path": project.path("out/a")}, {"kind": "state"}])
    );
    assert_eq!(
        (project.read("out/a"), &outcome.ok()["total"]),
        ("written".into(), &json!(1))
    );
}

#[test]
fn direct_writes_stay_and_need_no_copy() {
    let project = Project::with("probe", "write = ['.']\nlimits.disk = '1KiB'");
    project.write("big", "x".repeat(2000));
    let append = || project.call("append_file", json!({"path": "big", "text": "!"}));
    assert_contains(&append().error("limit"), &["writes = \"direct\""]);
    project.configure(
        "probe",
        "write = ['.']\nlimits.disk = '1KiB'\nwrites = 'direct'",
    );
    append().ok();
    project
        .call(
            "try_fs",
            json!({"steps": [{"unlink-file-at": "big"}], "then_panic": true}),
        )
        .error("crashed");
    assert!(!project.exists("big"));
}

#[test]
fn direct_appends_from_several_processes_lose_no_line() {
    let project = Project::with("probe", "write = ['.']\nwrites = 'direct'");
    project.write("log", "");
    let mut servers = [(); 4].map(|()| project.serve(&[]));
    let lines = json!({"path": "log", "line": "line\n", "times": 20_000});
    let calls = servers
        .each_mut()
        .map(|server| server.start_call("append_lines", lines.clone()));
    for (server, call) in servers.iter_mut().zip(calls) {
        let result = server.result(call);
        assert_ne!(result["isError"], true, "{result}");
    }
    assert!(project.read("log") == "line\n".repeat(80_000));

    project.write("log", "abc");
    project
        .guest_steps(
            json!([{"open-at": ["log", ["write"]]}, {"append-via-stream": 1}, {"write": [0, 1]}]),
        )
        .ok();
    assert_eq!(project.read("log"), "xbcx");
}

#[test]
fn a_call_that_only_reads_makes_no_draft() {
    let project = Project::with("probe", "write = ['.']");
    project.write("a", "text");
    project.guest_read("a").ok();
    assert!(!project.exists("../toolcell-home/data/drafts"));
    let inode = || fs::metadata(project.path("a")).unwrap().ino();
    let (before, opened) = (
        inode(),
        project.guest_steps(json!([{"open-at": ["a", ["read", "write"]]}])),
    );
    assert_eq!(
        (inode(), &opened.json["ok"], opened.json.get("changes")),
        (before, &json!(true), None)
    );
}

#[test]
fn modes_are_kept_and_the_data_may_be_on_another_file_system() {
    let (project, elsewhere) = (
        Project::with("probe", "write = ['.']"),
        tempfile::tempdir_in("/dev/shm").unwrap(),
    );
    assert_ne!(
        elsewhere.path().metadata().unwrap().dev(),
        fs::metadata(&project.root).unwrap().dev()
    );
    project.keep_data_in(elsewhere.path());
    for (name, mode) in [("run.sh", 0o751), ("private", 0o600)] {
        project.write(name, "old");
        fs::set_permissions(project.path(name), Permissions::from_mode(mode)).unwrap();
    }
    project.guest_write("run.sh").ok();
    project.guest_steps(json!([{"open-at": ["new", ["write", "create"]]}, {"select": 0}, {"rename-at": ["new", "private"]}])).ok();
    let mode = |name| fs::metadata(project.path(name)).unwrap().mode() & 0o777;
    assert_eq!((mode("run.sh"), mode("private")), (0o751, 0o600));
    assert_eq!(
        (project.read("run.sh"), project.read("private")),
        ("written".into(), String::new())
    );
}

#[test]
fn another_change_stays_and_the_call_ends_as_a_conflict() {
    let copy = |to| ("copy_file", json!({"path": "d/a", "to": to}));
    for ((tool, arguments), other, is_conflict) in [
        (copy("d/b"), "d/b", true),
        (copy("d/b"), "d/a", true),
        (copy("d/new"), "d/new", true),
        (("remove_tree", json!({"path": "d"})), "d/new", true),
        (copy("d/b"), "d/unrelated", false),
        (
            ("make_dirs", json!({"path": "d/new/mine"})),
            "d/new/theirs",
            false,
        ),
    ] {
        let project = Project::with(
            "probe",
            &format!("write = ['.']\ntools.{tool}.ask = 'changes'"),
        );
        ["d/a", "d/b"]
            .iter()
            .for_each(|path| project.write(path, path));
        let mut before = BTreeMap::new();
        let result = paused(&project, tool, arguments, |_| {
            project.write(other, "theirs");
            before = tree(&project.root);
        });
        assert_eq!(
            result["isError"] == true && text_of(&result).starts_with("conflict"),
            is_conflict,
            "{other}: {result}"
        );
        assert_eq!(
            (tree(&project.root) == before, &*project.read(other)),
            (is_conflict, "theirs"),
            "{other}"
        );
        assert_no_drafts(&project);
    }
}

#[test]
fn applying_checks_the_grant_again() {
    for (gained, is_denied) in [("d/kept", true), ("d/plain", false)] {
        let project = Project::with(
            "probe",
            "write = ['.']\ndeny = ['/d/kept']\ntools.rename_path.ask = 'changes'",
        );
        project.mkdir("d");
        let result = paused(
            &project,
            "rename_path",
            json!({"path": "d", "to": "e"}),
            |_| project.write(gained, ""),
        );
        assert_eq!(
            (result["isError"] == true, project.exists("d")),
            (is_denied, is_denied),
            "{result}"
        );
    }
}

#[test]
fn two_processes_that_edit_one_file_lose_no_acknowledged_edit() {
    let project = Project::new();
    project.write("list", "END");
    let mut servers =
        [(); 2].map(|()| project.serve(&["--plugin", "builtin:files", "--allow-write", "."]));
    let mut acknowledged = Vec::new();
    for round in 0..40 {
        let lines = [0, 1].map(|server| format!("{round}-{server}"));
        let edit = |line: &str| json!({"path": "list", "edits": [{"old_text": "END", "new_text": format!("{line}\nEND")}]});
        let calls = [0, 1].map(|at| servers[at].start_call("edit_file", edit(&lines[at])));
        for (at, line) in lines.into_iter().enumerate() {
            let result = servers[at].result(calls[at]);
            assert!(
                result["isError"] != true || text_of(&result).starts_with("conflict"),
                "{result}"
            );
            acknowledged.extend((result["isError"] != true).then_some(line));
        }
    }
    let mut kept: Vec<_> = project
        .read("list")
        .lines()
        .filter(|line| *line != "END")
        .map(str::to_owned)
        .collect();
    kept.sort();
    acknowledged.sort();
    assert!(kept == acknowledged && kept.len() >= 40, "{kept:?}");
}
