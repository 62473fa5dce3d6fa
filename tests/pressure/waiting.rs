//! What waits is bounded in number, in bytes and in time.

use std::io::{BufRead, BufReader, Read, Write, read_to_string};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rustix::process::Pid;
use serde_json::{Value, json};

use super::{MIB, call_text, peak_memory, post_text, send_raw, team_project};
use crate::support::{
    HttpServer, McpClient, PATIENCE, Project, Server, assert_contains, call_of, text_of, total,
    wait_until,
};

const RUNNING: usize = 32;
const WAITING: usize = 1024;

/// Makes `count` calls that stay running until they are cancelled.
fn occupy(
    client: &mut McpClient,
    server: &Server,
    tool: &str,
    arguments: &Value,
    count: usize,
) -> Vec<u64> {
    let calls = Vec::from_iter((0..count).map(|_| client.start_call(tool, arguments.clone())));
    wait_until("the calls run", || server.requests().len() == count);
    calls
}

fn patient(fixture: &str, server: &Server, table: &str) -> Project {
    let grant = format!("http = ['{}']\nlimits.timeout = '1h'", server.url(""));
    Project::with(fixture, &format!("{grant}\n{table}")).trusted()
}

fn next_result(client: &mut McpClient) -> Value {
    client.receive(|message| message.get("result").is_some())["result"].take()
}

#[test]
fn a_call_waits_for_an_instance_no_longer_than_its_timeout() {
    let server = Server::start();
    let project = patient(
        "probe",
        &server,
        "tools.unix_seconds.limits.timeout = '200ms'",
    );
    let mut client = project.serve(&[]);
    let silent = json!({"url": server.url("/silent")});
    let running = occupy(&mut client, &server, "fetch", &silent, RUNNING);
    let waiting = client.start_call("ping", json!({}));
    assert_contains(
        &client.call_error("unix_seconds", json!({})),
        &["overloaded", "waiting for 200ms", "nothing was run"],
    );
    client.cancel(running[0]);
    assert_eq!(text_of(&client.result(waiting)), "pong");
}

#[test]
fn calls_that_wait_for_state_are_bounded_in_number() {
    let server = Server::start();
    let project = patient("contract", &server, "state = true");
    let mut client = project.serve(&[]);
    let holder = occupy(
        &mut client,
        &server,
        "anything",
        &json!({"get": server.url("/silent")}),
        1,
    );
    for _ in 0..RUNNING + WAITING {
        client.start_call("keep", json!({"add": 0}));
    }
    assert_contains(
        text_of(&next_result(&mut client)),
        &["overloaded", "limit of 1056 calls"],
    );
    client.cancel(holder[0]);
    for _ in 1..RUNNING + WAITING {
        assert_eq!(total(&next_result(&mut client)), 0);
    }
}

