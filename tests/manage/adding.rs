use serde_json::json;

use super::{each, guest, json_of, needing, records, refused, run};
use crate::support::{Project, assert_contains};

#[test]
fn yes_grants_specific_needs_and_names_the_rest() {
    let project = Project::new();
    project.install("notes", "vendor/notes.wasm");
    project.write("a.txt", "one two");
    let shown = run(&project, "plugin:add vendor/notes.wasm --yes --json").success();
    assert_contains(
        &shown.stderr,
        &[
            "count_words(path)",
            "Count the words",
            "needs: read {path}",
            "--allow-read",
        ],
    );
    let added = shown.json();
    let file = project.read("toolcell.toml");
    assert_eq!(
        file.replace(file.split('"').nth(1).unwrap(), "ID"),
        "version = 1\nid = \"ID\"\n\n[plugins.notes]\nsource = \"vendor/notes.wasm\"\nstate = true\nhttp = [\"GET https://api.example.com/forecast\"]\n"
    );
    assert_contains(
        &project.read("toolcell.lock"),
        &[added["digest"].as_str().unwrap()],
    );
    assert_eq!(json_of(&project, "plugin:list")[0]["waiting"], json!([]));
    project
        .call_with("pin_note", json!({"text": "milk"}), &["--locked"])
        .ok();

    project
        .call("count_words", json!({"path": "a.txt"}))
        .denied("not-granted");
    assert_eq!(each(&added["ungranted"], "grant"), ["read ."]);
    project.run_fix(&added["ungranted"][0]);
    assert_eq!(
        project.call("count_words", json!({"path": "a.txt"})).ok(),
        2
    );
}

#[test]
fn yes_grants_nothing_risky_and_nothing_that_would_not_load() {
    let project = Project::new();
    ["docs/a", ".env", "../outside/b"]
        .iter()
        .for_each(|path| project.write(path, ""));
    project.link("shortcut", "../outside");
    project.link("settings", ".env");
    let needs = "read = ['docs', '*', '../outside', 'shortcut/b', '.env', 'settings', '~', 'missing']
        write = ['out', '.git', 'toolcell.toml', 'wide.wasm']
        http = ['GET example.com/a/{n}/b', '*', '*.example.com', 'http://localhost:1', 'http://127.1', 'https://[::1]', 'https://10.0.0.1', '{n}']
        env = ['TZ', 'TOOLCELL_HOME']";
    project.write("wide.wasm", needing(1, needs));
    let added = json_of(&project, "plugin:add wide.wasm --yes");
    assert_eq!(
        added["granted"],
        json!(["read docs", "write out", "http GET https://example.com/a"])
    );
    let ungranted = added["ungranted"].to_string();
    let rest = [
        "read .\"",
        "outside/b",
        "read .env",
        "read missing",
        "write .git",
        "http *\"",
        "127.0.0.1",
        "pass-env TZ",
    ];
    assert_contains(&ungranted, &rest);
    assert_eq!(json_of(&project, "plugin:list")[0]["status"], "pinned");
}

#[test]
fn flags_are_granted_and_paths_start_at_the_current_directory() {
    let project = Project::new();
    project.write("toolcell.toml", "version = 1\n");
    project.install("notes", "../outside/my notes.wasm");
    project.write("docs/a.txt", "one");
    project.write("../outside/b.txt", "one two");
    let arguments = [
        "plugin:add",
        "../../outside/my notes.wasm",
        "--allow-read",
        ".",
        "--allow-read",
        "../../outside",
    ];
    let mut command = project.command(&arguments);
    let added = project
        .finish(
            command
                .args(["-y", "--json"])
                .current_dir(project.path("docs")),
        )
        .success()
        .json();
    assert_eq!(
        (&added["name"], &added["source"]),
        (&json!("my_notes"), &json!("../outside/my notes.wasm"))
    );
    assert_eq!(added["ungranted"], json!([]));
    assert_contains(&project.read("toolcell.toml"), &["read = [\"docs\", "]);
    assert_eq!(
        project
            .call("count_words", json!({"path": "../outside/b.txt"}))
            .ok(),
        2
    );
    project
        .call("count_words", json!({"path": "toolcell.toml"}))
        .denied("not-granted");
}

