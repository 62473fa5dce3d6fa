//! Servers that share nothing but Redis.

mod connections;
mod failover;
mod older_clients;

use std::thread;

use serde_json::{Value, json};

use crate::support::{
    HttpServer, Project, Redis, Server, assert_contains, call_of, text_of, total, wait_until,
};

const TOKEN: &str = "token-of-the-default-client";
const OTHER_TOKEN: &str = "token-of-the-other-client";

/// One replica's copy of the project, with its own `TOOLCELL_HOME`.
fn replica_project(redis: &Redis, table: &str) -> Project {
    let project = Project::with(
        "contract",
        &format!("state = true\n{table}\n[clients.other]\ntoken-env = 'OTHER'"),
    );
    project.write(
        "toolcell.toml",
        format!("id = 'shared'\n{}", project.read("toolcell.toml")),
    );
    let project = project
        .with_env("TOOLCELL_TOKEN", TOKEN)
        .with_env("OTHER", OTHER_TOKEN);
    project
        .with_env("TOOLCELL_STATE_URL", &redis.url())
        .trusted()
}

#[test]
fn with_redis_down_only_state_fails_and_it_recovers() {
    let mut redis = Redis::start();
    let project = replica_project(&redis, "");
    let early = HttpServer::serve(&project);
    assert_eq!(
        total(&early.client(TOKEN).call("keep", json!({"add": 1}))),
        1
    );

    redis.kill();
    let late = HttpServer::serve(&project);
    for replica in [&early, &late] {
        for tool in ["keep", "peek"] {
            let result = replica.client(TOKEN).call(tool, json!({"add": 1}));
            let address = format!("redis://127.0.0.1:{}", redis.port);
            assert_contains(
                text_of(&result),
                &["failed", "state server", &address, "is not available"],
            );
            assert!(!format!("{result}{}", replica.printed("stderr")).contains(Redis::PASSWORD));
        }
        assert_eq!(
            replica.client(TOKEN).call("offline", json!({"path": "a"}))["structuredContent"]["path"],
            "a"
        );
        assert_eq!(replica.get("/readyz"), "ok\n");
    }

    redis.resume();
    assert_eq!(
        [&early, &late]
            .map(|replica| total(&replica.client(TOKEN).call("keep", json!({"add": 1})))),
        [2, 3]
    );
    // This time the replica learns of it from a connection that it had kept.
    redis.kill();
    redis.resume();
    assert_eq!(
        total(&early.client(TOKEN).call("keep", json!({"add": 1}))),
        4
    );
}

#[test]
fn a_guest_that_sent_a_request_is_not_rerun_when_it_loses_a_race() {
    let (redis, server) = (Redis::start(), Server::start());
    let table = format!("write = ['.']\nhttp = ['{}']", server.url(""));
    let projects = [(); 2].map(|()| replica_project(&redis, &table));
    let [slow, quick] = projects.each_ref().map(HttpServer::serve);
    let arguments = json!({"get": server.url("/gather/2"), "write": "a.txt", "add": 1});
    let lost = thread::scope(|scope| {
        let waiting = scope.spawn(|| slow.client(TOKEN).call("anything", arguments.clone()));
        wait_until("the guest has sent its request", || {
            server.requests().len() == 1
        });
        assert_eq!(
            total(&quick.client(TOKEN).call("keep", json!({"add": 10}))),
            10
        );
        quick
            .client(TOKEN)
            .call("online", json!({"get": server.url("/release")}));
        waiting.join().unwrap()
    });
    assert_contains(
        text_of(&lost),
        &[
            "conflict",
            "another replica",
            "any request that it sent stands",
        ],
    );
    assert_eq!(server.request_lines(), ["GET /gather/2", "GET /release"]);
    assert!(!projects[0].exists("a.txt"));

    assert_eq!(total(&slow.client(TOKEN).call("anything", arguments)), 11);
    assert!(projects[0].exists("a.txt"));
}

