//! A `deny` pattern denies what its writer meant, or is refused.

use crate::support::{Project, assert_contains};

fn denying(pattern: &str) -> Project {
    let project = Project::with("probe", &format!("read = ['.']\ndeny = [{pattern}]"));
    project.write("public/k", "text");
    project
}

#[test]
fn a_slip_is_refused_with_its_cause_and_the_right_spelling_denies() {
    for (slip, cause, meant, path) in [
        (
            r#""private\notes""#,
            "control character",
            "'private/notes'",
            "private/notes",
        ),
        (r"'keys\*.pem'", "backslash", "'keys/*.pem'", "keys/a.pem"),
        (
            r"'app\[id]'",
            "backslash",
            r"'app/\[id\]'",
            "app/[id]/page.js",
        ),
        ("' private'", "space", "'my private'", "my private/k"),
        (
            "'private, keys'",
            "several patterns",
            "'{private,keys}'",
            "keys/k",
        ),
        (
            "'!private'",
            "remove the `!`",
            "'p*', '!public'",
            "private/k",
        ),
        ("'a;b'", "several patterns", "'a[;]b'", "a;b"),
        ("'private # why'", "comment", "'private'", "private/k"),
        (
            "'$HOME/private'",
            "variable",
            "'routes/$id.js'",
            "routes/$id.js",
        ),
        ("'%USERPROFILE%/private'", "variable", "'50%'", "50%"),
        ("'~me/private'", "begin with `~/`", "'~*.docx'", "~$a.docx"),
        ("'docs//hr'", "`//`", "'docs/hr'", "docs/hr/k"),
        ("'docs/../hr'", "`..`", "'../project/hr'", "hr/k"),
        (r#"'"private"'"#, "quotes", "'app/[id]'", "app/[id]/page.js"),
    ] {
        assert_contains(
            &denying(slip).run(&["tool:list"]).refused(),
            &["line 5", cause],
        );
        let project = denying(meant);
        project.write(path, "text");
        project.guest_read(path).denied("deny-rule");
        project.guest_read("public/k").ok();
    }
}

#[test]
fn a_pattern_that_passes_through_a_link_denies_where_it_leads() {
    let project = denying("");
    project.write("private/k", "text");
    project.link("../linked-home", ".");
    let home = project.beside("linked-home");
    let project = project.with_env("HOME", &home);
    for pattern in [
        "~/project/private",
        "~/*/private",
        &format!("{home}/project/private"),
    ] {
        project.configure("probe", &format!("read = ['.']\ndeny = ['{pattern}']"));
        project.guest_read("private/k").denied("deny-rule");
        project.guest_read("public/k").ok();
    }
}

#[test]
fn ten_thousand_patterns_work_and_the_last_that_matches_decides() {
    let teams = (0..10_000).map(|number| format!("'**/team{number}/**/*.k{number}?',"));
    let project = denying(&format!("{} '!team0/open.k0x'", String::from_iter(teams)));
    let mut client = project.serve(&[]);
    for (path, is_denied) in [
        ("team0/a.k0x", true),
        ("a/team5000/b/c.k5000x", true),
        ("team9999/a.k9999x", true),
        ("team9999/a.k1x", false),
        ("team0/open.k0x", false),
    ] {
        project.write(path, "text");
        let arguments = serde_json::json!({"path": path});
        if is_denied {
            assert_contains(&client.call_error("read_file", arguments), &["deny"]);
        } else {
            client.call("read_file", arguments);
        }
    }
}

#[test]
fn one_pattern_may_be_as_long_as_the_limit() {
    let pattern = |bytes: usize| format!("'{{private,{}}}'", "?".repeat(bytes - 10));
    let project = denying(&pattern(16 << 10));
    project.write("private/k", "text");
    project.guest_read("private/k").denied("deny-rule");
    assert_contains(
        &denying(&pattern((16 << 10) + 1))
            .run(&["tool:list"])
            .refused(),
        &["line 5", "limit of 16 KiB"],
    );
}

#[test]
fn a_name_with_wide_punctuation_is_denied_as_it_is_written() {
    let project = denying("'！重要', '＃memo', 'docs/［hr］'");
    for path in ["！重要/k", "＃memo", "docs/［hr］/k"] {
        project.write(path, "text");
        project.guest_read(path).denied("deny-rule");
    }
    project.write("docs/h/k", "text");
    project.guest_read("docs/h/k").ok();
}
