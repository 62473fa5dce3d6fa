//! HTTP rules and raw sockets. Every address here is a loopback server that the test starts.

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use crate::support::{Outcome, PATIENCE, Project, Server, assert_contains};

fn allowing(rule: &str) -> Project {
    Project::with("probe", &format!("http = ['{rule}']")).trusted()
}

#[test]
fn a_granted_request_goes_through_whole() {
    let server = Server::start();
    let project = allowing(&server.url(""));
    let body = "é".repeat(50_000);
    let request = json!({"url": server.url("/a?b=c"), "method": "POST", "headers": [["x-mine", "1"]], "body": body});
    let response = project.call("fetch", request).ok();
    assert_eq!(
        (&response["status"], &response["body"]),
        (&json!(200), &json!("hello"))
    );
    assert!(
        response["headers"]
            .as_array()
            .unwrap()
            .contains(&json!(["x-served-by", "loopback"]))
    );

    let seen = server.requests().remove(0);
    assert_eq!(seen.line, "POST /a?b=c");
    assert_eq!(
        (seen.header("x-mine"), seen.header("host")),
        (Some("1"), Some(server.address().as_str()))
    );
    assert!(seen.body == body);
    assert_eq!(
        project.guest_fetch(&server.url("/missing")).ok()["status"],
        404
    );
}

#[test]
fn without_a_rule_nothing_is_dialled_and_the_denial_omits_the_query() {
    let server = Server::start();
    let denial = Project::with("probe", "")
        .guest_fetch(&server.url("/a?key=private"))
        .denied("not-granted");
    assert_eq!(denial["capability"], "http");
    assert_eq!(denial["resource"], format!("GET {}", server.url("/a")));
    let fix = denial["fix"].as_str().unwrap();
    assert!(
        fix.starts_with("toolcell policy:grant probe --allow-http ") && !fix.contains("private"),
        "{fix}"
    );
    assert_eq!(server.connections(), 0);
}

#[test]
fn the_port_scheme_and_host_must_match() {
    let (server, other) = (Server::start(), Server::start());
    let project = allowing(&server.url(""));
    project.guest_fetch(&other.url("/")).denied("not-granted");
    project
        .guest_fetch(&format!("https://{}/", server.address()))
        .denied("not-granted");
    project
        .guest_fetch(&format!("http://localhost:{}/", server.port))
        .denied("not-granted");
    allowing("http://127.0.0.1")
        .guest_fetch(&server.url("/"))
        .denied("not-granted");
    allowing(&server.address())
        .guest_fetch(&server.url("/"))
        .denied("not-granted");
    assert_eq!((server.connections(), other.connections()), (0, 0));
    project.guest_fetch(&server.url("/")).ok();
}

#[test]
fn a_rule_can_name_methods() {
    let server = Server::start();
    let project = allowing(&format!("GET,POST {}", server.url("")));
    let send = |method| project.call("fetch", json!({"url": server.url("/"), "method": method}));
    for method in ["DELETE", "PUT", "TRACE", "CONNECT"] {
        send(method).denied("not-granted");
    }
    send("GET").ok();
    send("POST").ok();
    assert_eq!(server.request_lines(), ["GET /", "POST /"]);
}

#[test]
fn a_path_matches_on_whole_segments() {
    let server = Server::start();
    let project = allowing(&server.url("/api"));
    for path in [
        "/",
        "/api-other",
        "/api/../admin",
        "/api/%2e%2e/admin",
        "/api/..%2fadmin",
        "/api/..\\admin",
    ] {
        project.guest_fetch(&server.url(path)).denied("not-granted");
    }
    for path in ["/api", "/api/items?page=2"] {
        project.guest_fetch(&server.url(path)).ok();
    }
    assert_eq!(
        server.request_lines(),
        ["GET /api", "GET /api/items?page=2"]
    );
}

