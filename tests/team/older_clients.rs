//! Clients from before 2026, which cancel and answer in requests of their own.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{CLIENTS, await_running, project, serve};
use crate::support::{
    HttpServer, OlderClient, Server, assert_contains, call_of, text_of, wait_until,
};

fn askable(team: &HttpServer) -> OlderClient {
    OlderClient::connect(team, "token-of-client-a", json!({"elicitation": {}}))
}

/// Those who must have no say in `owner`'s calls: a person with the same token, another client that
/// has learned the label, and a request with no label.
fn strangers(team: &HttpServer, owner: &OlderClient) -> [OlderClient; 3] {
    let other_client = OlderClient {
        token: "token-of-client-b".into(),
        ..owner.clone()
    };
    let unlabelled = OlderClient {
        label: String::new(),
        ..owner.clone()
    };
    [askable(team), other_client, unlabelled]
}

#[test]
fn a_cancelled_call_writes_nothing_and_only_its_sender_can_cancel_it() {
    let server = Server::start();
    let table = format!(
        "state = true\nwrite = ['.']\nhttp = ['{}']\n{CLIENTS}",
        server.url("")
    );
    let project = project("contract", &table);
    let team = serve(&project, &[]);
    let [stopped, left] = [(); 2].map(|()| askable(&team));
    let start = |client: &OlderClient, file: &str| {
        let arguments = json!({"get": server.url("/gather/3"), "write": file});
        client.start_call(&team, 1, "anything", arguments)
    };
    let mut stopped_call = start(&stopped, "stopped");
    wait_until("the call runs", || server.requests().len() == 1);
    // The client is made anew when its table changes, and its running calls can still be cancelled.
    project.configure("contract", &table.replace("'A'", "'A'\nconcurrency = 4"));
    assert_eq!(stopped.cancel(&team, 1), 202);
    assert_eq!(stopped_call.next(), None);
    await_running(&team, 0);

    let left_call = start(&left, "left");
    wait_until("the call runs", || server.requests().len() == 2);
    for stranger in strangers(&team, &left) {
        assert_eq!(stranger.cancel(&team, 1), 202);
    }
    assert_eq!(left.cancel(&team, 2), 202);
    team.call("b", "online", json!({"get": server.url("/release")}));
    assert_ne!(left_call.result()["isError"], true);
    assert_eq!(
        ["stopped", "left"].map(|file| project.exists(file)),
        [false, true]
    );
    assert_contains(&team.get("/metrics"), &["{outcome=\"cancelled\"} 1"]);
}

#[test]
fn a_cancellation_that_overtakes_its_call_still_holds() {
    let project = project("probe", &format!("write = ['.']\n{CLIENTS}"));
    let team = serve(&project, &[]);
    let client = askable(&team);
    let write = |id| client.start_call(&team, id, "write_file", json!({"path": "a", "text": ""}));
    assert_eq!(client.cancel(&team, 1), 202);
    assert_eq!((write(1).next(), project.exists("a")), (None, false));
    write(2).result();
    assert!(project.exists("a"));
}

#[test]
fn only_a_yes_from_the_one_who_was_asked_runs_a_call() {
    let project = project("probe", &format!("tools.ping.ask = true\n{CLIENTS}"));
    let mut team = serve(&project, &[]);
    let client = askable(&team);
    let ask = |id| {
        let mut call = client.start_call(&team, id, "ping", json!({}));
        let question = call.next().unwrap();
        assert_contains(
            &question["params"]["message"].to_string(),
            &["The tool ping"],
        );
        (call, question)
    };
    let (call, first) = ask(1);
    assert_eq!(client.answer(&team, &first, true), 202);
    assert_eq!(text_of(&call.result()), "pong");

    let (call, question) = ask(2);
    let statuses = strangers(&team, &client).map(|other| other.answer(&team, &question, true));
    assert_eq!(statuses, [202, 202, 400]);
    client.answer(&team, &first, true);
    client.answer(&team, &question, false);
    assert_contains(text_of(&call.result()), &["denied", "it was refused"]);

    let (call, question) = ask(3);
    let error = json!({"code": -32601, "message": "no"});
    let failure = json!({"jsonrpc": "2.0", "id": question["id"], "error": error});
    assert_eq!(client.start(&team, &failure).next(), None);
    assert_contains(text_of(&call.result()), &["denied", "it was refused"]);

    let (mut call, _) = ask(4);
    client.cancel(&team, 4);
    assert_eq!(call.next(), None);
    await_running(&team, 0);

    let (call, _) = ask(5);
    team.signal(Signal::TERM);
    assert_contains(text_of(&call.result()), &["denied", "nobody can be asked"]);
    assert_eq!(team.exit_status(), Some(0));
}

#[test]
fn changes_are_applied_only_after_a_yes() {
    let table = format!("write = ['.']\ntools.write_file.ask = 'changes'\n{CLIENTS}");
    let project = project("probe", &table);
    let team = serve(&project, &[]);
    let client = askable(&team);
    for (id, allow) in [(1, false), (2, true)] {
        let arguments = json!({"path": "a", "text": "new text"});
        let mut call = client.start_call(&team, id, "write_file", arguments);
        let question = call.next().unwrap();
        assert_contains(&question["params"]["message"].to_string(), &["new text"]);
        client.answer(&team, &question, allow);
        call.result();
        assert_eq!(project.exists("a"), allow);
    }
}

#[test]
fn a_client_that_cannot_be_asked_is_denied_and_keeps_its_other_tools() {
    let project = project("probe", &format!("tools.ping.ask = true\n{CLIENTS}"));
    let team = serve(&project, &[]);
    let labelled = |label: &str| OlderClient {
        label: label.into(),
        ..askable(&team)
    };
    for client in [
        OlderClient::connect(&team, "token-of-client-a", json!({})),
        OlderClient::connect(
            &team,
            "token-of-client-a",
            json!({"elicitation": {"url": {}}}),
        ),
        labelled(""),
        labelled("a-gateways-own-forms"),
    ] {
        let call = |id, tool| client.start_call(&team, id, tool, json!({})).result();
        assert_contains(text_of(&call(1, "ping")), &["denied", "nobody to ask"]);
        assert_ne!(call(2, "unix_seconds")["isError"], true);
    }
    let client = askable(&team);
    let ping = |headers: &str| team.post(headers, "tools/call", json!({"name": "ping"}));
    let no_stream = format!("{}accept: application/json\r\n", client.headers());
    assert_contains(&ping(&no_stream).1, &["nobody to ask"]);
    assert_eq!(
        ping(&format!("mcp-session-id: {}\r\n", client.label)).0,
        401
    );
}

#[test]
fn changes_are_promised_only_to_clients_that_will_hear_of_them() {
    let project = project("probe", CLIENTS);
    let team = serve(&project, &[]);
    let promised = |result: &Value| result["capabilities"]["tools"]["listChanged"].as_bool();
    let client = askable(&team);
    assert_eq!(promised(&client.greeting), Some(false));
    assert_eq!(team.send("GET /mcp", &client.headers(), "").0, 405);
    assert_eq!(promised(&project.serve(&[]).greeting), Some(true));

    let params = json!({"_meta": call_of("", json!({}), None)["_meta"]});
    let discover =
        json!({"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": params});
    let headers = "authorization: Bearer token-of-client-a\r\nmcp-protocol-version: 2026-07-28\r\nmcp-method: server/discover\r\n";
    let (_, reply) = team.send("POST /mcp", headers, &discover.to_string());
    assert_contains(&reply, &[r#""listChanged":true"#]);
}
