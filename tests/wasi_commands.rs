//! WASI commands as tools. `containment::commands` has what they cannot do.

mod external;
mod kinds;

use serde_json::{Value, json};

use crate::support::{Project, assert_contains};

const PREVIEW_1: &str = "program-p1";

fn with(fixture: &str, table: &str) -> Project {
    let project = Project::new();
    project.install(fixture, "program.wasm");
    configure(&project, table);
    project
}

fn configure(project: &Project, table: &str) {
    let file = format!("version = 1\n[plugins.program]\nsource = 'program.wasm'\n{table}\n");
    project.write("toolcell.toml", file);
}

fn in_both_versions(table: &str) -> [Project; 2] {
    [PREVIEW_1, "program"].map(|fixture| with(fixture, table))
}

fn steps(words: &str) -> Value {
    json!({"args": Vec::from_iter(words.split(' '))})
}

#[test]
fn a_command_is_one_tool_that_takes_words_and_input() {
    for project in in_both_versions("") {
        let tools = project.tools();
        assert_eq!(tools.len(), 1);
        assert_eq!(
            [&tools[0]["name"], &tools[0]["sandbox"]],
            ["program", "wasm"]
        );
        let call =
            json!({"args": ["stdin", "complain", "a b", "argv", "", "é *"], "stdin": "in\n"});
        let words = r#"["program", "stdin", "complain", "a b", "argv", "", "é *"]"#;
        assert_eq!(
            project.call("program", call).ok(),
            json!({"exit_code": 0, "stdout": format!("in\n{words}\n"), "stderr": "a b\n"})
        );
        assert_eq!(project.call("program", steps("stdin")).ok()["stdout"], "");
        assert_eq!(project.call("program", json!({})).ok()["exit_code"], 0);
        let inspected = project.run(&["plugin:inspect", "program.wasm", "--json"]);
        assert_eq!(inspected.success().json()["kind"], "command");
    }
}

#[test]
fn the_tool_has_its_plugins_name_in_a_form_that_clients_take() {
    let project = Project::new();
    project.install(PREVIEW_1, "7-Zip.wasm");
    let flags = ["--plugin", "7-Zip.wasm", "--arg", "say"];
    let said = project.call_with("_7_zip", steps("hello"), &flags);
    assert_eq!(said.ok()["stdout"], "hello\n");
}

#[test]
fn a_status_comes_through_exactly_and_a_failure_writes_nothing() {
    let project = with(PREVIEW_1, "write = ['.']");
    for status in [1, 10, 127, 255, 256, -1] {
        let words = format!("write a say out complain err exit {status}");
        assert_eq!(
            project.call("program", steps(&words)).error("failed"),
            format!("the command exited with status {status}\nstderr:\nerr\nstdout:\nout")
        );
        assert!(!project.exists("a"));
    }
    project.call("program", steps("write a exit 0")).ok();
    assert_eq!(project.read("a"), "written");

    configure(
        &project,
        "write = ['.']\ntools.program.exit-codes = [10, 20]",
    );
    assert_eq!(
        project.call("program", steps("write b exit 20")).ok()["exit_code"],
        20
    );
    assert!(project.exists("b"));
    project.call("program", steps("exit 0")).error("failed");
}

#[test]
fn a_long_failure_keeps_the_start_and_end_of_both_streams() {
    let project = with(PREVIEW_1, "");
    let words = "complain cause say first print 100000 say last exit 2";
    let message = project.call("program", steps(words)).error("failed");
    assert_contains(
        &message,
        &["status 2", "cause", "first", "bytes are left out", "xlast"],
    );
}

#[test]
fn output_that_is_no_text_is_kept_whole() {
    let project = with(PREVIEW_1, "read = ['.']");
    project.write("image", [0xff, 0, 0x80]);
    let output = project.call("program", steps("read image")).ok();
    assert_eq!(
        [&output["stdout"], &output["stdout_encoding"]],
        ["/wCA", "base64"]
    );
}

