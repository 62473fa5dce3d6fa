//! A Redis that limits its users, drops idle connections, or demands a certificate.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use super::{TOKEN, replica_project};
use crate::support::{
    HttpServer, Project, Redis, Server, assert_contains, body, call_of, free_port, text_of, total,
    wait_until,
};

/// A project whose user has the rights that the manual gives.
pub(super) fn as_documented_user(redis: &Redis, table: &str) -> Project {
    let mut lines = include_str!("../../../docs/replicas.md").lines();
    let line = lines.find(|line| line.contains("ACL SETUSER")).unwrap();
    assert_eq!(
        redis.ask(&Vec::from_iter(line.split_whitespace())).trim(),
        "OK"
    );
    let url = format!("redis://toolcell:PASSWORD@127.0.0.1:{}/1", redis.port);
    replica_project(redis, table).with_env("TOOLCELL_STATE_URL", &url)
}

#[test]
fn the_documented_rights_are_enough() {
    let redis = Redis::start();
    let project = as_documented_user(&redis, "");
    let server = HttpServer::serve(&project);
    let call = call_of("keep", json!({"add": 1}), Some(json!("key")));
    assert_eq!(
        [(); 2].map(|()| total(&server.client(TOKEN).send(&call))),
        [1, 1]
    );

    let url = format!("redis://toolcell:PASSWORD@127.0.0.1:{}/1", redis.port);
    let direct = toolcell_store::StateServer::new(&url.parse().unwrap(), None).unwrap();
    let tickets: &dyn toolcell_core::TicketStore = &direct;
    tickets
        .put("ticket", b"question", Duration::from_secs(90))
        .unwrap();
    assert_eq!(tickets.take("ticket").unwrap().unwrap(), b"question");
    let key = toolcell_store::StateKey::default();
    assert!(direct.claim_result(&key, "key").unwrap());
    direct.settle_result(&key, "key", None).unwrap();
    direct.delete_all("shared", "contract").unwrap();
    assert!(!redis.ask(&["INFO", "keyspace"]).contains("keys="));
}

#[test]
fn a_commit_that_is_refused_stores_nothing() {
    let redis = Redis::start();
    let project = as_documented_user(&redis, "");
    let server = HttpServer::serve(&project);
    for (turn, command) in (1..).zip(["set", "hset"]) {
        let call = call_of("keep", json!({"add": 1}), Some(json!(command)));
        redis.ask(&["ACL", "SETUSER", "toolcell", &format!("-{command}")]);
        for _ in 0..2 {
            let result = server.client(TOKEN).send(&call);
            assert_contains(text_of(&result), &["failed", "state server"]);
        }
        redis.ask(&["ACL", "SETUSER", "toolcell", &format!("+{command}")]);
        assert_eq!(total(&server.client(TOKEN).send(&call)), turn);
    }
}

#[test]
fn a_commit_succeeds_after_redis_has_closed_the_idle_connection() {
    let redis = std::sync::Arc::new(Redis::start_with(
        ["--timeout", "1"].map(String::from).into(),
    ));
    let watched = redis.clone();
    let slow = Server::answering(move |_, stream| {
        wait_until("only redis-cli is connected", || {
            watched.ask(&["CLIENT", "LIST"]).trim().lines().count() == 1
        });
        body(stream, "done")
    });
    let project = replica_project(&redis, &format!("http = ['{}']", slow.url("")));
    let arguments = json!({"get": slow.url("/"), "add": 1});
    assert_eq!(project.call("anything", arguments).ok()["total"], 1);
}

/// Passes two connections on to `port`. The first passes nothing more once it has been idle, and stays open.
fn forgetful_router(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for (turn, mut client) in listener.incoming().flatten().take(2).enumerate() {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let mut back = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut back.0, &mut back.1));
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                client.set_read_timeout((turn == 0).then_some(Duration::from_secs(1)))?;
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    server.write_all(&buffer[..length])?;
                }
                client.set_read_timeout(None)?;
                io::copy(&mut client, &mut io::sink())
            });
        }
    });
    own
}

#[test]
fn a_call_succeeds_after_a_router_has_forgotten_the_idle_connection() {
    let redis = Redis::start();
    let url = format!(
        "redis://:{}@127.0.0.1:{}",
        Redis::PASSWORD,
        forgetful_router(redis.port)
    );
    let project = replica_project(&redis, "").with_env("TOOLCELL_STATE_URL", &url);
    let server = HttpServer::serve(&project);
    let add_one = || total(&server.client(TOKEN).call("keep", json!({"add": 1})));
    assert_eq!(add_one(), 1);
    thread::sleep(Duration::from_millis(1500));
    assert_eq!(add_one(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_certificate_is_presented_and_no_tool_reads_its_key() {
    let project = Project::with(
        "contract",
        "state = true\n[plugins.probe]\nsource = 'probe.wasm'\nread = ['.']",
    );
    project.install("probe", "probe.wasm");
    project.write(
        "toolcell.toml",
        format!("id = 'a'\n{}", project.read("toolcell.toml")),
    );
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    project.write("authority", authority.pem());
    project.write(
        "public",
        certificate.signed_by(&key, &authority).unwrap().pem(),
    );
    project.write("private", key.serialize_pem());
    let [authority, public, private] =
        ["authority", "public", "private"].map(|name| project.path(name));
    let port = free_port().to_string();
    let options = [
        ["--tls-port", &port],
        ["--tls-ca-cert-file", &authority],
        ["--tls-cert-file", &public],
        ["--tls-key-file", &private],
    ];
    let redis = Redis::start_with(options.concat().into_iter().map(String::from).collect());
    let url = format!("rediss://:{}@127.0.0.1:{port}", Redis::PASSWORD);
    let project = project
        .with_env("TOOLCELL_STATE_URL", &url)
        .with_env("SSL_CERT_FILE", &authority);
    let keep = |project: &Project| project.call("keep", json!({"add": 1}));
    assert_contains(
        &keep(&project).error("failed"),
        &["state server", "not available"],
    );
    project.guest_read("private").ok();

    let project = project.with_env("TOOLCELL_STATE_CERT_FILE", &public);
    assert_contains(&project.run(&["tool:list"]).refused(), &["set both"]);
    let project = project.with_env("TOOLCELL_STATE_KEY_FILE", "private");
    assert_eq!(keep(&project).ok()["total"], 1);
    project.guest_read("private").error("denied");
    project.guest_read("public").ok();
    let project = project.with_env("TOOLCELL_STATE_URL", &redis.url());
    assert_contains(&project.run(&["tool:list"]).refused(), &["need TLS"]);
}
