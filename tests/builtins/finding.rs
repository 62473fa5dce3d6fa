//! `list_directory`, `find_files` and `search_files`.

use serde_json::{Value, json};

use super::{READ, any_digest, files, project, text};
use crate::support::{Project, assert_contains};

fn project_with(paths: &[&str]) -> Project {
    let project = project();
    paths
        .iter()
        .for_each(|path| project.write(path, "needle\n"));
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
    assert_eq!(
        text(list(json!({"path": "."}))),
        "a/\nb.txt\nc (link)\n\"two\\nlines\""
    );
    assert_eq!(
        any_digest(text(list(
            json!({"path": ".", "offset": 1, "limit": 1, "sizes": true})
        ))),
        "b.txt (7 bytes)\n[There are more. Continue with offset=2, digest=D.]"
    );
    assert_eq!(text(list(json!({"path": "a", "limit": 1}))), "inner");
    assert_eq!(
        text(list(json!({"path": "a", "offset": 1}))),
        "Nothing at offset 1: the total is 1."
    );
    assert_contains(
        &list(json!({"path": "b.txt"})).error("failed"),
        &["cannot list b.txt"],
    );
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
        assert_eq!(
            find(&project, json!({"path": path, "pattern": pattern})),
            expected,
            "{pattern}"
        );
    }
    assert_eq!(
        any_digest(find(
            &project,
            json!({"path": ".", "pattern": "*.rs", "offset": 1, "limit": 2})
        )),
        "src/b.rs\nsrc/deep/d.rs\n[There are more. Continue with offset=3, digest=D.]"
    );
    for (pattern, reason) in [
        ("{a", "not valid"),
        ("/src/*", "put that part in `path`"),
        ("", "empty"),
    ] {
        let outcome = files(
            &project,
            &READ,
            "find_files",
            json!({"path": ".", "pattern": pattern}),
        );
        assert_contains(&outcome.error("failed"), &[reason]);
    }
}

#[test]
fn gitignore_files_nest_and_negate() {
    let project = project_with(&[
        "a.log",
        "build/x",
        "keep.log",
        "top",
        "sub/b.log",
        "sub/top",
        "sub/own",
        "z/own",
    ]);
    project.write(".git/HEAD", "needle\n");
    project.write(
        ".gitignore",
        "\u{feff}*.log\r\n!keep.log\r\n# comment\r\nbuild/\r\n/top\r\n",
    );
    project.write("sub/.gitignore", "!b.log\n/own\n");
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": "needle"})).replace(":1:needle", ""),
        "keep.log\nsub/b.log\nsub/top\nz/own"
    );
    assert_eq!(
        find(&project, json!({"path": ".", "pattern": "*.log"})),
        "keep.log\nsub/b.log"
    );
    assert_eq!(
        find(
            &project,
            json!({"path": ".", "pattern": "*.log", "include_ignored": true})
        ),
        "a.log\nkeep.log\nsub/b.log"
    );
    project.write("z/c.log", "");
    project.write("z/top", "");
    assert_eq!(
        find(&project, json!({"path": "z", "pattern": "*"})),
        "z/own\nz/top"
    );
    assert_eq!(
        find(&project, json!({"path": "sub", "pattern": "*.log"})),
        "sub/b.log"
    );
    assert_eq!(
        find(&project, json!({"path": "build", "pattern": "*"})),
        "build/x"
    );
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
        "a:1:needle\n[Skipped 1 binary file: binary.]"
    );
    assert_eq!(
        find(&project, json!({"path": ".", "pattern": "*"})),
        "a\nbinary\ncircle (link)\nout (link)\nwide"
    );
    for (tool, pattern, suffix) in [
        ("find_files", "b", ""),
        ("search_files", "needle", ":1:needle"),
    ] {
        let arguments = json!({"path": "../outside", "pattern": pattern});
        files(&project, &READ, tool, arguments.clone()).denied("not-granted");
        let found = text(files(
            &project,
            &["--allow-read", "../outside"],
            tool,
            arguments,
        ));
        assert_eq!(found, project.beside("outside/b") + suffix);
    }
}

#[test]
fn a_search_takes_a_regular_expression_and_gives_context() {
    let project = project();
    project.write(
        "a.txt",
        "\u{feff}Caf\u{e9} 1\r\nb\r\nc\r\nd\r\ne\r\nCAF\u{c9} 2\r\nf",
    );
    project.write("b.md", "caf\u{e9} 3");
    let pattern = "(?i)^caf\u{e9}\\b \\d$";
    assert_eq!(
        search(
            &project,
            json!({"path": ".", "pattern": pattern, "glob": "*.txt", "context": 1})
        ),
        "a.txt:1:Caf\u{e9} 1\na.txt-2-b\na.txt-5-e\na.txt:6:CAF\u{c9} 2\na.txt-7-f"
    );
    assert_eq!(
        any_digest(search(
            &project,
            json!({"path": ".", "pattern": pattern, "offset": 1, "limit": 1})
        )),
        "a.txt:6:CAF\u{c9} 2\n[There are more. Continue with offset=2, digest=D.]"
    );
    assert_eq!(
        search(&project, json!({"path": "b.md", "pattern": pattern})),
        "b.md:1:caf\u{e9} 3"
    );
    for (pattern, reason) in [
        ("f(", "unclosed group"),
        ("a{1000}{1000}{1000}", "too large"),
    ] {
        let outcome = files(
            &project,
            &READ,
            "search_files",
            json!({"path": ".", "pattern": pattern}),
        );
        assert_contains(&outcome.error("failed"), &[reason]);
    }
}

