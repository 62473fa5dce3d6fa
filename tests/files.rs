//! File grants, and how a guest's paths are resolved.

use std::fs;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::{Project, assert_contains};

mod meanings;

fn project(table: &str) -> Project {
    let project = Project::with("probe", table);
    for path in [
        "top.txt",
        "docs/a.txt",
        "docs/sub/b.txt",
        "docs-private/c.txt",
        "out/old.txt",
        "../outside/d.txt",
    ] {
        project.write(path, path);
    }
    project
}

#[test]
fn nothing_is_granted_by_default_or_by_an_empty_list() {
    for table in ["", "read = []\nwrite = []"] {
        let project = project(table);
        project.guest_read("top.txt").denied("not-granted");
        project.guest_write("new.txt").denied("not-granted");
        assert!(!project.exists("new.txt"));
    }
}

#[test]
fn relative_and_absolute_paths_both_work() {
    let project = project("read = ['docs']");
    for path in [
        "docs/a.txt",
        "./docs//a.txt",
        "docs/sub/../a.txt",
        "../project/docs/a.txt",
        &project.path("docs/a.txt"),
    ] {
        assert_eq!(project.guest_read(path).ok(), "docs/a.txt", "{path}");
    }
}

#[test]
fn just_outside_a_grant_is_denied_with_the_real_path_and_the_fix() {
    let project = project("read = ['docs']");
    for (path, real) in [
        ("top.txt", project.path("top.txt")),
        ("docs/../top.txt", project.path("top.txt")),
        ("docs-private/c.txt", project.path("docs-private/c.txt")),
        (&project.path("top.txt"), project.path("top.txt")),
        ("../outside/d.txt", project.beside("outside/d.txt")),
    ] {
        let denial = project.guest_read(path).denied("not-granted");
        assert_eq!(
            (&denial["capability"], &denial["resource"]),
            (&json!("read"), &json!(real))
        );
        assert!(
            denial["fix"]
                .as_str()
                .unwrap()
                .starts_with("toolcell policy:grant probe --allow-read "),
            "{denial}"
        );
    }
}

#[test]
fn a_denial_does_not_tell_whether_the_file_exists() {
    let project = project("read = ['docs']");
    for path in ["absent.txt", "absent/deeper.txt", "top.txt/below"] {
        project.guest_read(path).denied("not-granted");
    }
    let missing = project.guest_read("docs/absent.txt");
    assert_contains(&missing.error("failed"), &["No such file"]);
    assert_eq!(missing.json["denials"], json!([]));
}

#[test]
fn a_guest_can_handle_a_denial_and_the_caller_still_hears_of_it() {
    let outcome = project("").call(
        "read_or",
        json!({"path": "top.txt", "fallback": "did without"}),
    );
    assert_eq!(outcome.ok(), "did without");
    assert_eq!(outcome.json["denials"][0]["cause"], "not-granted");
}

#[test]
fn an_outside_grant_is_reached_by_either_name() {
    let project = project("read = ['../outside']").trusted();
    project.write("../home/e.txt", "not granted");
    project.guest_read("../outside/d.txt").ok();
    project.guest_read(&project.beside("outside/d.txt")).ok();
    project
        .guest_read(&project.beside("outside/../home/e.txt"))
        .denied("not-granted");
    project
        .guest_read(&project.beside("home/e.txt"))
        .denied("not-granted");
}

#[test]
fn granting_the_project_grants_nothing_above_it() {
    let project = project("read = ['.']");
    project.guest_read("top.txt").ok();
    project.guest_read("../outside/d.txt").denied("not-granted");
    project
        .guest_read(&project.beside("outside/d.txt"))
        .denied("not-granted");
    project
        .guest_steps(json!([{"stat-at": project.beside("outside/d.txt")}]))
        .denied("not-granted");
    assert_contains(
        &project
            .guest_steps(json!([{"stat-at": "top.txt\0"}]))
            .error("failed"),
        &["step 0: invalid"],
    );
}

