//! Requests that are disguised, and servers that misbehave. Each server is the test's own, on loopback.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_policy::HttpRule;

use super::watched::Watched;
use crate::support::{Server, assert_contains, wait_until};

/// Waits for a request that has no body, and answers 200 with these headers and whatever follows them.
fn respond(mut socket: &TcpStream, rest: &[u8]) -> io::Result<()> {
    let mut lines = BufReader::new(socket).lines();
    while !lines
        .next()
        .ok_or(io::ErrorKind::UnexpectedEof)??
        .is_empty()
    {}
    socket.write_all(&[b"HTTP/1.1 200 OK\r\n", rest].concat())
}

fn allowing(urls: &[String], table: &str) -> Watched {
    Watched::probe(&format!("http = {urls:?}\n{table}"))
}

#[test]
fn a_look_alike_host_does_not_match() {
    let matches = |rule: &str, host: &str| {
        rule.parse::<HttpRule>()
            .unwrap()
            .matches("GET", &format!("https://{host}/").parse().unwrap())
    };
    for rule in ["api.example.com", "*.example.com"] {
        for host in [
            "api.example.com.other.test",
            "api-example.com",
            "api.ex\u{430}mple.com",
            "api.example.com@other.test",
        ] {
            assert!(!matches(rule, host), "{rule} {host}");
        }
        assert!(matches(rule, "API.example.com."));
    }
}

#[test]
fn octal_and_short_spellings_of_loopback_are_loopback() {
    let site = Server::start();
    let rule = format!("http://*:{}", site.port);
    let mut strict = allowing(std::slice::from_ref(&rule), "");
    let request = |host| json!({"url": format!("http://{host}:{}/", site.port)});
    let spellings = [
        "0177.0.0.1",
        "017700000001",
        "127.1",
        "127.0.1",
        "0x7f000001",
        "127.0.0.1.",
    ];
    for host in spellings {
        strict.refuses("fetch", request(host), "denied");
    }
    assert_eq!(site.connections(), 0);
    let mut lenient = allowing(&[rule], "private-networks = ['127.0.0.1/32']");
    for host in spellings {
        assert_eq!(lenient.allows("fetch", request(host))["body"], "hello");
    }
}

#[test]
fn a_pooled_connection_does_not_serve_a_stricter_plugin() {
    let site = Server::raw(|socket| {
        (0..10).try_for_each(|_| respond(socket, b"content-length: 0\r\n\r\n"))
    });
    let twin = |name: &str, rule: &str| {
        format!("[plugins.{name}]\nsource = 'probe.wasm'\nprefix = '{name}'\nhttp = ['{rule}']\n")
    };
    let plugins =
        twin("named", &site.url("/")) + &twin("public", &site.url("/").replace("127.0.0.1", "*"));
    let mut server = allowing(
        &[site.url("/")],
        &format!("private-networks = ['127.0.0.0/8']\n{plugins}"),
    );
    let request = json!({"url": site.url("/")});
    let mut calls = 0;
    wait_until("a connection is reused", || {
        server.allows("fetch", request.clone());
        calls += 1;
        site.connections() < calls
    });
    let pooled = site.connections();
    server.refuses("public_fetch", request.clone(), "denied");
    server.allows("named_fetch", request);
    assert_eq!(site.connections(), pooled + 1);
}

#[test]
fn a_request_cannot_carry_a_second_one() {
    let (site, other) = (Server::start(), Server::start());
    let mut server = allowing(&[site.url("")], "");
    let request = |method: &str, path: &str, headers: Value| json!({"method": method, "scheme": "http", "authority": site.address(), "path": path, "headers": headers, "body": "body"});
    for method in ["CONNECT", "TRACE"] {
        server.refuses("raw_request", request(method, "/", json!([])), "denied");
    }
    for refused in [
        request("POST / HTTP/1.1\r\n\r\nGET", "/", json!([])),
        request("POST", "/ HTTP/1.1\r\n\r\nGET /second", json!([])),
        request("POST", &other.url("/"), json!([])),
        request("POST", "/", json!([["x-a", "1\r\nhost: other"]])),
        request("POST", "/", json!([["x-a: 1\r\nhost", "other"]])),
        request("POST", "/", json!([["transfer-encoding", "chunked"]])),
        request(
            "POST",
            "/",
            json!([["content-length", "4"], ["content-length", "0"]]),
        ),
        request("POST", "/", json!([["content-length", "1"]])),
        request("POST", "/", json!([["content-length", "100"]])),
    ] {
        server.refuses("raw_request", refused, "failed");
    }
    let trailing =
        |name| json!({"authority": site.address(), "length": 4, "trailers": [[name, "1"]]});
    server.refuses("post_zeroes", trailing("host"), "failed");
    assert_eq!((site.connections(), other.connections()), (0, 0));

    server.allows("post_zeroes", trailing("x-late"));
    let headers = json!([["content-length", "4"], ["x-forwarded-host", "other"]]);
    server.allows("raw_request", request("POST", "/", headers));
    assert_eq!(site.request_lines(), ["POST /"; 2]);
    for seen in site.requests() {
        assert_eq!(
            (seen.header("content-length"), seen.body.len()),
            (Some("4"), 4)
        );
        assert_eq!(
            ["transfer-encoding", "x-late", "x-forwarded-host"].map(|name| seen.header(name)),
            [None; 3]
        );
    }
}