#[test]
fn a_terminal_asks_about_each_risky_need_by_itself() {
    let project = Project::new();
    project.install("contract", "contract.wasm");
    project.mkdir("docs");
    let declined = project
        .run_on_terminal(&["plugin:add", "contract.wasm"], "n")
        .exits(1);
    assert_eq!(declined.stdout.matches("[y/N]").count(), 1);
    assert_eq!(records(&project), [""; 0]);

    let screen = project
        .run_on_terminal(&["plugin:add", "contract.wasm"], "y")
        .success()
        .stdout;
    assert_contains(
        &screen,
        &[
            "Grant the ordinary needs?",
            "Grant http *?",
            "Grant read .?",
            "Grant write .?",
            "Grant pass-env TZ?",
        ],
    );
    assert_contains(
        &screen,
        &["Not granted", "[plugins.contract.secrets.token]"],
    );
    assert_contains(
        &project.read("toolcell.toml"),
        &["http = [\"*\"]", "pass-env = [\"TZ\"]", "state = true"],
    );
    assert_eq!(json_of(&project, "plugin:list")[0]["waiting"], json!([]));
}

/// An SDK plugin whose one tool needs a secret that goes to `origin`.
pub(super) fn with_secret(origin: &str) -> Vec<u8> {
    let need = json!({"capability": "secret", "target": "token", "send_to": origin, "header": "X-Key", "format": "Key {}"});
    let schema = json!({"type": "object", "properties": {"a\u{200b}": {}}});
    let listing = json!({"tools": [{"name": "signed", "description": "", "input_schema": schema, "needs": [need]}]});
    let data: String = listing
        .to_string()
        .bytes()
        .map(|byte| format!("\\{byte:02x}"))
        .collect();
    let length = data.len() / 3;
    wat::parse_str(format!(
        r#"(component
            (core module $module
                (memory (export "memory") 1)
                (data (i32.const 8) "{data}")
                (func (export "describe") (result i32)
                    (i32.store (i32.const 0) (i32.const 8)) (i32.store (i32.const 4) (i32.const {length})) i32.const 0))
            (core instance $guest (instantiate $module))
            (func $describe (result string) (canon lift (core func $guest "describe") (memory (core memory $guest "memory"))))
            (instance $tools (export "describe" (func $describe)))
            (export "toolcell:plugin/tools@1.0.0" (instance $tools)))"#
    ))
    .unwrap()
}

#[test]
fn only_a_person_approves_a_secret() {
    let project = Project::new();
    project.write("api.wasm", with_secret("https://api.example.com"));
    let added = json_of(
        &project,
        "plugin:add api.wasm --yes --name unasked --prefix unasked",
    );
    assert_eq!(added["granted"], json!([]));
    assert_contains(
        added["warnings"][0].as_str().unwrap(),
        &["U+200B", "input schema"],
    );

    project
        .run_on_terminal(&["plugin:add", "api.wasm"], "y")
        .success();
    let table = "[plugins.api.secrets.token]\nfrom-env = \"API_TOKEN\"\nsend-to = \"https://api.example.com\"\nheader = \"X-Key\"\nformat = \"Key {}\"\n";
    assert!(
        project.read("toolcell.toml").ends_with(table),
        "{}",
        project.read("toolcell.toml")
    );
    assert_eq!(json_of(&project, "plugin:list")[1]["waiting"], json!([]));
}

#[test]
fn a_joiner_is_warned_of_only_where_no_script_needs_it() {
    let project = Project::new();
    for (word, is_needed) in [("👩\u{200d}👧", true), ("a\u{200d}b", false)] {
        project.write("a.wasm", needing(1, &format!("description = '{word}'")));
        let shown = refused(&project, "plugin:add a.wasm");
        assert_eq!(shown.contains(word), is_needed, "{shown}");
        assert_eq!(shown.contains("U+200D"), !is_needed, "{shown}");
    }
}

