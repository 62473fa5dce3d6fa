//! `verify-key`, against signatures that cosign makes.

use std::fs;

use super::{oras, push};
use crate::sources::site::Site;
use crate::sources::{assert_runs, clone_of, refusal, set_source, stored, using};
use crate::support::{Project, Registry, Server, assert_contains, body, head, test_tool};

const KEY: &str = "verify-key = 'cosign.pub'";
const UNSIGNED: &str = "it is not signed";
const MISMATCH: &str = "no signature of it is by the key";

#[track_caller]
fn cosign(project: &Project, arguments: &[&str]) {
    // Whatever it sent beyond loopback would end here.
    let proxy = Server::start();
    let mut command = project.program(&test_tool("conda/bin/cosign"));
    command
        .env("COSIGN_PASSWORD", "")
        .env("HTTPS_PROXY", proxy.url(""))
        .env("HTTP_PROXY", proxy.url(""));
    project.finish(command.args(arguments)).success();
    assert_eq!(proxy.connections(), 0);
}

fn make_key(project: &Project, name: &str) {
    cosign(project, &["generate-key-pair", "--output-key-prefix", name]);
}

#[track_caller]
fn sign(project: &Project, command: &str, arguments: &[&str]) {
    let offline = [
        command,
        "--key=cosign.key",
        "--yes",
        "--use-signing-config=false",
        "--tlog-upload=false",
    ];
    cosign(project, &[&offline, arguments].concat());
}

/// `suffix` ends the tag under which cosign files a signature of that `format`.
fn only_the_keys_own_signature_passes(format: &str, suffix: &str) {
    let registry = Registry::start();
    let (reference, repository) = (
        registry.reference("tool:1"),
        format!("{}/tool", registry.address),
    );
    let project = using(&reference, KEY);
    make_key(&project, "cosign");
    make_key(&project, "other");
    let manifest = push(&project, "contract", &reference);
    assert_contains(&refusal(&project), &[UNSIGNED, "cosign.pub"]);
    assert!(stored(&project).is_empty() && !project.exists("toolcell.lock"));

    // Pinned and stored before there was a key.
    set_source(&project, &reference, "");
    assert_runs(&project);
    set_source(&project, &reference, KEY);
    assert_contains(&refusal(&project), &[UNSIGNED]);
    sign(
        &project,
        "sign",
        &[format, &format!("{repository}@{manifest}")],
    );
    assert_runs(&project);
    assert_runs(&clone_of(&project, &["cosign.pub"]));

    let unsigned = push(&project, "echo", &registry.reference("tool:2"));
    let tag = |manifest: &str| format!("{}{suffix}", manifest.replace(':', "-"));
    oras(
        &project,
        &[
            "tag",
            &format!("{repository}:{}", tag(&manifest)),
            &tag(&unsigned),
        ],
    );
    let copied = using(&registry.reference("tool:2"), KEY);
    copied.write("cosign.pub", project.read("cosign.pub"));
    assert_contains(&refusal(&copied), &[MISMATCH]);

    let key = project.read("cosign.pub");
    project.write("cosign.pub", project.read("other.pub"));
    assert_contains(&refusal(&project), &[MISMATCH]);
    registry.stop();
    assert_contains(&refusal(&project), &["cannot reach the server"]);
    project.write(
        "cosign.pub",
        format!("\u{feff}{}", key.replace('\n', "\r\n")),
    );
    assert_runs(&project);
}

#[test]
fn a_bundle_in_a_registry_is_checked() {
    only_the_keys_own_signature_passes("--new-bundle-format=true", "");
}

#[test]
fn an_older_signature_in_a_registry_is_checked() {
    only_the_keys_own_signature_passes("--new-bundle-format=false", ".sig");
}

#[test]
fn a_signature_is_found_through_the_referrers_api_and_an_attestation_is_none() {
    let (registry, publisher) = (Registry::start(), Project::new());
    make_key(&publisher, "cosign");
    let manifest = push(&publisher, "contract", &registry.reference("tool:1"));
    let artifact = format!("{}/tool@{manifest}", registry.address);
    // Docker's registry lacks that API, so this stands in front of it and hides the fallback tag.
    let behind = registry.address.clone();
    let front = Server::answering(move |request, stream| {
        let path = request.path();
        if path.contains("/sha256-") {
            return head(stream, "404 Not Found", 0);
        }
        let path = path.replace("referrers/sha256:", "manifests/sha256-");
        head(
            stream,
            &format!("307 Moved\r\nlocation: http://{behind}{path}"),
            0,
        )
    });
    let project = using(&format!("oci://{}/tool:1", front.address()), KEY);
    project.write("cosign.pub", publisher.read("cosign.pub"));
    publisher.write("report.json", "{}");
    sign(
        &publisher,
        "attest",
        &["--predicate=report.json", &artifact],
    );
    assert_contains(&refusal(&project), &[MISMATCH]);
    sign(&publisher, "sign", &[&artifact]);
    assert_runs(&project);
}

