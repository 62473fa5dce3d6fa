//! A guest's path that could be absolute or relative to the project.

use serde_json::json;

use super::project;
use crate::support::{Project, assert_contains};

/// A project that repeats its own real path, as `/app` does with a folder `app`. Gives that folder too.
fn repeating(table: &str) -> (Project, String) {
    let project = Project::new();
    let mirror = project.root[1..].to_owned();
    project.configure("probe", &table.replace("MIRROR", &mirror));
    for (path, text) in [
        ("both", "outer"),
        ("outer", "outer"),
        ("MIRROR/both", "inner"),
        ("MIRROR/inner", "inner"),
    ] {
        project.write(&path.replace("MIRROR", &mirror), text);
    }
    (project, mirror)
}

#[test]
fn a_path_that_may_mean_two_files_is_refused_with_a_name_for_each() {
    for writes in ["", "writes = 'direct'"] {
        let (project, mirror) = repeating(&format!("write = ['.']\n{writes}"));
        let path = |name| format!("{mirror}/{name}");
        let told = project.guest_read(&path("both")).error("failed");
        for name in ["both", "inner", "outer", "new"] {
            assert_contains(
                &project.guest_write(&path(name)).error("failed"),
                &["may mean"],
            );
        }
        assert_contains(
            &project
                .call("remove_file", json!({"path": path("outer")}))
                .error("failed"),
            &["may mean"],
        );
        assert_eq!(
            [
                project.read("both"),
                project.read("outer"),
                project.read(&path("both"))
            ],
            ["outer", "outer", "inner"]
        );

        let names = told
            .split_once("name the first as ")
            .unwrap()
            .1
            .split_once(", or the second as ")
            .unwrap();
        for (name, text, real) in [
            (names.0, "outer", "both".into()),
            (names.1, "inner", path("both")),
        ] {
            assert_eq!(project.guest_read(name).ok(), text);
            project.guest_write(name).ok();
            assert_eq!(project.read(&real), "written");
        }
    }
}

#[test]
fn a_path_that_can_mean_only_one_file_reaches_it() {
    let (project, mirror) = repeating("write = ['.']");
    for name in ["inner", "outer"] {
        assert_eq!(project.guest_read(&format!("{mirror}/{name}")).ok(), name);
    }
    project.mkdir(&format!("{mirror}/deep"));
    project.guest_write(&format!("{mirror}/deep/new")).ok();
    assert_eq!(project.read(&format!("{mirror}/deep/new")), "written");
    let neighbour = format!("{}/mine.txt", mirror.split('/').next().unwrap());
    project.write(&neighbour, "mine");
    assert_eq!(project.guest_read(&neighbour).ok(), "mine");

    let (project, mirror) = repeating("write = ['MIRROR']");
    project.guest_write(&format!("{mirror}/both")).ok();
    assert_eq!(
        [
            project.read("both"),
            project.read(&format!("{mirror}/both"))
        ],
        ["outer", "written"]
    );
}

#[test]
fn a_path_that_repeats_a_grant_is_refused_too() {
    for grant in ["../outside", "/"] {
        let project = project(&format!("read = ['.', '{grant}']")).trusted();
        let path = project.beside("outside/d.txt");
        assert_eq!(project.guest_read(&path).ok(), "../outside/d.txt");
        project.write(&path[1..], "the project's");
        assert_contains(
            &project.guest_read(&path[1..]).error("failed"),
            &["may mean"],
        );
    }
}

#[test]
fn a_bound_path_is_never_in_doubt() {
    let (project, mirror) = repeating("");
    let call = |tool, arguments| {
        project
            .call_with(
                tool,
                arguments,
                &["--plugin", "builtin:files", "--allow-write", "."],
            )
            .ok()
    };
    assert_contains(
        &call("list_directory", json!({"path": "."})).to_string(),
        &["both", "outer"],
    );
    for (path, text) in [
        ("both".into(), "outer"),
        (format!("{mirror}/both"), "inner"),
    ] {
        assert_contains(
            &call("read_file", json!({"path": path})).to_string(),
            &[text],
        );
        call(
            "edit_file",
            json!({"path": path, "edits": [{"old_text": text, "new_text": "edited"}]}),
        );
        assert_eq!(project.read(&path), "edited");
    }
}
