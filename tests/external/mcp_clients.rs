//! The official MCP clients, which check schemas and structured content for themselves.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Server, assert_contains, fixture, test_tool};

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

#[test]
fn the_python_client_lists_and_calls() {
    let project = Project::new().trusted();
    let mut client = project.program(&test_tool("venv/bin/python"));
    lists_and_calls(&project, client.arg(format!("{CLIENTS}/client.py")));
}

#[test]
fn the_typescript_client_lists_and_calls() {
    let project = Project::new().trusted();
    let mut client = project.program("node");
    client.env("NODE_PATH", test_tool("node/node_modules"));
    lists_and_calls(&project, client.arg(format!("{CLIENTS}/client.cjs")));
}

fn lists_and_calls(project: &Project, client: &mut Command) {
    let server = Server::start();
    let plugin = |name: &str, prefix: &str| {
        let (source, rule) = (fixture(name), server.url("/open"));
        format!(
            "[plugins.{name}]\nsource = '{source}'\nprefix = '{prefix}'\nread = ['docs']\nhttp = ['{rule}']\n"
        )
    };
    let plugins = [
        plugin("probe", "rs"),
        plugin("python", "py"),
        plugin("javascript", "js"),
        plugin("types", "wit"),
    ];
    project.write(
        "toolcell.toml",
        format!("version = 1\n{}", plugins.concat()),
    );
    project.write("docs/a.txt", "granted");
    project.write("top.txt", "private");

    let (open, closed) = (
        json!({"url": server.url("/open")}),
        json!({"url": server.url("/closed")}),
    );
    let allowed = [
        ("rs_read_file", json!({"path": "docs/a.txt"}), "granted"),
        ("py_read_file", json!({"path": "docs/a.txt"}), "granted"),
        ("rs_fetch", open.clone(), "hello"),
        ("js_fetch_text", open, "hello"),
        ("wit_echo_tuple", json!({"value": ["a", 1, true]}), "true"),
        ("wit_echo_variant", json!({"value": "empty"}), "empty"),
        (
            "wit_echo_nested_option",
            json!({"value": {"some": null}}),
            "some",
        ),
        (
            "wit_divide",
            json!({"dividend": 1, "divisor": 0}),
            "Infinity",
        ),
        ("wit_echo_bytes", json!({"value": "AP/+"}), "AP/+"),
        ("wit_do_nothing", json!({}), "[]"),
    ];
    let refused = [
        ("rs_read_file", json!({"path": "top.txt"}), "denied"),
        ("py_read_file", json!({"path": "top.txt"}), "denied"),
        ("rs_fetch", closed.clone(), "denied"),
        ("js_fetch_text", closed, "denied"),
    ];
    let cases = || allowed.iter().chain(&refused);
    let calls: Value = cases()
        .map(|(tool, arguments, _)| json!([tool, arguments]))
        .collect();
    let report = project
        .finish(client.args([&calls.to_string(), Project::binary(), "mcp:serve"]))
        .success()
        .json();

    let listed: Value = project
        .tools()
        .iter()
        .map(|tool| tool["name"].clone())
        .collect();
    assert_eq!(report["tools"], listed);
    for (index, (tool, _, text)) in cases().enumerate() {
        let result = &report["results"][index];
        assert_eq!(
            result["isError"] == true,
            index >= allowed.len(),
            "{tool}: {result}"
        );
        assert_contains(&result["content"].to_string(), &[text]);
    }
    assert_eq!(server.request_lines(), ["GET /open"; 2]);
}