#[test]
fn a_directory_handle_follows_its_directory() {
    for writes in ["", "writes = 'direct'"] {
        let project = project(&format!(
            "write = ['out']\ndeny = ['out/b/closed']\n{writes}"
        ));
        let after_moving = |last| {
            let _ = fs::remove_dir_all(project.path("out/b"));
            project.write("out/a/sub/f", "text");
            project.guest_steps(json!([
                {"open-at": ["out/a", ["read", "directory"]]},
                {"open-at": ["sub", ["read", "directory"]]},
                {"select": 0},
                {"rename-at": ["out/a", "out/b"]},
                {"select": 2},
                {"stat-at": "f"},
                {"select": 1},
                "sync",
                last,
            ]))
        };
        assert_eq!(
            after_moving(json!({"open-at": ["new", ["write", "create"]]})).ok()[5],
            "RegularFile 4"
        );
        assert!(project.exists("out/b/new") && !project.exists("out/a"));
        let denial =
            after_moving(json!({"open-at": ["closed", ["write", "create"]]})).denied("deny-rule");
        assert_eq!(denial["resource"], project.path("out/b/closed"));
    }
}

#[test]
fn the_handle_of_a_removed_directory_does_not_reach_its_successor() {
    for writes in ["", "writes = 'direct'"] {
        for removal in [
            json!([{"remove-directory-at": "out/a"}, {"create-directory-at": "out/a"}]),
            json!([{"create-directory-at": "out/b"}, {"rename-at": ["out/b", "out/a"]}]),
        ] {
            let project = project(&format!("write = ['out']\n{writes}"));
            project.mkdir("out/a");
            let steps = json!([
                {"open-at": ["out/a", ["read", "directory"]]},
                {"select": 0},
                removal[0],
                removal[1],
                {"create-directory-at": "out/a/by-name"},
                {"select": 1},
                {"create-directory-at": "by-handle"},
            ]);
            let results = project.call("try_fs", json!({"steps": steps})).ok();
            assert_eq!(
                results,
                json!(["ok", "ok", "ok", "ok", "ok", "ok", "no-entry"])
            );
        }
    }
}

#[test]
fn a_flag_for_synced_writes_is_refused_and_not_dropped() {
    let project = project("write = ['out']");
    let open = |flag| {
        project.guest_steps(json!([{"open-at": ["out/new", ["write", "create", flag]]}, "sync"]))
    };
    for flag in [
        "file-integrity-sync",
        "data-integrity-sync",
        "requested-write-sync",
    ] {
        assert_contains(&open(flag).error("failed"), &["step 0", "unsupported"]);
    }
    assert!(!project.exists("out/new"));
    open("read").ok();
}

#[test]
fn a_single_file_can_be_granted() {
    let project = project("read = ['docs/a.txt']\nwrite = ['out/old.txt']");
    project.guest_read("docs/a.txt").ok();
    project.guest_read("docs/sub/b.txt").denied("not-granted");
    assert_eq!(project.guest_list("docs").ok(), json!(["a.txt"]));
    project.guest_write("out/old.txt").ok();
    project.guest_write("out/new.txt").denied("not-granted");
}

#[test]
fn directories_above_a_grant_list_only_the_way_to_it() {
    let project = project("read = ['docs/sub']");
    assert_eq!(project.guest_list(".").ok(), json!(["docs"]));
    assert_eq!(project.guest_list("docs").ok(), json!(["sub"]));
    assert_eq!(project.guest_list("docs/sub").ok(), json!(["b.txt"]));
    assert_eq!(project.guest_list("..").ok(), json!(["project"]));
    project.guest_list("out").denied("not-granted");
}

#[test]
fn a_write_grant_allows_everyday_file_work() {
    let project = project("read = ['docs']\nwrite = ['out']");
    assert_eq!(project.guest_read("out/old.txt").ok(), "out/old.txt");
    project.call("make_dirs", json!({"path": "out/x/y"})).ok();
    project.guest_write("out/x/y/new.txt").ok();
    project
        .call(
            "append_file",
            json!({"path": "out/x/y/new.txt", "text": " twice"}),
        )
        .ok();
    project.guest_rename("out/x", "out/z").ok();
    assert_eq!(project.read("out/z/y/new.txt"), "written twice");
    assert_eq!(
        project
            .call("file_size", json!({"path": "out/z/y/new.txt"}))
            .ok(),
        13
    );
    project
        .call(
            "copy_file",
            json!({"path": "docs/a.txt", "to": "out/copy.txt"}),
        )
        .ok();
    project
        .call("remove_file", json!({"path": "out/old.txt"}))
        .ok();
    project.call("remove_tree", json!({"path": "out/z"})).ok();
    assert_eq!(project.files_under("out"), [project.path("out/copy.txt")]);
    assert_eq!(project.read("out/copy.txt"), "docs/a.txt");
}

