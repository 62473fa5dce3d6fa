//! Servers that are busy for a moment, or that send what they were not asked for.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use toolcell_store::Digest;

use super::mock::Mock;
use super::{assert_runs, bytes_of, refusal, signed_site, using};
use crate::support::{Server, assert_contains, body, head};

const BUSY: &str = "503 Service Unavailable\r\nretry-after: 0";

#[test]
fn a_busy_server_is_asked_a_few_more_times() {
    let (bytes, asked) = (bytes_of("contract"), AtomicUsize::new(0));
    let site = Server::answering(move |_, stream| match asked.fetch_add(1, SeqCst) {
        0 => head(stream, BUSY, 0),
        1 => head(stream, "429 Too Many Requests", 0),
        _ => body(stream, &bytes),
    });
    assert_runs(&using(&site.url("/tool.wasm"), ""));

    for (status, requests) in [
        (BUSY, 4),
        ("503 Service Unavailable\r\nretry-after: 3600", 1),
    ] {
        let registry = Mock::start();
        registry.answer("/v2/", status, "");
        let message = refusal(&using(&registry.reference(), ""));
        assert_contains(&message, &["503 Service Unavailable", "try again later"]);
        assert_eq!(registry.requests().len(), requests);
    }
}

#[test]
fn a_busy_login_service_is_not_taken_for_a_refusal() {
    let (registry, service) = (Mock::registry(), Mock::start());
    registry.demand(
        "Bearer ticket",
        &format!("Bearer realm=\"{}\"", service.url("/token")),
    );
    let project = using(&registry.reference(), "");
    service.answer("/token", "429 Too Many Requests\r\nretry-after: 0", "");
    let message = refusal(&project);
    assert_contains(&message, &["login service answered 429"]);
    assert!(!message.contains("docker login"), "{message}");
    service.answer("/token", "401 Unauthorized", "");
    assert_contains(&refusal(&project), &["docker login"]);
}

#[test]
fn an_outage_of_referrers_is_not_taken_for_no_signature() {
    let registry = Mock::registry();
    let project = using(&registry.reference(), "verify-key = 'cosign.pub'");
    project.write("cosign.pub", signed_site().1);
    assert_contains(&refusal(&project), &["it is not signed"]);
    registry.answer("/v2/tool/referrers/", BUSY, "");
    assert_contains(
        &refusal(&project),
        &["cannot look for its signatures", "503"],
    );
}

#[test]
fn a_compressed_download_is_pinned_as_decoded() {
    let (site, bytes, mut packed) = (Mock::start(), bytes_of("contract"), Vec::new());
    let mut encoder = flate2::read::GzEncoder::new(&bytes[..], flate2::Compression::fast());
    encoder.read_to_end(&mut packed).unwrap();
    let project = using(&site.url("/tool.wasm"), "");
    site.answer("/", "200 OK\r\ncontent-encoding: br", &packed);
    assert_contains(&refusal(&project), &["encoded as br"]);
    site.answer(
        "/",
        "200 OK\r\ncontent-encoding: gzip",
        &packed[..packed.len() / 2],
    );
    assert_contains(&refusal(&project), &["does not decode"]);
    site.answer("/", "200 OK\r\ncontent-encoding: gzip", &packed);
    assert_runs(&project);
    assert_contains(
        &project.read("toolcell.lock"),
        &[&Digest::of(&bytes).to_string()],
    );
    assert_eq!(site.count("accept-encoding: identity"), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn only_tls_needs_the_systems_certificates() {
    let without_any = |source: &str| {
        let project = using(source, "");
        project.write("../outside/none.pem", "");
        let (file, directory) = (project.beside("outside/none.pem"), project.beside("home"));
        project
            .with_env("SSL_CERT_FILE", &file)
            .with_env("SSL_CERT_DIR", &directory)
    };
    let registry = Mock::registry();
    assert_runs(&without_any(&registry.reference()));
    let over_tls = without_any(&format!("https://{}/tool.wasm", registry.address));
    assert_contains(&refusal(&over_tls), &["cannot start TLS", "SSL_CERT_FILE"]);
}
