//! The tools that write.

use serde_json::{Value, json};

use super::{READ, WRITE, files, project, text};
use crate::support::{Outcome, Project, assert_contains};

#[track_caller]
fn change(project: &Project, tool: &str, arguments: Value) -> Outcome {
    files(project, &WRITE, tool, arguments)
}

#[track_caller]
fn edit(project: &Project, edits: &[(&str, &str)]) -> Outcome {
    let edits: Vec<_> = edits
        .iter()
        .map(|(old, new)| json!({"old_text": old, "new_text": new}))
        .collect();
    change(project, "edit_file", json!({"path": "a", "edits": edits}))
}

#[test]
fn each_tool_needs_a_write_grant() {
    let project = project();
    project.write("out/a", "old");
    for (tool, arguments) in [
        (
            "edit_file",
            json!({"path": "out/a", "edits": [{"old_text": "old", "new_text": "new"}]}),
        ),
        (
            "move_file",
            json!({"source": "out/a", "destination": "out/b"}),
        ),
        ("delete_file", json!({"path": "out/b"})),
        ("create_directory", json!({"path": "out/c"})),
        ("write_file", json!({"path": "out/c/d", "content": "text"})),
    ] {
        files(&project, &READ, tool, arguments.clone()).denied("not-granted");
        files(
            &project,
            &["--allow-write", "elsewhere"],
            tool,
            arguments.clone(),
        )
        .denied("not-granted");
        text(files(&project, &["--allow-write", "out"], tool, arguments));
    }
    assert_eq!(project.files_under("."), [project.path("out/c/d")]);
}

#[test]
fn writing_makes_parents_and_says_what_it_replaced() {
    let project = project();
    let write = |path: &str, content: &str| {
        change(
            &project,
            "write_file",
            json!({"path": path, "content": content}),
        )
    };
    assert_eq!(text(write("a/b/c", "longer")), "Created a/b/c (6 bytes).");
    assert_eq!(
        text(write("a/b/c", "x\r\n")),
        "Replaced a/b/c (3 bytes; it had 6)."
    );
    assert_contains(
        &write("meant-as-a-directory/", "").error("failed"),
        &["ends in a slash"],
    );
    assert!(!project.exists("meant-as-a-directory"));
    assert_contains(&write("a/b", "").error("failed"), &["it is a directory"]);
    write(".git/hooks/pre-commit", "").denied("protected");
    assert!(!project.exists(".git"));
    assert_eq!(project.read("a/b/c"), "x\r\n");
}

#[test]
fn a_write_through_a_link_changes_its_target_if_that_is_granted() {
    let project = project();
    project.write("common/site.conf", "old");
    project.mkdir("service");
    project.link("service/site.conf", "../common/site.conf");
    let write = json!({"path": "service/site.conf", "content": "new"});
    files(
        &project,
        &["--allow-read", ".", "--allow-write", "service"],
        "write_file",
        write.clone(),
    )
    .denied("not-granted");
    text(change(&project, "write_file", write));
    let edits = json!([{"old_text": "new", "new_text": "newer"}]);
    text(change(
        &project,
        "edit_file",
        json!({"path": "service/site.conf", "edits": edits}),
    ));
    assert_eq!(project.read("common/site.conf"), "newer");
    assert!(std::path::Path::new(&project.path("service/site.conf")).is_symlink());

    project.write(".env", "kept");
    project.link("harmless", ".env");
    change(
        &project,
        "write_file",
        json!({"path": "harmless", "content": ""}),
    )
    .denied("protected");
}

#[test]
fn a_directory_may_already_exist() {
    let project = project();
    project.write("file", "");
    let create = |path: &str| change(&project, "create_directory", json!({"path": path}));
    assert_eq!(text(create("a/b")), "Created a/b.");
    assert_eq!(text(create("a/b")), "a/b already exists.");
    assert_contains(&create("file").error("failed"), &["a file has that name"]);
}

#[test]
fn edits_apply_in_order_and_give_a_diff() {
    let project = project();
    project.write("a", "one\ntwo\nthree\n");
    let edits = json!([{"old_text": "t", "new_text": "T", "replace_all": true}]);
    let preview = text(change(
        &project,
        "edit_file",
        json!({"path": "a", "edits": edits, "dry_run": true}),
    ));
    assert_contains(&preview, &["+Two\n+Three\n", "nothing was written"]);
    assert_eq!(
        text(edit(&project, &[("two", "2"), ("2\n", "2!\n")])),
        "--- a\n+++ a\n@@ -1,3 +1,3 @@\n one\n-two\n+2!\n three\n"
    );
    assert_eq!(project.read("a"), "one\n2!\nthree\n");
}

