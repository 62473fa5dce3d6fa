//! A new server is ready once it has all its tools.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::{answering, remote_table, replace, site_that_opens, with_guest};
use crate::support::{HttpServer, Project, wait_until};

fn serve(project: &Project) -> HttpServer {
    HttpServer::serve_with(project, &["--no-auth"])
}

fn status(server: &HttpServer, path: &str) -> u16 {
    server.send(&format!("GET {path}"), "", "").0
}

#[test]
fn a_server_is_not_ready_until_each_plugin_has_loaded_once() {
    let (site, is_open) = site_that_opens(false);
    let project = Project::with("probe", &remote_table(&site)).trusted();
    let server = serve(&project);
    assert_eq!(
        ["/healthz", "/readyz"].map(|path| status(&server, path)),
        [200, 503]
    );
    assert!(
        server
            .send("GET /readyz", "", "")
            .1
            .ends_with("a plugin has not loaded\n")
    );
    assert_ne!(server.client("").call("ping", json!({}))["isError"], true);
    is_open.store(true, SeqCst);
    wait_until("it is ready", || status(&server, "/readyz") == 200);
}

#[test]
fn a_plugin_that_fails_or_loads_later_leaves_a_server_ready() {
    let (site, is_open) = site_that_opens(true);
    let project = Project::with("probe", "").trusted();
    let server = serve(&project);
    let added = remote_table(&site) + "[plugins.gone]\nsource = 'gone.wasm'";
    replace(
        &project,
        "toolcell.toml",
        project.read("toolcell.toml") + &added,
    );
    assert_eq!(status(&server, "/readyz"), 200);
    server.await_logged("gone.wasm");
    wait_until("the download has begun", || site.connections() == 1);
    assert_eq!(status(&server, "/readyz"), 200);
    assert_eq!(site.closed_connections(), 0);
    is_open.store(true, SeqCst);
}

#[test]
fn ready_means_compiled() {
    let project = with_guest(&answering(1, 0), "");
    project.run(&["plugin:sync"]).success();
    let code = "../toolcell-home/cache/v1/code";
    assert_eq!(status(&serve(&project), "/readyz"), 200);

    // As on another kind of CPU, for which the cache has no entry.
    fs::remove_dir_all(project.path(code)).unwrap();
    let server = serve(&project);
    assert_eq!(status(&server, "/readyz"), 503);
    wait_until("it is ready", || status(&server, "/readyz") == 200);
    assert!(
        project
            .files_under(code)
            .iter()
            .any(|path| path.ends_with(".seal"))
    );
}
