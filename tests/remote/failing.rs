//! Servers that are down, hang, flood or answer junk.

use serde_json::json;

use super::scripted::Scripted;
use super::{attached, hello};
use crate::support::{assert_contains, text_of, wait_until};

#[test]
fn a_bad_answer_fails_that_call_alone_and_it_is_not_sent_again() {
    let server = Scripted::start();
    let project = attached(&server.url(), "limits.output = '64KiB'");
    let mut client = project.serve(&[]);
    for (order, kind, cause) in [
        ("cut", "uncertain", "may have carried the call out"),
        ("cut-stream", "uncertain", "ended before its result"),
        ("junk", "uncertain", "is not MCP"),
        ("junk-event", "uncertain", "is not MCP"),
        ("other-id", "uncertain", "another request"),
        ("outage", "uncertain", "502 Bad Gateway: try later"),
        ("throttled", "failed", "429 Too Many Requests: slow down"),
        ("redirect", "failed", "redirects to /mcp/"),
        ("large", "limit", "output"),
        ("endless-event", "limit", "output"),
        ("endless-comments", "limit", "output"),
        ("endless-requests", "uncertain", "limit of 1000 messages"),
    ] {
        let before = server.calls();
        let said = client.call_error("echo_text", json!({"text": order}));
        assert!(
            said.starts_with(kind) && said.contains(cause),
            "{order}: {said}"
        );
        assert_eq!(text_of(&client.call("echo_text", hello())), "hello");
        assert_eq!(server.calls(), before + 2, "{order}");
    }
}

#[test]
fn a_call_that_hangs_holds_up_no_other_and_is_cancelled_on_the_server() {
    let server = Scripted::start();
    let project = attached(&server.url(), "tools.steady.limits.timeout = '2s'");
    let cancellations = || {
        let requests = server.site.requests().into_iter();
        requests
            .filter(|it| it.contains("notifications/cancelled"))
            .count()
    };
    let mut client = project.serve(&[]);
    let hanging = client.start_call("echo_text", json!({"text": "hang"}));
    wait_until("the call has arrived", || server.calls() == 1);
    assert_eq!(text_of(&client.call("echo_text", hello())), "hello");
    client.cancel(hanging);
    wait_until("the server has heard of it", || cancellations() == 1);

    let said = client.call_error("steady", json!({"text": "hang"}));
    assert!(said.starts_with("timeout"), "{said}");
    wait_until("the server has heard of it", || cancellations() == 2);
    assert_eq!(server.calls(), 3);
}

#[test]
fn a_forgotten_session_is_joined_again_once() {
    let server = Scripted::start();
    let project = attached(&server.url(), "");
    let mut client = project.serve(&[]);
    let session = json!({"text": "mcp-session-id"});
    let first = client.call("echo_text", session.clone());
    assert_eq!(client.call("echo_text", session.clone()), first);
    server.restart_with("Repeats.");
    assert_ne!(client.call("echo_text", session), first);
    assert_eq!(server.calls(), 3);
    let said = client.call_error("echo_text", json!({"text": "forgets"}));
    assert_contains(&said, &["forgotten its session"]);
    assert_eq!(server.calls(), 5);
}

#[test]
fn a_server_that_is_down_keeps_its_tools_listed_and_stops_no_other_plugin() {
    let server = Scripted::start();
    let project = attached(&server.url(), "[plugins.time]\nsource = 'builtin:time'");
    // Nothing listens on this port, and the port of a server that has stopped could be given to another test.
    for file in ["toolcell.toml", "toolcell.lock"] {
        project.write(
            file,
            project
                .read(file)
                .replace(&server.url(), "http://127.0.0.1:1/mcp"),
        );
    }
    let project = project.trusted();
    let mut client = project.serve(&[]);
    assert!(
        client
            .tools()
            .iter()
            .any(|tool| tool["name"] == "echo_text")
    );
    let said = client.call_error("echo_text", hello());
    assert!(
        said.starts_with("failed: the server cannot be reached"),
        "{said}"
    );
    client.call("current_time", json!({}));
}
