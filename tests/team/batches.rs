//! The JSON-RPC batches of revision 2025-03-26, over HTTP and on stdio.

use serde_json::{Value, json};

use super::{CLIENTS, await_running, project, serve};
use crate::support::{OlderClient, assert_contains, text_of};

fn call(id: u64, tool: &str, arguments: Value) -> Value {
    let params = json!({"name": tool, "arguments": arguments});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

fn pings(count: u64) -> Value {
    (0..count)
        .map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"}))
        .collect()
}

fn notification() -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
}

fn mixed_batch() -> Value {
    json!([
        call(1, "ping", json!({})),
        notification(),
        call(2, "no_such_tool", json!({})),
        {"id": 3, "method": "ping"},
    ])
}

#[track_caller]
fn assert_answers_mixed_batch(replies: &Value) {
    let mut replies = replies.as_array().unwrap().clone();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(
        Vec::from_iter(replies.iter().map(|reply| &reply["id"])),
        [1, 2, 3]
    );
    assert_eq!(text_of(&replies[0]["result"]), "pong");
    assert_contains(text_of(&replies[1]["result"]), &["unknown-tool"]);
    assert_eq!(replies[2]["error"]["code"], -32600);
}

fn slow_batch() -> Value {
    json!([
        call(4, "sleep_for", json!({"milliseconds": 80_000})),
        call(5, "ping", json!({}))
    ])
}

#[test]
fn a_batch_over_http_gets_an_array() {
    let project = project("probe", &format!("limits.timeout = '85s'\n{CLIENTS}"));
    let team = serve(&project, &[]);
    let client = OlderClient::connect(&team, "token-of-client-a", json!({}));
    assert_answers_mixed_batch(&client.start(&team, &mixed_batch()).next().unwrap());

    let mut slow = client.start(&team, &slow_batch());
    await_running(&team, 1);
    client.cancel(&team, 4);
    let replies = slow.next().unwrap();
    assert_eq!(replies[0]["error"]["code"], -32800);
    assert_eq!(text_of(&replies[1]["result"]), "pong");

    let initialize = json!([{"jsonrpc": "2.0", "id": 1, "method": "initialize"}]);
    for (header, batch, status, text) in [
        (
            "mcp-protocol-version: 2025-03-26",
            pings(64),
            200,
            r#""id":63"#,
        ),
        (
            "mcp-protocol-version: 2025-06-18",
            pings(1),
            400,
            "no batches",
        ),
        ("accept: text/event-stream", pings(1), 200, "data: [{"),
        ("accept: */*", json!([notification()]), 202, "Accepted"),
        ("accept: */*", json!([{}]), 200, "-32600"),
        ("accept: */*", pings(65), 400, "from 1 to 64"),
        ("accept: */*", pings(0), 400, "from 1 to 64"),
        ("accept: */*", json!([pings(1)]), 400, "objects"),
        ("accept: */*", initialize, 400, "by itself"),
    ] {
        let headers = format!("authorization: Bearer token-of-client-a\r\n{header}\r\n");
        let reply = team.send("POST /mcp", &headers, &batch.to_string());
        assert_eq!(reply.0, status, "{}", reply.1);
        assert_contains(&reply.1, &[text]);
    }
}

#[test]
fn a_batch_on_stdio_gets_an_array() {
    let project = project("probe", "limits.timeout = '85s'\nlimits.output = '8MiB'");
    let mut client = project.serve(&[]);
    client.send_line(json!([notification()]).to_string());
    client.send_line(mixed_batch().to_string());
    assert_answers_mixed_batch(&client.receive(|_| true));

    client.send_line(slow_batch().to_string());
    client.cancel(4);
    let replies = client.receive(Value::is_array);
    assert_eq!(replies.as_array().unwrap().len(), 1);
    assert_eq!(text_of(&replies[0]["result"]), "pong");

    // Replies that outgrow the limit on what is held leave without waiting for the slow one.
    let large = (10..19).map(|id| call(id, "big_result", json!({"bytes": 4 << 20})));
    let slow = call(9, "sleep_for", json!({"milliseconds": 80_000}));
    client.send_line(Value::from_iter(large.chain([slow])).to_string());
    let count = |replies: Value| replies.as_array().unwrap().len();
    assert_eq!(count(client.receive(Value::is_array)), 8);
    client.cancel(9);
    assert_eq!(count(client.receive(Value::is_array)), 1);

    client.send_line(pings(65).to_string());
    let refusal = client.receive(|message| message["error"].is_object());
    assert_contains(&refusal.to_string(), &["from 1 to 64"]);
    client.send_line(pings(4).to_string());
    assert_eq!(count(client.receive(Value::is_array)), 4);
    client.close();
}