#[test]
fn changes_far_apart_get_a_hunk_each() {
    let project = project();
    project.write("a", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\nm");
    assert_eq!(
        text(edit(&project, &[("e\n", ""), ("m", "M\n")])),
        "--- a\n+++ a\n@@ -2,7 +2,6 @@\n b\n c\n d\n-e\n f\n g\n h\n\
         @@ -10,4 +9,4 @@\n j\n k\n l\n-m\n\\ No newline at end of file\n+M\n"
    );
}

#[test]
fn one_failed_edit_leaves_the_file_as_it_was() {
    let project = project();
    let original = "one\n\ttwo\nxxx\none more\n";
    project.write("a", original);
    for (old, reason) in [
        ("one", "more than once, first at lines 1 and 4"),
        ("xx", "more than once"),
        ("absent", "not found"),
        ("  two", "Its start is at line 2"),
        ("", "old_text is empty"),
    ] {
        let message = edit(&project, &[("more", "less"), (old, "new")]).error("failed");
        assert_contains(&message, &["edit 2 failed", reason]);
        assert_eq!(project.read("a"), original);
    }
}

#[test]
fn an_edit_keeps_the_byte_order_mark_and_line_endings() {
    let project = project();
    for (before, old, new, after) in [
        (
            "\u{feff}a\r\nb\r\nc",
            "a\nb",
            "x\ny\nz",
            "\u{feff}x\r\ny\r\nz\r\nc",
        ),
        (
            "\u{feff}a\r\nb",
            "\u{feff}a\r\n",
            "\u{feff}x\r\n",
            "\u{feff}x\r\nb",
        ),
        ("a\rb\rc", "a\nb", "x\ny\rz", "x\ry\rz\rc"),
        ("a\rb\nc", "a\rb", "x\ry\nz", "x\ry\nz\nc"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\nc\r\n", "b", "x\r\ny", "a\r\nx\ny\nc\r\n"),
    ] {
        project.write("a", before);
        text(edit(&project, &[(old, new)]));
        assert_eq!(project.read("a"), after);
    }
}

#[test]
fn a_move_overwrites_only_when_asked() {
    let project = project();
    project.write("a", "first");
    project.write("d/b", "second");
    let rename = |source: &str, destination: &str, overwrite: bool| {
        change(
            &project,
            "move_file",
            json!({"source": source, "destination": destination, "overwrite": overwrite}),
        )
    };
    assert_contains(
        &rename("a", "d/b", false).error("failed"),
        &["overwrite=true"],
    );
    assert_contains(
        &rename("a", "d", true).error("failed"),
        &["d is a directory"],
    );
    assert_contains(
        &rename("d", "d/e/f", false).error("failed"),
        &["into itself"],
    );
    assert_contains(
        &rename("missing", "new/a", false).error("failed"),
        &["does not exist"],
    );
    assert_contains(
        &rename("a", "new/", false).error("failed"),
        &["name included"],
    );
    rename("a", "../outside/a", false).denied("not-granted");
    assert!(project.read("d/b") == "second" && !project.exists("new"));
    assert_eq!(
        text(rename("a", "d/b", true)),
        "Moved a to d/b, in place of 6 bytes."
    );
    assert_eq!(text(rename("d/", "e/", false)), "Moved d to e.");
    assert_eq!(text(rename("e/", "d/", false)), "Moved e to d.");
    assert_eq!(text(rename("d", "x/y", false)), "Moved d to x/y.");
    assert_eq!(project.files_under("."), [project.path("x/y/b")]);
    assert_eq!(project.read("x/y/b"), "first");
}

#[test]
fn deleting_takes_a_directory_only_when_asked_and_follows_no_link() {
    let project = project();
    project.write("d/sub/a", "");
    project.write("kept/b", "");
    project.link("d/link", "../kept");
    project.link("link", "kept");
    let delete = |path: &str, recursive: bool| {
        change(
            &project,
            "delete_file",
            json!({"path": path, "recursive": recursive}),
        )
    };
    assert_contains(&delete("d", false).error("failed"), &["recursive=true"]);
    assert_contains(&delete(".", true).error("failed"), &["the whole project"]);
    assert_eq!(text(delete("link", true)), "Deleted link (only the link).");
    assert_eq!(text(delete("d", true)), "Deleted d (2 files, 7 bytes).");
    assert_eq!(project.files_under("."), [project.path("kept/b")]);
    assert!(!project.exists("d"));
}

#[test]
fn a_directory_with_a_protected_file_loses_nothing() {
    let project = project();
    project.write("d/a", "");
    project.write("d/z/.env", "");
    change(
        &project,
        "delete_file",
        json!({"path": "d", "recursive": true}),
    )
    .denied("protected");
    assert_eq!(project.files_under("d").len(), 2);
}

#[test]
fn a_file_of_very_many_lines_is_edited_without_a_diff() {
    let project = project();
    for (lines, shown) in [
        (1_000_000, "The diff is cut here"),
        (4_000_000, "No diff is shown of a"),
    ] {
        project.write("a", "a\n".repeat(lines));
        let edits = json!([{"old_text": "a", "new_text": "b", "replace_all": true}]);
        assert_contains(
            &text(change(
                &project,
                "edit_file",
                json!({"path": "a", "edits": edits}),
            )),
            &[shown],
        );
        assert!(project.read("a") == "b\n".repeat(lines));
    }
}

#[test]
fn an_edit_says_when_only_the_accents_are_written_differently() {
    let project = project();
    for (written, typed, quoted) in [
        ("cafe\u{301}", "caf\u{e9}", r#""cafe\u0301""#),
        ("caf\u{e9}", "cafe\u{301}", r#""caf\u00e9""#),
    ] {
        project.write("a", format!("e\u{301}\nthe {written}!"));
        let message = edit(&project, &[(typed, "bar")]).error("failed");
        assert_contains(
            &message,
            &["Line 2 looks the same, but its accents", quoted],
        );
        text(edit(
            &project,
            &[(&serde_json::from_str::<String>(quoted).unwrap(), "bar")],
        ));
        assert_eq!(project.read("a"), "e\u{301}\nthe bar!");
    }
}
