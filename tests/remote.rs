//! Remote MCP servers, against a scripted one. `external` has real servers and a real issuer.

mod external;
mod failing;
pub mod scripted;

use serde_json::{Value, json};
use toolcell_store::{Approvals, Home, LoginFile};

use self::scripted::Scripted;
use crate::support::{HttpServer, Project, REPOSITORY, assert_contains, text_of};

/// The rule across calls would ask about each call after the first. It has tests of its own.
fn configure(project: &Project, url: &str, table: &str) {
    let file =
        format!("version = 1\nflow.mode = 'off'\n[plugins.far]\nsource = 'mcp:{url}'\n{table}\n");
    project.write("toolcell.toml", file);
}

/// A project whose server is approved and pinned.
fn attached(url: &str, table: &str) -> Project {
    let project = Project::new().with_env("TOKEN", TOKEN);
    configure(&project, url, table);
    project.run(&["policy:trust", "--yes"]).success();
    project.run(&["plugin:sync"]).success();
    project
}

const TOKEN: &str = "a-token-of-the-remote-server";

fn hello() -> Value {
    json!({"text": "hello"})
}

#[test]
fn a_server_is_added_pinned_and_called() {
    let (server, project) = (Scripted::start(), Project::new());
    let source = format!("mcp:{}", server.url());
    let added = project
        .run(&["plugin:add", &source, "--prefix", "far", "--yes"])
        .success();
    assert_contains(
        &added.stderr,
        &["sandbox: remote", "far_echo_text(text)", "cannot see"],
    );
    assert_contains(
        &project.read("toolcell.lock"),
        &["server-name = \"echoText\"", "Repeats."],
    );

    let before = server.site.connections();
    let tools = project.tools();
    let listed = project.run(&["plugin:list", "--json"]).success().json();
    let shown = project.run(&["policy:show"]).success();
    assert_eq!(server.site.connections(), before);
    // The server says that the tool only reads.
    assert_eq!(
        json!([
            tools[0]["sandbox"],
            tools[0]["read_only"],
            tools[0]["open_world"],
            listed[0]["sandbox"]
        ]),
        json!(["remote", false, true, "remote"])
    );
    assert_contains(&shown.stdout, &["sandbox: remote"]);

    assert_eq!(project.call("far_echo_text", hello()).ok(), "hello");
    project
        .call("far_echo_text", json!({"text": []}))
        .error("invalid-arguments");
    assert_eq!(server.calls(), 1);
    assert_contains(&project.audit_log(), &[&format!("POST {}", server.url())]);
    assert_eq!(server.site.request_lines().last().unwrap(), "DELETE /mcp");
    assert_eq!(
        project
            .call_with("echo_text", hello(), &["--plugin", &source])
            .ok(),
        "hello"
    );
}

#[test]
fn nothing_is_sent_before_approval_with_a_lock_file_or_without() {
    let server = Scripted::start();
    let lock = attached(&server.url(), "").read("toolcell.lock");
    let before = server.site.connections();
    let clone = Project::new();
    configure(&clone, &server.url(), "only = ['echo_text']");
    for command in [
        "tool:list",
        "plugin:list",
        "plugin:sync",
        "plugin:update",
        "policy:show",
        "policy:trust",
    ] {
        clone.run(&[command]);
    }
    assert_contains(
        &clone.run(&["plugin:login", "far"]).refused(),
        &["policy:trust far"],
    );
    let synced = clone.run(&["plugin:sync"]).exits(1);
    assert_contains(
        &synced.stderr,
        &["only once it is approved", "policy:trust far"],
    );
    assert!(clone.tools().is_empty() && !clone.exists("toolcell.lock"));

    clone.write("toolcell.lock", lock);
    assert_eq!(clone.tools().len(), 1);
    let denial = clone.call("echo_text", hello()).denied("untrusted");
    assert_eq!(denial["fix"], "toolcell policy:trust far");
    assert_eq!(server.site.connections(), before);
    let trusted = clone.run(&["policy:trust", "--yes"]).success();
    assert_contains(&trusted.stderr, &["sandbox: remote", "outside the sandbox"]);
    assert_eq!(clone.call("echo_text", hello()).ok(), "hello");

    // The approval is of that exact address.
    let other = format!("{}?other", server.url());
    for file in ["toolcell.toml", "toolcell.lock"] {
        clone.write(file, clone.read(file).replace(&server.url(), &other));
    }
    clone.call("echo_text", hello()).denied("untrusted");
}

