//! Nothing is fetched for a project, and no stranger's file is used, until a person has said so.

use std::fs;

use serde_json::json;

use super::approve;
use crate::support::{Project, Server, assert_contains, body, fixture, system_program};

fn using(source: &str) -> Project {
    let project = Project::new();
    project.write(
        "toolcell.toml",
        format!("[plugins.remote]\nsource = '{source}'\n"),
    );
    project
}

/// A server that gives the `probe` fixture for any path.
fn plugin_server() -> Server {
    let bytes = fs::read(fixture("probe")).unwrap();
    Server::answering(move |_, stream| body(stream, &bytes))
}

#[test]
fn no_command_sends_anything_to_a_source_that_nobody_approved() {
    let server = Server::start();
    let registry = server.url("/acme/tool:1").replace("http://", "oci://");
    for source in [server.url("/admin/restart?now=1"), registry] {
        let project = using(&source);
        for command in [
            &["tool:list"][..],
            &["tool:call", "echo"],
            &["mcp:serve"],
            &["policy:show"],
            &["plugin:sync"],
            &["plugin:update", "--yes"],
            &["policy:grant", "remote", "--allow-state"],
        ] {
            // Only `plugin:sync` goes on to the other plugins, and so ends as a failure and not a refusal.
            let run = project
                .run(command)
                .exits(if command == ["plugin:sync"] { 1 } else { 2 });
            assert_contains(
                &run.stderr,
                &[
                    "nobody has approved fetching it",
                    "toolcell policy:trust remote",
                ],
            );
        }
        project.run(&["plugin:list"]).success();
        assert_contains(
            &project.run(&["policy:trust"]).refused(),
            &["fetch ", "add --yes"],
        );
        project
            .run(&["plugin:add", "builtin:files", "--yes"])
            .success();
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn one_approval_fetches_a_plugin_and_then_covers_its_grants() {
    let server = plugin_server();
    let source = server.url("/probe.wasm");
    let project = using(&source);
    project.write(
        "toolcell.toml",
        project.read("toolcell.toml") + "read = ['../outside']\n",
    );
    let approved = project
        .run(&["policy:trust", "--yes", "--json"])
        .success()
        .json()["approved"]
        .take();
    assert_eq!(approved[0]["grants"], json!([format!("fetch {source}")]));
    project.guest_list("../outside").ok();

    project.write(
        "toolcell.toml",
        project
            .read("toolcell.toml")
            .replace("probe.wasm", "probe.wasm?delete=all"),
    );
    assert_contains(
        &project.run(&["plugin:update", "--yes"]).refused(),
        &["nobody has approved fetching it"],
    );
    approve(&project);
    project.run(&["plugin:update", "--yes"]).success();
}

#[test]
fn adding_a_source_approves_it_until_the_plugin_is_removed() {
    let (project, server) = (Project::new(), plugin_server());
    let source = server.url("/probe.wasm");
    project.run(&["plugin:add", &source, "--yes"]).success();
    project.run(&["plugin:update", "--yes"]).success();
    let file = project.read("toolcell.toml");
    project.run(&["plugin:remove", "probe"]).success();
    project.write("toolcell.toml", file);
    assert_contains(
        &project.run(&["tool:list"]).refused(),
        &["nobody has approved fetching it"],
    );
}

/// This needs root, or sudo with no password.
mod external {
    use super::*;

    #[test]
    fn another_users_file_is_used_only_when_it_is_named_or_trusted() {
        let project = Project::with("probe", "write = ['.']");
        project.mkdir("mine");
        let from_below = |arguments: &[&str]| {
            project.finish(project.command(arguments).current_dir(project.path("mine")))
        };
        from_below(&["tool:list"]).success();

        // Only root can give a file away.
        let chown = [
            system_program("sudo"),
            "-n",
            "chown",
            "12345",
            "toolcell.toml",
        ];
        let chown = &chown[if rustix::process::geteuid().is_root() {
            2
        } else {
            0
        }..];
        project
            .finish(project.program(chown[0]).args(&chown[1..]))
            .success();
        for command in [
            &["tool:list"][..],
            &["mcp:config", "codex"],
            &["plugin:add", "builtin:files", "--yes"],
        ] {
            assert_contains(
                &from_below(command).refused(),
                &["belongs to another user", "--project-root"],
            );
        }
        from_below(&["tool:list", "--project-root", ".."]).success();
        from_below(&["tool:list", "--trust"]).success();
        assert_contains(
            &from_below(&["policy:trust", "--yes"]).success().stderr,
            &["another user (id 12345)"],
        );
        from_below(&["tool:list"]).success();
    }
}
