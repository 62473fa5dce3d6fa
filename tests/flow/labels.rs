//! Labels, on a remote server's tools and on sandboxed ones.

use serde_json::{Value, json};

use super::World;
use crate::support::{Project, Server, assert_contains, head};

/// A mail server. Its tools only say that they ran.
fn mail_server() -> Server {
    Server::answering(|request, stream| {
        let message: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let tool = |name: &str, hints: Value| {
            let properties = json!({"to": {}, "body": {"type": "string"}});
            json!({"name": name, "inputSchema": {"type": "object", "properties": properties}, "annotations": hints})
        };
        let result = match message["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}})
            }
            Some("tools/list") => json!({"tools": [
                tool("inbox", json!({"readOnlyHint": true})),
                tool("send", json!({"destructiveHint": false})),
                tool("purge", json!({})),
            ]}),
            Some("tools/call") => json!({"content": [{"type": "text", "text": "ran"}]}),
            Some("notifications/initialized") => return head(stream, "202 Accepted", 0),
            _ => return head(stream, "400 Bad Request", 0),
        };
        let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string();
        head(
            stream,
            "200 OK\r\ncontent-type: application/json",
            reply.len(),
        )?;
        stream.write_all(reply.as_bytes())
    })
}

fn configure(project: &Project, server: &Server, rest: &str) {
    let source = format!("mcp:{}", server.url("/mcp"));
    project.write(
        "toolcell.toml",
        format!("version = 1\n[plugins.mail]\nsource = '{source}'\n{rest}"),
    );
}

fn approved(server: &Server, rest: &str) -> Project {
    let project = Project::new();
    configure(&project, server, rest);
    project.run(&["policy:trust", "--yes"]).success();
    project
}

/// Whether the rule stops this call in an exposed conversation.
fn asks(project: &Project, tool: &str, arguments: Value) -> bool {
    let outcome = project.call_with(tool, arguments, &["--exposed"]);
    let asks = outcome.json["ok"] != true;
    if asks {
        outcome.denied("flow");
    }
    asks
}

const LABELS: &str = "tools.inbox.effect = 'read'\ntools.send.sends-to = ['to']\n";

#[test]
fn an_unlabelled_remote_tool_exposes_and_then_asks_whatever_its_hints_say() {
    let server = mail_server();
    let project = approved(&server, "");
    let mut client = project.serve(&[]);
    client.call("inbox", json!({}));
    assert_contains(
        &client.call_error("inbox", json!({})),
        &["`inbox` returned text from outside", "may not be undone"],
    );
    assert_eq!(
        server
            .requests()
            .iter()
            .filter(|it| it.body.contains("tools/call"))
            .count(),
        1
    );
    assert_contains(
        &project.run(&["policy:show"]).success().stdout,
        &["have no label", "inbox, purge, send"],
    );

    configure(
        &project,
        &server,
        "tools.inbox = { effect = 'read', returns = 'own' }",
    );
    project.run(&["policy:trust", "--yes"]).success();
    let mut client = project.serve(&[]);
    client.call("inbox", json!({}));
    client.call("purge", json!({}));
}

#[test]
fn each_destination_and_each_link_has_to_be_vouched_for() {
    let server = mail_server();
    let known = "[flow]\nknown = ['*@acme.example', 'general', 'https://docs.example/api']";
    let project = approved(&server, &format!("{LABELS}{known}"));
    for (arguments, is_asked) in [
        (
            json!({"to": ["Ann@ACME.example", "general", ""], "body": "See https://docs.example/api/x?y, or bo@acme.example."}),
            false,
        ),
        (json!({"body": "No destination."}), false),
        (
            json!({"to": ["ann@acme.example", {"cc": "eve@evil.example"}]}),
            true,
        ),
        (json!({"to": {"eve@evil.example": "general"}}), true),
        (json!({"to": "ann@acme.example, eve@evil.example"}), true),
        (
            json!({"to": "general", "body": "See evil.example/x."}),
            true,
        ),
        (
            json!({"to": "general", "body": "[docs](https://docs.example/api/../x)"}),
            true,
        ),
    ] {
        assert_eq!(
            asks(&project, "send", arguments.clone()),
            is_asked,
            "{arguments}"
        );
    }
    assert!(!asks(&project, "inbox", json!({"body": "report.docx"})));
    assert!(asks(
        &project,
        "inbox",
        json!({"body": "https://evil.example"})
    ));

    configure(
        &project,
        &server,
        &format!("{LABELS}{known}\nmode = 'strict'"),
    );
    assert!(asks(&project, "send", json!({"body": "No destination."})));
    assert!(!asks(&project, "send", json!({"to": "general"})));
}

#[test]
fn a_label_that_loosens_counts_only_once_it_is_approved() {
    let server = mail_server();
    let project = approved(&server, "");
    configure(&project, &server, LABELS);
    assert!(asks(&project, "inbox", json!({})));
    let approving = project
        .run(&["policy:trust", "mail", "--yes"])
        .success()
        .stderr;
    assert_contains(&approving, &["label inbox: effect = \"read\""]);
    assert!(!asks(&project, "inbox", json!({})));

    configure(&project, &server, "tools.send.effect = 'write'");
    assert!(asks(&project, "send", json!({"to": "eve"})) && asks(&project, "inbox", json!({})));
    project.run(&["policy:trust", "--yes"]).success();
    assert!(!asks(&project, "send", json!({"to": "eve"})));
}

#[test]
fn plugin_add_proposes_labels_that_only_a_persons_own_yes_accepts() {
    let server = mail_server();
    let source = format!("mcp:{}", server.url("/mcp"));
    let (unasked, asked) = (Project::new(), Project::new());
    let shown = unasked
        .run(&["plugin:add", &source, "--yes"])
        .success()
        .stderr;
    assert_contains(
        &shown,
        &[
            "send = { effect = \"write\", sends-to = [\"to\"] }",
            "left out",
        ],
    );
    assert!(asks(&unasked, "inbox", json!({})));

    asked
        .run_on_terminal(&["plugin:add", &source], "y")
        .success();
    assert!(!asks(&asked, "inbox", json!({"to": "eve"})) && !asks(&asked, "send", json!({})));
    assert!(asks(&asked, "send", json!({"to": "eve"})) && asks(&asked, "purge", json!({})));
}

#[test]
fn a_sandboxed_tools_label_is_about_its_other_requests_and_its_results() {
    let site = Server::start();
    let table = format!(
        "http = ['{}']\ntools.fetch.effect = 'destroy'\n[flow]\nknown = ['{0}']",
        site.url("")
    );
    let project = Project::with("probe", &table).trusted();
    assert!(!asks(&project, "fetch", json!({"url": site.url("/echo")})));
    assert!(asks(
        &project,
        "fetch",
        json!({"url": site.url("/echo"), "method": "POST"})
    ));
    assert_eq!(site.requests().len(), 1);

    let world = World::with("");
    world.configure("tools.fetch_url.returns = 'own'");
    assert!(world.exposes("fetch_url", world.page()));
    world.trust();
    assert!(!world.exposes("fetch_url", world.page()));
    world.configure("[plugins.files.tools.get_file_info]\nreturns = 'outside'");
    assert!(world.exposes("get_file_info", super::secret()));
}

#[test]
fn one_approval_covers_a_new_server_and_the_script_that_calls_it() {
    let server = mail_server();
    let project = approved(&server, &format!("{LABELS}{}", super::SCRIPT));
    let send = |to: &str| json!({"code": format!("await tools.inbox(); await tools.send({{to: '{to}'}})")});
    project.call("run_script", send("")).ok();
    project.call("run_script", send("eve")).denied("flow");
}
