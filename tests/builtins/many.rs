//! The tools that work on several files at once.

use serde_json::{Value, json};

use super::{READ, WRITE, any_digest, files, project, text};
use crate::support::{Outcome, Project, assert_contains};

#[track_caller]
fn replace(project: &Project, arguments: Value) -> Outcome {
    files(project, &WRITE, "replace_in_files", arguments)
}

#[test]
fn one_file_that_cannot_be_read_does_not_lose_the_others() {
    let project = project();
    for path in ["a", ".env", "../outside/b"] {
        project.write(path, format!("text of {path}"));
    }
    project.link("hidden", "../outside/b");
    project.link(".env.local", "settings");
    project.write("settings", "text of settings");
    let paths = json!([
        "missing",
        ".env",
        "a",
        "../outside/b",
        "hidden",
        ".env.local",
        "s3://bucket/a"
    ]);
    let outcome = files(&project, &READ, "read_files", json!({"paths": paths}));
    let all = outcome.ok().as_str().unwrap().to_owned();
    assert_contains(
        &all,
        &[
            "==> missing <==\n[Not read: it does not exist.]\n\n==> .env <==\n[Not read: permission denied.]\n",
            "==> a <==\ntext of a\n",
            "it is not a path on this machine",
            "==> hidden <==\n[Not read: permission denied.]",
        ],
    );
    assert_eq!(all.matches("text of").count(), 1);
    assert_eq!(outcome.json["denials"][0]["cause"], "protected");
    files(&project, &READ, "read_files", json!({"paths": [".env"]})).denied("protected");
}

#[test]
fn a_long_file_gets_the_room_that_short_ones_leave() {
    let project = project();
    project.write("long", "123456789\n".repeat(10_000));
    project.write("short", "one\ntwo\n");
    let arguments = json!({"paths": ["long", "short"], "line_numbers": true});
    let all = text(files(&project, &READ, "read_files", arguments));
    assert!((30_000..=36_000).contains(&all.len()), "{}", all.len());
    assert_contains(
        &all,
        &["Continue with start_line=", "short <==\n1\tone\n2\ttwo\n"],
    );
}

#[test]
fn a_tree_is_indented_to_its_depth_and_a_later_page_says_where_it_is() {
    let project = project();
    for path in ["a/b/c/d", "a/e", "build/x", "f"] {
        project.write(path, "");
    }
    project.write(".gitignore", "build");
    let tree = |arguments| text(files(&project, &READ, "directory_tree", arguments));
    assert_eq!(
        tree(json!({})),
        ".gitignore\na/\n  b/\n    c/\n  e\nf\n[Did not open 1 directory at depth 3.]"
    );
    assert_eq!(
        tree(json!({"path": "a", "offset": 2})),
        "b/\n  c/\n    d\ne"
    );
    assert_contains(&tree(json!({"include_ignored": true})), &["build/\n  x\n"]);
    (0..200).for_each(|number| project.write(&format!("a/{number:0200}"), ""));
    let first = any_digest(tree(json!({})));
    assert!(first.len() <= 36_000 && first.ends_with("digest=D.]"));
}

#[test]
fn edits_of_several_files_are_made_all_or_none() {
    let project = project();
    project.write("a", "one two");
    project.write("d/b", "three\r\n");
    project.link("link", "a");
    let edit = |grants: &[&str], edits: &[(&str, &str, &str)]| {
        let edit = |(path, old, new): &_| json!({"path": path, "old_text": old, "new_text": new});
        files(
            &project,
            grants,
            "edit_files",
            json!({"edits": Vec::from_iter(edits.iter().map(edit))}),
        )
    };
    let message = edit(&WRITE, &[("a", "one", "1"), ("d/b", "absent", "")]).error("failed");
    assert_contains(&message, &["edit 2 failed in d/b"]);
    edit(
        &["--allow-write", "d"],
        &[("d/b", "three", "3"), ("a", "one", "1")],
    )
    .denied("not-granted");
    assert_eq!(
        [project.read("a"), project.read("d/b")],
        ["one two", "three\r\n"]
    );

    let all = [
        ("a", "one", "1"),
        ("d/b", "three", "3\n4"),
        ("link", "two", "2"),
    ];
    assert_contains(&text(edit(&WRITE, &all)), &["--- a\n", "+1 2", "--- d/b\n"]);
    assert_eq!(
        [project.read("a"), project.read("d/b")],
        ["1 2", "3\r\n4\r\n"]
    );
}

