//! A plugin runs only bytes that this machine has had from its source, by a way that the ceiling allows.

use std::fs;

use serde_json::json;
use toolcell_store::Digest;

use super::mock::Mock;
use super::{assert_runs, bytes_of, clone_of, refusal, stored, using};
use crate::support::{Project, Server, assert_contains};

/// Changes the source in the configuration and the lock file alike, and keeps the rest of the pin.
fn relabel(project: &Project, from: &str, to: &str) {
    for file in ["toolcell.toml", "toolcell.lock"] {
        project.write(file, project.read(file).replace(from, to));
    }
}

fn status(project: &Project) -> String {
    project.run(&["plugin:list", "--json"]).success().json()[0]["status"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_lock_file_cannot_say_where_bytes_came_from() {
    let server = Mock::registry();
    server.serve("/tool.wasm", bytes_of("contract"));
    server.serve("/tool.wasm?version=echo", bytes_of("echo"));
    server.serve("/echo.wasm", bytes_of("echo"));
    let (url, echo) = (
        server.url("/tool.wasm"),
        Digest::of(bytes_of("echo")).to_string(),
    );
    for (real, claimed) in [
        ("echo.wasm".to_owned(), url.clone()),
        ("echo.wasm".to_owned(), server.reference()),
        (server.url("/echo.wasm"), url.clone()),
        (server.url("/tool.wasm?version=echo"), url.clone()),
    ] {
        let project = using(&real, "");
        project.install("echo", "echo.wasm");
        project.call("echo", json!({"text": "hi"})).ok();
        relabel(&project, &real, &claimed);
        assert_eq!(status(&project), "not-fetched");
        // The second run has the source's true bytes in the store too.
        for _ in 0..2 {
            let message = project.run(&["tool:list", "--locked"]).refused();
            assert_contains(&message, &[&format!("toolcell.lock pins {echo}")]);
        }
    }
}

#[test]
fn a_lock_file_cannot_pair_a_manifest_with_another_component_or_repository() {
    let (registry, elsewhere) = (Mock::registry(), Mock::start());
    let [contract, echo] =
        ["contract", "echo"].map(|name| Digest::of(registry.publish(name)).to_string());
    let project = using(&format!("oci://{}/tool@{contract}", registry.address), "");
    assert_runs(&project);
    relabel(&project, &contract, &echo);
    assert_contains(&refusal(&project), &["toolcell.lock pins"]);
    relabel(&project, &echo, &contract);
    assert_runs(&project);
    relabel(&project, &registry.address, &elsewhere.address);
    assert_contains(
        &refusal(&project),
        &["not known to be from this source", "404"],
    );
}

#[test]
fn a_copy_of_unknown_origin_is_confirmed_once_and_then_works_offline() {
    let server = Mock::registry();
    for source in [server.url("/tool.wasm"), server.reference()] {
        server.serve("/tool.wasm", bytes_of("contract"));
        let project = using(&source, "");
        assert_runs(&project);
        // Release 0.1 kept the copy and no record of its source.
        fs::remove_dir_all(project.path("../toolcell-home/data/sources")).unwrap();
        let (lock, blobs) = (project.read("toolcell.lock"), server.count("/blobs/"));
        project.run(&["plugin:sync", "--locked"]).success();
        assert_eq!(
            (project.read("toolcell.lock"), server.count("/blobs/")),
            (lock, blobs)
        );

        let requests = server.requests().len();
        assert_runs(&project);
        assert_eq!(
            (status(&project).as_str(), server.requests().len()),
            ("pinned", requests)
        );
    }
}

#[test]
fn a_download_that_a_version_1_approval_covers_works_offline() {
    let (server, project) = (Mock::start(), Project::new());
    server.serve("/contract.wasm", bytes_of("contract"));
    project
        .run(&["plugin:add", &server.url("/contract.wasm"), "--yes"])
        .success();
    fs::remove_dir_all(project.path("../toolcell-home/data/sources")).unwrap();
    let file = project
        .files_under("../toolcell-home/data/approvals")
        .into_iter()
        .find(|path| path.ends_with(".json"));
    let approve = |bytes: &str| {
        let plugin = json!({"subject": Digest::of(bytes_of(bytes)).to_string(), "grants": []});
        let approvals =
            json!({"version": 1, "project": project.root, "plugins": {"contract": plugin}});
        fs::write(file.as_ref().unwrap(), approvals.to_string()).unwrap();
    };
    let requests = server.requests().len();
    approve("echo");
    assert_contains(&refusal(&project), &["nobody has approved fetching it"]);
    approve("contract");
    assert_runs(&project);
    assert_runs(&project);
    assert_eq!(server.requests().len(), requests);
}

#[test]
fn a_frozen_record_of_a_download_still_holds() {
    let frozen = format!("{}/tests/compat", env!("CARGO_MANIFEST_DIR"));
    // Any request would end at this proxy.
    let proxy = Server::start();
    let project = using("echo.wasm", "").with_env("HTTPS_PROXY", &proxy.url(""));
    project.write(
        "echo.wasm",
        fs::read(format!("{frozen}/echo-1.0.0.wasm")).unwrap(),
    );
    project.tools();
    relabel(&project, "echo.wasm", "https://tools.example/echo.wasm");
    assert_eq!(status(&project), "not-fetched");
    for record in fs::read_dir(format!("{frozen}/sources-v1"))
        .unwrap()
        .map(Result::unwrap)
    {
        let path = format!(
            "../toolcell-home/data/sources/v1/{}",
            record.file_name().display()
        );
        project.write(&path, fs::read(record.path()).unwrap());
    }
    assert_eq!(
        project
            .call_with("echo", json!({"text": "hi"}), &["--locked"])
            .ok(),
        "hi"
    );
    let project = under(project, &["https://tools.example"]);
    assert_contains(
        &refusal(&project),
        &["does not allow the source https://files.example/echo.wasm"],
    );
    assert_eq!(proxy.connections(), 0);
}

fn under(project: Project, sources: &[&str]) -> Project {
    project.write("../ceiling.toml", format!("sources = {}", json!(sources)));
    project.with_env("TOOLCELL_CEILING", "../ceiling.toml")
}

#[test]
fn a_redirect_cannot_leave_the_ceilings_sources() {
    let (site, other) = (Mock::start(), Mock::start());
    let (source, tools) = (site.url("/tools/latest"), site.url("/tools/"));
    site.redirect("/tools/latest", 302, "/tools/next");
    site.serve("/uploads/", bytes_of("contract"));
    other.serve("/", bytes_of("contract"));
    for target in [other.url("/tool.wasm"), site.url("/uploads/tool.wasm")] {
        site.redirect("/tools/next", 302, &format!("{target}?key=hunter2"));
        let project = under(using(&source, ""), &[&tools]);
        let message = refusal(&project);
        assert_contains(
            &message,
            &[
                "it redirects",
                &format!("does not allow the source {target};"),
            ],
        );
        assert!(stored(&project).is_empty() && !project.exists("toolcell.lock"));
        assert_eq!(
            other.count("GET /tool.wasm") + site.count("GET /uploads"),
            0
        );
    }

    // Neither a pin from elsewhere nor a copy from before the ceiling gets round it.
    let project = under(using(&source, ""), &[&tools, &site.url("/uploads/")]);
    assert_runs(&project);
    assert_contains(
        &refusal(&under(clone_of(&project, &[]), &[&tools])),
        &["it redirects"],
    );
    let project = under(project, &[&tools]);
    assert_contains(&refusal(&project), &["it redirects"]);
    site.serve("/tools/next", bytes_of("contract"));
    project.run(&["plugin:update", "--yes"]).success();
    assert_runs(&project);
}

#[test]
fn a_ceiling_holds_a_manifests_redirect_and_not_a_blobs() {
    let (registry, mirror) = (Mock::registry(), Mock::registry());
    let [ours, theirs] =
        [&registry, &mirror].map(|server| format!("oci://{}/tool", server.address));
    mirror.serve("/blob", bytes_of("contract"));
    registry.redirect("/v2/tool/blobs/", 307, &mirror.url("/blob"));
    assert_runs(&under(using(&registry.reference(), ""), &[&ours]));

    registry.redirect(
        "/v2/tool/manifests/1",
        307,
        &mirror.url("/v2/tool/manifests/1"),
    );
    let project = under(using(&registry.reference(), ""), &[&ours]);
    assert_contains(
        &refusal(&project),
        &[
            "it redirects",
            &format!("does not allow the source {theirs};"),
        ],
    );
    assert_eq!(mirror.count("/manifests/"), 0);
    assert_runs(&under(project, &[&ours, &theirs]));
}
