//! `[network]`. Every proxy and server here is on loopback, and started by the test.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use crate::support::{Project, Server, assert_contains};

/// `me:hunter2`.
const BASIC: &str = "bWU6aHVudGVyMg==";

fn project(rule: &str, network: &str) -> Project {
    Project::with(
        "probe",
        &format!("read = ['.']\nhttp = ['{rule}']\n[network]\n{network}"),
    )
}

/// The address of a proxy that opens one tunnel, always to `server`, and gives the head of its request.
fn tunnel_to(server: &Server) -> (String, JoinHandle<String>) {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.address());
    let address = listener.local_addr().unwrap().to_string();
    let serve = move || {
        let (mut client, mut upstream) = (
            listener.accept().unwrap().0,
            TcpStream::connect(target).unwrap(),
        );
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        let head = lines
            .take_while(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("\n");
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), upstream.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
        thread::spawn(move || io::copy(&mut upstream, &mut client));
        head
    };
    (address, thread::spawn(serve))
}

fn without_system_certificates(project: Project) -> Project {
    project.write("../outside/none.pem", "");
    project.mkdir("../outside/none");
    let (file, directory) = (
        project.beside("outside/none.pem"),
        project.beside("outside/none"),
    );
    project
        .with_env("SSL_CERT_FILE", &file)
        .with_env("SSL_CERT_DIR", &directory)
}

#[test]
fn requests_wait_for_trust_and_then_go_only_through_the_proxy() {
    let (server, proxy, ambient) = (Server::start(), Server::start(), Server::start());
    let project = project(&server.url("/a"), "")
        .with_env("NO_PROXY", "*")
        .with_env("HTTP_PROXY", &ambient.url(""));
    project.run(&["policy:trust", "--yes"]).success();
    let setting = format!("proxy = 'http://me:hunter2@localhost:{}'\n", proxy.port);
    project.write("toolcell.toml", project.read("toolcell.toml") + &setting);
    project.guest_fetch(&server.url("/a")).denied("untrusted");
    assert_eq!(proxy.connections(), 0);

    let shown = [&["policy:show"][..], &["policy:trust", "--yes"]]
        .map(|command| project.run(command).success());
    let shown = format!("{shown:?}");
    assert_contains(
        &shown,
        &[&format!(
            "through the proxy http://localhost:{}",
            proxy.port
        )],
    );
    assert!(!shown.contains("hunter2"), "{shown}");

    assert_eq!(project.guest_fetch(&server.url("/a")).ok()["body"], "hello");
    project.guest_fetch(&server.url("/b")).denied("not-granted");
    assert_eq!(proxy.request_lines(), [format!("GET {}", server.url("/a"))]);
    assert_eq!(
        proxy.requests()[0].header("proxy-authorization").unwrap(),
        format!("Basic {BASIC}")
    );
    assert_eq!((server.connections(), ambient.connections()), (0, 0));
    project.guest_read("toolcell.toml").denied("protected");
}

#[test]
fn tls_is_tunnelled_and_checked_against_the_ca_file() {
    let (server, certificate) = Server::start_tls();
    let (proxy, head) = tunnel_to(&server);
    let network = format!("proxy = 'http://me:hunter2@{proxy}'\nca-file = 'ca.pem'");
    let project = without_system_certificates(project(&server.url(""), &network).trusted());
    project.write(
        "ca.pem",
        format!("\u{feff}{}", certificate.replace('\n', "\r\n")),
    );
    assert_eq!(project.guest_fetch(&server.url("/a")).ok()["body"], "hello");
    assert_eq!(server.requests()[0].header("proxy-authorization"), None);
    assert_contains(
        &head.join().unwrap(),
        &[&format!("CONNECT {}", server.address()), BASIC],
    );
}

#[test]
fn approval_covers_the_contents_of_a_ca_file_that_no_guest_writes() {
    let ((server, certificate), (_, other)) = (Server::start_tls(), Server::start_tls());
    let table = format!(
        "write = ['.']\nhttp = ['{}']\n[network]\nca-file = 'ca.pem'",
        server.url("")
    );
    let project = Project::with("probe", &table);
    project.write("ca.pem", other);
    project.run(&["policy:trust", "--yes"]).success();
    assert_contains(
        &project.guest_fetch(&server.url("/")).error("failed"),
        &["TlsCertificateError"],
    );
    project.write("ca.pem", certificate);
    project.guest_fetch(&server.url("/")).denied("untrusted");
    project.run(&["policy:trust", "--yes"]).success();
    project.guest_fetch(&server.url("/")).ok();
    project.guest_write("ca.pem").denied("protected");
    project.guest_write("other.pem").ok();
}

#[test]
fn plain_http_needs_no_system_certificates() {
    let server = Server::start();
    without_system_certificates(project(&server.url(""), "").trusted())
        .guest_fetch(&server.url("/"))
        .ok();
}

#[test]
fn a_ceilings_network_applies_by_itself() {
    let (server, proxy) = (Server::start(), Server::start());
    let (project, url) = (Project::with("probe", ""), server.url("/a"));
    project.write(
        "../ceiling.toml",
        format!("http = ['{url}']\nnetwork.proxy = '{}'", proxy.url("")),
    );
    let project = project.with_env("TOOLCELL_CEILING", "../ceiling.toml");
    project
        .run(&["policy:grant", "probe", "--allow-http", &url])
        .success();
    project.guest_fetch(&url).ok();
    assert_eq!((server.connections(), proxy.connections()), (0, 1));

    project.write(
        "other.toml",
        format!("http = ['{url}']\nnetwork.proxy = '{}'", server.url("")),
    );
    assert_contains(
        &project
            .run(&["tool:list", "--ceiling", "other.toml"])
            .refused(),
        &["`[network]`"],
    );
}

#[test]
fn bad_settings_are_refused_without_quoting_credentials() {
    let secret =
        "[plugins.probe.secrets.s]\nfrom-env = 'KEY'\nheader = 'k'\nsend-to = 'http://localhost'";
    for (network, expected) in [
        ("proxy = 'socks5://me:hunter2@p.example'", "line 7"),
        ("proxy = 'me:hunter2@p.example:3128'", "http or https"),
        ("ca-file = 'gone.pem'", "gone.pem"),
        ("ca-file = 'toolcell.toml'", "PEM"),
        (
            &format!("proxy = 'http://me:hunter2@p.example'\n{secret}"),
            "in the clear",
        ),
    ] {
        let message = project("a.example", network).run(&["tool:list"]).refused();
        assert!(
            message.contains(expected) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
