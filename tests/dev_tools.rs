//! `mcp:serve --dev-tools`

use serde_json::{Value, json};

use crate::support::{McpClient, Project, assert_contains, text_of};

fn names(client: &mut McpClient) -> Vec<Value> {
    client
        .tools()
        .iter()
        .map(|tool| tool["name"].clone())
        .collect()
}

#[test]
fn the_manual_needs_no_project() {
    let project = Project::new();
    let mut client = project.serve(&["--dev-tools"]);
    assert_eq!(names(&mut client), ["list_docs", "read_docs"]);
    let pages = client.call("list_docs", json!({}))["structuredContent"]["pages"].take();
    assert_contains(
        text_of(&client.call("read_docs", json!({"name": pages[1]["name"]}))),
        &["agent_tools"],
    );
    assert_contains(
        &client.call_error("read_docs", json!({"name": "../command"})),
        &["`commands`"],
    );
}

#[test]
fn an_agent_sees_plugins_tools_and_denials() {
    let project = Project::with("contract", "read = ['.']");
    assert!(!names(&mut project.serve(&[])).contains(&json!("list_plugins")));
    let mut client = project.serve(&["--dev-tools"]);
    assert_contains(
        &client.call_error("keep", json!({})),
        &["denied: ", "state between calls is not granted"],
    );
    let mut ask = |tool, arguments| client.call(tool, arguments)["structuredContent"].take();
    assert_eq!(ask("list_plugins", json!({}))["plugins"][0]["kind"], "sdk");
    let authority = ask("explain_tool", json!({"name": "reader"}))["authority"].take();
    assert_eq!(
        (&authority["read"], &authority["bound"]),
        (&json!([project.root]), &json!(["read {path}"]))
    );
    let denial = ask("list_denials", json!({}))["denials"][0].take();
    assert_eq!(
        (&denial["tool"], &denial["fix"]),
        (
            &json!("keep"),
            &json!("toolcell policy:grant contract --allow-state")
        )
    );
    assert_contains(
        &client.call_error("list_plugins", json!({"project_root": project.root})),
        &["project_root"],
    );
}

#[test]
fn with_several_roots_only_those_can_be_asked_about_and_the_first_is_served() {
    let project = Project::with("contract", "");
    for directory in ["second", "third"] {
        project.install("echo", &format!("{directory}/echo.wasm"));
        project.write(
            &format!("{directory}/toolcell.toml"),
            "[plugins.echo]\nsource = 'echo.wasm'",
        );
    }
    let roots = ["--project-root", ".", "--project-root", "second"];
    let mut client = project.serve(&[&["--dev-tools"], &roots[..]].concat());
    let served = names(&mut client);
    assert!(served.contains(&json!("offline")) && !served.contains(&json!("echo")));
    let second = client.call(
        "list_plugins",
        json!({"project_root": project.path("second")}),
    );
    assert_eq!(second["structuredContent"]["plugins"][0]["name"], "echo");
    assert_contains(
        &client.call_error(
            "list_plugins",
            json!({"project_root": project.path("third")}),
        ),
        &["must be one of"],
    );
    assert_contains(
        &project
            .run(&[&["tool:list"], &roots[..]].concat())
            .refused(),
        &["more than one --project-root"],
    );
}

#[test]
fn a_project_whose_plugin_is_not_built_yet_is_served_once_it_is() {
    let project = Project::new();
    project.write(
        "toolcell.toml",
        "[plugins.echo]\nsource = 'echo.wasm'\npin = false",
    );
    let mut client = project.serve(&["--dev-tools"]);
    assert_contains(
        text_of(&client.call("list_plugins", json!({}))),
        &["toolcell plugin:build"],
    );
    project.install("echo", "echo.wasm");
    assert_eq!(
        text_of(&client.call("echo", json!({"text": "built"}))),
        "built"
    );
}
