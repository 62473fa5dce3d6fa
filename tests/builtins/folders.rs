//! Copying, moving and deleting whole directories, and the modes of what is in them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{WRITE, files, project, text};
use crate::support::{Outcome, Project, assert_contains};

fn mode(path: String) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

fn set_mode(path: String, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A project whose table for `builtin:files` ends in `rest`.
fn configured(rest: &str, paths: &[&str]) -> Project {
    let project = project();
    let table = "version = 1\n[plugins.files]\nsource = 'builtin:files'\nwrite = ['.']\n";
    project.write("toolcell.toml", format!("{table}{rest}"));
    paths.iter().for_each(|path| project.write(path, "private"));
    project.trusted()
}

fn rename(project: &Project, source: &str, destination: &str) -> Outcome {
    project.call(
        "move_file",
        json!({"source": source, "destination": destination}),
    )
}

fn delete(project: &Project, path: &str) -> Outcome {
    project.call("delete_file", json!({"path": path, "recursive": true}))
}

#[test]
fn a_file_is_made_executable_and_a_preview_says_so() {
    for writes in ["atomic", "direct"] {
        let project = configured(&format!("writes = '{writes}'"), &["old.sh"]);
        set_mode(project.path("old.sh"), 0o640);
        let existing = json!({"path": "old.sh", "edits": [], "executable": true});
        let preview = project.call_with("edit_file", existing.clone(), &["--dry-run"]);
        assert_eq!(
            preview.json["changes"][0]["diff"],
            "[its mode becomes 750]\n"
        );
        assert_eq!(mode(project.path("old.sh")), 0o640);
        text(project.call("edit_file", existing));
        assert_eq!(
            (mode(project.path("old.sh")), &*project.read("old.sh")),
            (0o750, "private")
        );
        assert_contains(
            &text(project.call("get_file_info", json!({"path": "old.sh"}))),
            &["mode: 750"],
        );
        text(project.call(
            "write_file",
            json!({"path": "old.sh", "content": "", "executable": false}),
        ));
        assert_eq!(mode(project.path("old.sh")), 0o640);

        text(project.call(
            "write_file",
            json!({"path": "new.sh", "content": "#!/bin/sh\n", "executable": true}),
        ));
        project
            .finish(&mut project.program(&project.path("new.sh")))
            .success();
    }
}

#[test]
fn a_copy_has_the_modes_and_overwrites_only_when_asked() {
    for writes in ["atomic", "direct"] {
        let modes = [
            ("d/key", 0o600, 0o600),
            ("d/sub/run", 0o4755, 0o755),
            ("d/open", 0o666, 0o664),
            ("d/sub", 0o700, 0o700),
        ];
        let project = configured(
            &format!("writes = '{writes}'"),
            &["d/key", "d/sub/run", "d/open", "d/.env"],
        );
        modes
            .iter()
            .for_each(|(path, mode, _)| set_mode(project.path(path), *mode));
        project.link("d/link", "key");
        let copy = |source, destination, overwrite| {
            project.call(
                "copy_file",
                json!({"source": source, "destination": destination, "overwrite": overwrite}),
            )
        };
        assert_eq!(
            text(copy("d", "x/d", false)),
            "Copied d to x/d (3 files, 21 bytes). Any protected or denied files in it were left out.\n[Links and special files were left out: 1, such as d/link.]"
        );
        for (path, _, expected) in modes {
            assert_eq!(mode(project.path(&format!("x/{path}"))), expected, "{path}");
        }
        assert!(!project.exists("x/d/.env"));
        project.write("b", "bb");
        assert_contains(
            &copy("d/key", "b", false).error("failed"),
            &["overwrite=true"],
        );
        assert_eq!(
            text(copy("d/key", "b", true)),
            "Copied d/key to b (7 bytes), in place of 2 bytes."
        );
        assert_eq!(mode(project.path("b")), 0o600);
        text(copy("d/open", "x/d/key", true));
        assert_eq!(mode(project.path("x/d/key")), 0o600);
        assert_contains(&copy("d/key", "d/link", true).error("failed"), &["itself"]);
        assert_contains(&copy("d", "d/inner", true).error("failed"), &["itself"]);
        copy("d/.env", "plain", false).denied("protected");
        assert_eq!([project.read("b"), project.read("d/key")], ["private"; 2]);
    }
}

#[test]
fn a_directory_moves_if_what_is_closed_in_it_stays_closed_alike() {
    let closed = [
        ".env",
        ".cargo/config.toml",
        "fixture/toolcell.lock",
        "x.db",
    ];
    let project = configured(
        "deny = ['*.db', '/kept/*.txt', '/trap/*.txt']",
        &[
            "kept/a.txt",
            "plain/a.txt",
            ".config/gh/hosts.yml",
            "tools/workflows/ci.yml",
        ],
    );
    closed
        .iter()
        .for_each(|path| project.write(&format!("a/{path}"), "private"));
    assert_eq!(text(rename(&project, "a", "deep/b")), "Moved a to deep/b.");
    assert!(
        closed
            .iter()
            .all(|path| project.exists(&format!("deep/b/{path}")))
    );

    rename(&project, "kept", "free").denied("deny-rule");
    rename(&project, "plain", "trap").denied("deny-rule");
    rename(&project, ".config", "free").denied("protected");
    rename(&project, "tools", ".github").denied("protected");
    project.link("plain/link", "a.txt");
    let refusal = rename(&project, "plain", "deep/plain")
        .denied("protected")
        .to_string();
    assert_contains(
        &refusal,
        &["plain/link", "a link cannot move to another level"],
    );
    // There it could be deleted.
    rename(&project, "deep", "node_modules").denied("protected");
    text(rename(&project, "kept", "trap"));
}

#[test]
fn a_move_does_not_bring_a_protected_file_to_where_another_plugin_may_read_it() {
    let other =
        "[plugins.other]\nsource = 'builtin:files'\nprefix = 'other'\nwrite = ['open/.env']";
    let project = project();
    project.mkdir("open");
    project.write("app/.env", "private");
    project.write(
        "toolcell.toml",
        format!("version = 1\n[plugins.files]\nsource = 'builtin:files'\nwrite = ['.']\n{other}"),
    );
    let project = project.trusted();
    let mut client = project.serve(&[]);
    fs::remove_dir(project.path("open")).unwrap();
    let refusal = client.call_error("move_file", json!({"source": "app", "destination": "open"}));
    assert_contains(&refusal, &["is protected"]);
    client.call(
        "move_file",
        json!({"source": "app", "destination": "other"}),
    );
    assert!(project.exists("other/.env"));
}

#[test]
fn only_installed_packages_are_deleted_with_their_closed_files() {
    let packages = [
        "node_modules/pad/.npmrc",
        "node_modules/left/.vscode/a",
        "node_modules/x.db",
    ];
    let project = configured(
        "deny = ['*.db']",
        &["own/.npmrc", "data/x.db", "web/node_modules/work/.git/HEAD"],
    );
    packages
        .iter()
        .for_each(|path| project.write(&format!("app/{path}"), "private"));
    delete(&project, "own").denied("protected");
    delete(&project, "data").denied("deny-rule");
    delete(&project, "web").denied("protected");
    delete(&project, "app/node_modules/pad/.npmrc").denied("protected");

    let preview = project.call_with(
        "delete_file",
        json!({"path": "app", "recursive": true}),
        &["--dry-run"],
    );
    let shown = preview.json["changes"].to_string();
    assert!(
        shown.contains("closed to this tool") && !shown.contains("private"),
        "{shown}"
    );
    assert_eq!(
        text(delete(&project, "app")),
        "Deleted app (3 files, 21 bytes)."
    );
    assert!(!project.exists("app"));
}

#[test]
fn a_protected_paths_denial_says_how_to_open_it_if_that_is_possible() {
    let project = configured(
        "deny = ['id_rsa']",
        &[
            ".env",
            "prod",
            "id_rsa",
            ".env.template",
            ".github/workflows/ci.yml",
        ],
    );
    project.link(".env.local", "prod");
    for (tool, arguments) in [
        ("read_file", json!({"path": ".env"})),
        ("read_file", json!({"path": "prod"})),
        (
            "write_file",
            json!({"path": ".github/workflows/new.yml", "content": ""}),
        ),
    ] {
        project.run_fix(&project.call(tool, arguments.clone()).denied("protected"));
        text(project.call(tool, arguments));
    }
    let own = project.call(
        "write_file",
        json!({"path": "toolcell.toml", "content": ""}),
    );
    assert_eq!(own.denied("protected").get("fix"), None);
    assert_eq!(
        project
            .call("read_file", json!({"path": "id_rsa"}))
            .denied("deny-rule")
            .get("fix"),
        None
    );
    assert_eq!(
        text(project.call("read_file", json!({"path": ".env.template"}))),
        "private"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_move_between_devices_keeps_modes_and_times_and_loses_nothing() {
    let project = project();
    let other = tempfile::tempdir_in("/dev/shm").unwrap();
    let other = other.path().to_str().unwrap();
    let rename = |source: &str| {
        let arguments = json!({"source": source, "destination": format!("{other}/{source}")});
        files(
            &project,
            &[&WRITE[..], &["--allow-write", other]].concat(),
            "move_file",
            arguments,
        )
    };
    for path in [
        "d/sub/run",
        "file",
        "linked/a",
        "closed/node_modules/a/.npmrc",
    ] {
        project.write(path, "text");
    }
    project.link("linked/link", "a");
    set_mode(project.path("d/sub/run"), 0o750);
    set_mode(project.path("d/sub"), 0o700);
    let modified = |path: String| fs::metadata(path).unwrap().modified().unwrap();
    let time = modified(project.path("file"));
    for source in ["d", "file"] {
        text(rename(source));
        assert!(!project.exists(source));
    }
    assert_eq!(
        [
            mode(format!("{other}/d/sub")),
            mode(format!("{other}/d/sub/run"))
        ],
        [0o700, 0o750]
    );
    assert_eq!(modified(format!("{other}/file")), time);
    rename("linked").denied("protected");
    rename("closed").denied("protected");
    assert_eq!(fs::read_dir(other).unwrap().count(), 2);
}