#[test]
fn a_command_line_that_would_be_cut_is_refused() {
    for project in in_both_versions("") {
        let say = |word: String| project.call("program", json!({"args": ["say", word]}));
        say("a\0b".into()).error("invalid-arguments");
        assert_contains(
            &say("x".repeat(50_000)).error("limit"),
            &["48.0 KiB", "stdin"],
        );
        assert_eq!(
            say("x".repeat(49_000)).ok()["stdout"]
                .as_str()
                .unwrap()
                .len(),
            49_001
        );
        project
            .call("program", json!({"args": vec!["--"; 2700]}))
            .ok();
    }
}

const TABLES: &str = "read = ['src']
    [plugins.program.tools.show]
    description = 'Show one file.'
    args = ['read', '{file}', 'read', 'src/a']
    read = ['{file}']
    [plugins.program.tools.repeat]
    args = ['say', '{word}', 'stdin']
    stdin = '{text}'
    [plugins.program.tools.quote]
    args = ['--', 'say', '{word}', 'say', '{\"a\": 1}']";

#[test]
fn tables_with_args_replace_the_general_tool_and_narrow_each_call() {
    for project in in_both_versions(TABLES) {
        project.write("src/a", "A");
        project.write("src/b", "B");
        let listed = project.run(&["tool:list", "--json"]).success();
        assert_eq!(listed.tool_names(), ["quote", "repeat", "show"]);
        assert_eq!(listed.tools()[0]["description"], "Show one file.");
        assert_eq!(
            listed.tools()[1]["input_schema"]["required"],
            json!(["word", "text"])
        );
        assert_eq!(
            project.call("show", json!({"file": "src/a"})).ok()["stdout"],
            "AA"
        );
        project
            .call("show", json!({"file": "src/b"}))
            .denied("narrowed");
        let repeated = project.call("repeat", json!({"word": "a b; $c", "text": "-x"}));
        assert_eq!(repeated.ok()["stdout"], "a b; $c\n-x");
        project
            .call("repeat", json!({"word": "a"}))
            .error("invalid-arguments");
        project.call("program", json!({})).error("unknown-tool");
    }
}

#[test]
fn a_value_cannot_pass_for_an_option() {
    let project = with(PREVIEW_1, TABLES);
    project.mkdir("src");
    let refused = project.call("repeat", json!({"word": "--fix", "text": ""}));
    assert_contains(
        &refused.error("invalid-arguments"),
        &["`word`", "does not begin with `-`"],
    );
    project
        .call("show", json!({"file": "-rf"}))
        .error("invalid-arguments");
    let after_end = project.call("quote", json!({"word": "--fix"}));
    assert_eq!(after_end.ok()["stdout"], "--fix\n{\"a\": 1}\n");
}

#[test]
fn a_table_that_cannot_work_says_why() {
    let project = with(PREVIEW_1, "");
    project.mkdir("data");
    for (table, cause) in [
        ("tools.a.args = ['--out={file}']", "as a whole word"),
        ("tools.a.stdin = '{text}'", "needs `args`"),
        (
            "tools.a.args = []\ntools.a.read = ['{file}']",
            "not an argument",
        ),
        ("tools.a.args = ['{files...}']", "each is one word"),
        ("tools.a-b.args = []", "write `a_b`"),
        (
            "tools.a.args = []\ntools.program.ask = true",
            "not one of its tools",
        ),
        ("tools.program.exit-codes = []", "such as [0, 1]"),
        ("tools.program.exit-codes = ['0']", "such as [0, 1]"),
        ("mounts = { share = 'data' }", "an absolute path"),
        ("mounts = { '/' = 'data' }", "an absolute path"),
        ("mounts = { '/tmp/a' = 'data' }", "scratch directory"),
        ("mounts = { '/share' = 'data' }", "add \"data\" to `read`"),
        (
            "read = ['.']\nmounts = { '/share' = 'gone' }",
            "does not exist",
        ),
    ] {
        configure(&project, table);
        assert_contains(&project.run(&["tool:list"]).refused(), &[cause]);
    }
    for table in [
        "mounts = { '/a' = '.' }",
        "tools.echo.args = []",
        "tools.echo.exit-codes = [1]",
    ] {
        let refusal = Project::with("echo", table).run(&["tool:list"]).refused();
        assert_contains(&refusal, &["is for a WASI command"]);
    }
}

