//! Clients with a token of their own, in a variable or in a file.

use std::fs;

use serde_json::json;

use super::{FILES, list_with};
use crate::support::{HttpServer, Project, assert_contains, text_of, wait_until};

const FIRST: &str = "the-first-token-of-ci";
const SECOND: &str = "the-second-token-of-ci";

/// Puts a token in place as the kubelet does: in a new directory, to which one link is then turned.
fn rotate(project: &Project, version: &str, token: &str) {
    project.write(&format!("secret/..{version}/token"), token);
    project.link("secret/..data_tmp", &format!("..{version}"));
    fs::rename(
        project.path("secret/..data_tmp"),
        project.path("secret/..data"),
    )
    .unwrap();
}

#[test]
fn a_token_file_follows_a_rotated_secret_and_no_tool_opens_it() {
    let project = Project::new().trusted();
    rotate(&project, "1", &format!("\u{feff}{FIRST}\r\n"));
    project.link("secret/token", "..data/token");
    project.write("secret/readme", "no secret");
    project.write(
        "toolcell.toml",
        format!("{FILES}[clients.ci]\ntoken-file = 'secret/token'"),
    );
    let server = HttpServer::serve(&project);
    let statuses = || [FIRST, SECOND].map(|token| list_with(&server, token).0);
    assert_eq!(statuses(), [200, 401]);
    rotate(&project, "2", SECOND);
    fs::remove_dir_all(project.path("secret/..1")).unwrap();
    wait_until("the new token works", || statuses()[1] == 200);
    assert_eq!(statuses(), [401, 200]);

    let read = |path| {
        server
            .client(SECOND)
            .call("read_file", json!({"path": path}))
    };
    for path in ["secret/token", "secret/..data/token", "secret/..2/token"] {
        assert_contains(text_of(&read(path)), &["protected"]);
    }
    assert_contains(text_of(&read("secret/readme")), &["no secret"]);

    fs::remove_file(project.path("secret/token")).unwrap();
    wait_until("no token works", || statuses() == [401, 401]);
    server.await_logged("client `ci`: cannot read");
}

#[test]
fn a_token_file_is_no_plugins_secret() {
    let project = Project::with(
        "probe",
        "http = ['http://127.0.0.1:9']\nsecrets.KEY = { from-file = 'other', send-to = 'http://127.0.0.1:9', header = 'x-key' }\n\
         [clients.ci]\ntoken-file = 'token'",
    )
    .trusted();
    project.write("token", FIRST);
    project.link("other", "token");
    assert_contains(
        &project.run(&["tool:list"]).refused(),
        &["holds a client's token"],
    );
    fs::remove_file(project.path("other")).unwrap();
    project.write("other", SECOND);
    project.run(&["tool:list"]).success();
}

#[test]
fn a_short_token_is_refused_and_a_refusal_names_its_sender() {
    let project = |variable, token| {
        let project = Project::with("probe", "[clients.intern]\ntoken-env = 'INTERN'").trusted();
        project.with_env("INTERN", FIRST).with_env(variable, token)
    };
    for variable in ["INTERN", "TOOLCELL_TOKEN", "TOOLCELL_METRICS_TOKEN"] {
        let refused = project(variable, "fifteen-letters")
            .run(&["mcp:serve", "--http", "127.0.0.1:0"])
            .refused();
        assert_contains(&refused, &[variable, "too short", "openssl rand"]);
        assert!(!refused.contains("fifteen-letters"));
    }
    let project = project("INTERN", "sixteen-letters!");
    let server = HttpServer::serve(&project);
    assert_eq!(list_with(&server, "sixteen-letters!").0, 200);
    assert_eq!(
        server
            .post("x-forwarded-for: 192.0.2.7\r\n", "tools/list", json!({}))
            .0,
        401
    );
    server.await_logged(", for \"192.0.2.7\")");
    assert_contains(&server.printed("stderr"), &["with 401", "(from 127.0.0.1:"]);
}

#[test]
fn a_static_client_has_its_own_folder_and_policy_show_says_so() {
    let project = Project::new().trusted().with_env("INTERN", FIRST);
    project.write("shared/a.txt", "");
    let client = "[clients.intern]\ntoken-env = 'INTERN'\nonly = ['read_*', 'write_file']\nread = ['shared']\nwrite = ['home/{subject}']";
    project.write("toolcell.toml", [FILES, client].concat());
    let server = HttpServer::serve(&project);
    for (path, is_error) in [("home/client.intern/a", false), ("home/intern/a", true)] {
        let result = server
            .client(FIRST)
            .call("write_file", json!({"path": path, "content": ""}));
        assert_eq!(result["isError"], is_error, "{result}");
    }

    let shown = project
        .run(&["policy:show", "--client", "intern", "--json"])
        .json();
    let tools = shown["tools"].as_array().unwrap();
    let of = |name: &str| tools.iter().find(|it| it["tool"] == name).unwrap();
    assert_eq!(tools.len(), 3);
    assert_eq!(
        of("write_file")["write"],
        json!([project.path("home/client.intern")])
    );
    assert_eq!(
        of("read_file")["read"],
        json!(["home/client.intern", "shared"].map(|it| project.path(it)))
    );
    let all = project.run(&["policy:show"]).success().stdout;
    assert_contains(
        &all,
        &[
            "delete_file",
            "client intern: whoever has the value of INTERN",
            "write home/{subject}",
        ],
    );
    assert_contains(
        &project.run(&["policy:show", "--client", "inter"]).refused(),
        &["`intern`"],
    );
}

#[test]
fn mcp_config_gives_a_snippet_for_a_running_server() {
    let (project, url) = (Project::new(), "https://tools.example.com/mcp");
    let snippet = |more: &[&str]| {
        project
            .run(&[&["mcp:config", "--url", url, "--json"], more].concat())
            .json()
    };
    assert_eq!(
        snippet(&["cursor"]),
        json!({"mcpServers": {"toolcell": {"url": url}}})
    );
    assert_eq!(
        snippet(&["claude-code", "--token-env", "MINE"])["mcpServers"]["toolcell"],
        json!({"type": "http", "url": url, "headers": {"Authorization": "Bearer ${MINE:-}"}})
    );
    assert_eq!(
        snippet(&["codex", "--token-env", "MINE"])["mcp_servers"]["toolcell"],
        json!({"url": url, "bearer_token_env_var": "MINE"})
    );
}
