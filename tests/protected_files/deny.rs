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
