//! `plugin:login`, against oidc-provider.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{RealServer, node};
use crate::support::{HttpServer, Project, assert_contains, text_of};

/// Runs `plugin:login`, opens its link as a person would, and gives what it printed.
fn sign_in(project: &Project, named: &str) -> String {
    let mut command = project.command(&["plugin:login", named]);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut printed = String::new();
    for line in BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
    {
        if line.starts_with("  http") {
            let page = node("browser.cjs").arg(line.trim()).output().unwrap();
            let page = String::from_utf8_lossy(&page.stdout);
            if !page.contains("close this page") {
                child.kill().unwrap();
                printed += &page;
            }
        }
        printed += &format!("{line}\n");
    }
    assert!(child.wait().unwrap().success(), "{printed}");
    printed
}

fn saved_file(project: &Project) -> String {
    let mut files = project
        .files_under("../toolcell-home/data/logins")
        .into_iter();
    files.find(|it| it.ends_with(".json")).unwrap()
}

fn edit_saved(project: &Project, edit: impl FnOnce(&mut Value)) {
    let file = saved_file(project);
    let mut saved = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    edit(&mut saved);
    fs::write(file, saved.to_string()).unwrap();
}

/// A project that has the server as `far`, and is signed in.
fn signed_in() -> (RealServer, Project) {
    let (server, project) = (
        RealServer::start(node("server.cjs").arg("oauth")),
        Project::new(),
    );
    let source = format!("mcp:{}", server.url);
    let add = || project.run(&["plugin:add", &source, "--name", "far", "--yes"]);
    assert_contains(
        &add().refused(),
        &[&format!("toolcell plugin:login {source}")],
    );
    let printed = sign_in(&project, &source);
    assert_contains(
        &printed,
        &[
            "Contacting http",
            "/reg\n",
            "code_challenge_method=S256",
            "resource=http",
        ],
    );
    add().success();
    let label = "[plugins.far.tools.whoami]\neffect = 'read'\n";
    project.write("toolcell.toml", project.read("toolcell.toml") + label);
    project.run(&["policy:trust", "--yes"]).success();
    (server, project)
}

#[test]
fn a_person_signs_in_and_out_and_no_tool_sees_the_token() {
    let (server, project) = signed_in();
    let echoed = project.call("whoami", json!({})).ok();
    assert!(
        echoed.as_str().unwrap().starts_with("ada 0 ********"),
        "{echoed}"
    );
    let file = saved_file(&project);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
    let everything = ["--plugin", "builtin:files", "--allow-read", ".."];
    project
        .call_with("read_file", json!({"path": file}), &everything)
        .denied("protected");

    // The tokens are for this project and this exact URL.
    let source = format!("mcp:{}", server.url);
    let other_url = project.run(&["tool:list", "--plugin", &format!("{source}?a")]);
    assert_contains(&other_url.refused(), &["plugin:login"]);
    project.write("../other/toolcell.toml", project.read("toolcell.toml"));
    let other_project = project.run(&["tool:list", "--project-root", "../other", "--trust"]);
    assert_contains(&other_project.refused(), &["plugin:login far"]);

    let mut client = project.serve(&[]);
    client.call("whoami", json!({}));
    project.run(&["plugin:logout", "far"]).success();
    assert_contains(
        &client.call_error("whoami", json!({})),
        &["denied", "toolcell plugin:login far"],
    );
    sign_in(&project, "far");
    client.call("whoami", json!({}));
    project.run(&["plugin:remove", "far"]).success();
    assert!(fs::metadata(file).is_err());
}

#[test]
fn a_token_is_renewed_once_however_many_calls_need_it() {
    let (_server, project) = signed_in();
    let refreshes = || project.call("whoami", json!({})).ok().as_str().unwrap()[4..5].to_owned();
    edit_saved(&project, |saved| saved["received"] = json!(0));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(refreshes(), "1"));
        }
    });
    edit_saved(&project, |saved| {
        saved["tokens"]["access_token"] = json!("revoked-before-its-time")
    });
    assert_eq!(refreshes(), "2");
    edit_saved(&project, |saved| {
        saved["received"] = json!(0);
        saved["tokens"]["refresh_token"] = json!("revoked");
    });
    let refused = project.call("whoami", json!({})).error("denied");
    assert_contains(&refused, &["has expired", "toolcell plugin:login far"]);
}

#[test]
fn a_teams_clients_use_the_sign_in_only_once_it_is_shared() {
    let (_server, project) = signed_in();
    let project = project.with_env("TOOLCELL_TOKEN", "token-of-the-tests");
    let served = HttpServer::serve(&project);
    let whoami = || {
        served
            .client("token-of-the-tests")
            .call("whoami", json!({}))
    };
    assert_contains(
        text_of(&whoami()),
        &["denied", "toolcell plugin:login far --share"],
    );
    let listed = || project.run(&["plugin:list", "--json"]).json()[0]["sign_in"].take();
    assert_eq!(listed(), "personal");
    project.run(&["plugin:login", "far", "--share"]).success();
    assert_eq!(listed(), "shared");
    assert!(text_of(&whoami()).starts_with("ada"));
}
