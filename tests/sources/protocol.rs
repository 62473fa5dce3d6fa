//! What the specifications let a registry do, and Docker's own does not.

use serde_json::{Value, json};
use toolcell_store::Digest;

use super::mock::{Mock, PASSWORD};
use super::{assert_runs, clone_of, refusal, set_source, using};
use crate::support::assert_contains;

const OWN_SCOPE: &str = "scope=repository%3Atool%3Apull";

#[test]
fn a_challenge_is_read_in_any_legal_form() {
    for (challenge, query) in [
        (r#"Bearer realm="REALM""#, OWN_SCOPE.to_owned()),
        (
            r#"Bearer realm="REALM",scope="repository:mirror/tool:pull""#,
            "scope=repository%3Amirror%2Ftool%3Apull".into(),
        ),
        (
            r#"Bearer realm="REALM",scope="a b,c""#,
            "scope=a&scope=b%2Cc".into(),
        ),
        (
            r#"Bearer realm="REALM",service=reg"#,
            format!("{OWN_SCOPE}&service=reg"),
        ),
        (
            r#"bearer Service = reg , Realm="REALM""#,
            format!("{OWN_SCOPE}&service=reg"),
        ),
        (
            r#"Bearer service="a\"b",realm="REALM""#,
            format!("{OWN_SCOPE}&service=a%22b"),
        ),
        (r#"Basic realm="x", Bearer realm="REALM""#, OWN_SCOPE.into()),
        (
            "Negotiate abc==\r\nwww-authenticate: Bearer realm=\"REALM\"",
            OWN_SCOPE.into(),
        ),
    ] {
        let registry = Mock::registry();
        let challenge = challenge.replace("REALM", &registry.url("/token"));
        registry.demand("Bearer ticket", &challenge);
        registry.serve("/token", r#"{"token": "ticket"}"#);
        assert_runs(&using(&registry.reference(), ""));
        assert_eq!(
            registry
                .requests()
                .iter()
                .filter(|request| request.line == format!("GET /token?{query}"))
                .count(),
            1,
            "{challenge}: {:?}",
            registry.requests()
        );
    }
}

#[test]
fn an_identity_token_asks_for_the_challenges_scope() {
    let registry = Mock::registry();
    registry.demand(
        "Bearer ticket",
        &format!(r#"Bearer realm="{}",scope="a b""#, registry.url("/token")),
    );
    registry.serve("/token", r#"{"access_token": "ticket"}"#);
    assert_runs(&registry.project(json!({"identitytoken": "mine"})));
    assert_eq!(registry.count("scope=a+b&"), 1);
}

#[test]
fn a_password_is_tried_after_a_token_only_if_the_registry_offers_that() {
    let registry = Mock::registry();
    let (project, bearer) = (
        registry.project(json!({"auth": PASSWORD})),
        format!("Bearer realm=\"{}\"", registry.url("/token")),
    );
    registry.demand(PASSWORD, "Bearer realm=\"unclosed");
    assert_contains(
        &refusal(&project),
        &["WWW-Authenticate header is malformed"],
    );
    registry.demand(PASSWORD, &bearer);
    assert_contains(&refusal(&project), &["refused Docker's credentials"]);
    registry.demand(PASSWORD, &format!("{bearer}, Basic realm=\"x\""));
    assert_runs(&project);
}

fn entry(manifest: &str, platform: Value) -> Value {
    json!({"digest": Digest::of(manifest), "size": manifest.len(), "platform": platform})
}

/// Makes `tool:1` an index of `entries`, and gives its text.
fn tag_index(registry: &Mock, entries: Vec<Value>) -> String {
    let index = registry.keep(&json!({"schemaVersion": 2, "manifests": entries}));
    registry.serve("/v2/tool/manifests/1", &index);
    index
}

#[test]
fn a_tag_may_name_an_index_that_holds_the_component() {
    let registry = Mock::start();
    let (wanted, other) = (registry.publish("contract"), registry.publish("echo"));
    let image = registry.keep(&json!({"schemaVersion": 2, "layers": []}));
    let nested =
        registry.keep(&json!({"schemaVersion": 2, "manifests": [entry(&wanted, Value::Null)]}));
    let wasm = |os: &str| json!({"architecture": "wasm", "os": os});
    for entries in [
        vec![
            entry(&other, json!({"architecture": "amd64", "os": "linux"})),
            entry(&wanted, wasm("wasi")),
        ],
        vec![
            entry(&other, wasm("wasip1")),
            entry(&wanted, wasm("wasip2")),
        ],
        vec![entry(&image, Value::Null), entry(&wanted, Value::Null)],
        vec![entry(&nested, Value::Null)],
    ] {
        let index = Digest::of(tag_index(&registry, entries));
        let project = using(&registry.reference(), "");
        assert_runs(&project);
        assert_contains(
            &project.read("toolcell.lock"),
            &[&format!("manifest = \"{index}\"")],
        );
        registry.serve("/v2/tool/manifests/1", &other);
        assert_runs(&clone_of(&project, &[]));
        assert_runs(&using(
            &format!("oci://{}/tool@{index}", registry.address),
            "",
        ));
    }
}

#[test]
fn an_index_has_to_lead_to_one_unaltered_component() {
    let registry = Mock::start();
    let (first, second) = (registry.publish("contract"), registry.publish("echo"));
    let refusal_of = |manifests: &[String]| {
        tag_index(
            &registry,
            manifests
                .iter()
                .map(|manifest| entry(manifest, Value::Null))
                .collect(),
        );
        refusal(&using(&registry.reference(), ""))
    };
    assert_contains(&refusal_of(&[]), &["not a Wasm artifact"]);
    assert_contains(
        &refusal_of(&[first.clone(), second.clone()]),
        &["several Wasm artifacts", "by its digest"],
    );
    assert_contains(
        &refusal_of(&Vec::from_iter((0..17).map(|n| n.to_string()))),
        &["limit of 16 manifests"],
    );
    registry.serve(
        &format!("/v2/tool/manifests/{}", Digest::of(&first)),
        second,
    );
    assert_contains(&refusal_of(&[first]), &["damaged or altered"]);
}

#[test]
fn referrers_that_were_not_all_read_are_not_called_unsigned() {
    let (registry, other) = (Mock::registry(), Mock::start());
    registry.demand(PASSWORD, "Basic realm=\"x\"");
    let project = registry.project(json!({"auth": PASSWORD}));
    set_source(&project, &registry.reference(), "verify-key = 'cosign.pub'");
    project.write(
        "cosign.pub",
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
            .unwrap()
            .public_key_pem(),
    );
    let many = Vec::from_iter((0..101).map(|n| entry(&n.to_string(), Value::Null)));
    other.serve("/last", "{}");
    other.answer("/down", "503 Service Unavailable", "");
    for (next, entries, cause) in [
        (other.url("/last"), vec![], "it is not signed"),
        (other.url("/down"), vec![], "503"),
        ("?again".into(), vec![], "limit of 100 pages"),
        ("?again".into(), many, "limit of 100 referrers"),
    ] {
        let status = format!("200 OK\r\nlink: <{next}>; rel=next");
        registry.answer(
            "/v2/tool/referrers/",
            &status,
            json!({"manifests": entries}).to_string(),
        );
        assert_contains(&refusal(&project), &[cause]);
    }
    // The page that is down is asked for four times.
    assert_eq!(
        (other.requests().len(), other.count("authorization")),
        (5, 0)
    );
}