#[test]
fn headers_are_limited_both_ways() {
    let site = Server::start();
    let wordy = Server::raw(|socket| {
        respond(
            socket,
            format!("x-a: {}\r\n\r\n", "a".repeat(2 << 20)).as_bytes(),
        )
    });
    let busy =
        Server::raw(|socket| respond(socket, ("x-a: a\r\n".repeat(40_000) + "\r\n").as_bytes()));
    let mut server = allowing(&[site.url(""), wordy.url("/"), busy.url("/")], "");
    let request = |count: usize, size: usize| {
        let headers: Vec<_> = (0..count)
            .map(|index| (format!("x{index}"), "a".repeat(size)))
            .collect();
        json!({"url": site.url("/"), "headers": headers})
    };
    for refused in [request(1, 40_000), request(40_000, 0)] {
        server.refuses("fetch", refused, "crashed");
    }
    assert_eq!(site.connections(), 0);
    for url in [wordy.url("/"), busy.url("/")] {
        server.refuses("fetch", json!({"url": url}), "failed");
    }
    server.allows("fetch", request(20, 1000));
}

#[test]
fn a_dripping_body_or_a_stalled_handshake_times_out_and_is_hung_up_on() {
    let dripping = Server::raw(|mut socket| {
        respond(socket, b"\r\n")?;
        (0..20_000).try_for_each(|_| {
            thread::sleep(Duration::from_millis(10));
            socket.write_all(b"x")
        })
    });
    let mute = Server::raw(|mut socket| io::copy(&mut socket, &mut io::sink()).map(drop));
    let site = Server::start();
    let urls = [
        dripping.url("/"),
        format!("https://{}/", mute.address()),
        site.url("/"),
    ];
    let mut server = allowing(&urls, "tools.download.limits.timeout = '500ms'");
    // This also makes the client, so that the short timeout is spent on the servers.
    assert_eq!(
        server.allows("fetch", json!({"url": urls[2]}))["body"],
        "hello"
    );
    for (url, slow) in urls.iter().zip([dripping, mute]) {
        server.refuses("download", json!({"url": url, "times": 1}), "timeout");
        wait_until("the connection closes", || slow.closed_connections() == 1);
    }
}

#[test]
fn the_host_inflates_no_response() {
    // `hello`, gzipped.
    let site = Server::raw(|socket| {
        respond(socket, b"content-encoding: gzip\r\n\r\n\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb\x48\xcd\xc9\xc9\x07\0\x86\xa6\x10\x36\x05\0\0\0")
    });
    assert_eq!(
        allowing(&[site.url("/")], "")
            .allows("download", json!({"url": site.url("/"), "times": 1})),
        25
    );
}

#[test]
fn uploads_and_open_requests_are_limited() {
    let site = Server::start();
    let mut server = allowing(&[site.url("")], "");
    let upload =
        |length: u64| json!({"authority": site.address(), "length": length, "trailers": []});
    assert_contains(
        &server.refuses("post_zeroes", upload(u64::MAX), "limit"),
        &["uploaded"],
    );
    assert_eq!(site.connections(), 0);
    assert_eq!(server.allows("post_zeroes", upload(1 << 20)), 200);

    let flood =
        |path: &str, count: u32| json!({"authority": site.address(), "path": path, "count": count});
    assert_contains(
        &server.refuses("fetch_at_once", flood("/silent", 200), "limit"),
        &["64 open requests"],
    );
    wait_until("every connection closes", || {
        site.closed_connections() == site.connections()
    });
    assert!(site.connections() <= 1 + 64);
    server.allows("fetch_at_once", flood("/", 64));
}

/// Elsewhere the system's own verifier decides, and no variable adds a root to it.
#[cfg(target_os = "linux")]
#[test]
fn a_trusted_certificate_for_another_name_is_refused() {
    let (site, certificate) = Server::start_tls();
    let by_name = format!("https://localhost:{}/", site.port);
    let project = crate::support::Project::with(
        "probe",
        &format!("http = ['{by_name}', '{}']", site.url("")),
    );
    project.write("root.pem", certificate);
    let root = project.path("root.pem");
    let mut server = Watched::start(project.with_env("SSL_CERT_FILE", &root));
    assert_contains(
        &server.refuses("fetch", json!({"url": by_name}), "failed"),
        &["Certificate"],
    );
    assert_eq!(site.requests().len(), 0);
    assert_eq!(
        server.allows("fetch", json!({"url": site.url("/")}))["body"],
        "hello"
    );
}