#[test]
fn a_wildcard_does_not_reach_loopback_however_it_is_spelled() {
    let server = Server::start();
    let project = Project::with(
        "probe",
        &format!("http = ['*', 'http://*:{}']", server.port),
    )
    .trusted();
    for host in [
        "127.0.0.1",
        "localhost",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
    ] {
        project
            .guest_fetch(&format!("http://{host}:{}/", server.port))
            .denied("not-granted");
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn loopback_is_reached_by_naming_it_or_listing_its_range() {
    let server = Server::start();
    let by_name = format!("http://localhost:{}", server.port);
    allowing(&by_name).guest_fetch(&by_name).ok();
    let table = format!(
        "http = ['http://*:{}']\nprivate-networks = ['127.0.0.0/8']",
        server.port
    );
    Project::with("probe", &table)
        .trusted()
        .guest_fetch(&server.url("/"))
        .ok();
    let range_alone = Project::with("probe", "private-networks = ['127.0.0.0/8']").trusted();
    range_alone
        .guest_fetch(&server.url("/"))
        .denied("not-granted");
}

#[test]
fn the_host_follows_no_redirect_and_checks_a_guest_that_does() {
    let (server, other) = (Server::start(), Server::start());
    let project = allowing(&server.url(""));
    let redirect = |target: &Server| json!({"url": server.url(&format!("/redirect?to={}", target.url("/end")))});
    assert_eq!(project.call("fetch", redirect(&other)).ok()["status"], 302);
    let denial = project
        .call("fetch_following", redirect(&other))
        .denied("not-granted");
    assert_eq!(denial["resource"], format!("GET {}", other.url("/end")));
    assert_eq!(other.connections(), 0);
    assert_eq!(
        project.call("fetch_following", redirect(&server)).ok()["body"],
        "hello"
    );
}

#[test]
fn a_guest_cannot_disguise_the_destination() {
    let (server, other) = (Server::start(), Server::start());
    let project = allowing(&server.url(""));
    let send = |authority: &str, path: &str, headers| {
        let request = json!({"method": "GET", "scheme": "http", "authority": authority, "path": path, "headers": headers});
        project.call("raw_request", request)
    };
    let (granted, ungranted) = (server.address(), other.address());
    send(&format!("{granted}@{ungranted}"), "/", json!([])).denied("protected");
    send(&format!("user@{granted}"), "/", json!([])).denied("protected");
    assert_contains(
        &send(&granted, &format!("@{ungranted}/"), json!([])).error("failed"),
        &["bad path"],
    );
    assert_contains(
        &send(&granted, "/", json!([["host", ungranted]])).error("failed"),
        &["HeaderError::Forbidden"],
    );
    assert_eq!((server.connections(), other.connections()), (0, 0));
    send(&granted, "/", json!([])).ok();
}

#[test]
fn no_spelling_of_an_overriding_header_is_sent() {
    let server = Server::start();
    let removed = "X-HTTP-Method-Override X_HTTP_Method_Override x.http.method X-Method-Override X-Method Forwarded \
        X-Host X-Original-Host X-Original-URI X_Original_URL X-Rewrite-URL X-Forwarded-Method X-Forwarded-Uri \
        X-Forwarded-Prefix X_Forwarded_Host X-Forwarded-For X-HTTP-Host-Override X-Envoy-Original-Path \
        Script_Name Path_Info Proxy Content_Length Transfer_Encoding";
    let kept = "X-Request-Id X_Api_Version X-Original-Filename X-Host-Id Accept Destination";
    let headers: Vec<_> = removed
        .split(' ')
        .chain(kept.split(' '))
        .map(|name| [name, "1"])
        .collect();
    allowing(&format!("GET {}", server.url("")))
        .call("fetch", json!({"url": server.url("/"), "headers": headers}))
        .ok();
    let seen = server.requests().remove(0);
    removed
        .split(' ')
        .for_each(|name| assert_eq!(seen.header(name), None, "{name}"));
    kept.split(' ')
        .for_each(|name| assert_eq!(seen.header(name), Some("1"), "{name}"));
}

#[test]
fn no_other_spelling_of_a_secrets_header_is_sent() {
    let server = Server::start();
    let secret = format!(
        "{{ from-env = 'TOKEN', header = 'Api_Key', send-to = '{}' }}",
        server.url("")
    );
    let table = format!("http = ['{}']\nsecrets.token = {secret}", server.url(""));
    let project = Project::with("probe", &table)
        .trusted()
        .with_env("TOKEN", "fake-token-for-a-test");
    let headers = json!([
        ["api-key", "mine"],
        ["api.key", "mine"],
        ["api-key-id", "mine"]
    ]);
    project
        .call("fetch", json!({"url": server.url("/"), "headers": headers}))
        .ok();
    let seen = server.requests().remove(0);
    assert_eq!(
        ["api_key", "api-key", "api.key", "api-key-id"].map(|name| seen.header(name)),
        [Some("fake-token-for-a-test"), None, None, Some("mine")]
    );
}

#[test]
fn a_body_of_its_declared_length_is_sent_before_it_is_finished() {
    let server = Server::start();
    let post = json!({"url": server.url("/"), "headers": [["content-length", "4"]], "body": "body", "rest": ""});
    assert_eq!(
        allowing(&server.url("")).call("post_unfinished", post).ok(),
        "hello"
    );
    assert_eq!(server.requests()[0].body, "body");
}

/// Posts `first` to a server that begins its answer at once, and ends it when the request has ended as `ending`.
/// Gives the call's outcome, and all that the server received.
fn post_unfinished(headers: Value, rest: Option<&str>, ending: &'static str) -> (Outcome, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, seen) = mpsc::channel();
    thread::spawn(move || {
        let (mut socket, mut received) = (listener.accept().unwrap().0, String::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        for (awaited, reply) in [
            ("first", "HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n"),
            (ending, "done"),
        ] {
            let mut byte = [0];
            while !received.ends_with(awaited) && socket.read_exact(&mut byte).is_ok() {
                received.push(byte[0].into());
            }
            // A client that has hung up is what one test is about.
            let _ = socket.write_all(reply.as_bytes());
        }
        sender.send(received).unwrap();
    });
    let post = json!({"url": url, "headers": headers, "body": "first", "rest": rest});
    (
        allowing(&url).call("post_unfinished", post),
        seen.recv_timeout(PATIENCE).unwrap(),
    )
}

#[test]
fn a_guest_may_wait_for_the_response_in_the_middle_of_its_body() {
    let (outcome, received) = post_unfinished(json!([]), Some("rest"), "0\r\n\r\n");
    assert_eq!(outcome.ok(), "done");
    assert!(
        received.ends_with("\r\n\r\n5\r\nfirst\r\n4\r\nrest\r\n0\r\n\r\n"),
        "{received:?}"
    );

    let (outcome, received) =
        post_unfinished(json!([["content-length", "9"]]), Some("rest"), "rest");
    assert_eq!(outcome.ok(), "done");
    assert_contains(&received, &["content-length: 9", "\r\n\r\nfirstrest"]);
}

#[test]
fn the_body_of_a_guest_that_dies_is_not_sent_as_complete() {
    let (outcome, received) = post_unfinished(json!([]), None, "0\r\n\r\n");
    outcome.error("crashed");
    assert!(received.ends_with("5\r\nfirst\r\n"), "{received:?}");
}

#[test]
fn proxy_variables_are_ignored() {
    let (server, proxy) = (Server::start(), Server::start());
    let project = allowing(&server.url(""))
        .with_env("HTTP_PROXY", &proxy.url(""))
        .with_env("all_proxy", &proxy.url(""));
    project.guest_fetch(&server.url("/")).ok();
    assert_eq!((server.connections(), proxy.connections()), (1, 0));
}

#[test]
fn a_bare_host_means_https_with_a_verified_certificate() {
    let (server, certificate) = Server::start_tls();
    let project = allowing(&server.address());
    assert_contains(
        &project
            .guest_fetch(&server.url("/untrusted"))
            .error("failed"),
        &["TlsCertificateError"],
    );
    assert_eq!((server.connections(), server.requests().len()), (1, 0));

    // Elsewhere the system's own verifier decides, and no variable adds a root to it.
    if cfg!(target_os = "linux") {
        project.write("root.pem", certificate);
        let root = project.path("root.pem");
        assert_eq!(
            project
                .with_env("SSL_CERT_FILE", &root)
                .guest_fetch(&server.url("/"))
                .ok()["body"],
            "hello"
        );
    }
}

#[test]
fn raw_sockets_link_and_are_denied() {
    let (server, udp) = (Server::start(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let project = allowing(&server.url(""));
    for (tool, arguments) in [
        ("tcp_connect", json!({"address": server.address()})),
        ("tcp_listen", json!({"address": "127.0.0.1:0"})),
        ("udp_send", json!({"address": udp.local_addr().unwrap()})),
        ("lookup", json!({"name": "localhost"})),
    ] {
        let denial = project.call(tool, arguments).denied("not-granted");
        assert_eq!(
            (&denial["capability"], denial.get("fix")),
            (&json!("socket"), None),
            "{tool}"
        );
    }
    udp.set_nonblocking(true).unwrap();
    assert_eq!(
        udp.recv(&mut [0; 8]).unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
    assert_eq!(server.connections(), 0);
    project.guest_fetch(&server.url("/")).ok();
}
