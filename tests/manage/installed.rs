use serde_json::json;

use super::{each, guest, json_of, needing, records, refused, run};
use crate::support::{Project, assert_contains};

fn with_plugins(tables: &[(&str, &str)]) -> Project {
    let (project, mut file) = (Project::new(), String::new());
    for (name, table) in tables {
        project.write(&format!("{name}.wasm"), guest(&[name], 1, ""));
        file += &format!("[plugins.{name}]\nsource = '{name}.wasm'\n{table}\n");
    }
    project.write("toolcell.toml", file);
    project
}

#[test]
fn the_list_tells_each_state_and_pins_nothing() {
    let project = with_plugins(&[
        ("a", "pass-env = ['TZ']"),
        ("b", ""),
        ("c", ""),
        ("d", "pin = false"),
    ]);
    assert_eq!(
        each(&json_of(&project, "plugin:list"), "status"),
        ["new", "new", "new", "unpinned"]
    );
    assert!(!project.exists("toolcell.lock"));
    run(&project, "plugin:sync").success();
    project.write("b.wasm", needing(2, ""));
    std::fs::remove_file(project.path("c.wasm")).unwrap();
    let listed = json_of(&project, "plugin:list");
    assert_eq!(
        each(&listed, "status"),
        ["pinned", "changed", "broken", "unpinned"]
    );
    assert_eq!(listed[2]["tools"], json!(["c"]));
    let short = format!("{:.19}\n", listed[0]["digest"].as_str().unwrap());
    let shown = run(&project, "plugin:list").success().stdout;
    assert_contains(
        &shown,
        &[
            "a.wasm",
            &short,
            "pass-env TZ waiting",
            "policy:trust a",
            "plugin:update b",
        ],
    );
}

#[test]
fn adding_and_removing_keep_the_rest_of_the_file() {
    // `{line}` stands where a file without an id gains one.
    for template in [
        "\u{feff}# top\r\nversion = 1\r\n{line}\r\n[plugins.a] # mine\r\nsource = 'a.wasm'\r\n\r\n# slow\r\n[limits]\r\ntimeout = '1m'\r\n\r\n# end\r\n",
        "{line}plugins.a.source = 'a.wasm'\n",
        &include_str!("../../host/cli/starter.toml").replace("{id}", "acme"),
    ] {
        let project = with_plugins(&[("a", ""), ("b", "")]);
        project.write("toolcell.toml", template.replace("{line}", ""));
        run(&project, "plugin:add b.wasm --yes --allow-state").success();
        let written = project.read("toolcell.toml");
        let id_line = written
            .split_inclusive('\n')
            .find(|line| line.starts_with("id = "))
            .unwrap();
        assert_eq!(id_line.ends_with("\r\n"), template.contains('\r'));
        let file = template.replace("{line}", id_line);
        let table = "\n[plugins.b]\nsource = \"b.wasm\"\nstate = true\n";
        let table = if file.contains('\r') {
            table.replace('\n', "\r\n")
        } else {
            table.into()
        };
        assert_eq!(project.read("toolcell.toml"), format!("{file}{table}"));
        run(&project, "plugin:remove b").success();
        assert_eq!(project.read("toolcell.toml"), file);
    }
    let project = with_plugins(&[("a", ""), ("b", "")]);
    project.write("toolcell.toml", "plugins = { a = { source = 'a.wasm' } }\n");
    run(&project, "plugin:add b.wasm --yes --allow-state").success();
    run(&project, "plugin:remove a").success();
    assert_eq!(run(&project, "tool:list --json").tool_names(), ["b"]);

    let rest = "# second\n[plugins.b]\nsource = 'b.wasm'\n";
    project.write(
        "toolcell.toml",
        format!("# top\n[plugins.a]\nsource = 'a'\n[plugins.a.tools.a]\nask = true\n{rest}"),
    );
    assert_contains(
        &run(&project, "plugin:remove a").success().stderr,
        &["[plugins.a.tools.a]", "ask = true"],
    );
    assert_eq!(project.read("toolcell.toml"), format!("# top\n{rest}"));
}

#[test]
fn removing_takes_the_pin_and_the_approvals() {
    let project = with_plugins(&[("a", "pass-env = ['TZ']")]);
    let file = project.read("toolcell.toml");
    run(&project, "policy:trust --yes").success();
    assert_contains(
        &refused(&project, "plugin:remove a --locked"),
        &["--locked refuses"],
    );
    assert_contains(
        &refused(&project, "plugin:remove aa --state"),
        &["did you mean `a`"],
    );
    run(&project, "plugin:remove a").success();
    project.write("toolcell.toml", file);
    let listed = &json_of(&project, "plugin:list")[0];
    assert_eq!(
        (&listed["status"], &listed["waiting"]),
        (&json!("new"), &json!(["pass-env TZ"]))
    );
}