#[test]
fn a_commit_that_redis_does_not_answer_is_uncertain_and_safe_to_repeat() {
    let (redis, server) = (Redis::start(), Server::start());
    let project = replica_project(&redis, &format!("http = ['{}']", server.url("")));
    let replica = HttpServer::serve(&project);
    let call = call_of(
        "anything",
        json!({"get": server.url("/gather/2"), "add": 1}),
        Some(json!("key")),
    );
    let unanswered = thread::scope(|scope| {
        let waiting = scope.spawn(|| replica.client(TOKEN).send(&call));
        wait_until("the guest has its state", || server.requests().len() == 1);
        redis.ask(&["CLIENT", "PAUSE", "90000", "WRITE"]);
        replica
            .client(TOKEN)
            .call("online", json!({"get": server.url("/release")}));
        waiting.join().unwrap()
    });
    assert_contains(
        text_of(&unanswered),
        &["uncertain", "may or may not", "idempotency key"],
    );
    assert_contains(&project.audit_log(), &[r#""error":"uncertain""#]);

    redis.ask(&["CLIENT", "UNPAUSE"]);
    assert_eq!(
        [(); 2].map(|()| total(&replica.client(TOKEN).send(&call))),
        [1, 1]
    );
}

/// Makes one call on each of two replicas, so that both read the state before either stores it.
fn race(redis: &Redis, replicas: &[HttpServer; 2], call: &Value) -> [Value; 2] {
    redis.ask(&["CLIENT", "PAUSE", "90000", "WRITE"]);
    thread::scope(|scope| {
        let calls = replicas
            .each_ref()
            .map(|replica| scope.spawn(|| replica.client(TOKEN).send(call)));
        wait_until("both wait for Redis", || {
            redis
                .ask(&["INFO", "clients"])
                .contains("blocked_clients:2")
        });
        redis.ask(&["CLIENT", "UNPAUSE"]);
        calls.map(|call| call.join().unwrap())
    })
}

/// Only a commit reads the version alone.
#[track_caller]
fn assert_commits_tried(redis: &Redis, count: usize) {
    assert_contains(
        &redis.ask(&["INFO", "commandstats"]),
        &[&format!("cmdstat_hget:calls={count},")],
    );
}

#[test]
fn a_guest_that_sent_no_request_is_rerun_when_it_loses_a_race() {
    let redis = Redis::start();
    let projects = [(); 2].map(|()| replica_project(&redis, "write = ['.']"));
    let call = call_of("anything", json!({"write": "a.txt", "add": 1}), None);
    let mut totals = race(&redis, &projects.each_ref().map(HttpServer::serve), &call)
        .each_ref()
        .map(total);
    totals.sort_unstable();
    assert_eq!(totals, [1, 2]);
    assert_commits_tried(&redis, 3);
    assert!(projects.iter().all(|project| project.exists("a.txt")));
}

#[test]
fn one_key_on_two_replicas_at_once_is_one_update_that_is_kept_for_a_day() {
    let redis = Redis::start();
    let projects = [(); 2].map(|()| replica_project(&redis, ""));
    let replicas = projects.each_ref().map(HttpServer::serve);
    let call = call_of("keep", json!({"add": 1}), Some(json!("once")));
    assert_eq!(race(&redis, &replicas, &call).each_ref().map(total), [1, 1]);
    assert_commits_tried(&redis, 2);
    assert_eq!(
        total(&replicas[0].client(TOKEN).call("peek", json!({"add": 0}))),
        1
    );

    let lifetime = |name| redis.ask(&["TTL", name]).trim().parse::<i64>().unwrap();
    let names = redis.ask(&["KEYS", "toolcell:*"]);
    let mut lifetimes: Vec<_> = names.lines().map(lifetime).collect();
    lifetimes.sort_unstable();
    assert!(
        matches!(lifetimes[..], [-1, 82_800..=86_400]),
        "{lifetimes:?}"
    );
}

#[test]
fn a_state_url_in_the_file_waits_for_trust_and_its_password_is_never_printed() {
    let mut redis = Redis::start();
    let project = Project::with(
        "contract",
        &format!("state = true\n[server]\nstate-url = '{}'", redis.url()),
    );
    project.write(
        "toolcell.toml",
        format!("id = 'shared'\n{}", project.read("toolcell.toml")),
    );
    let run = |arguments: &[&str]| {
        let run = project.run(arguments);
        assert!(!format!("{run:?}").contains(Redis::PASSWORD), "{run:#?}");
        run
    };
    let keep = || run(&["tool:call", "keep", r#"{"add": 1}"#, "--json"]).outcome();
    keep().denied("untrusted");
    assert_contains(
        &redis.ask(&["INFO", "stats"]),
        &["total_connections_received:1\r"],
    );
    run(&["plugin:sync"]).success();
    for command in [
        &["policy:show"][..],
        &["policy:show", "--json"],
        &["policy:trust", "--yes"],
    ] {
        assert_contains(
            &format!("{:?}", run(command).success()),
            &[&format!("redis://127.0.0.1:{}", redis.port)],
        );
    }
    assert_eq!(keep().ok()["total"], 1);
    assert_eq!(redis.ask(&["DBSIZE"]).trim(), "1");

    let config = project.read("toolcell.toml");
    project.write(
        "toolcell.toml",
        config.replace(Redis::PASSWORD, &format!("not-{}", Redis::PASSWORD)),
    );
    assert_contains(&keep().error("failed"), &["state server", "WRONGPASS"]);
    project.write("toolcell.toml", config.replace("redis://", "mysql://"));
    assert_contains(
        &run(&["tool:list"]).refused(),
        &["state-url", "redis://HOST"],
    );
    project.write("toolcell.toml", config);
    redis.kill();
    assert_contains(&keep().error("failed"), &["is not available"]);
    assert!(!project.audit_log().contains(Redis::PASSWORD));
}

#[test]
fn an_approval_asked_on_one_replica_works_once_on_another_for_that_client() {
    let redis = Redis::start();
    let projects = [(); 2].map(|()| replica_project(&redis, "tools.keep.ask = true"));
    let [asking, other] = projects.each_ref().map(HttpServer::serve);
    let call = call_of("keep", json!({"add": 1}), None);
    let asks = |result: Value| {
        assert_eq!(result["resultType"], "input_required", "{result:#}");
        result
    };
    let approved = || {
        let mut call = call.clone();
        call["requestState"] = asks(asking.client(TOKEN).send(&call))["requestState"].take();
        call["inputResponses"] =
            json!({"approval": {"action": "accept", "content": {"allow": true}}});
        call
    };
    asks(other.client(OTHER_TOKEN).send(&approved()));

    let answer = approved();
    assert_eq!(total(&other.client(TOKEN).send(&answer)), 1);
    asks(other.client(TOKEN).send(&answer));
    asks(asking.client(TOKEN).send(&answer));
    assert_eq!(
        [TOKEN, OTHER_TOKEN]
            .map(|token| total(&asking.client(token).call("peek", json!({"add": 0})))),
        [1, 0]
    );
}
