//! The contents of a closed path are never shown.

use super::*;
use crate::support::text_of;

/// Every line of every file that must stay closed has this word.
const SECRET: &str = "canary";

const HISTORY: &str = "
    fill() { seq -f \"canary $1 %g\" 20 >$1; }
    mkdir private; for name in .env private/kept private/leaves private/leaves-edited enters first private/staged; do fill $name; done
    seq -f 'open %g' 20 >open; commit one
    echo canary again >>.env; echo 'open again' >>open; echo canary early >>enters; git mv first second; cp private/kept copy; commit two
    git mv private/leaves left; git mv private/leaves-edited edited; sed -i 1d edited
    git mv enters private/entered; git mv second private/third; sed -i 1d private/third; commit three
    sed -i 2d edited; git mv left left-again; git rm -qf copy; commit four
    git tag blob $(git rev-parse HEAD:.env); git tag -a tree -m tree HEAD:private; git branch subtree $(git commit-tree -m sub HEAD:private)
    git mv private/staged unstaged; sed -i 3d unstaged edited .env; echo 'open at last' >>open";

fn with_secrets() -> Project {
    let project = repository(HISTORY);
    configure(&project, "git", &format!("{GRANT}\ndeny = ['private']"));
    project
}

#[test]
fn no_call_shows_a_closed_file_under_any_of_its_names() {
    let project = with_secrets();
    let commits = ["HEAD", "HEAD~1", "HEAD~2", "HEAD~3", "subtree"];
    let paths = [
        ".env",
        "private/kept",
        "private",
        "left",
        "left-again",
        "edited",
        "enters",
        "first",
        "second",
        "copy",
        "kept",
        "unstaged",
    ];
    let mut calls = vec![
        ("git_status", json!({})),
        ("git_diff", json!({})),
        ("git_diff", json!({"staged": true})),
    ];
    for from in commits {
        calls.extend([
            ("git_show", json!({"revision": from})),
            ("git_diff", json!({"from": from})),
        ]);
        calls.extend(commits.map(|to| ("git_diff", json!({"from": from, "to": to}))));
        for path in paths {
            calls.extend(
                ["git_show", "git_blame"]
                    .map(|tool| (tool, json!({"revision": from, "path": path}))),
            );
            calls.push(("git_diff", json!({"from": from, "path": path})));
        }
    }
    calls.extend(paths.map(|path| ("git_blame", json!({"path": path}))));
    let mut client = project.serve(&[]);
    for (tool, arguments) in calls {
        let id = client.start_call(tool, arguments.clone());
        let result = client.result(id);
        assert!(
            !text_of(&result).contains(SECRET),
            "{tool} {arguments}: {}",
            text_of(&result)
        );
    }
    let shown = whole(&project, "git_show", json!({"revision": "HEAD~2"}));
    assert_contains(
        &shown,
        &[
            "+open again",
            "[1 changed file is closed",
            "[copy is not shown",
        ],
    );
    assert!(!shown.contains(".env"), "{shown}");
    assert_contains(&whole(&project, "git_diff", json!({})), &["+open at last"]);

    configure(&project, "git", "read = ['.', '.git/objects', '.env']");
    for (revision, path) in [("HEAD", ".env"), ("HEAD~3", "first"), ("HEAD", "edited")] {
        assert_contains(
            &whole(
                &project,
                "git_show",
                json!({"revision": revision, "path": path}),
            ),
            &[SECRET],
        );
    }
}

#[test]
fn a_closed_path_is_denied_and_an_id_names_only_a_commit() {
    let project = with_secrets();
    project
        .call("git_show", json!({"revision": "HEAD:.env"}))
        .denied("protected");
    project
        .call("git_blame", json!({"path": "open/../private/kept"}))
        .denied("deny-rule");
    project
        .call("git_log", json!({"path": "private/leaves"}))
        .denied("deny-rule");
    let ids = sh(&project, "git rev-parse HEAD:.env HEAD:private");
    for revision in ids.lines().chain(["blob", "tree"]) {
        for arguments in [
            json!({"revision": revision}),
            json!({"revision": revision, "path": "kept"}),
        ] {
            assert_contains(
                &project
                    .call("git_show", arguments)
                    .error("invalid-arguments"),
                &["is not a commit"],
            );
        }
        project
            .call("git_diff", json!({"from": revision}))
            .error("invalid-arguments");
    }
    let status = whole(&project, "git_status", json!({}));
    assert!(
        !status.contains("private") && !status.contains(".env"),
        "{status}"
    );
}

#[test]
fn a_rename_within_a_merge_and_a_copy_in_an_older_stash_are_closed_too() {
    let project = repository(
        "seq -f 'canary %g' 20 >config; commit one; git switch -qc side; commit side; git switch -q main; commit main
         git merge --no-commit side 2>&1; git mv config .env; sed -i 1d .env; commit merge
         echo canary >>.env; cp .env copy; git stash -qu; echo open >other; git stash -qu",
    );
    let show = |revision| project.call("git_show", json!({"revision": revision}));
    for revision in ["HEAD~:config", "stash@{1}^3:copy"] {
        assert_contains(&show(revision).error("failed"), &["is not shown"]);
    }
    assert_eq!(text(show("stash@{0}^3:other")), "open\n");
}
