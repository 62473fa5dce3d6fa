//! `plugin:new` and `plugin:build`.

mod building;
mod external;

use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY, Server, assert_contains, fixture, test_tool};

const NAME: &str = "word-tools2";
const COMPONENT: &str = "word-tools2.wasm";

/// Runs `plugin:new` in `parent`, and moves into the project that it made.
fn start_in(mut parent: Project, language: &str) -> Project {
    let made = parent
        .run(&["plugin:new", NAME, "--lang", language, "--json"])
        .success()
        .json();
    parent.root = parent.path(NAME);
    assert_eq!(
        (&made["path"], &made["language"]),
        (&json!(parent.root), &json!(language))
    );
    assert_contains(&parent.read(".gitignore"), &["*.wasm"]);
    parent
}

/// A new Rust project, or a Python or JavaScript one with a world of its own, as toolcell 0.1 started them.
pub fn start(language: &str) -> Project {
    let mut project = Project::new();
    if language == "rust" {
        return start_in(project, language);
    }
    let frozen = format!("{REPOSITORY}/tests/compat/{language}-project-0.1");
    let files = project.files_under(&format!("{}{frozen}", "../".repeat(32)));
    project.root = project.path(NAME);
    for file in files {
        let text = fs::read_to_string(&file).unwrap().replace("notes", NAME);
        project.write(&file[frozen.len() + 1..], text);
    }
    project
}

/// With the Rust toolchain that runs these tests.
pub fn with_rust(mut project: Project) -> Project {
    // Cargo's own settings say where the toolchain and the registry are, and how to reach them.
    let home = env::var("HOME").unwrap();
    project = project.with_env("CARGO_HOME", &format!("{home}/.cargo"));
    project = project.with_env("RUSTUP_HOME", &format!("{home}/.rustup"));
    let passed = [
        "CARGO_HOME",
        "CARGO_HTTP_",
        "CARGO_NET_",
        "CARGO_REGISTR",
        "RUSTUP_",
        "SSL_CERT_",
    ];
    for (name, value) in env::vars() {
        if passed.iter().any(|prefix| name.starts_with(prefix))
            || name.to_lowercase().ends_with("_proxy")
        {
            project = project.with_env(&name, &value);
        }
    }
    project.with_env(
        "CARGO_TARGET_DIR",
        concat!(env!("CARGO_TARGET_TMPDIR"), "/authoring"),
    )
}

/// With the toolchains for Python and JavaScript too on `PATH`.
pub fn equipped(project: Project) -> Project {
    let path = [
        test_tool("venv/bin"),
        test_tool("node/node_modules/.bin"),
        env::var("PATH").unwrap(),
    ];
    with_rust(project).with_env("PATH", &path.join(":"))
}

fn inspected(project: &Project, tool: &str) -> Value {
    let inspection = project
        .run(&["plugin:inspect", COMPONENT, "--json"])
        .success()
        .json();
    inspection["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|found| found["name"] == tool)
        .unwrap()
        .clone()
}

/// What the Rust and Python projects have in common.
fn assert_greets_and_counts(project: &Project) {
    assert_eq!(
        project
            .run(&["tool:call", "greet", "name=world"])
            .success()
            .stdout,
        "Hello, world!"
    );
    project.write("note.txt", "one two\nthree");
    assert_eq!(
        project
            .call("count_words", json!({"path": "note.txt"}))
            .ok(),
        3
    );
    project.write("../elsewhere.txt", "private");
    project
        .call("count_words", json!({"path": "../elsewhere.txt"}))
        .denied("not-granted");

    let count_words = inspected(project, "count_words");
    assert_eq!(
        count_words["description"],
        "Count the words in a text file."
    );
    assert_contains(&count_words["needs"].to_string(), &["read", "{path}"]);
    assert_eq!(inspected(project, "greet")["needs"], json!([]));
}

#[test]
fn a_rust_project_works_even_inside_another_workspace() {
    let parent = Project::new();
    parent.write("Cargo.toml", "[workspace]\n");
    let project = with_rust(start_in(parent, "rust"));
    let tested = project
        .finish(project.program("cargo").arg("test"))
        .success();
    assert_contains(&tested.stdout, &["2 passed"]);
    assert_contains(
        &project.run(&["plugin:build"]).success().stdout,
        &["greet(name)", "count_words(path)"],
    );
    assert_greets_and_counts(&project);

    project.write("src/lib.rs", "fn unfinished(");
    assert_contains(
        &project.run(&["plugin:build"]).exits(1).stderr,
        &["src/lib.rs", "cargo failed"],
    );
    assert_eq!(
        project.call("greet", json!({"name": "again"})).ok(),
        "Hello, again!"
    );

    let (_, example) = include_str!("../README.md")
        .split_once("```rust\n")
        .unwrap();
    project.write("src/lib.rs", example.split("```").next().unwrap());
    project.run(&["plugin:build"]).success();
    assert_eq!(
        project
            .call("count_words", json!({"path": "note.txt"}))
            .ok(),
        3
    );
}

#[test]
fn new_prints_the_next_steps_and_never_overwrites() {
    let project = Project::new();
    let made = project.run(&["plugin", "new", "notes"]).success();
    assert_eq!(made.stdout, "");
    assert_contains(
        &made.stderr,
        &["[TMP]/project/notes", "cargo test", "toolcell plugin:build"],
    );

    project.write("notes/src/lib.rs", "mine");
    project.mkdir("empty");
    project.write("file", "mine");
    project.link("link", "nowhere");
    for name in ["notes", "empty", "file", "link"] {
        assert_contains(
            &project.run(&["plugin:new", name]).refused(),
            &[name, "already exists"],
        );
    }
    assert_eq!(
        [project.read("notes/src/lib.rs"), project.read("file")],
        ["mine", "mine"]
    );
    assert!(project.files_under("empty").is_empty() && !project.exists("nowhere"));
}

#[test]
fn a_name_has_to_suit_every_toolchain() {
    let project = Project::new();
    let (longest, too_long) = ("a".repeat(64), "a".repeat(65));
    for (names, problem) in [
        (
            &[
                "", "Notes", "2fa", "_a", "a-", "a--b", "a b", "é", "a.b", "..",
            ][..],
            "start with a letter",
        ),
        (&["a/b", "../a"], "it is a path"),
        (
            &[
                "fn",
                "self",
                "test",
                "proc-macro",
                "toolcell-sdk",
                "node_modules",
            ],
            "reserves it",
        ),
        (&[too_long.as_str()], "at most 64"),
    ] {
        for name in names {
            assert_contains(&project.run(&["plugin:new", name]).refused(), &[problem]);
        }
    }
    assert_eq!(fs::read_dir(&project.root).unwrap().count(), 0);
    for name in [
        "a", "fn-tools", "s3_sync", "top-10", "world", "class", &longest,
    ] {
        project.run(&["plugin:new", name, "--lang", "js"]).success();
    }
}