#[test]
fn calls_that_wait_are_bounded_in_bytes() {
    let server = Server::start();
    let project = patient("probe", &server, "");
    let mut client = project.serve(&[]);
    let silent = json!({"url": server.url("/silent")});
    let running = occupy(&mut client, &server, "fetch", &silent, RUNNING);
    let before = peak_memory(client.pid());
    let large = format!(r#"{{"line":"{}","times":0}}"#, "x".repeat(4 * MIB));
    for id in 100..164 {
        client.send_line(call_text(id, "print_lines", &large));
    }
    // Each is a little over 4 MiB, so 31 fit.
    for _ in 31..64 {
        assert_contains(
            text_of(&next_result(&mut client)),
            &["overloaded", "limit of 128 MiB"],
        );
    }
    let grown = peak_memory(client.pid()) - before;
    assert!(grown < 224 * MIB, "{} MiB", grown / MIB);

    let small = client.start_call("ping", json!({}));
    client.cancel(running[0]);
    assert_eq!(text_of(&client.result(small)), "pong");
    for _ in 0..31 {
        assert_eq!(text_of(&next_result(&mut client)), "printed");
    }
}

#[test]
fn a_client_on_stdio_that_stops_reading_has_no_more_calls_run() {
    const CALLS: usize = 200;
    let project = Project::with("probe", "limits.timeout = '1h'");
    let mut command = project.command(&["mcp:serve"]);
    let mut server = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let request = |id| {
        let params = call_of("big_result", json!({"bytes": 2 * MIB}), None);
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string()
            + "\n"
    };
    let requests: String = (0..CALLS).map(request).collect();
    let mut stdin = server.stdin.take().unwrap();
    let sending = thread::spawn(move || stdin.write_all(requests.as_bytes()).unwrap());

    let mut replies = BufReader::new(server.stdout.take().unwrap());
    replies.fill_buf().unwrap();
    let mut ended = 0;
    wait_until("the calls come to rest", || {
        thread::sleep(Duration::from_secs(2));
        let before = std::mem::replace(&mut ended, project.audit_log().lines().count());
        ended >= 8 && before == ended
    });
    let peak = peak_memory(Pid::from_child(&server));
    println!("{ended} calls ran, in {} MiB", peak / MIB);

    let lengths = Vec::from_iter(replies.split(b'\n').map(|line| line.unwrap().len()));
    sending.join().unwrap();
    assert!(server.wait().unwrap().success());
    assert!(
        ended < CALLS * 2 / 3 && peak < 350 * MIB,
        "{ended} calls, {} MiB",
        peak / MIB
    );
    assert!(lengths.len() == CALLS && lengths.iter().all(|length| *length > 2 * MIB));
}

#[test]
fn a_client_over_http_that_stops_reading_waits_and_holds_up_nobody_else() {
    let project = team_project("probe", "limits.output = '16MiB'");
    let server = HttpServer::serve(&project);
    let large = post_text(
        "",
        &call_text(1, "big_result", &json!({"bytes": 12 * MIB}).to_string()),
    );
    let unread = [(); 3].map(|()| {
        let socket = send_raw(&server.address, &large);
        socket.peek(&mut [0]).unwrap();
        socket
    });
    let held_back = send_raw(&server.address, &post_text("", &call_text(1, "ping", "{}")));
    assert_eq!(text_of(&server.call("b", "ping", json!({}))), "pong");
    held_back
        .set_read_timeout(Some(Duration::from_millis(500)))
        .unwrap();
    assert!(held_back.peek(&mut [0]).is_err());

    let [first, _second, _third] = unread;
    assert!(read_to_string(first).unwrap().len() > 12 * MIB);
    held_back.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_contains(&read_to_string(held_back).unwrap(), &["pong"]);
}

fn subscription() -> Value {
    let meta = call_of("", json!({}), None)["_meta"].take();
    json!({"notifications": {"toolsListChanged": true}, "_meta": meta})
}

#[test]
fn subscriptions_on_stdio_are_bounded() {
    let project = Project::with("probe", "");
    let mut client = McpClient::connect(project.command(&["mcp:serve"]));
    let mut listen = |id: usize| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "subscriptions/listen", "params": subscription()});
        client.send_line(request.to_string());
    };
    (1000..=1256).for_each(&mut listen);
    let refusal = client.receive(|message| message.get("error").is_some());
    assert_contains(&refusal.to_string(), &["256 subscriptions"]);
    let reply = client.request("tools/call", call_of("ping", json!({}), None));
    assert_eq!(text_of(&reply["result"]), "pong");
}

#[test]
fn subscriptions_over_http_are_bounded_and_leave_room_for_calls() {
    let project = team_project("probe", "");
    let server = HttpServer::serve(&project);
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": subscription()});
    let headers = "mcp-protocol-version: 2026-07-28\r\nmcp-method: subscriptions/listen\r\n";
    let listen = || {
        let (mut socket, mut start) = (
            send_raw(&server.address, &post_text(headers, &body.to_string())),
            [0; 12],
        );
        socket.read_exact(&mut start).unwrap();
        (socket, String::from_utf8_lossy(&start[9..]).into_owned())
    };
    let mut open = Vec::from_iter((0..256).map(|_| listen()));
    assert!(open.iter().all(|(_, status)| status == "200"));
    assert_eq!(listen().1, "429");
    assert_eq!(text_of(&server.call("a", "ping", json!({}))), "pong");
    open.pop();
    wait_until("the place is free again", || listen().1 == "200");
}
