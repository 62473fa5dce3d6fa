//! Probes and stops, whatever clients and the reader of the log do.

use std::fs;
use std::io::{BufRead, BufReader, read_to_string};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{CLIENTS, call_text, post_text, send_raw, team_project};
use crate::support::{Client, HttpServer, assert_contains, text_of, wait_until};

#[test]
fn readiness_names_the_kind_of_cause_and_logs_each_change_once() {
    let project = team_project("probe", "");
    let server = HttpServer::serve(&project);
    let assert_answers = |status, body: &str| {
        for _ in 0..3 {
            let (given, reply) = server.send("GET /readyz", "", "");
            assert_eq!(
                (given, reply.split_once("\r\n\r\n").unwrap().1),
                (status, body)
            );
        }
    };
    assert_answers(200, "ok\n");
    project.configure("probe", "oops");
    assert_answers(503, "the configuration does not load\n");
    project.configure("probe", CLIENTS);
    assert_answers(200, "ok\n");

    let audit = project.beside("toolcell-home/data/audit");
    fs::rename(&audit, project.beside("moved")).unwrap();
    assert_answers(
        503,
        "the audit log or the data directory cannot be written\n",
    );
    fs::rename(project.beside("moved"), &audit).unwrap();
    assert_answers(200, "ok\n");

    wait_until("the changes are logged", || {
        server.printed("stderr").matches("INFO ready").count() == 2
    });
    let log = server.printed("stderr");
    let causes = Vec::from_iter(log.lines().filter(|line| line.contains("not ready: ")));
    assert_eq!(causes.len(), 2, "{log}");
    assert_contains(causes[0], &["toolcell.toml"]);
    assert_contains(causes[1], &["data/audit"]);
}

#[test]
fn connections_with_no_running_call_do_not_hold_up_a_stop() {
    let project = team_project("probe", "");
    let mut server = HttpServer::serve(&project);
    let request = post_text("", &call_text(1, "ping", "{}"));
    let _open = [
        "",
        "GET /hea",
        "GET /healthz HTTP/1.1\r\n\r\nGET /hea",
        &request[..request.len() - 1],
    ]
    .map(|text| send_raw(&server.address, text));
    assert_eq!(text_of(&server.call("a", "ping", json!({}))), "pong");
    server.signal(Signal::TERM);
    assert_eq!(server.exit_status(), Some(0));
}

#[test]
fn a_full_stderr_stops_neither_probes_nor_a_second_signal() {
    let project = team_project("probe", "limits.timeout = '1h'");
    let mut command = project.command(&["mcp:serve", "--http", "127.0.0.1:0"]);
    let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let address = log.find_map(|line| {
        let line = line.unwrap();
        Some(
            line.split_once("listening on http://")?
                .1
                .split_once("/mcp")?
                .0
                .to_owned(),
        )
    });
    let address = address.unwrap();
    let get =
        |path| read_to_string(send_raw(&address, &format!("GET {path} HTTP/1.0\r\n\r\n"))).unwrap();

    let mut client = Client::new(&address, "token-of-client-a");
    for _ in 0..8 {
        let noise = json!({"line": "x".repeat(1000), "times": 60});
        assert_eq!(text_of(&client.call("print_lines", noise)), "printed");
    }
    let sleep = call_text(1, "sleep_for", r#"{"milliseconds":600000}"#);
    let _sleeping = send_raw(&address, &post_text("", &sleep));
    wait_until("the call runs", || {
        get("/metrics").contains("toolcell_calls_running 1\n")
    });
    assert_contains(&get("/healthz"), &["200 OK"]);

    wait_until("the signals end it", || {
        kill_process(Pid::from_child(&server), Signal::TERM).unwrap();
        server.try_wait().unwrap().is_some()
    });
    assert_eq!(server.wait().unwrap().code(), Some(1));
}
