//! Paths, globs and patterns as models write them.

use serde_json::json;

use super::{READ, WRITE, files, project, text};
use crate::support::assert_contains;

#[test]
fn what_is_no_local_path_does_not_become_one() {
    let project = project();
    let write = |path: &str| {
        files(
            &project,
            &WRITE,
            "write_file",
            json!({"path": path, "content": ""}),
        )
    };
    for (path, cause) in [
        ("s3://bucket/a.txt", "a URL"),
        ("file://server/a.txt", "a URL"),
        (r"C:\notes\a.txt", "a Windows path"),
        ("c:/notes/a.txt", "a Windows path"),
        (r"src\a.txt", "a backslash"),
        ("$HOME/a.txt", "a variable"),
    ] {
        assert_contains(&write(path).error("invalid-arguments"), &[cause]);
    }
    write(&format!("file://{}", project.beside("outside"))).denied("not-granted");
    assert_eq!(project.files_under("."), [""; 0]);
    text(write(&format!("file://{}", project.path("my%20file"))));
    for path in ["10:30.txt", "$id.tsx", r"./a\b", r"a\b"] {
        text(write(path));
    }
    assert_eq!(
        project.files_under("."),
        ["$id.tsx", "10:30.txt", r"a\b", "my file"].map(|name| project.path(name))
    );
}

#[test]
fn a_missing_name_that_looks_like_a_readable_one_gets_that_ones_name() {
    let project = project();
    project.write("Ann\u{2019}s/at 9\u{202f}AM.txt", "narrow");
    project.write(".ENV", "");
    let read = |path: &str| files(&project, &READ, "read_file", json!({"path": path}));
    let typed = "Ann's/at 9 AM.txt";
    assert_contains(
        read(typed).json["error"]["hint"].as_str().unwrap(),
        &[r#""Ann\u2019s/at 9\u202fAM.txt""#],
    );
    project.write(typed, "exact");
    assert_eq!(text(read(typed)), "exact");
    for path in ["absent", ".ENV "] {
        assert!(!read(path).json.to_string().contains("looks the same"));
    }
}

#[test]
fn a_glob_is_also_read_as_a_list_and_with_brackets_as_a_name() {
    let project = project();
    for path in [
        "routes/[slug]/a.js",
        "routes/[slug]/b.ts",
        "routes/[[...all]].md",
    ] {
        project.write(path, "");
    }
    let find = |pattern: &str| {
        text(files(
            &project,
            &READ,
            "find_files",
            json!({"pattern": pattern}),
        ))
    };
    for pattern in [
        "routes/[slug]/**",
        "*.js,*.ts",
        "*.js, *.ts",
        "routes/[slug]/*.[jt]s",
    ] {
        assert_eq!(
            find(pattern),
            "routes/[slug]/a.js\nroutes/[slug]/b.ts",
            "{pattern}"
        );
    }
    assert_eq!(find("[[...all]].md"), "routes/[[...all]].md");
    for pattern in ["*.(js|ts)", r".*\.js$", "*.js *.ts", ".js"] {
        assert_contains(&find(pattern), &["No matches.", "*.{js,ts}"]);
    }
}

#[test]
fn a_search_takes_plain_text_spans_lines_and_counts() {
    let project = project();
    project.write(
        "a.py",
        "x\r\n@cached\r\ndef home():\r\n  Outcome::new(1)\r\n@cached\r\n",
    );
    project.write("b.py", "@cached\n");
    let search = |arguments| text(files(&project, &READ, "search_files", arguments));
    for pattern in [
        "@cached\ndef home",
        r"^@cached\s*\ndef \w+",
        "(?s)@cached.*?home",
    ] {
        assert_eq!(
            search(json!({"pattern": pattern})),
            "a.py:2:@cached\na.py:3:def home():"
        );
    }
    assert_eq!(
        search(json!({"pattern": "d\ndef home(", "literal": true, "context": 1})),
        "a.py-1-x\na.py:2:@cached\na.py:3:def home():\na.py-4-  Outcome::new(1)"
    );
    assert_eq!(
        search(json!({"pattern": "Outcome::new(", "literal": true})),
        "a.py:4:  Outcome::new(1)"
    );
    assert_eq!(
        search(json!({"pattern": "cached", "output": "files"})),
        "a.py\nb.py"
    );
    assert_eq!(
        search(json!({"pattern": "cached", "output": "counts"})),
        "a.py:2\nb.py:1"
    );
    project.write("long", "line\n".repeat(100));
    assert!(
        search(json!({"pattern": r"(line\n)+"}))
            .ends_with("long:20:line\n[This match goes on to line 100.]")
    );
}

#[test]
fn every_ignore_file_counts_from_the_project_down() {
    let project = project();
    for name in ["dist/out", "excluded", "hidden", "kept", "back"] {
        project.write(&format!("pkg/ui/{name}.js"), "");
    }
    project.write(".git/info/exclude", "excluded.js");
    project.write(".gitignore", "back.js");
    project.write("pkg/.gitignore", "dist/\n!back.js");
    project.write("pkg/.ignore", "/ui/hidden.js");
    project.write("../.gitignore", "*.js");
    let find = |grant: &str, path: &str| {
        text(files(
            &project,
            &["--allow-read", grant],
            "find_files",
            json!({"path": path, "pattern": "*.js"}),
        ))
    };
    for (grant, path) in [(".", "."), (".", "pkg"), (".", "pkg/ui"), ("..", "pkg/ui")] {
        assert_eq!(
            find(grant, path),
            "pkg/ui/back.js\npkg/ui/kept.js",
            "{path}"
        );
    }
    assert_eq!(find("pkg/ui", "pkg/ui").lines().count(), 5);
}
