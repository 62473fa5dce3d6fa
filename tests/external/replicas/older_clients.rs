//! Clients from before 2026, whose cancellations and answers may come to any replica.

use serde_json::json;

use super::connections::as_documented_user;
use super::{OTHER_TOKEN, TOKEN};
use crate::support::{
    HttpServer, OlderClient, Project, Redis, assert_contains, test_tool, text_of, total,
};

fn probe_project() -> Project {
    Project::with("probe", "limits.timeout = '85s'\ntools.ping.ask = true")
        .with_env("TOOLCELL_TOKEN", TOKEN)
}

fn typescript_client_is_asked_and_cancels(project: &Project, servers: [&HttpServer; 2]) {
    let mut client = project.program("node");
    client
        .env("NODE_PATH", test_tool("node/node_modules"))
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/clients/http_client.cjs"
        ))
        .arg(TOKEN)
        .args(servers.map(|server| &server.address));
    let report = project.finish(&mut client).success().json();
    assert_eq!(report["errors"], json!([]));
    assert_contains(&report["questions"][1].to_string(), &["The tool ping"]);
    assert_eq!(text_of(&report["results"][0]), "pong");
    assert_contains(
        text_of(&report["results"][1]),
        &["denied", "it was refused"],
    );
    assert_contains(&report["stopped"].to_string(), &["pressed Escape"]);
    assert!(
        report["results"][2]["structuredContent"]["result"].is_u64(),
        "{report:#}"
    );
}

#[test]
fn the_typescript_client_is_asked_and_cancels_with_one_server() {
    let project = probe_project();
    let server = HttpServer::serve(&project);
    typescript_client_is_asked_and_cancels(&project, [&server; 2]);
}

#[test]
fn the_typescript_client_is_asked_and_cancels_across_replicas() {
    let redis = Redis::start_cluster();
    let projects = [(); 2].map(|()| probe_project().with_env("TOOLCELL_STATE_URL", &redis.url()));
    let replicas = projects.each_ref().map(HttpServer::serve);
    typescript_client_is_asked_and_cancels(&projects[0], replicas.each_ref());
}

#[test]
fn notices_cross_replicas_only_for_their_sender_and_with_the_documented_rights() {
    let redis = Redis::start();
    let projects = [(); 2].map(|()| as_documented_user(&redis, "tools.keep.ask = true"));
    let [asking, other] = projects.each_ref().map(HttpServer::serve);
    let connect = || OlderClient::connect(&other, TOKEN, json!({"elicitation": {}}));
    let client = connect();
    let keep = |id| client.start_call(&asking, id, "keep", json!({"add": 1}));

    let mut call = keep(1);
    let question = call.next().unwrap();
    let other_client = OlderClient {
        token: OTHER_TOKEN.into(),
        ..client.clone()
    };
    for stranger in [connect(), other_client] {
        assert_eq!(stranger.answer(&other, &question, false), 202);
        assert_eq!(stranger.cancel(&other, 1), 202);
    }
    let names = redis.ask(&["-n", "1", "KEYS", "*:notice:*"]);
    assert_eq!(names.lines().count(), 4);
    for name in names.lines() {
        let seconds = redis.ask(&["-n", "1", "TTL", name]);
        assert!(matches!(seconds.trim().parse(), Ok(0..=10)), "{seconds}");
    }
    assert_eq!(client.answer(&other, &question, true), 202);
    assert_eq!(total(&call.result()), 1);

    let mut call = keep(2);
    let question = call.next().unwrap();
    redis.ask(&["ACL", "SETUSER", "toolcell", "-set"]);
    assert_eq!(client.answer(&other, &question, true), 503);
    assert_eq!(client.cancel(&other, 2), 503);
    other.await_logged("no permissions to run the 'set' command");
    redis.ask(&["ACL", "SETUSER", "toolcell", "+set"]);
    assert_eq!(client.cancel(&other, 2), 202);
    assert_eq!(call.next(), None);

    redis.ask(&["ACL", "SETUSER", "toolcell", "-getdel"]);
    assert_contains(
        text_of(&keep(3).result()),
        &["denied", "nobody can be asked"],
    );
    asking.await_logged("no permissions to run the 'getdel' command");
    assert_eq!(
        total(&asking.client(TOKEN).call("peek", json!({"add": 0}))),
        1
    );
}
