//! A credential goes only to the origin that it was given for, on every hop.

use serde_json::json;

use super::mock::{Mock, PASSWORD};
use super::{assert_runs, bytes_of, refusal, using};
use crate::support::{assert_contains, fixture};

const BASIC: &str = "Basic realm=\"tests\"";
const TOKEN: &str = r#"{"token": "ticket"}"#;

/// A registry that takes the token `ticket`, and names `service` as its login service.
fn behind(service: &Mock) -> Mock {
    let registry = Mock::registry();
    registry.demand(
        "Bearer ticket",
        &format!("Bearer realm=\"{}\"", service.url("/token")),
    );
    registry
}

#[test]
fn a_password_follows_redirects_only_within_its_registry() {
    for status in [301, 302, 303, 307, 308] {
        let (registry, other) = (Mock::registry(), Mock::start());
        registry.demand(PASSWORD, BASIC);
        registry.redirect("/v2/tool/blobs/", status, "/v2/moved");
        registry.redirect("/v2/moved", status, &other.url("/a"));
        other.redirect("/a", 302, "/b");
        other.redirect("/b", 302, &registry.url("/back"));
        registry.serve("/back", bytes_of("contract"));
        assert_runs(&registry.project(json!({"auth": PASSWORD})));

        let has_password = |path| {
            registry
                .requests()
                .iter()
                .find(|request| request.contains(path))
                .unwrap()
                .contains(PASSWORD)
        };
        assert_eq!(
            ["/v2/moved", "/back"].map(has_password),
            [true, false],
            "{status}"
        );
        assert_eq!(
            (other.count("GET"), other.count("authorization")),
            (2, 0),
            "{status}"
        );
    }
}

#[test]
fn another_servers_challenge_is_not_answered() {
    let (registry, other) = (Mock::registry(), Mock::start());
    registry.demand(PASSWORD, BASIC);
    registry.redirect("/v2/tool/blobs/", 307, &other.url("/v2/blob"));
    other.demand(
        "ticket",
        &format!("Bearer realm=\"{}\"", other.url("/token")),
    );
    let message = refusal(&registry.project(json!({"auth": PASSWORD})));
    assert_contains(&message, &[&other.url(""), "not given the credentials"]);
    assert_eq!(
        (other.requests().len(), other.count("authorization")),
        (1, 0)
    );
}

#[test]
fn a_login_service_cannot_pass_a_password_on() {
    let (service, other) = (Mock::start(), Mock::start());
    let registry = behind(&service);
    service.redirect("/token", 307, &other.url("/a"));
    other.redirect("/a", 302, "/b");
    other.answer("/b", "401 Unauthorized", "");
    let project = registry.project(json!({"auth": PASSWORD}));
    assert_contains(
        &refusal(&project),
        &["login service", &other.url(""), "not given the credentials"],
    );
    assert_eq!((other.count("GET"), other.count("authorization")), (2, 0));

    service.redirect("/token", 307, "/moved");
    service.serve("/moved", TOKEN);
    assert_runs(&project);
    let last = service.requests().pop().unwrap();
    assert!(
        last.line.starts_with("GET /moved") && last.contains(PASSWORD),
        "{last:?}"
    );
}

#[test]
fn a_login_service_cannot_pass_an_identity_token_on() {
    let (service, other) = (Mock::start(), Mock::start());
    let registry = behind(&service);
    let project = registry.project(json!({"identitytoken": "my-identity"}));
    for status in [307, 308, 302] {
        service.redirect("/token", status, &other.url("/token"));
        assert_contains(
            &refusal(&project),
            &["login service", &other.url(""), "not given the credentials"],
        );
    }
    // The 302 turns the POST into a GET with no body.
    assert_eq!((other.requests().len(), other.count("my-identity")), (1, 0));

    service.redirect("/token", 307, "/moved");
    service.serve("/moved", TOKEN);
    assert_runs(&project);
    let last = service.requests().pop().unwrap();
    assert!(
        last.line.starts_with("POST /moved") && last.body.contains("refresh_token=my-identity"),
        "{last:?}"
    );
}

#[test]
fn an_upload_goes_to_another_server_without_the_password() {
    let (registry, storage) = (Mock::start(), Mock::start());
    registry.demand(PASSWORD, BASIC);
    registry.answer("/v2/tool/manifests/1", "201 Created", "");
    registry.redirect("/v2/upload", 307, &storage.url("/a"));
    storage.redirect("/a", 307, "/b");
    storage.answer("/b", "201 Created", "");
    let project = registry.project(json!({"auth": PASSWORD}));
    for location in [registry.url("/v2/upload"), storage.url("/a")] {
        registry.answer(
            "/v2/tool/blobs/uploads/",
            &format!("202 Accepted\r\nlocation: {location}"),
            "",
        );
        project
            .run(&["plugin:push", &fixture("echo"), &registry.reference()])
            .success();
    }
    assert_eq!(
        (storage.count("PUT /b"), storage.count("layerDigests")),
        (4, 4)
    );
    assert_eq!(storage.count("authorization"), 0);
}

#[test]
fn a_token_in_a_urls_query_is_not_told_to_the_next_server() {
    let (site, other) = (Mock::start(), Mock::start());
    site.redirect(
        "/tool.wasm",
        302,
        &other.url("/tool.wasm?signature=hunter3"),
    );
    other.serve("/tool.wasm", bytes_of("contract"));
    let project = using(&site.url("/tool.wasm?key=hunter2"), "");
    assert_runs(&project);
    assert_eq!((site.count("hunter2"), other.count("hunter2")), (1, 0));
    let [record] = project
        .files_under("../toolcell-home/data/sources")
        .try_into()
        .unwrap();
    assert!(!std::fs::read_to_string(record).unwrap().contains("hunter"));
}
