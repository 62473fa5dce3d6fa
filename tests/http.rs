//! HTTP rules and raw sockets. Every address here is a loopback server that the test starts.

use std::net::UdpSocket;

use serde_json::json;

use crate::support::{Project, Server};

fn allowing(rule: &str) -> Project {
    Project::with("probe", &format!("http = ['{rule}']")).trusted()
}

#[test]
fn a_granted_request_goes_through_whole() {
    let server = Server::start();
    let project = allowing(&server.url(""));
    let body = "é".repeat(50_000);
    let request =
        json!({"url": server.url("/a?b=c"), "method": "POST", "headers": [["x-mine", "1"]], "body": body});
    let response = project.call("fetch", request).ok();
    assert_eq!((&response["status"], &response["body"]), (&json!(200), &json!("hello")));
    assert!(response["headers"].as_array().unwrap().contains(&json!(["x-served-by", "loopback"])));

    let seen = server.requests().remove(0);
    assert_eq!(seen.line, "POST /a?b=c");
    assert_eq!((seen.header("x-mine"), seen.header("host")), (Some("1"), Some(server.address().as_str())));
    assert!(seen.body == body);
    assert_eq!(project.guest_fetch(&server.url("/missing")).ok()["status"], 404);
}

#[test]
fn without_a_rule_nothing_is_dialled_and_the_denial_omits_the_query() {
    let server = Server::start();
    let denial = Project::with("probe", "").guest_fetch(&server.url("/a?key=private")).denied("not-granted");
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
    project.guest_fetch(&format!("https://{}/", server.address())).denied("not-granted");
    project.guest_fetch(&format!("http://localhost:{}/", server.port)).denied("not-granted");
    allowing("http://127.0.0.1").guest_fetch(&server.url("/")).denied("not-granted");
    allowing(&server.address()).guest_fetch(&server.url("/")).denied("not-granted");
    assert_eq!((server.connections(), other.connections()), (0, 0));
    project.guest_fetch(&server.url("/")).ok();
}

#[test]
fn a_rule_can_name_methods() {
    let server = Server::start();
    let project = allowing(&format!("GET,POST {}", server.url("")));
    let send = |method| project.call("fetch", json!({"url": server.url("/"), "method": method}));
    for method in ["DELETE", "PUT", "TRACE", "CONNECT"] {
        send(method).error("denied");
    }
    send("GET").ok();
    send("POST").ok();
    assert_eq!(server.request_lines(), ["GET /", "POST /"]);
}

#[test]
fn a_path_matches_on_whole_segments() {
    let server = Server::start();
    let project = allowing(&server.url("/api"));
    for path in ["/", "/api-other", "/api/../admin", "/api/%2e%2e/admin", "/api/..%2fadmin", "/api/..\\admin"]
    {
        project.guest_fetch(&server.url(path)).error("denied");
    }
    for path in ["/api", "/api/items?page=2"] {
        project.guest_fetch(&server.url(path)).ok();
    }
    assert_eq!(server.request_lines(), ["GET /api", "GET /api/items?page=2"]);
}

#[test]
fn a_wildcard_does_not_reach_loopback_however_it_is_spelled() {
    let server = Server::start();
    let project = Project::with("probe", &format!("http = ['*', 'http://*:{}']", server.port)).trusted();
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        project.guest_fetch(&format!("http://{host}:{}/", server.port)).error("denied");
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn loopback_is_reached_by_naming_it_or_listing_its_range() {
    let server = Server::start();
    let by_name = format!("http://localhost:{}", server.port);
    allowing(&by_name).guest_fetch(&by_name).ok();
    let table = format!("http = ['http://*:{}']\nprivate-networks = ['127.0.0.0/8']", server.port);
    Project::with("probe", &table).trusted().guest_fetch(&server.url("/")).ok();
    let range_alone = Project::with("probe", "private-networks = ['127.0.0.0/8']").trusted();
    range_alone.guest_fetch(&server.url("/")).denied("not-granted");
}

#[test]
fn the_host_follows_no_redirect_and_checks_a_guest_that_does() {
    let (server, other) = (Server::start(), Server::start());
    let project = allowing(&server.url(""));
    let redirect =
        |target: &Server| json!({"url": server.url(&format!("/redirect?to={}", target.url("/end")))});
    assert_eq!(project.call("fetch", redirect(&other)).ok()["status"], 302);
    let denial = project.call("fetch_following", redirect(&other)).denied("not-granted");
    assert_eq!(denial["resource"], format!("GET {}", other.url("/end")));
    assert_eq!(other.connections(), 0);
    assert_eq!(project.call("fetch_following", redirect(&server)).ok()["body"], "hello");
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
    send(&format!("{granted}@{ungranted}"), "/", json!([])).not_ok();
    send(&format!("user@{granted}"), "/", json!([])).not_ok();
    send(&granted, &format!("@{ungranted}/"), json!([])).not_ok();
    send(&granted, "/", json!([["host", ungranted]])).not_ok();
    assert_eq!((server.connections(), other.connections()), (0, 0));
    send(&granted, "/", json!([])).ok();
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
    project.guest_fetch(&server.url("/untrusted")).error("failed");
    assert_eq!((server.connections(), server.requests().len()), (1, 0));

    // Elsewhere the system's own verifier decides, and no variable adds a root to it.
    if cfg!(target_os = "linux") {
        project.write("root.pem", certificate);
        let root = project.path("root.pem");
        assert_eq!(
            project.with_env("SSL_CERT_FILE", &root).guest_fetch(&server.url("/")).ok()["body"],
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
        assert_eq!((&denial["capability"], denial.get("fix")), (&json!("socket"), None), "{tool}");
    }
    udp.set_nonblocking(true).unwrap();
    assert!(udp.recv(&mut [0; 8]).is_err());
    assert_eq!(server.connections(), 0);
    project.guest_fetch(&server.url("/")).ok();
}