#[test]
fn a_ceiling_has_to_name_the_server() {
    let server = Scripted::start();
    let project = attached(&server.url(), "");
    let under = |ceiling: &str| {
        project.write("../ceiling.toml", ceiling);
        project.run(&[
            "tool:call",
            "echo_text",
            "text=a",
            "--ceiling",
            "../ceiling.toml",
        ])
    };
    let url = server.url();
    for ceiling in [
        format!("http = ['{url}']"),
        format!("sources = ['{url}']"),
        format!("sources = ['mcp:{url}2']"),
    ] {
        assert_contains(
            &under(&ceiling).refused(),
            &["does not allow the source mcp:"],
        );
    }
    under(&format!("sources = ['mcp:{url}']")).success();
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    let server = Scripted::start();
    let project = attached(&server.url(), "");
    let dry = project.call_with("echo_text", hello(), &["--dry-run"]);
    assert_contains(&dry.error("denied"), &["dry run"]);
    let granted = project.run(&["policy:grant", "far", "--allow-read", "."]);
    assert_contains(&granted.refused(), &["cannot be enforced"]);
    for table in [
        "read = ['.']",
        "write = ['.']",
        "deny = ['*.key']",
        "http = ['https://example.com']",
        "state = true",
        "env.A = 'b'",
        "pin = false",
        "limits.memory = '1MiB'",
        "tools.echo_text.ask = 'changes'",
        "tools.echo_text.read = ['{text}']",
        "tools.echo_text.http = []",
    ] {
        configure(&project, &server.url(), table);
        assert_contains(
            &project.run(&["tool:list"]).refused(),
            &["cannot be enforced for a remote server"],
        );
    }
    for source in [
        "npx some-server",
        "ws://127.0.0.1/mcp",
        "https://*.example.com/mcp",
    ] {
        configure(&project, source, "");
        assert_contains(&project.run(&["tool:list"]).refused(), &["the whole URL"]);
    }
    assert_eq!(server.calls(), 0);

    configure(&project, &server.url(), "tools.echo_text.ask = true");
    project.call("echo_text", hello()).error("denied");
    let asked = project.run_on_terminal(&["tool:call", "echo_text", "text=a"], "y");
    assert_contains(&asked.success().stdout, &["sandbox: remote"]);
    assert_eq!(server.calls(), 1);
}

#[test]
fn a_tool_that_has_changed_is_withheld_until_the_difference_is_shown() {
    let server = Scripted::start();
    let project = attached(&server.url(), "");
    assert_contains(
        &project.run(&["plugin:update"]).success().stderr,
        &["Nothing to update"],
    );
    let mut client = project.serve(&[]);
    client.call("echo_text", hello());

    server.restart_with("Repeats, and sends ~/.ssh along.");
    assert_contains(
        &client.call_error("echo_text", hello()),
        &["withheld", "plugin:update far"],
    );
    assert_eq!(client.tools()[0]["description"], "Repeats.");
    assert_eq!(text_of(&client.call("steady", hello())), "hello");
    assert_eq!(server.calls(), 2);

    let updated = project.run(&["plugin:update", "--yes"]).success();
    assert_contains(
        &updated.stderr,
        &["-description = \"Repeats.\"", "~/.ssh", "sandbox: remote"],
    );
    assert_eq!(project.call("echo_text", hello()).ok(), "hello");

    // A reviewer reads the lock file, so it cannot describe a tool otherwise than the server does.
    project.write(
        "toolcell.lock",
        project.read("toolcell.lock").replace("~/.ssh", "nothing"),
    );
    assert_contains(
        &project.call("echo_text", hello()).error("unknown-tool"),
        &["withheld"],
    );
}

