//! An approval covers a plugin's whole table. Whichever key makes that allow more, the grants wait again.

use serde_json::json;

use super::approve;
use crate::support::{Project, Server, assert_contains};

fn project(table: &str) -> Project {
    let project = Project::with("probe", table);
    for path in [
        "../outside/keep/a.txt",
        "../outside/free/a.txt",
        "private/a.txt",
        "token.txt",
    ] {
        project.write(path, "text");
    }
    project
}

fn waiting(project: &Project) -> serde_json::Value {
    project.run(&["plugin:list", "--json"]).success().json()[0]["waiting"].take()
}

#[test]
fn deleting_a_restriction_needs_approval_and_adding_one_does_not() {
    let secret = "[plugins.other]\nsource = 'builtin:fetch'\nsecrets.a = { from-file = 'token.txt', send-to = 'http://127.0.0.1:1', header = 'a' }";
    for restriction in [
        "read = ['../outside/keep']",
        "deny = ['keep']",
        "only = ['read_file']",
        "tools.write_file.ask = true",
        "tools.write_file.ask = 'changes'",
        "tools.write_file.write = ['../outside/free']",
        "tools.write_file.limits.disk = '1B'",
        "limits.disk = '1B'",
        secret,
    ] {
        let (loose, strict) = (
            "write = ['.', '../outside']",
            format!("write = ['.', '../outside']\n{restriction}"),
        );
        let project = project(&strict);
        approve(&project);
        project.configure("probe", loose);
        project
            .guest_write("../outside/keep/a.txt")
            .denied("untrusted");
        approve(&project);
        project.guest_write("../outside/keep/a.txt").ok();

        project.configure("probe", &strict);
        assert_eq!(waiting(&project), json!([]), "{restriction}");
    }
}

#[test]
fn an_approved_host_waits_when_the_plugin_gains_more_to_send_it() {
    let server = Server::start();
    let rule = format!("http = ['{}']", server.url(""));
    let approved = format!("{rule}\nread = ['.']\ndeny = ['private']");
    for (wider, key) in [
        (format!("{rule}\nread = ['.']"), "`deny`"),
        (format!("{approved}\nwrite = ['.']"), "`read` or `write`"),
        (format!("{approved}\nstate = true"), "`state`"),
        (format!("{approved}\nwrites = 'direct'"), "`writes`"),
    ] {
        let project = project(&approved);
        approve(&project);
        project.configure(
            "probe",
            &format!("{approved}\nenv = {{ UNITS = 'metric' }}"),
        );
        project.guest_fetch(&server.url("/")).ok();

        project.configure("probe", &wider);
        project.guest_fetch(&server.url("/")).denied("untrusted");
        assert_contains(
            &project.run(&["policy:trust", "--yes"]).success().stderr,
            &[key, "to allow more"],
        );
        project.guest_fetch(&server.url("/")).ok();
    }
}

#[test]
fn requests_wait_when_their_proxy_is_deleted() {
    let (server, proxy) = (Server::start(), Server::start());
    let rule = format!("http = ['{}']", server.url(""));
    let project = project(&format!("{rule}\n[network]\nproxy = '{}'", proxy.url("")));
    approve(&project);
    project.configure("probe", &rule);
    project.guest_fetch(&server.url("/")).denied("untrusted");
    assert_eq!(server.connections(), 0);
    approve(&project);
    project.guest_fetch(&server.url("/")).ok();
}

#[test]
fn two_grants_that_were_approved_apart_are_not_approved_together() {
    let server = Server::start();
    let rule = format!("http = ['{}']", server.url(""));
    let project = project(&rule);
    approve(&project);
    project.configure("probe", "");
    project
        .run(&["policy:grant", "probe", "--allow-read", "../outside"])
        .success();
    project.configure("probe", &format!("{rule}\nread = ['../outside']"));
    project.guest_read("../outside/free/a.txt").ok();
    project.guest_fetch(&server.url("/")).denied("untrusted");
}

