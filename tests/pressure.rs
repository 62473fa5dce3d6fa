//! What a client can make a server hold, and how a server that is under pressure answers and stops.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use rustix::process::Pid;

use crate::support::{PATIENCE, Project};

mod operating;
mod values;
mod waiting;

const MIB: usize = 1 << 20;
const CLIENTS: &str = "[clients.a]\ntoken-env = 'A'\n[clients.b]\ntoken-env = 'B'\n";

fn team_project(fixture: &str, table: &str) -> Project {
    Project::with(fixture, &format!("{table}\n{CLIENTS}"))
        .trusted()
        .with_env("A", "token-of-client-a")
        .with_env("B", "token-of-client-b")
}

/// The most bytes that the process has had resident.
fn peak_memory(pid: Pid) -> usize {
    let pid = pid.as_raw_nonzero();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    peak.unwrap().trim().parse::<usize>().unwrap() << 10
}

/// A `tools/call` request as text, since building a tree of its arguments would be slow.
fn call_text(id: usize, tool: &str, arguments: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
    )
}

fn send_raw(address: &str, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}

/// A request from client `a`, whose connection closes after the reply.
fn post_text(headers: &str, body: &str) -> String {
    format!(
        "POST /mcp HTTP/1.0\r\nhost: localhost\r\nauthorization: Bearer token-of-client-a\r\n\
         content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
         {headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}