#[test]
fn long_lines_and_long_results_are_cut() {
    let project = project();
    project.write(
        "a",
        format!("{0}needle{0}\n", "\u{20ac}".repeat(500)).repeat(1000),
    );
    let found = search(
        &project,
        json!({"path": "a", "pattern": "needle", "limit": 1000}),
    );
    assert!(found.len() <= 36_000);
    assert_contains(
        &found,
        &[
            "a:1:\u{2026}\u{20ac}",
            "needle",
            "\u{20ac}\u{2026}\na:2:",
            "Continue with offset=",
        ],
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

#[test]
fn a_search_names_the_files_that_it_could_not_search() {
    let project = project();
    project.write("latin", b"tea\ncaf\xe9\ncaf\xe9\n");
    project.write("plain", "th\u{e9}\n");
    (1..=6).for_each(|number| project.write(&format!("zero{number}"), "caf\u{e9}\n\0"));
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": "caf\u{e9}"})),
        "No matches.\n\
         [Skipped part of latin: line 2 is not UTF-8, so only ASCII is sure to be found in the file.]\n\
         [Skipped 6 binary files: zero1, zero2, zero3, zero4, zero5, \u{2026}.]"
    );
    assert_eq!(
        search(
            &project,
            json!({"path": ".", "pattern": "caf\u{e9}", "glob": "plain"})
        ),
        "No matches."
    );
}

#[test]
fn no_matches_comes_with_what_was_left_out_on_purpose() {
    let project = project_with(&["build/a"]);
    project.write(".gitignore", "build\n");
    project.link("shortcut", "build");
    let expected = "No matches.\n\
        [Skipped 1 path that .gitignore ignores. Pass include_ignored=true to look there.]\n\
        [Did not follow 1 link. Give a link as `path` to look there.]";
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": "needle"})),
        expected
    );
    assert_eq!(
        find(&project, json!({"path": ".", "pattern": "a"})),
        expected
    );
    assert_eq!(
        find(
            &project,
            json!({"path": ".", "pattern": "a", "include_ignored": true})
        ),
        "build/a"
    );
    assert_eq!(
        find(&project, json!({"path": "shortcut", "pattern": "a"})),
        "build/a"
    );
}

#[test]
fn an_accent_matches_whether_or_not_it_is_joined_to_its_letter() {
    let project = project();
    let (joined, apart) = ("caf\u{e9}", "cafe\u{301}");
    project.write("a", format!("{joined}\n{apart}\ncafe\n"));
    project.write(
        "long",
        format!("{}{apart}!{}", "e\u{301}".repeat(900), "x".repeat(900)),
    );
    project.write(&format!("{apart}/b"), "");
    for typed in [joined, apart] {
        let found = search(
            &project,
            json!({"path": "a", "pattern": format!("^{typed}$")}),
        );
        assert_eq!(found, format!("a:1:{joined}\na:2:{apart}"));
        assert_contains(
            &search(&project, json!({"path": "long", "pattern": typed})),
            &[&format!("{apart}!")],
        );
        assert_eq!(
            find(
                &project,
                json!({"path": ".", "pattern": format!("{typed}/*")})
            ),
            format!("{apart}/b")
        );
    }
}

// Other systems' disks refuse such a name.
#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_is_counted() {
    use std::os::unix::ffi::OsStrExt;

    let project = project_with(&["a"]);
    project.mkdir("old");
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9");
    std::fs::write(
        std::path::Path::new(&project.path("old")).join(name),
        "needle\n",
    )
    .unwrap();
    let note = "[Skipped part of old/: it holds 1 name that is not UTF-8.]";
    let list = |path| {
        text(files(
            &project,
            &READ,
            "list_directory",
            json!({"path": path}),
        ))
    };
    assert_eq!(
        list("old"),
        format!("No entries that can be named.\n{note}")
    );
    assert_eq!(list("."), "a\nold/");
    assert_eq!(
        search(&project, json!({"path": ".", "pattern": "needle"})),
        format!("a:1:needle\n{note}")
    );
    assert_eq!(
        find(&project, json!({"path": "old", "pattern": "caf*"})),
        format!("No matches.\n{note}")
    );
}

#[test]
fn a_wildcard_stands_for_a_character_and_not_a_byte() {
    let project = project_with(&["a1", "a\u{e8}", "a\u{e9}", "a\u{fc}", "a\u{20ac}"]);
    for (pattern, expected) in [
        ("a?", "a1\na\u{e8}\na\u{e9}\na\u{fc}\na\u{20ac}"),
        ("a??", "No matches."),
        ("?\u{e9}", "a\u{e9}"),
        ("a[\u{e9}-\u{ff}]", "a\u{e9}\na\u{fc}"),
        ("a[!\u{e8}\u{fc}1]", "a\u{e9}\na\u{20ac}"),
    ] {
        assert_eq!(
            find(&project, json!({"path": ".", "pattern": pattern})),
            expected,
            "{pattern}"
        );
    }
    let many: String = ('\u{4e00}'..'\u{4eff}').take(64).collect();
    assert_eq!(
        find(&project, json!({"path": ".", "pattern": many})),
        "No matches."
    );
    let refused = files(
        &project,
        &READ,
        "find_files",
        json!({"path": ".", "pattern": many + "?"}),
    );
    assert_contains(&refused.error("failed"), &["63 different characters"]);
}