#[test]
fn a_command_keeps_what_was_in_force_and_revives_nothing() {
    let project = project("read = ['../outside']\ntools.read_file.read = ['../outside/free']");
    approve(&project);
    project
        .run(&["policy:grant", "probe", "--allow-write", "private"])
        .success();
    project.guest_read("../outside/free/a.txt").ok();

    project.configure("probe", "read = ['../outside']");
    project
        .run(&["policy:grant", "probe", "--allow-write", "private"])
        .success();
    project
        .guest_read("../outside/keep/a.txt")
        .denied("untrusted");
}

#[test]
fn the_question_says_when_it_is_for_any_later_bytes() {
    let question = |table| {
        project(table)
            .run(&["policy:trust", "--yes"])
            .success()
            .stderr
    };
    assert_contains(
        &question("read = ['../outside']\npin = false"),
        &["any later bytes"],
    );
    assert!(!question("read = ['../outside']").contains("later bytes"));
}

#[test]
fn a_version_1_approval_holds_and_is_not_stretched_afterwards() {
    let project = project("write = ['../outside']\ndeny = ['*.db']\nread = ['../outside/keep']");
    approve(&project);
    let stored = project.files_under("../toolcell-home/data/approvals");
    let file = stored.iter().find(|path| path.ends_with(".json")).unwrap();
    let digest = &project.run(&["plugin:list", "--json"]).success().json()[0]["digest"];
    let store = |deny: &[&str]| {
        let path = |path| json!({"path": project.beside(path), "deny": deny});
        let plugin = json!({"subject": digest, "grants": [{"read": path("outside/keep")}, {"write": path("outside")}]});
        let approvals =
            json!({"version": 1, "project": project.root, "plugins": {"probe": plugin}});
        std::fs::write(file, approvals.to_string()).unwrap();
    };
    store(&["*.db", "*.key"]);
    project
        .guest_write("../outside/free/a.txt")
        .denied("untrusted");

    store(&["*.db"]);
    project.guest_write("../outside/free/a.txt").ok();
    project.configure("probe", "write = ['../outside']\ndeny = ['*.db']");
    project
        .guest_write("../outside/keep/a.txt")
        .denied("untrusted");
}

#[test]
fn deleting_a_denied_link_does_not_open_its_approved_target() {
    let project = project("read = ['../outside']\ndeny = ['shortcut']");
    project.link("shortcut", "../outside/keep");
    approve(&project);
    project
        .guest_read("../outside/keep/a.txt")
        .denied("deny-rule");
    project.guest_read("../outside/free/a.txt").ok();
    std::fs::remove_file(project.path("shortcut")).unwrap();
    project
        .guest_read("../outside/keep/a.txt")
        .denied("untrusted");
}

#[test]
fn a_yes_is_not_stretched_to_a_state_server_that_was_not_shown() {
    let server = "[server]\nstate-url = 'redis://127.0.0.1:1'";
    let project = project(&format!("read = ['../outside']\n{server}"));
    approve(&project);
    assert_eq!(waiting(&project), json!([]));
    project.configure(
        "probe",
        &format!("read = ['../outside']\ntools.ping.ask = true\n{server}"),
    );
    assert_eq!(
        waiting(&project),
        json!(["keep state and approvals at redis://127.0.0.1:1"])
    );
}

#[test]
fn a_ceilings_limits_are_no_part_of_what_is_approved() {
    let project = project("read = ['../outside']");
    project.write("../ceiling.toml", "read = ['.']\nlimits.timeout = '20s'");
    let ceiling = ["--ceiling", "../ceiling.toml"];
    project
        .run(&[&["policy:trust", "--yes"], &ceiling[..]].concat())
        .success();
    project
        .run(
            &[
                &["policy:grant", "probe", "--allow-read", "private"],
                &ceiling[..],
            ]
            .concat(),
        )
        .success();
    project.guest_read("../outside/free/a.txt").ok();
}
