//! Sources against Docker's registry, oras and cosign.

mod signatures;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};
use toolcell_store::Digest;

use super::{assert_runs, bytes_of, clone_of, refusal, set_source, stored, using};
use crate::support::{Project, Registry, assert_contains, fixture, test_tool};

/// Returns the manifest's digest.
#[track_caller]
fn push(project: &Project, name: &str, reference: &str) -> String {
    let pushed = project
        .run(&["plugin:push", &fixture(name), reference, "--json"])
        .success()
        .json();
    assert_eq!(pushed["digest"], Digest::of(bytes_of(name)).to_string());
    pushed["manifest"].as_str().unwrap().to_owned()
}

#[track_caller]
fn oras(project: &Project, arguments: &[&str]) -> String {
    let mut command = project.program(&test_tool("conda/bin/oras"));
    project
        .finish(command.args(arguments).arg("--plain-http"))
        .success()
        .stdout
}

#[test]
fn a_pushed_plugin_is_pinned_on_first_use_and_then_works_offline() {
    let registry = Registry::start();
    let reference = registry.reference("acme/tool:1");
    let project = using(&reference, "");
    let manifest = push(&project, "contract", &reference);
    let by_digest = registry.reference(&format!("acme/tool@{manifest}"));
    let again = project
        .run(&["plugin:push", &fixture("contract"), &reference])
        .success();
    assert_eq!(again.stdout.trim(), by_digest);

    assert_contains(
        &project.run_on_terminal(&["tool:list"], "").success().stdout,
        &["Downloading oci://"],
    );
    let digest = Digest::of(bytes_of("contract")).to_string();
    assert_contains(&project.read("toolcell.lock"), &[&manifest, &digest]);
    Project::new()
        .call_with("offline", json!({"add": 0}), &["--plugin", &by_digest])
        .ok();
    assert_eq!(
        project
            .run(&["plugin:inspect", &reference, "--json"])
            .success()
            .json()["digest"],
        digest
    );

    registry.stop();
    assert_runs(&project);
    assert_contains(
        &refusal(&clone_of(&project, &[])),
        &[&reference, "cannot reach the server"],
    );
}