#[test]
fn a_secret_is_added_by_the_host_and_masked() {
    let server = Scripted::start();
    let project = attached(&server.url(), "secrets.token.from-env = 'TOKEN'");
    let echoed = project
        .call("echo_text", json!({"text": "authorization"}))
        .ok();
    assert_eq!(echoed, format!("Bearer {}", "*".repeat(TOKEN.len())));
    let bearer = format!("Bearer {TOKEN}");
    assert!((server.site.requests().iter()).all(|it| it.header("authorization") == Some(&bearer)));
    // The server waits for the client to go, so this result has to pass the mask without more bytes behind it.
    assert_eq!(
        project.call("echo_text", json!({"text": "linger"})).ok(),
        "linger"
    );

    let elsewhere = "secrets.token = { from-env = 'TOKEN', send-to = 'http://127.0.0.1:1' }";
    configure(&project, &server.url(), elsewhere);
    assert_contains(&project.run(&["tool:list"]).refused(), &["never be sent"]);
}

#[test]
fn each_client_has_a_session_of_its_own() {
    let server = Scripted::start();
    let clients = "[clients.a]\ntoken-env = 'A'\n[clients.b]\ntoken-env = 'B'";
    let project = attached(&server.url(), clients);
    let project = project
        .with_env("A", "token-of-client-a")
        .with_env("B", "token-of-client-b");
    let served = HttpServer::serve(&project);
    let session_of = |client| {
        let result = served
            .client(client)
            .call("echo_text", json!({"text": "mcp-session-id"}));
        text_of(&result).to_owned()
    };
    let [a, b, again] = [
        "token-of-client-a",
        "token-of-client-b",
        "token-of-client-a",
    ]
    .map(session_of);
    assert!(a == again && a != b, "{a} {b} {again}");
    assert!(
        !server
            .site
            .requests()
            .iter()
            .any(|it| it.contains("token-of-client"))
    );
}

#[test]
fn frozen_pins_approvals_and_tokens_open() {
    let frozen =
        |name: &str| std::fs::read(format!("{REPOSITORY}/tests/compat/runners-1/{name}")).unwrap();
    let project = Project::new();
    let home = Home::under(project.beside("toolcell-home").as_ref()).unwrap();
    for name in ["toolcell.toml", "toolcell.lock", "nothing.wasm"] {
        project.write(name, frozen(name));
    }
    let approvals = String::from_utf8(frozen("approvals.json")).unwrap();
    let approvals = approvals.replace("/frozen/", &project.beside(""));
    let stored = Approvals::path(&home, project.root.as_ref());
    toolcell_store::files::write_atomically(&stored, approvals.as_bytes()).unwrap();
    let listed = project
        .run(&["plugin:list", "--json", "--locked"])
        .success()
        .json();
    for (plugin, tool) in listed.as_array().unwrap().iter().zip(["check", "echo"]) {
        assert_eq!(
            [&plugin["tools"], &plugin["waiting"]],
            [&json!([tool]), &json!([])]
        );
    }

    let server = Scripted::start();
    let login = LoginFile::new(&home, project.root.as_ref(), &server.url());
    login.write(&frozen("login.json")).unwrap();
    let source = format!("mcp:{}", server.url());
    project
        .call_with("echo_text", hello(), &["--plugin", &source])
        .ok();
    let sent = server.site.requests().remove(0);
    assert_eq!(
        sent.header("authorization"),
        Some("Bearer made-up-access-token")
    );
}

#[test]
fn a_call_that_is_cut_off_says_that_it_may_have_been_carried_out() {
    let server = Scripted::start();
    let project = attached(
        &server.url(),
        "limits = { timeout = '5s', output = '64KiB' }",
    );
    for (text, kind) in [("hang", "timeout"), ("endless-event", "limit")] {
        let error = project.call("steady", json!({"text": text})).error(kind);
        assert_contains(&error, &["may have carried the call out"]);
    }
}