#[test]
fn a_write_grant_may_name_what_is_not_there_yet() {
    let project = project("write = ['report.txt', 'build']");
    project.guest_write("report.txt").ok();
    project.call("make_dirs", json!({"path": "build"})).ok();
    project.guest_write("build/a.txt").ok();
    assert_eq!(
        [project.read("report.txt"), project.read("build/a.txt")],
        ["written"; 2]
    );
}

#[test]
fn offsets_streams_sizes_and_times_work() {
    let project = project("write = ['out']");
    let results = project.guest_steps(json!([
        {"open-at": ["out/raw.bin", ["read", "write", "create", "exclusive"]]},
        {"write": [2, 2]},
        {"write-via-stream": [5, 1]},
        {"append-via-stream": 2},
        {"set-size": 7},
        "sync",
        {"set-times": 1000},
        "stat",
        {"read": [1, 3]},
        {"read-via-stream": [4, 100]},
    ]));
    assert_eq!(
        results.ok().as_array().unwrap()[7..],
        ["RegularFile 7", "\0xx", "\0xx"]
    );
    assert_eq!(project.read("out/raw.bin"), "\0\0xx\0xx");
    let modified = fs::metadata(project.path("out/raw.bin"))
        .unwrap()
        .modified()
        .unwrap();
    assert_eq!(
        modified
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap()
            .as_secs(),
        1000
    );
    assert_contains(
        &project
            .guest_steps(json!([{"open-at": ["out/raw.bin", ["write", "create", "exclusive"]]}]))
            .error("failed"),
        &["exist"],
    );
}