#[test]
fn a_password_comes_from_docker() {
    let registry = Registry::with_password();
    let reference = registry.reference("tool:1");
    let log_in = format!("docker login {}", registry.address);
    let publisher = Project::new();
    assert_contains(
        &publisher
            .run(&["plugin:push", &fixture("contract"), &reference])
            .refused(),
        &[&log_in],
    );
    registry.log_in(&publisher);
    push(&publisher, "contract", &reference);

    let project = using(&reference, "");
    assert_contains(
        &refusal(&project),
        &["the registry wants credentials", &log_in],
    );
    let directory = project.beside("outside");
    let project = project.with_env("DOCKER_CONFIG", &directory);
    project.write("../outside/config.json", registry.docker_config("mistyped"));
    let message = refusal(&project);
    assert_contains(&message, &["refused Docker's credentials", &log_in]);
    assert!(!message.contains("mistyped"));
    project.write(
        "../outside/config.json",
        registry.docker_config(Registry::PASSWORD),
    );
    assert_runs(&project);

    let clone = clone_of(&project, &[]);
    clone.write("../home/.docker/config.json", r#"{"credsStore": "mine"}"#);
    assert_contains(&refusal(&clone), &["credential helper", "not on PATH"]);
    let (helper, path) = ("../outside/docker-credential-mine", clone.beside("outside"));
    let clone = clone.with_env("PATH", &path);
    let answer = json!({"Username": Registry::USER, "Secret": Registry::PASSWORD});
    clone.write(
        helper,
        format!("#!/bin/sh\nread -r host\necho '{answer}'\nexit 1"),
    );
    fs::set_permissions(clone.path(helper), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(!refusal(&clone).contains(Registry::PASSWORD));
    clone.write(helper, format!("#!/bin/sh\nread -r host\necho '{answer}'"));
    assert_runs(&clone);
}

#[test]
fn neither_a_moved_tag_nor_an_altered_copy_changes_what_runs() {
    let registry = Registry::start();
    let reference = registry.reference("tool:1");
    let project = using(&reference, "");
    push(&project, "contract", &reference);
    assert_runs(&project);
    push(&project, "echo", &reference);
    assert_runs(&clone_of(&project, &[]));

    let copy = &stored(&project)[0];
    fs::write(copy, bytes_of("echo")).unwrap();
    assert_runs(&project);
    assert!(fs::read(copy).unwrap() == bytes_of("contract"));
    registry.stop();
    fs::write(copy, bytes_of("echo")).unwrap();
    assert_contains(&refusal(&project), &["cannot reach the server"]);
}

#[test]
fn what_was_altered_in_the_registry_is_refused() {
    let registry = Registry::start();
    let reference = registry.reference("tool:1");
    let project = using(&reference, "");
    let manifest = push(&project, "contract", &reference);
    assert_runs(&project);

    let (clone, digest) = (
        clone_of(&project, &[]),
        Digest::of(bytes_of("contract")).to_string(),
    );
    registry.alter(&digest, |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert_contains(
        &refusal(&clone),
        &[&format!("in place of {digest}"), "damaged or altered"],
    );
    registry.alter(&manifest, |bytes| bytes.push(b' '));
    assert_contains(&refusal(&clone), &[&format!("in place of {manifest}")]);
    assert!(stored(&clone).is_empty());
}

#[test]
fn oras_and_toolcell_read_each_others_artifacts() {
    let registry = Registry::start();
    let at = |name: &str| format!("{}/{name}", registry.address);
    let project = using(&registry.reference("tool:1"), "");
    project.install("contract", "tool.wasm");
    assert_contains(&refusal(&project), &["has no `1` of tool (404)"]);
    oras(&project, &["push", &at("tool:1"), "tool.wasm"]);
    assert_contains(&refusal(&project), &["not a Wasm artifact", "plugin:push"]);
    oras(
        &project,
        &["push", &at("tool:1"), "tool.wasm:application/wasm"],
    );
    assert_runs(&project);
    for digest in [Digest::of(bytes_of("contract")), Digest::of("absent")] {
        let by_digest = using(&registry.reference(&format!("tool@{digest}")), "");
        assert_contains(&refusal(&by_digest), &["takes the manifest's digest"]);
    }

    push(&project, "echo", &registry.reference("echo:1"));
    oras(&project, &["pull", &at("echo:1")]);
    assert!(fs::read(project.path("echo.wasm")).unwrap() == bytes_of("echo"));
    let manifest: Value =
        serde_json::from_str(&oras(&project, &["manifest", "fetch", &at("echo:1")])).unwrap();
    assert_eq!(
        manifest["config"]["mediaType"],
        "application/vnd.wasm.config.v0+json"
    );
    let config: Value = serde_json::from_str(&oras(
        &project,
        &["manifest", "fetch-config", &at("echo:1")],
    ))
    .unwrap();
    assert_eq!(
        config["layerDigests"],
        json!([manifest["layers"][0]["digest"]])
    );
    assert!(config["component"]["exports"][0].is_string(), "{config}");
}

#[test]
fn wit_is_pushed_as_a_binary_package() {
    let (registry, project) = (Registry::start(), Project::new());
    let reference = registry.reference("types:1.0.0");
    let push = |file| project.run(&["plugin:push", file, &reference]);
    project.write(
        "wit/types.wit",
        "package acme:types@1.0.0;\ninterface money { record price { cents: u64 } }",
    );
    let source = push("wit").success().stdout;
    assert_eq!(push("wit/types.wit").success().stdout, source);
    oras(&project, &["pull", &reference["oci://".len()..]]);
    assert_eq!(push("types.wasm").success().stdout, source);
    let package = wit_component::decode(&fs::read(project.path("types.wasm")).unwrap()).unwrap();
    assert_eq!(
        package.resolve().packages[package.package()]
            .name
            .to_string(),
        "acme:types@1.0.0"
    );

    project.write(
        "bad.wit",
        "package acme:bad;\ninterface x { type a = nothing; }",
    );
    assert_contains(&push("bad.wit").refused(), &["bad.wit:2", "nothing"]);
    project.write("notes.txt", "hello");
    assert_contains(
        &push("notes.txt").refused(),
        &["not a WebAssembly component"],
    );
    assert_contains(
        &project
            .run(&["plugin:push", "wit", source.trim()])
            .refused(),
        &["push to a tag"],
    );
    assert_contains(
        &project.run(&["plugin:push", "wit", "out"]).refused(),
        &["oci://HOST/NAME:TAG"],
    );
}

#[test]
fn state_follows_a_repository_and_not_a_tag() {
    let (registry, project) = (Registry::start(), Project::new().trusted());
    let total = |name: &str| {
        set_source(&project, &registry.reference(name), "state = true");
        project.write("toolcell.lock", "version = 1");
        project.call("keep", json!({"add": 1})).ok()["total"].clone()
    };
    let manifests = ["tool:1", "tool:2", "other:1"]
        .map(|name| push(&project, "contract", &registry.reference(name)));
    assert_eq!(
        [
            "tool:1",
            "tool:2",
            &format!("tool@{}", manifests[0]),
            "other:1"
        ]
        .map(total),
        [1, 2, 3, 1]
    );
}

#[test]
fn first_uses_side_by_side_all_succeed() {
    let registry = Registry::start();
    let reference = registry.reference("tool:1");
    let project = using(&reference, "");
    push(&project, "contract", &reference);
    let children = [(); 4].map(|()| {
        project
            .command(&["tool:list"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    });
    assert_eq!(
        children.map(|mut child| child.wait().unwrap().code()),
        [Some(0); 4]
    );
    assert_eq!(stored(&project).len(), 1);
    registry.stop();
    assert_runs(&project);
}
