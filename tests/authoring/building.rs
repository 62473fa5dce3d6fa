//! How `plugin:build` finds, runs and spares a toolchain. Scripts stand in for the real ones.

use super::*;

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
    let mut requirements = include_str!("../tools/requirements.txt").lines();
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
    let tested: Value = serde_json::from_str(include_str!("../tools/package.json")).unwrap();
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