#[test]
fn without_a_terminal_it_shows_escaped_text_and_changes_nothing() {
    let project = Project::new();
    project.write(
        "sly.wasm",
        needing(1, r#"description = "Adds\u202e\u001b[2J""#),
    );
    let shown = refused(&project, "plugin:add sly.wasm");
    assert_contains(
        &shown,
        &[
            r"Adds\u{202e}\u{1b}[2J",
            "U+202E, in its description",
            "add --yes",
        ],
    );
    project.write(
        "plain.wasm",
        needing(1, r#"description = "Adds,\r\n\tin São Paulo""#),
    );
    assert_eq!(
        json_of(&project, "plugin:add plain.wasm --yes")["warnings"],
        json!([])
    );
}

#[test]
fn taken_names_are_refused_even_when_their_holder_does_not_load() {
    let project = Project::new();
    project.write("one.wasm", needing(1, ""));
    project.write("two.wasm", needing(2, ""));
    run(&project, "plugin:add one.wasm --yes").success();
    assert_contains(
        &refused(&project, "plugin:add two.wasm --name one --yes"),
        &["already has", "--name"],
    );
    project.write("one.wasm", "damaged");
    assert_contains(
        &refused(&project, "plugin:add two.wasm --yes"),
        &["`run`", "plugin `one`", "--prefix two"],
    );
    run(&project, "plugin:add two.wasm --yes --prefix two").success();
    assert_eq!(project.call("two_run", json!({"n": 0})).ok(), 2);

    run(&project, "plugin:add builtin:fetch --yes --locked").success();
    let builtin = json_of(&project, "plugin:list")[2]["tools"][0]
        .as_str()
        .unwrap()
        .replace('_', "-");
    project.write("rival.wasm", guest(&[&builtin], 3, ""));
    assert_contains(
        &refused(&project, "plugin:add rival.wasm --yes"),
        &["plugin `fetch`", "--prefix rival"],
    );
}

#[test]
fn a_failed_add_leaves_nothing() {
    let project = Project::new();
    project.install("echo", "echo.wasm");
    project.write("text.wasm", "not a component");
    for (arguments, cause) in [
        ("missing.wasm", "missing.wasm"),
        ("text.wasm", "text.wasm"),
        ("echo.wasm --allow-read missing", "does not exist"),
        ("echo.wasm --allow-write echo.wasm", "no grant opens it"),
        ("echo.wasm --name 'a b'", "--name"),
        ("echo.wasm --prefix 9", "--prefix"),
        ("echo.wasm --locked", "--locked refuses"),
    ] {
        assert_contains(
            &refused(&project, &format!("plugin:add --yes {arguments}")),
            &[cause],
        );
    }
    // Approvals are saved after the pin, which then has to be taken back.
    let name = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&project.root));
    project.mkdir(&format!("../toolcell-home/data/approvals/{name}.lock"));
    assert_contains(
        &refused(&project, "plugin:add echo.wasm --yes"),
        &["cannot open"],
    );
}

#[test]
fn a_linked_file_stays_a_link() {
    let project = Project::new();
    project.install("echo", "echo.wasm");
    project.write("../outside/shared.toml", "version = 1\n");
    project.link("toolcell.toml", "../outside/shared.toml");
    run(&project, "plugin:add echo.wasm --yes").success();
    assert_contains(&project.read("../outside/shared.toml"), &["[plugins.echo]"]);
}

#[test]
fn concurrent_adds_all_land() {
    let project = Project::new();
    project.install("echo", "echo.wasm");
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            let (project, line) = (
                &project,
                format!("plugin:add echo.wasm --yes --name {name} --prefix {name}"),
            );
            scope.spawn(move || run(project, &line).success());
        }
    });
    assert_eq!(
        run(&project, "tool:list --json --locked").tool_names(),
        ["a_echo", "b_echo", "c_echo", "d_echo"]
    );
}

#[test]
fn an_optional_file_that_is_not_there_is_not_asked_for() {
    let add = ["plugin:add", "builtin:files", "--yes"];
    let project = Project::new();
    assert!(
        !project
            .run(&add)
            .success()
            .stderr
            .contains("read .gitignore (for")
    );
    let project = Project::new();
    project.write(".gitignore", "");
    assert_contains(
        &project.run(&add).success().stderr,
        &["read .gitignore (for"],
    );
}