#[test]
fn a_rename_across_many_files_is_one_call() {
    let project = project();
    let before = "use Old;\r\nOlder(Old)\r\n";
    (0..24).for_each(|number| project.write(&format!("src/{number}.rs"), before));
    for path in ["src/notes.md", "build/0.rs"] {
        project.write(path, before);
    }
    project.write(".gitignore", "build");
    let mut rename =
        json!({"pattern": r"\bOld\b", "replacement": "New", "glob": "*.rs", "dry_run": true});
    assert_contains(
        &text(replace(&project, rename.clone())),
        &[
            "--- src/0.rs\n",
            "+Older(New)\n",
            "It would replace 48 matches in 24 files",
        ],
    );
    assert_eq!(project.read("src/0.rs"), before);

    rename["dry_run"] = false.into();
    let done = text(replace(&project, rename.clone()));
    assert!(
        done.starts_with("Replaced 48 matches in 24 files.\nsrc/0.rs: 2\n") && done.len() < 500
    );
    assert_eq!(project.read("src/23.rs"), "use New;\r\nOlder(New)\r\n");
    assert_eq!(
        [project.read("src/notes.md"), project.read("build/0.rs")],
        [before; 2]
    );
    assert!(text(replace(&project, rename)).starts_with("Nothing to replace."));
}

#[test]
fn a_replacement_has_groups_unless_it_is_literal() {
    let project = project();
    for (pattern, replacement, literal, after) in [
        (r"f\((\w+)\)", "g(${1}, $$x)", false, "g(a, $x) \r\n b\r\n"),
        ("a", r"\\n", false, "f(\\n) \r\n b\r\n"),
        ("f(a)", "$1", true, "$1 \r\n b\r\n"),
        (r"\s+$", "", false, "f(a)\r\n b\r\n"),
        (") \n b", ")\nc", true, "f(a)\r\nc\r\n"),
    ] {
        project.write("a", "f(a) \r\n b\r\n");
        text(replace(
            &project,
            json!({"pattern": pattern, "replacement": replacement, "literal": literal}),
        ));
        assert_eq!(project.read("a"), after, "{pattern}");
    }
    for replacement in ["$name", "$2", "$1x", r"\1", r"a\n"] {
        let refused = replace(
            &project,
            json!({"pattern": "(f)", "replacement": replacement}),
        );
        assert_contains(&refused.error("failed"), &["write a group as ${1}"]);
    }
}

#[test]
fn a_replacement_names_what_it_skipped_and_stops_at_what_it_may_not_write() {
    let project = project();
    project.write("a", "old");
    project.write("latin", b"old caf\xe9");
    project.write(".vscode/tasks.json", "old");
    replace(&project, json!({"pattern": "old", "replacement": "new"})).denied("protected");
    assert_eq!(project.read("a"), "old");
    let done = replace(
        &project,
        json!({"pattern": "old", "replacement": "new", "glob": "{a,latin}"}),
    );
    assert_contains(
        &text(done),
        &["1 match in 1 file", "[Skipped latin: line 1 is not UTF-8"],
    );
}

#[test]
fn a_replacement_matches_accents_as_a_search_does() {
    let project = project();
    project.write("a", "e\u{301} caf\u{e9}, cafe\u{301} e\u{301}");
    text(replace(
        &project,
        json!({"pattern": "caf\u{e9}", "replacement": "tea"}),
    ));
    assert_eq!(project.read("a"), "e\u{301} tea, tea e\u{301}");
}