#[test]
fn a_mount_is_only_another_name() {
    let table = "read = ['vendor']\ndeny = ['*.key']\nmounts = { '/usr/share' = 'vendor/share' }";
    for project in in_both_versions(table) {
        project.write("vendor/share/cells.v", "cells");
        project.write("vendor/share/a.key", "private");
        project.write("other", "private");
        let read = project.call("program", steps("read /usr/share/cells.v"));
        assert_eq!(read.ok()["stdout"], "cells");
        assert_contains(&project.audit_log(), &["vendor/share/cells.v"]);
        for refused in [
            "read /usr/share/a.key",
            "write /usr/share/new",
            "read /usr/share/../../other",
        ] {
            project.call("program", steps(refused)).error("denied");
        }
    }
}

#[test]
fn tmp_is_new_in_each_call_and_never_swallows_the_projects_files() {
    for project in in_both_versions("write = ['.']") {
        let used = project.call("program", steps("list /tmp write /tmp/a read /tmp/a"));
        assert_eq!(used.ok()["stdout"], "0\nwritten");
        assert_eq!(
            project.call("program", steps("list /tmp")).ok()["stdout"],
            "0\n"
        );
        assert!(!project.exists("tmp"));
        for word in ["tmp/a", "./tmp/a", "--outdir=tmp", "-otmp/a", "tmp"] {
            let refused = project.call("program", steps(&format!("write {word}")));
            assert_contains(&refused.error("invalid-arguments"), &["scratch directory"]);
        }
        project.call("program", steps("write tmpl")).ok();
        project.mkdir("tmp");
        project.call("program", steps("write tmp/a")).ok();
        assert_eq!(project.read("tmp/a"), "written");
    }
}

#[test]
fn a_dry_run_shows_the_writes_and_a_pin_holds_the_bytes() {
    for project in in_both_versions("write = ['.']") {
        let dry = project.call_with("program", steps("write a"), &["--dry-run"]);
        assert_contains(&dry.json["changes"].to_string(), &["+written"]);
        assert!(!project.exists("a"));
        assert_contains(&project.read("toolcell.lock"), &["command = true"]);
        configure(&project, "tools.greet.args = ['say', 'hi']");
        assert_eq!(
            project.call_with("greet", json!({}), &["--locked"]).ok()["stdout"],
            "hi\n"
        );
        project.install("echo", "program.wasm");
        assert_contains(
            &project.run(&["tool:list"]).refused(),
            &["plugin:update program"],
        );
    }
}

#[test]
fn another_command_line_needs_another_approval() {
    const ONE: &str = "tools.a.args = ['read', '../outside/f']";
    const TWO: &str = "tools.a.args = ['read', '../outside/f']\ntools.b.args = []";
    let project = with(PREVIEW_1, "");
    for (approved, then, holds) in [
        (ONE, ONE, true),
        (TWO, ONE, true),
        ("", ONE, true),
        (ONE, TWO, false),
        (ONE, "", false),
        (ONE, "tools.a.args = ['read', '{file}']", false),
        (ONE, &format!("{ONE}\ntools.a.stdin = '{{text}}'"), false),
        ("args = ['say']", "", false),
        ("tools.program.ask = true", ONE, false),
    ] {
        configure(&project, &format!("read = ['../outside']\n{approved}"));
        let _ = std::fs::remove_dir_all(project.beside("toolcell-home/data/approvals"));
        let trusted = project.run(&["policy:trust", "--yes"]).success();
        assert_contains(&trusted.stderr, &["Approved program"]);
        configure(&project, &format!("read = ['../outside']\n{then}"));
        let listed = project.run(&["plugin:list", "--json"]).success().json();
        assert_eq!(
            listed[0]["waiting"] == json!([]),
            holds,
            "{approved} -> {then}"
        );
    }
}