#[test]
fn a_signature_is_found_on_a_later_page_of_referrers() {
    let (registry, publisher) = (Registry::start(), Project::new());
    make_key(&publisher, "cosign");
    let manifest = push(&publisher, "contract", &registry.reference("tool:1"));
    sign(
        &publisher,
        "sign",
        &[&format!("{}/tool@{manifest}", registry.address)],
    );
    let behind = registry.address.clone();
    let front = Server::answering(move |request, stream| {
        let path = request.path();
        if path.contains("/sha256-") {
            return head(stream, "404 Not Found", 0);
        }
        if path.contains("/referrers/") && !path.ends_with("?page=2") {
            let links = format!("<{path}?page=0>; rel=\"prev\", <{path}?page=2>; rel=\"next\"");
            return head(stream, &format!("200 OK\r\nlink: {links}"), 2)
                .and_then(|()| stream.write_all(b"{}"));
        }
        let path = path.replace("referrers/sha256:", "manifests/sha256-");
        head(
            stream,
            &format!("307 Moved\r\nlocation: http://{behind}{path}"),
            0,
        )
    });
    let project = using(&format!("oci://{}/tool:1", front.address()), KEY);
    project.write("cosign.pub", publisher.read("cosign.pub"));
    assert_runs(&project);
}

#[test]
fn an_index_passes_if_it_or_the_components_manifest_is_signed() {
    for signed in ["index", "1"] {
        let registry = Registry::start();
        let (project, repository) = (
            using(&registry.reference("tool:index"), KEY),
            format!("{}/tool", registry.address),
        );
        make_key(&project, "cosign");
        push(&project, "contract", &registry.reference("tool:1"));
        let entry = oras(
            &project,
            &[
                "manifest",
                "fetch",
                "--descriptor",
                &format!("{repository}:1"),
            ],
        );
        let kind = "application/vnd.oci.image.index.v1+json";
        project.write(
            "index.json",
            format!(r#"{{"schemaVersion": 2, "mediaType": "{kind}", "manifests": [{entry}]}}"#),
        );
        oras(
            &project,
            &[
                "manifest",
                "push",
                &format!("{repository}:index"),
                "index.json",
            ],
        );
        assert_contains(&refusal(&project), &[UNSIGNED]);
        sign(&project, "sign", &[&format!("{repository}:{signed}")]);
        assert_runs(&project);
    }
}

#[test]
fn a_file_or_url_has_its_signature_beside_it() {
    let publisher = Project::new();
    make_key(&publisher, "cosign");
    make_key(&publisher, "other");
    for name in ["new.wasm", "old.wasm", "unsigned.wasm"] {
        publisher.install("contract", name);
    }
    sign(
        &publisher,
        "sign-blob",
        &["--bundle=new.wasm.sigstore.json", "new.wasm"],
    );
    sign(
        &publisher,
        "sign-blob",
        &[
            "--new-bundle-format=false",
            "--output-signature=old.wasm.sig",
            "old.wasm",
        ],
    );
    publisher.install("echo", "swapped.wasm");
    publisher.write(
        "swapped.wasm.sigstore.json",
        publisher.read("new.wasm.sigstore.json"),
    );
    let root = publisher.root.clone();
    let site =
        Site::start(
            move |request, stream| match fs::read(format!("{root}{}", request.path())) {
                Ok(bytes) => body(stream, bytes),
                Err(_) => head(stream, "404 Not Found", 0),
            },
        );
    for (file, key, cause) in [
        ("new.wasm", "cosign.pub", None),
        ("old.wasm", "cosign.pub", None),
        ("new.wasm", "other.pub", Some(MISMATCH)),
        ("swapped.wasm", "cosign.pub", Some(MISMATCH)),
        ("unsigned.wasm", "cosign.pub", Some(UNSIGNED)),
    ] {
        for project in [
            using(&publisher.path(file), KEY),
            site.project(&format!("/{file}"), KEY),
        ] {
            project.write("cosign.pub", publisher.read(key));
            match cause {
                None => assert_runs(&project),
                Some(cause) => assert_contains(&refusal(&project), &[cause]),
            }
        }
    }
}

#[test]
fn a_key_that_cannot_be_used_is_an_error_and_no_tool_can_replace_one() {
    let project = Project::with("probe", &format!("{KEY}\nwrite = ['.']"));
    assert_contains(
        &refusal(&project),
        &["`verify-key`", "cannot read", "cosign.pub"],
    );
    make_key(&project, "cosign");
    sign(
        &project,
        "sign-blob",
        &["--bundle=probe.wasm.sigstore.json", "probe.wasm"],
    );
    project.guest_write("other.pub").ok();
    project.guest_write("cosign.pub").denied("protected");

    project.write("cosign.pub", project.read("cosign.key"));
    assert_contains(&refusal(&project), &["not one public key"]);
    project.write(
        "cosign.pub",
        "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n",
    );
    assert_contains(&refusal(&project), &["not an ECDSA P-256 key"]);
    assert_contains(
        &refusal(&using("builtin:files", KEY)),
        &["has no signature; remove the key"],
    );
    assert_contains(
        &refusal(&using("tool.wasm", "verify-key = ''")),
        &["name the file"],
    );
}

#[test]
fn a_ceiling_says_whose_signatures_count() {
    let project = Project::with("probe", KEY).with_env("TOOLCELL_CEILING", "../ceiling.toml");
    make_key(&project, "cosign");
    make_key(&project, "other");
    sign(
        &project,
        "sign-blob",
        &["--bundle=probe.wasm.sigstore.json", "probe.wasm"],
    );
    project.write("../ceiling.toml", "verify-keys = ['ours.pub']");
    project.write("../ours.pub", project.read("other.pub"));
    assert_contains(&refusal(&project), &["the ceiling", "`verify-keys`"]);
    project.write("../ours.pub", project.read("cosign.pub"));
    project.run(&["tool:call", "ping"]).success();
}