#[test]
fn state_is_kept_unless_asked_and_then_goes_for_every_source() {
    let project = Project::new();
    let notes = || project.call("list_notes", json!({})).ok();
    for source in ["old notes.wasm", "new notes.wasm"] {
        project.install("notes", source);
        run(
            &project,
            &format!("plugin:add '{source}' --name notes --yes"),
        )
        .success();
        project.call("pin_note", json!({"text": source})).ok();
        assert_contains(
            &run(&project, "plugin:remove notes").success().stderr,
            &["state is kept", "--state"],
        );
    }
    run(&project, "plugin:add 'old notes.wasm' --name notes --yes").success();
    assert_eq!(notes(), json!(["old notes.wasm"]));

    let removed = json_of(&project, "plugin:remove notes --state");
    project.run_fix(&json!({"fix": format!("{} --yes", removed["add_again"].as_str().unwrap())}));
    assert_eq!(notes(), json!([]));
    run(&project, "plugin:remove notes").success();
    run(&project, "plugin:add 'new notes.wasm' --name notes --yes").success();
    assert_eq!(notes(), json!([]));

    project
        .call("pin_note", json!({"text": "left behind"}))
        .ok();
    run(&project, "plugin:remove notes").success();
    assert_eq!(
        json_of(&project, "plugin:remove notes --state")["state_deleted"],
        true
    );
}

#[test]
fn state_can_be_deleted_alone() {
    let project = Project::with("notes", "state = true\npass-env = ['TZ']");
    run(&project, "policy:trust --yes").success();
    project.call("pin_note", json!({"text": "milk"})).ok();
    let kept = || {
        (
            project.read("toolcell.toml"),
            project.read("toolcell.lock"),
            json_of(&project, "plugin:list"),
        )
    };
    let before = kept();
    assert_eq!(
        json_of(&project, "plugin:remove notes --only-state --locked")["state_deleted"],
        true
    );
    assert_eq!(
        (project.call("list_notes", json!({})).ok(), kept()),
        (json!([]), before)
    );
    assert_contains(
        &refused(&project, "plugin:remove nots --only-state"),
        &["did you mean `notes`"],
    );
}

#[test]
fn a_copy_of_a_project_cannot_delete_its_state() {
    let project = Project::new();
    project.install("notes", "notes.wasm");
    let file = "id = 'shared'\n[plugins.notes]\nsource = 'notes.wasm'\nstate = true\n";
    ["toolcell.toml", "../outside/toolcell.toml"]
        .iter()
        .for_each(|path| project.write(path, file));
    project.call("pin_note", json!({"text": "milk"})).ok();
    let message = refused(
        &project,
        "plugin:remove notes --state --project-root ../outside",
    );
    assert_contains(&message, &["another project"]);
    assert_eq!(
        json_of(&project, "plugin:remove notes --state")["state_deleted"],
        true
    );
}

#[test]
fn sync_pins_what_is_new_and_drops_what_is_gone() {
    let project = with_plugins(&[("a", ""), ("b", "")]);
    assert_contains(
        &run(&project, "plugin:sync --locked").exits(1).stderr,
        &["--locked refuses to pin"],
    );
    assert!(!project.exists("toolcell.lock"));
    assert_eq!(
        json_of(&project, "plugin:sync")["pinned"],
        json!(["a", "b"])
    );
    assert_eq!(
        each(&json_of(&project, "plugin:sync --locked")["ready"], "name"),
        ["a", "b"]
    );

    project.write(
        "toolcell.toml",
        project
            .read("toolcell.toml")
            .replace("plugins.a", "plugins.c"),
    );
    assert_contains(
        &refused(&project, "plugin:sync --locked"),
        &["unused pin of `a`"],
    );
    let before = records(&project);
    project.write("b.wasm", needing(2, ""));
    let failed = run(&project, "plugin:sync --json").exits(1);
    assert_eq!(each(&failed.json()["failed"], "name"), ["b"]);
    assert_contains(&failed.stderr, &["plugin:update b"]);
    assert_eq!(records(&project), before);

    project.write("b.wasm", guest(&["b"], 1, ""));
    let synced = json_of(&project, "plugin:sync");
    assert_eq!(
        (&synced["pinned"], &synced["dropped"]),
        (&json!(["c"]), &json!(["a"]))
    );
    assert!(!project.read("toolcell.lock").contains("[plugins.a]"));
}

#[test]
fn sync_leaves_nothing_for_the_first_call_to_compile() {
    let project = with_plugins(&[("a", "")]).with_private_cache();
    run(&project, "plugin:sync").success();
    let code = || project.files_under("../toolcell-home/cache/v1/code");
    let compiled = code();
    assert_eq!(project.call("a", json!({"n": 0})).ok(), 1);
    assert_eq!(code(), compiled);
}
