//! `list_directory`, `find_files` and `search_files`.

use serde_json::{Value, json};

use super::{READ, files, project, text};
use crate::support::{Project, assert_contains};

fn project_with(paths: &[&str]) -> Project {
    let project = project();
    paths.iter().for_each(|path| project.write(path, "needle\n"));
    project
}

#[track_caller]
fn find(project: &Project, arguments: Value) -> String {
    text(files(project, &READ, "find_files", arguments))
}

#[track_caller]
fn search(project: &Project, arguments: Value) -> String {
    text(files(project, &READ, "search_files", arguments))
}

#[test]
fn a_listing_marks_kinds_and_is_paged() {
    let project = project_with(&["b.txt", "a/inner", ".env", "two\nlines"]);
    project.link("c", "b.txt");
    let list = |arguments| files(&project, &READ, "list_directory", arguments);
    assert_eq!(text(list(json!({"path": "."}))), "a/\nb.txt\nc (link)\n\"two\\nlines\"");
    assert_eq!(
        text(list(json!({"path": ".", "offset": 1, "limit": 1, "sizes": true}))),
        "b.txt (7 bytes)\n[There are more. Continue with offset=2.]"
    );
    assert_eq!(text(list(json!({"path": "a", "limit": 1}))), "inner");
    assert_eq!(text(list(json!({"path": "a", "offset": 1}))), "Nothing at offset 1: the total is 1.");
    assert_contains(&list(json!({"path": "b.txt"})).error("failed"), &["cannot list b.txt"]);
    list(json!({"path": "../outside"})).denied("not-granted");
}

#[test]
fn a_glob_matches_names_or_with_a_slash_paths() {
    let project = project_with(&["a.rs", "src/b.rs", "src/c.md", "src/deep/d.rs", "srcs/e.rs"]);
    for (path, pattern, expected) in [
        (".", "*.rs", "a.rs\nsrc/b.rs\nsrc/deep/d.rs\nsrcs/e.rs"),
        (".", "./*.rs", "a.rs"),
        (".", "src/**/*.rs", "src/b.rs\nsrc/deep/d.rs"),
        (".", "**/{a,c}.*", "a.rs\nsrc/c.md"),
        (".", "d*/", "src/deep/"),
        ("src", "deep/*", "src/deep/d.rs"),
        (".", "*.py", "No matches."),
    ] {
        assert_eq!(find(&project, json!({"path": path, "pattern": pattern})), expected, "{pattern}");
    }
    assert_eq!(
        find(&project, json!({"path": ".", "pattern": "*.rs", "offset": 1, "limit": 2})),
        "src/b.rs\nsrc/deep/d.rs\n[There are more. Continue with offset=3.]"
    );
    for (pattern, reason) in [("{a", "not valid"), ("/src/*", "put that part in `path`"), ("", "empty")] {
        let outcome = files(&project, &READ, "find_files", json!({"path": ".", "pattern": pattern}));
        assert_contains(&outcome.error("failed"), &[reason]);
    }
}

#[test]
fn gitignore_files_nest_and_negate() {
    let project =
        project_with(&["a.log", "build/x", "keep.log", "top", "sub/b.log", "sub/top", "sub/own", "z/own"]);
    project.write(".git/HEAD", "needle\n");
    project.write(".gitignore", "\u{feff}*.log\r\n!keep.log\r\n# comment\r\nbuild/\r\n/top\r\n");
    project.write("sub/.gitignore", "!b.log\n/own\n");
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": "needle"})).replace(":1:needle", ""),
        "keep.log\nsub/b.log\nsub/top\nz/own"
    );
    assert_eq!(find(&project, json!({"path": ".", "pattern": "*.log"})), "keep.log\nsub/b.log");
    assert_eq!(
        find(&project, json!({"path": ".", "pattern": "*.log", "include_ignored": true})),
        "a.log\nkeep.log\nsub/b.log"
    );
    project.write("z/c.log", "");
    project.write("z/top", "");
    assert_eq!(find(&project, json!({"path": "z", "pattern": "*"})), "z/own\nz/top");
    assert_eq!(find(&project, json!({"path": "sub", "pattern": "*.log"})), "sub/b.log");
    assert_eq!(find(&project, json!({"path": "build", "pattern": "*"})), "build/x");
}

#[test]
fn a_walk_passes_links_binaries_and_protected_files_with_no_denial() {
    let project = project_with(&["a", ".env", ".ssh/key", "../outside/b"]);
    project.write("binary", "needle\0");
    project.write("wide", b"\xff\xfen\0");
    project.link("circle", ".");
    project.link("out", "../outside");
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": "needle"})),
        "a:1:needle\n[Skipped wide: it is UTF-16, and has to be saved as UTF-8.]"
    );
    assert_eq!(
        find(&project, json!({"path": ".", "pattern": "*"})),
        "a\nbinary\ncircle (link)\nout (link)\nwide"
    );
    for (tool, pattern, suffix) in [("find_files", "b", ""), ("search_files", "needle", ":1:needle")] {
        let arguments = json!({"path": "../outside", "pattern": pattern});
        files(&project, &READ, tool, arguments.clone()).denied("not-granted");
        let found = text(files(&project, &["--allow-read", "../outside"], tool, arguments));
        assert_eq!(found, project.beside("outside/b") + suffix);
    }
}

#[test]
fn a_search_takes_a_regular_expression_and_gives_context() {
    let project = project();
    project.write("a.txt", "\u{feff}Caf\u{e9} 1\r\nb\r\nc\r\nd\r\ne\r\nCAF\u{c9} 2\r\nf");
    project.write("b.md", "caf\u{e9} 3");
    let pattern = "(?i)^caf\u{e9}\\b \\d$";
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": pattern, "glob": "*.txt", "context": 1})),
        "a.txt:1:Caf\u{e9} 1\na.txt-2-b\na.txt-5-e\na.txt:6:CAF\u{c9} 2\na.txt-7-f"
    );
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": pattern, "offset": 1, "limit": 1})),
        "a.txt:6:CAF\u{c9} 2\n[There are more. Continue with offset=2.]"
    );
    assert_eq!(search(&project, json!({"path": "b.md", "pattern": pattern})), "b.md:1:caf\u{e9} 3");
    for (pattern, reason) in [("f(", "unclosed group"), ("a{1000}{1000}{1000}", "too large")] {
        let outcome = files(&project, &READ, "search_files", json!({"path": ".", "pattern": pattern}));
        assert_contains(&outcome.error("failed"), &[reason]);
    }
}

#[test]
fn long_lines_and_long_results_are_cut() {
    let project = project();
    project.write("a", format!("{0}needle{0}\n", "\u{20ac}".repeat(500)).repeat(1000));
    let found = search(&project, json!({"path": "a", "pattern": "needle", "limit": 1000}));
    assert!(found.len() < 101_000);
    assert_contains(
        &found,
        &["a:1:\u{2026}\u{20ac}", "needle", "\u{20ac}\u{2026}\na:2:", "Continue with offset="],
    );
}

#[test]
fn a_byte_that_is_not_utf8_counts_as_one_character() {
    let project = project();
    project.write("latin", b"caf\xe9 needle\n");
    assert_contains(
        &search(&project, json!({"path": ".", "pattern": "^caf. needle$"})),
        &["latin:1:caf\u{fffd} needle"],
    );
}
