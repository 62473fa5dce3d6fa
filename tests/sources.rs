//! Plugins from registries and web servers.

mod credentials;
mod external;
mod login;
pub mod mock;
mod outages;
mod protocol;
mod provenance;
mod site;
mod web;

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::SigningKey;
use serde_json::json;

use self::mock::Mock;
use crate::support::{Project, fixture};

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// A site with the `contract` fixture at `/tool.wasm` and its signature beside it, and the public key.
pub fn signed_site() -> (Mock, String) {
    let (site, key) = (
        Mock::start(),
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    );
    let bytes = bytes_of("contract");
    site.serve("/tool.wasm", &bytes);
    site.serve("/tool.wasm.sig", STANDARD.encode(key.sign(&bytes).unwrap()));
    (site, key.public_key_pem())
}

fn set_source(project: &Project, source: &str, table: &str) {
    project.write(
        "toolcell.toml",
        format!("version = 1\n[plugins.remote]\nsource = '{source}'\n{table}\n"),
    );
}

fn using(source: &str, table: &str) -> Project {
    let project = Project::new().trusted();
    set_source(&project, source, table);
    project
}

/// Calls a tool that only the `contract` fixture has.
#[track_caller]
fn assert_runs(project: &Project) {
    assert_eq!(project.call("offline", json!({"add": 0})).ok()["total"], 0);
}

#[track_caller]
fn refusal(project: &Project) -> String {
    project.run(&["tool:list"]).refused()
}

fn stored(project: &Project) -> Vec<String> {
    let directory = "../toolcell-home/data/plugins";
    if project.exists(directory) {
        project.files_under(directory)
    } else {
        Vec::new()
    }
}

/// Another machine's checkout of `project`.
fn clone_of(project: &Project, files: &[&str]) -> Project {
    let clone = Project::new().trusted();
    for file in ["toolcell.toml", "toolcell.lock"].iter().chain(files) {
        clone.write(file, project.read(file));
    }
    clone
}

#[test]
fn a_bad_source_is_refused_before_any_request() {
    let server = crate::support::Server::start();
    let address = server.address();
    for (source, table, cause) in [
        (
            format!("oci://me:hunter2@{address}/tool:1"),
            "",
            "holds credentials",
        ),
        (
            format!("https://me:hunter2@{address}/tool.wasm"),
            "",
            "holds credentials",
        ),
        (
            format!("https://{address}/tool.wasm?key=hunter2"),
            "pin = false",
            "follows a local file",
        ),
        (
            format!("oci://{address}/tool:1"),
            "pin = false",
            "follows a local file",
        ),
        (
            format!("oci://{address}/tool@sha256:12"),
            "",
            "64 hexadecimal digits",
        ),
        (format!("oci://{address}/Tool:1"), "", "lower case"),
        (format!("oci://{address}"), "", "oci://HOST/NAME:TAG"),
        (
            format!("ftp://{address}/tool.wasm"),
            "",
            "only for loopback",
        ),
    ] {
        let message = refusal(&using(&source, table));
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{source}: {message}"
        );
    }
    for source in [
        format!("oci://me:hunter2@{address}/tool:1"),
        format!("https://me:hunter2@{address}/tool.wasm"),
    ] {
        for command in [
            &["plugin:inspect"][..],
            &["tool:list", "--plugin"],
            &["plugin:push", "tool.wasm"],
        ] {
            let message = Project::new()
                .run(&[command, &[&source]].concat())
                .refused();
            assert!(
                message.contains("holds credentials") && !message.contains("hunter2"),
                "{message}"
            );
        }
    }
    assert_eq!(server.connections(), 0);
}
