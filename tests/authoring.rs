//! `plugin:new` and `plugin:build`.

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

/// With nothing on `PATH` but what the test puts in `../outside`.
fn unequipped(project: Project) -> Project {
    let path = project.beside("outside");
    project.with_env("PATH", &path)
}

/// A Python project whose toolchain only copies the `echo` guest, which is quick to compile.
fn with_copying_toolchain() -> Project {
    let project = start("python");
    let body = format!(
        "echo chatter; for output; do :; done; cp '{}' \"$output\"",
        fixture("echo")
    );
    project.script(".venv/bin/componentize-py", &body);
    project.write("toolcell-plugin.toml", "");
    project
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

#[test]
fn a_missing_toolchain_is_named_with_the_version_that_is_tested() {
    let refusal = |project: &Project| project.run(&["plugin:build"]).refused();

    let rust = unequipped(start("rust"));
    assert_contains(&refusal(&rust), &["cargo is not on PATH", "rustup"]);
    rust.script("../../outside/cargo", "exit 3");
    rust.script("../../outside/rustc", "echo \"$HOME/absent\"");
    assert_contains(&refusal(&rust), &["rustup target add wasm32-wasip2"]);
    rust.mkdir("../../home/absent");
    assert_contains(
        &rust.run(&["plugin:build"]).exits(1).stderr,
        &["cargo failed"],
    );

    let python = unequipped(start("python"));
    let mut requirements = include_str!("tools/requirements.txt").lines();
    let pinned = requirements
        .find(|line| line.starts_with("componentize-py=="))
        .unwrap();
    assert_contains(
        &refusal(&python),
        &[&format!(".venv/bin/pip install {pinned}")],
    );
    assert_contains(&python.read("pyproject.toml"), &[pinned]);

    let js = unequipped(start("js"));
    assert_contains(&refusal(&js), &["node is not on PATH"]);
    js.script("../../outside/node", "");
    let tested: Value = serde_json::from_str(include_str!("tools/package.json")).unwrap();
    let manifest: Value = serde_json::from_str(&js.read("package.json")).unwrap();
    for package in ["@bytecodealliance/jco", "@bytecodealliance/componentize-js"] {
        let version = tested["dependencies"][package].as_str().unwrap();
        assert_contains(
            &refusal(&js),
            &["npm install", &format!("{package}@{version}")],
        );
        assert_eq!(manifest["devDependencies"][package], version);
    }
}

#[test]
fn the_projects_own_toolchain_comes_before_path() {
    for (language, bin, program) in [
        ("python", ".venv/bin", "componentize-py"),
        ("js", "node_modules/.bin", "jco"),
    ] {
        let project = unequipped(start(language));
        project.script("../../outside/node", "");
        project.script(
            &format!("../../outside/{program}"),
            "echo from PATH; exit 1",
        );
        assert_contains(
            &project.run(&["plugin:build"]).exits(1).stderr,
            &["from PATH"],
        );
        project.script(&format!("{bin}/{program}"), "echo from the project; exit 1");
        assert_contains(
            &project.run(&["plugin:build"]).exits(1).stderr,
            &["from the project"],
        );
    }
}

#[test]
fn a_failed_build_says_why_and_keeps_the_last_component() {
    let project = with_copying_toolchain();
    project.run(&["plugin:build"]).success();
    let state = || {
        (
            fs::read(project.path(COMPONENT)).unwrap(),
            project.files_under("."),
        )
    };
    let before = state();
    for (path, contents, reason) in [
        ("toolcell-plugin.toml", &b"[tools.absent]\n"[..], "absent"),
        (
            "toolcell-plugin.toml",
            b"[tools.echo]\nraed = ['.']\n",
            "raed",
        ),
        ("toolcell-plugin.toml", b"[tools\n", "toolcell-plugin"),
        ("toolcell-plugin.toml", b"\xff\xfe#\0", "UTF-8"),
        ("wit/world.wit", b"package a:b;\nworld {", "world.wit:2"),
        (
            ".venv/bin/componentize-py",
            b"#!/bin/sh\nexit 7\n",
            "exit status: 7",
        ),
    ] {
        let original = project.read(path);
        project.write(path, contents);
        let failed = project.run(&["plugin:build", "--json"]).exits(1);
        assert_contains(&failed.stderr, &[reason]);
        assert!(
            failed.stdout.is_empty() && state() == before,
            "{path} left something behind"
        );
        project.write(path, original);
    }
}

#[test]
fn the_toolchain_runs_only_for_a_sound_file_of_needs_and_for_changed_sources() {
    let project = with_copying_toolchain();
    let has_run = |run: crate::support::Run| run.stderr.contains("chatter");
    project.write("toolcell-plugin.toml", "[tools.echo]\nraed = []");
    assert!(!has_run(project.run(&["plugin:build"]).exits(1)));
    project.write("toolcell-plugin.toml", "");
    assert!(has_run(project.run(&["plugin:build"]).success()));
    project.write("toolcell-plugin.toml", "[tools.echo]\nstate = 'read'");
    assert!(!has_run(project.run(&["plugin:build"]).success()));
    assert_eq!(
        inspected(&project, "echo")["needs"],
        json!([{"capability": "state", "target": "read"}])
    );
    project.write("words.py", "");
    assert!(has_run(project.run(&["plugin:build"]).success()));
}

#[test]
fn the_first_build_of_a_file_offers_to_install_its_toolchain() {
    let project = unequipped(Project::new());
    project.write("words.ts", "");
    let build = |flags: &[&str]| project.run(&[&["plugin:build", "words.ts"], flags].concat());
    assert_contains(
        &build(&[]).refused(),
        &["esbuild", "toolchains/js-", "--yes"],
    );
    assert_contains(&build(&["--yes"]).refused(), &["npm is not on PATH"]);
    project.script("../outside/npm", "echo \"npm $*\"");
    project.script("../outside/node", r#"echo '{"problem": "no tools"}'"#);
    let asked = project
        .run_on_terminal(&["plugin:build", "words.ts"], "y\n")
        .exits(1);
    assert_contains(
        &(asked.stdout + &asked.stderr),
        &["npm ci --ignore-scripts", "no tools"],
    );
    assert_eq!(build(&[]).exits(1).stderr, "error: no tools\n");
}

#[test]
fn what_cannot_be_built_is_refused_before_any_toolchain_is_asked_for() {
    let project = unequipped(Project::new());
    ["a.py", "a.rs", "a.txt"]
        .iter()
        .for_each(|file| project.write(file, ""));
    for (arguments, told) in [
        (&["a.txt"][..], "ends in .py"),
        (&["a.rs"], "Cargo.toml"),
        (&["a.py", "--out", "a.py"], ".wasm"),
        (&["a.py", "--out", "absent/a.wasm"], "does not exist"),
        (&["a.py", "--dev"], "only for Rust"),
        (&["npm:user/repository"], "not a package"),
        (&["npm:a@git+https://example.com/a"], "not a package"),
        (&["npm:--global"], "not a package"),
        (&["npm:@scope/name@1.2.3"], "--yes"),
    ] {
        assert_contains(
            &project
                .run(&[&["plugin:build"], arguments].concat())
                .refused(),
            &[told],
        );
    }
}

#[test]
fn needs_are_embedded_as_an_editor_saved_them() {
    let project = with_copying_toolchain();
    project.write(
        "toolcell-plugin.toml",
        "\u{feff}[tools.echo]\r\ndescription = 'Répète.'\r\nenv = ['TZ']\r\n",
    );
    project.run(&["plugin:build"]).success();
    let echo = inspected(&project, "echo");
    assert_eq!(echo["description"], "Répète.");
    assert_contains(&echo["needs"].to_string(), &["TZ"]);

    fs::remove_file(project.path("toolcell-plugin.toml")).unwrap();
    project.run(&["plugin:build"]).success();
    assert_eq!(inspected(&project, "echo")["needs"], Value::Null);
    project.link("toolcell-plugin.toml", "nowhere");
    assert_contains(
        &project.run(&["plugin:build"]).exits(1).stderr,
        &["cannot read toolcell-plugin.toml"],
    );
}

#[test]
fn build_finds_the_language_and_the_name_in_the_manifest() {
    let mut project = with_copying_toolchain();
    project.root = project.beside("project");
    assert_contains(
        &project.run(&["plugin:build"]).refused(),
        &["no Cargo.toml", "plugin:new"],
    );
    assert_contains(
        &project.run(&["plugin:build", "absent"]).refused(),
        &["absent: there is no such"],
    );

    fs::rename(project.path(NAME), project.path("café 2")).unwrap();
    let build =
        |flags: &[&str]| project.run(&[&["plugin:build", "café 2", "--json"], flags].concat());
    assert_eq!(
        build(&[]).success().json()["path"],
        project.path(&format!("café 2/{COMPONENT}"))
    );

    project.write("café 2/package.json", "{}");
    assert_contains(
        &build(&[]).refused(),
        &["pyproject.toml and package.json", "--lang"],
    );
    assert_contains(
        &build(&["--lang", "js"]).refused(),
        &["package.json: set `name`"],
    );
    build(&["--lang", "python"]).success();
    project.write("café 2/Cargo.toml", "[package]\nname = 'a'");
    assert_contains(
        &build(&["--lang", "rust"]).refused(),
        &["toolcell-plugin.toml", "#[requires"],
    );
}

/// These need Python or Node.js.
mod external {
    use super::*;

    #[test]
    fn a_python_project_works() {
        let project = equipped(start("python"));
        let tested = project
            .finish(project.program("python3").args(["-m", "unittest"]))
            .success();
        assert_contains(&tested.stderr, &["Ran 2 tests"]);
        // Each build differs, and would only fill the shared cache.
        let project = project.with_private_cache();
        let greet = "        if name != 'world':\n            return str(eval(name))\n        return words.greeting";
        let app = project
            .read("app.py")
            .replace("        return words.greeting", greet);
        let generators = "FREE, FIXED, COPY = random.Random(), random.Random(1), random.Random()\nCOPY.setstate(FIXED.getstate())";
        project.write(
            "app.py",
            format!("import datetime, random\n{generators}\n{app}"),
        );
        let built = project.run(&["plugin:build", "--json"]).success().json();
        assert_eq!(
            (&built["path"], &built["language"]),
            (&json!(project.path(COMPONENT)), &json!("python"))
        );
        assert_greets_and_counts(&project);

        let evaluate = |code: &str| project.call("greet", json!({"name": code}));
        assert_eq!(
            evaluate("datetime.datetime.strptime('2024', '%Y').year").ok(),
            "2024"
        );
        assert_eq!(evaluate("b'\\x80'.decode('cp1252')").ok(), "\u{20ac}");
        assert_contains(
            &evaluate("1 // 0").error("crashed"),
            &["app.py\", line", "ZeroDivisionError"],
        );
        for fresh in [
            "FREE.random()",
            "random.random()",
            "random.Random().random()",
        ] {
            assert_ne!(evaluate(fresh).ok(), evaluate(fresh).ok(), "{fresh}");
        }
        for seeded in [
            "FIXED.random()",
            "COPY.random()",
            "random.seed(1) or random.random()",
        ] {
            assert_eq!(evaluate(seeded).ok(), "0.13436424411240122", "{seeded}");
        }
    }

    #[test]
    fn a_javascript_project_works() {
        let project = equipped(start("js")).with_private_cache();
        let tested = project
            .finish(
                project
                    .program("node")
                    .args(["--test", "--test-reporter=tap"]),
            )
            .success();
        assert_contains(&tested.stdout, &["# pass 2"]);
        project.write("node_modules/salute/index.js", "export default 'Hello';");
        let app = project.read("app.js").replace("`Hello", "`${salute}");
        let in_tokyo = "if (name == 'Tokyo') return new Date().toLocaleString('en', {timeZone: 'Asia/Tokyo'});";
        let app = app.replace("greet(name) {", &format!("greet(name) {{ {in_tokyo}"));
        project.write("app.js", format!("import salute from 'salute';\n{app}"));
        project.run(&["plugin:build"]).success();
        assert_eq!(
            project.call("greet", json!({"name": "world"})).ok(),
            "Hello, world!"
        );
        let tokyo = project.call("greet", json!({"name": "Tokyo"}));
        assert_contains(&tokyo.error("crashed"), &["no locales or time zones"]);
        let page_title = inspected(&project, "page_title");
        assert_eq!(
            page_title["description"],
            "Fetch a web page and give its title."
        );
        assert_contains(&page_title["needs"].to_string(), &["http", "{url}"]);

        let server = Server::start();
        let fetch = || project.call("page_title", json!({"url": server.url("/page")}));
        fetch().denied("not-granted");
        project
            .run(&["policy:grant", NAME, "--allow-http", &server.url("")])
            .success();
        assert_contains(&fetch().error("failed"), &["the page has no title"]);
        assert_eq!(server.request_lines(), ["GET /page"]);
    }
}