#[test]
fn a_read_grant_allows_no_change() {
    let project = project("read = ['docs']\nwrite = ['out']");
    project.mkdir("docs/empty");
    let modified = || {
        fs::metadata(project.path("docs/a.txt"))
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = (project.files_under("."), modified());
    for step in [
        json!({"open-at": ["docs/a.txt", ["write"]]}),
        json!({"open-at": ["docs/a.txt", ["read", "truncate"]]}),
        json!({"open-at": ["docs/new.txt", ["read", "create"]]}),
        json!({"create-directory-at": "docs/new"}),
        json!({"set-times-at": ["docs/a.txt", 1]}),
        json!({"unlink-file-at": "docs/a.txt"}),
        json!({"remove-directory-at": "docs/empty"}),
        json!({"rename-at": ["docs/a.txt", "out/a.txt"]}),
        json!({"rename-at": ["out/old.txt", "docs/a.txt"]}),
    ] {
        assert_eq!(
            project.guest_steps(json!([step])).denied("not-granted")["capability"],
            "write",
            "{step}"
        );
    }
    for step in [
        json!({"write": [0, 1]}),
        json!({"write-via-stream": [0, 1]}),
        json!({"append-via-stream": 1}),
        json!({"set-size": 0}),
        json!({"set-times": 1}),
    ] {
        assert_contains(
            &project
                .guest_steps(json!([{"open-at": ["docs/a.txt", ["read"]]}, step]))
                .error("failed"),
            &["step 1: not-permitted"],
        );
    }
    let files: Vec<_> = project
        .files_under(".")
        .into_iter()
        .filter(|path| !path.ends_with("toolcell.lock"))
        .collect();
    assert_eq!((files, modified()), before);
    assert_eq!(project.read("docs/a.txt"), "docs/a.txt");
}

#[test]
fn a_directory_handle_gives_no_more_than_the_grant() {
    let project = project("read = ['docs']");
    let from_sub = |path| {
        project.guest_steps(
            json!([{"open-at": ["docs/sub", ["read", "directory"]]}, {"stat-at": path}]),
        )
    };
    assert_eq!(from_sub("b.txt").ok()[1], "RegularFile 14");
    from_sub("../../top.txt").denied("not-granted");
}

#[test]
fn a_deny_rule_wins_on_every_path_method() {
    let project = project("write = ['.']\nread = ['docs/app.sqlite']\ndeny = ['**/*.sqlite']");
    project.write("docs/app.sqlite", "rows");
    project.mkdir("docs/dir.sqlite");
    let in_docs = |step| {
        project.guest_steps(
            json!([{"open-at": ["docs", ["read", "mutate-directory", "directory"]]}, step]),
        )
    };
    in_docs(json!({"open-at": ["a.txt", ["read", "write"]]})).ok();
    for step in [
        json!({"open-at": ["app.sqlite", ["read"]]}),
        json!({"open-at": ["./sub/../app.sqlite", ["write", "truncate"]]}),
        json!({"create-directory-at": "new.sqlite"}),
        json!({"stat-at": "app.sqlite"}),
        json!({"lstat-at": "app.sqlite"}),
        json!({"set-times-at": ["app.sqlite", 1]}),
        json!({"readlink-at": "app.sqlite"}),
        json!({"remove-directory-at": "dir.sqlite"}),
        json!({"rename-at": ["app.sqlite", "plain.txt"]}),
        json!({"rename-at": ["a.txt", "docs/app.sqlite"]}),
        json!({"unlink-file-at": "app.sqlite"}),
        json!({"metadata-hash-at": "app.sqlite"}),
    ] {
        assert_eq!(
            in_docs(step.clone()).denied("deny-rule").get("fix"),
            None,
            "{step}"
        );
    }
    assert_eq!(project.guest_list("docs").ok(), json!(["a.txt", "sub"]));
    assert_eq!(project.read("docs/app.sqlite"), "rows");
}

#[test]
fn a_denied_path_cannot_be_freed_by_renaming_its_parent() {
    let project = project("write = ['.']\ndeny = ['docs/sub/']");
    project.guest_read("docs/sub/b.txt").denied("deny-rule");
    project.guest_rename("docs", "moved").denied("deny-rule");
    project.guest_rename("out", "moved").ok();
}

#[test]
fn only_regular_files_and_directories_open() {
    let project = project("write = ['out']");
    project
        .finish(project.program("mkfifo").arg("out/pipe"))
        .success();
    let _socket = UnixListener::bind(project.path("out/socket")).unwrap();
    for path in ["out/pipe", "out/socket"] {
        for outcome in [project.guest_read(path), project.guest_write(path)] {
            assert_contains(&outcome.error("failed"), &["Not supported"]);
        }
    }
    project.guest_read("out/old.txt").ok();
}

#[test]
fn a_read_grant_inside_a_write_grant_is_read_only() {
    let project = Project::with("probe", "read = ['out', 'out/a/keep']\nwrite = ['out']");
    project.write("out/a/keep/f", "kept");
    project.guest_write("out/a/f").ok();
    project.guest_rename("out/a", "out/b").denied("not-granted");
    let denial = project.guest_write("out/a/keep/f").denied("not-granted");
    assert_eq!(project.guest_read("out/a/keep/f").ok(), "kept");
    project.run_fix(&denial);
    project.guest_write("out/a/keep/f").ok();
}

#[test]
fn the_fix_for_missing_directories_outside_names_the_outside_path() {
    let project = Project::with("probe", "");
    let make = || {
        project.call(
            "make_dirs",
            json!({"path": project.beside("outside/a/b/c")}),
        )
    };
    project.run_fix(&make().denied("not-granted"));
    make().ok();
    assert!(project.exists("../outside/a/b/c"));
}

#[test]
fn a_write_grant_that_was_meant_as_a_pattern_or_a_windows_path_is_refused() {
    for (path, advice) in [
        (r"docs\out", "with `/`"),
        (r"C:\out", "with `/`"),
        ("*.txt", "not a pattern"),
    ] {
        let project = Project::with("probe", &format!("write = ['{path}']"));
        assert_contains(&project.run(&["tool:list"]).refused(), &[advice]);
        project.mkdir(path);
        project.run(&["tool:list"]).success();
    }
}

#[test]
fn a_trailing_slash_lets_only_a_directory_be_renamed() {
    let project = Project::with("probe", "write = ['.']");
    project.write("d/a", "");
    assert_contains(
        &project.guest_rename("d/a", "b/").error("failed"),
        &["Not a directory"],
    );
    assert_contains(
        &project.guest_rename("d/a/", "b").error("failed"),
        &["Not a directory"],
    );
    project.guest_rename("d/", "e/").ok();
    assert!(project.exists("e/a") && !project.exists("b"));
}
