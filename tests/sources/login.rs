//! Docker's login is read as Docker reads it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::mock::{Mock, PASSWORD};
use super::{assert_runs, refusal, using};
use crate::support::{Project, assert_contains};

const CONFIG: &str = "../home/.docker/config.json";
/// `me:old`, as `auth` has it.
const OLD: &str = "bWU6b2xk";

/// A project with this `config.json`, and a helper `mine` that runs `script`.
fn with_helper(registry: &Mock, config: Value, script: &str) -> Project {
    let project = using(&registry.reference(), "");
    project.write(CONFIG, config.to_string());
    let helper = "../outside/docker-credential-mine";
    project.write(helper, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path(helper), Permissions::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        project.beside("outside"),
        std::env::var("PATH").unwrap()
    );
    project.with_env("PATH", &path)
}

fn private_registry() -> Mock {
    let registry = Mock::registry();
    registry.demand(PASSWORD, "Basic realm=\"tests\"");
    registry
}

#[test]
fn a_helper_wins_over_what_the_file_holds() {
    let registry = private_registry();
    let host = &registry.address;
    let script = format!(r#"[ "$(cat)" = {host} ] && echo '{{"Username": "me", "Secret": "pw"}}'"#);
    for config in [
        json!({"credsStore": "mine", "auths": {host: {"auth": OLD}}}),
        json!({"credsStore": "mine", "auths": {host: {"auth": ""}}}),
        json!({"credsStore": "absent", "credHelpers": {host: "mine"}}),
        json!({"credsStore": "absent", "credHelpers": {host: ""}, "auths": {host: {"auth": PASSWORD}}}),
        json!({"credsStore": "", "auths": {format!("https://{host}/v1/"): {"auth": PASSWORD}}}),
        json!({"auths": {host: {"auth": "", "username": "me", "password": "pw"}}}),
    ] {
        assert_runs(&with_helper(&registry, config, &script));
    }
    assert_eq!(registry.count(OLD), 0);
}

#[test]
fn an_empty_answer_of_the_store_is_no_credential() {
    let (registry, service) = (Mock::registry(), Mock::start());
    registry.demand(
        "Bearer ticket",
        &format!("Bearer realm=\"{}\"", service.url("/token")),
    );
    service.serve("/token", r#"{"token": "ticket"}"#);
    let config = json!({"credsStore": "mine", "auths": {&registry.address: {"auth": OLD}}});
    let script = r#"echo '{"Username": "", "Secret": ""}'"#;
    assert_runs(&with_helper(&registry, config, script));
    assert_eq!(
        (service.count("GET"), service.count("authorization")),
        (1, 0)
    );
}

#[test]
fn neither_a_helper_nor_the_file_is_read_without_end() {
    let registry = private_registry();
    let project = with_helper(&registry, json!({"credsStore": "mine"}), "exec yes");
    assert_contains(&refusal(&project), &["credential helper gave none"]);
    let config = fs::File::create(project.path(CONFIG)).unwrap();
    config.set_len(1 << 40).unwrap();
    assert_contains(&refusal(&project), &["config.json", "at most 4 MiB"]);
}
