//! Downloads from web servers, and from registries that behave as Docker's own does not.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use serde_json::json;
use toolcell_store::Digest;

use super::site::Site;
use super::{assert_runs, bytes_of, refusal, stored, using};
use crate::support::{PATIENCE, Server, assert_contains, body, head};

#[test]
fn a_url_is_fetched_once_and_held_to_its_pin() {
    let (versions, requests) = (
        ["contract", "echo"].map(bytes_of),
        Arc::new(AtomicUsize::new(0)),
    );
    let count = requests.clone();
    let site = Site::start(move |request, stream| match request.path() {
        "/latest" => head(stream, "302 Found\r\nlocation: /tool.wasm", 0),
        _ => body(stream, &versions[count.fetch_add(1, SeqCst).min(1)]),
    });
    assert_contains(
        &refusal(&using(&site.server.url("/latest"), "")),
        &["certificate"],
    );
    let project = site.project("/latest", "");
    assert_runs(&project);
    assert_runs(&project);
    assert_eq!(requests.load(SeqCst), 1);

    let clone = site.project("/latest", "");
    clone.write("toolcell.lock", project.read("toolcell.lock"));
    assert_contains(&refusal(&clone), &["toolcell.lock pins", "plugin:update"]);
}

#[test]
fn a_bad_answer_is_named_and_nothing_is_stored() {
    let plain = Server::start();
    let downgrade = format!("302 Found\r\nlocation: {}", plain.url("/tool.wasm"));
    let site = Site::start(move |request, stream| match request.path() {
        "/page" => body(stream, "\n<!DOCTYPE html><p>Sign in"),
        "/text" => body(stream, "hello"),
        "/huge" => head(stream, "200 OK", (256 << 20) + 1),
        "/down" => head(stream, &downgrade, 0),
        "/loop" => head(stream, "302 Found\r\nlocation: /loop", 0),
        "/private" => head(stream, "401 Unauthorized", 0),
        _ => head(stream, "404 Not Found", 0),
    });
    for (path, cause) in [
        ("/page", "an HTML page"),
        ("/text", "not a WebAssembly component"),
        ("/huge", "limit of 256 MiB"),
        ("/down", "redirects to plain HTTP"),
        ("/loop", "in a loop"),
        ("/private", "download the file"),
        ("/gone?key=hunter2", "404 Not Found; check the URL"),
    ] {
        let project = site.project(path, "");
        let message = refusal(&project);
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{path}: {message}"
        );
        assert!(stored(&project).is_empty() && !project.exists("toolcell.lock"));
    }
    assert_eq!(plain.connections(), 0);
}

#[test]
fn an_interrupted_download_leaves_nothing_behind() {
    let (bytes, requests, (halfway, is_halfway)) =
        (bytes_of("contract"), AtomicUsize::new(0), mpsc::channel());
    let site = Site::start(move |_, stream| {
        let turn = requests.fetch_add(1, SeqCst);
        head(stream, "200 OK", bytes.len())?;
        stream.write_all(if turn < 2 {
            &bytes[..bytes.len() / 2]
        } else {
            &bytes
        })?;
        if turn == 1 {
            stream.flush()?;
            halfway.send(()).unwrap();
            io::copy(stream, &mut io::sink())?;
        }
        Ok(())
    });
    let project = site.project("/tool.wasm", "");
    assert_contains(&refusal(&project), &["the download broke off"]);
    let mut child = project.command(&["tool:list"]).spawn().unwrap();
    is_halfway.recv_timeout(PATIENCE).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(stored(&project).is_empty() && !project.exists("toolcell.lock"));
    assert_runs(&project);
}

#[test]
fn a_registrys_token_is_fetched_and_goes_to_no_other_server() {
    let bytes = bytes_of("contract");
    let layer =
        json!({"mediaType": "application/wasm", "digest": Digest::of(&bytes), "size": bytes.len()});
    let manifest = json!({"schemaVersion": 2, "config": layer, "layers": [layer]}).to_string();
    let token_service = Server::answering(move |request, stream| match request.path() {
        "/token?scope=repository%3Atool%3Apull&service=a%2Cb"
            if request.contains("Basic bWU6cHc=") =>
        {
            body(stream, r#"{"access_token": "ticket"}"#)
        }
        "/blob" if !request.contains("ticket") => body(stream, &bytes),
        _ => head(stream, "403 Forbidden", 0),
    });
    let elsewhere = token_service.address();
    let challenge = format!(
        "401 No\r\nwww-authenticate: Bearer service=\"a,b\", realm=\"http://{elsewhere}/token\""
    );
    let registry = Server::answering(move |request, stream| match request.path() {
        "/v2/page/manifests/1" => body(stream, "<html>"),
        "/v2/endless/manifests/1" => {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            stream.write_all(&vec![b' '; 5 << 20])
        }
        _ if !request.contains("Bearer ticket") => head(stream, &challenge, 0),
        "/v2/tool/manifests/1" => body(stream, &manifest),
        _ => head(
            stream,
            &format!("307 Moved\r\nlocation: http://{elsewhere}/blob"),
            0,
        ),
    });
    let address = registry.address();
    let project = using(&format!("oci://{address}/tool:1"), "");
    assert_contains(&refusal(&project), &["docker login"]);
    project.write(
        "../home/.docker/config.json",
        json!({"auths": {&address: {"auth": "bWU6cHc="}}}).to_string(),
    );
    assert_runs(&project);
    assert_contains(
        &refusal(&using(&format!("oci://{address}/page:1"), "")),
        &["an HTML page"],
    );
    assert_contains(
        &refusal(&using(&format!("oci://{address}/endless:1"), "")),
        &["limit of 4 MiB"],
    );
}
