//! Servers on the official SDKs: TypeScript's on the revision of 2025, and Python's on that of 2026.

mod signing_in;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::{attached, hello};
use crate::support::{assert_contains, system_program, test_tool, text_of, wait_until};

struct RealServer {
    child: Child,
    url: String,
}

fn script(name: &str) -> String {
    format!("{}/tests/remote/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn node(name: &str) -> Command {
    let mut node = Command::new(system_program("node"));
    node.arg(script(name))
        .env("NODE_PATH", test_tool("node/node_modules"));
    node
}

impl RealServer {
    fn start(command: &mut Command) -> Self {
        let command = command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let url = lines.find(|line| line.starts_with("http://")).unwrap();
        // The server would end if it wrote to a closed pipe.
        std::thread::spawn(move || lines.count());
        Self { child, url }
    }

    fn typescript() -> Self {
        Self::start(&mut node("server.cjs"))
    }

    fn python() -> Self {
        Self::start(Command::new(test_tool("venv/bin/python")).arg(script("server.py")))
    }
}

impl Drop for RealServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn results_errors_progress_and_cancellation_pass_through() {
    for server in [RealServer::typescript(), RealServer::python()] {
        // A secret makes every answer pass the mask, which must not hold progress back.
        let project = attached(&server.url, "secrets.token.from-env = 'TOKEN'");
        assert_eq!(project.call("echo", hello()).ok(), "hello");
        assert_eq!(
            project.call("add", json!({"a": 1, "b": 2.5})).ok(),
            json!({"sum": 3.5})
        );
        assert_contains(
            &project.call("fail", json!({})).error("failed"),
            &["no such issue"],
        );
        assert_contains(
            &project.run(&["plugin:update"]).success().stderr,
            &["Nothing to update"],
        );

        let mut client = project.serve(&[]);
        let call = json!({"name": "wait", "arguments": {}, "_meta": {"progressToken": "mine"}});
        client.send_line(
            json!({"jsonrpc": "2.0", "id": 900, "method": "tools/call", "params": call})
                .to_string(),
        );
        let progress = client.receive(|it| it["method"] == "notifications/progress");
        assert_eq!(
            progress["params"],
            json!({"progressToken": "mine", "progress": 1.0, "total": 2.0, "message": "halfway"})
        );
        assert_eq!(text_of(&client.call("cancelled", json!({}))), "0");
        client.cancel(900);
        wait_until("the tool has stopped", || {
            text_of(&client.call("cancelled", json!({}))) == "1"
        });
    }
}

#[test]
fn an_older_server_is_refused_what_it_asks_for_and_is_followed_as_it_changes() {
    let server = RealServer::typescript();
    let project = attached(&server.url, "");
    let mut client = project.serve(&[]);
    assert_eq!(
        text_of(&client.call("ask", json!({}))),
        "-32601 -32601 -32601"
    );
    assert_eq!(
        client.call("picture", json!({}))["content"][0]["type"],
        "image"
    );
    client.call("forget", json!({}));
    assert_eq!(text_of(&client.call("echo", hello())), "hello");
    client.call("change", json!({}));
    wait_until("the change is noticed", || {
        let call = client.start_call("echo", hello());
        text_of(&client.result(call)).contains("withheld")
    });
}

#[test]
fn a_newer_server_is_spoken_to_in_its_revision_and_gets_no_more_input() {
    let server = RealServer::python();
    let project = attached(&server.url, "");
    assert_eq!(project.call("revision", json!({})).ok(), "2026-07-28");
    assert_contains(
        &project.call("ask", json!({})).error("denied"),
        &["no sampling, elicitation or roots"],
    );
}
