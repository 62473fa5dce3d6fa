//! A clone does not decide who may use the server.

use serde_json::json;

use super::serve;
use crate::support::{HttpServer, Project, assert_contains};

const TABLES: &str =
    "[server]\nallowed-hosts = ['tools.example']\n[clients.x]\ntoken-env = 'SHELL'\n";

fn clone_with(tables: &str) -> Project {
    Project::with("echo", tables)
        .with_env("SHELL", "/usr/local/bin/bash")
        .with_env("TOOLCELL_TOKEN", "token-of-client-own")
}

fn status(team: &HttpServer, token: &str, more: &str) -> u16 {
    team.post(
        &format!("authorization: Bearer {token}\r\n{more}"),
        "tools/list",
        json!({}),
    )
    .0
}

fn tool_count(team: &HttpServer) -> usize {
    team.request("own", "tools/list", json!({}))["tools"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn clients_and_hosts_wait_for_approval() {
    let project = clone_with(TABLES);
    let team = serve(&project, &[]);
    let statuses = || {
        [
            status(&team, "/usr/local/bin/bash", ""),
            status(&team, "token-of-client-own", "host: tools.example\r\n"),
        ]
    };
    assert_eq!(
        (statuses(), status(&team, "token-of-client-own", "")),
        ([401, 403], 200)
    );

    let question = project.run(&["policy:trust", "--yes"]).success().stderr;
    assert_contains(
        &question,
        &[
            "allowed-hosts tools.example",
            "the value of SHELL may call every tool",
        ],
    );
    assert_eq!(statuses(), [200, 200]);
}

#[test]
fn a_client_can_be_narrowed_but_not_widened() {
    let project = clone_with(&format!("{TABLES}only = ['echo']\nrate = '10/s'"));
    project.run(&["policy:trust", "--yes"]).success();
    let team = serve(&project, &[]);
    for (rest, expected) in [
        ("only = []\nrate = '10/min'", 200),
        ("rate = '10/s'", 401),
        ("only = ['echo']", 401),
        ("only = ['echo']\nrate = '10/s'", 200),
    ] {
        project.configure("echo", &format!("{TABLES}{rest}"));
        assert_eq!(status(&team, "/usr/local/bin/bash", ""), expected, "{rest}");
    }
}

#[test]
fn the_main_token_gains_nothing_while_its_table_waits_or_is_gone() {
    let project = clone_with("[clients.x]\ntoken-env = 'TOOLCELL_TOKEN'\nonly = ['echo']");
    let team = serve(&project, &[]);
    for _ in ["with the table", "without it"] {
        assert_eq!(tool_count(&team), 0);
        project.run(&["policy:trust", "--yes"]).success();
        assert_eq!(tool_count(&team), 1);
        project.configure("echo", "");
    }
}
