//! An audit log that is full or locked, and a reader of its records that stops.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::thread;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::{Value, json};

use super::{readiness, team};
use crate::support::{
    Client, HttpServer, PATIENCE, Project, Server, assert_contains, call_of, text_of, wait_until,
};

/// Lets the server's files grow to `bytes` and no further, which stands for a disk that fills.
fn limit_files(server: &HttpServer, bytes: Option<u64>) {
    let limit = Rlimit {
        current: bytes,
        maximum: None,
    };
    prlimit(Some(server.pid()), Resource::Fsize, limit).unwrap();
}

fn records(project: &Project) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    project.audit_log().lines().map(parse).collect()
}

fn log_file(project: &Project, name: &str) -> String {
    let files = project.files_under("../toolcell-home/data/audit");
    files.into_iter().find(|file| file.ends_with(name)).unwrap()
}

#[test]
fn nothing_is_changed_or_sent_while_the_log_is_full_and_no_record_is_lost() {
    let site = Server::with_pages(&[("/", "text/plain", b"page")]);
    for writes in ["direct", "atomic"] {
        let table = format!(
            "write = ['t']\nwrites = '{writes}'\nhttp = ['{}']",
            site.url("/")
        );
        let project = team("probe", &table);
        project.write("t/first", "text");
        let server = HttpServer::serve(&project);
        let mut client = server.client("token-of-client-a");
        // The limit is on each file, so the audit log needs a lead over the log of commits.
        wait_until("the audit log is the largest file", || {
            client.call("write_file", json!({"path": "../denied", "text": ""}));
            project.audit_log().len() > 12 << 10
        });
        limit_files(&server, Some(16 << 10));
        let mut write = |name: &str| client.call("write_file", json!({"path": name, "text": ""}));
        let mut results = (0..200).map(|number| write(&format!("t/{number}")));
        let refusal = results.find(|result| result["isError"] == true).unwrap();
        assert_contains(text_of(&refusal), &["audit log", "File too large"]);

        let sent = site.requests().len();
        let fetched = client.call("fetch", json!({"url": site.url("/")}));
        assert_contains(text_of(&fetched), &["audit log"]);
        assert_eq!(
            text_of(&client.call("read_file", json!({"path": "t/first"}))),
            "text"
        );
        assert_eq!((readiness(&server), site.requests().len()), (503, sent));
        server.await_logged("not recorded");

        limit_files(&server, None);
        let again = client.call("write_file", json!({"path": "t/again", "text": ""}));
        assert_ne!(again["isError"], true, "{again}");
        assert_eq!(readiness(&server), 200);
        let mut on_record: Vec<_> = (records(&project).iter())
            .filter(|record| record["tool"] == "write_file" && record["ok"] == true)
            .map(|record| record["written"][0].as_str().unwrap().to_owned())
            .chain([project.path("t/first")])
            .collect();
        on_record.sort();
        assert_eq!(on_record, project.files_under("t"));
    }
}

#[test]
fn a_batch_that_fitted_in_part_is_written_once() {
    let project = team("probe", "");
    let mut server = HttpServer::serve(&project);
    let mut client = server.client("token-of-client-a");
    client.call("ping", json!({}));
    limit_files(&server, Some(4 << 10));
    (1..60).for_each(|_| _ = client.call("ping", json!({})));
    server.await_logged("not recorded");
    limit_files(&server, None);
    drop(client);
    server.signal(Signal::TERM);
    assert_eq!(
        (server.exit_status(), records(&project).len()),
        (Some(0), 60)
    );
}

#[test]
fn a_command_says_that_its_call_was_not_recorded() {
    let project = Project::with("probe", "");
    assert_eq!(project.run(&["tool:call", "ping"]).success().stderr, "");
    let mut limited = project.program("bash");
    limited.args([
        "-c",
        "ulimit -f 0; exec \"$0\" tool:call ping",
        Project::binary(),
    ]);
    let run = project.finish(&mut limited).success();
    assert_contains(&run.stderr, &["not recorded", "File too large"]);
    assert_eq!(records(&project).len(), 1);
}

#[test]
fn a_server_answers_and_stops_while_another_process_holds_the_logs_lock() {
    let project = team("probe", "write = ['.']");
    let mut server = HttpServer::serve(&project);
    let write = |path| server.call("a", "write_file", json!({"path": path, "text": ""}));
    write("before");
    let lock = File::open(log_file(&project, "/lock")).unwrap();
    lock.lock().unwrap();
    // This write was noted before anything had failed, so it stands.
    assert_ne!(write("noted")["isError"], true);
    wait_until("it is not ready", || readiness(&server) == 503);
    server.await_logged("not recorded");
    assert_contains(text_of(&write("refused")), &["audit log", "Ctrl-Z"]);
    assert_eq!(server.send("GET /healthz", "", "").0, 200);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_status(), Some(0));

    drop(lock);
    let shown = project.run(&["audit:show", "--json"]).success().stdout;
    assert_contains(&shown, &[&project.path("noted")]);
    assert!(!fs::exists(project.path("refused")).unwrap());
}

#[test]
fn a_server_answers_and_stops_while_nobody_reads_its_records() {
    let project = team("probe", "[audit]\narguments = true");
    let mut command = project.command(&["mcp:serve", "--http", "127.0.0.1:0", "--audit-stdout"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let address = log.by_ref().find_map(|line| {
        let line = line.unwrap();
        Some(
            line.split_once("http://")?
                .1
                .split_once("/mcp")?
                .0
                .to_owned(),
        )
    });
    let address = address.unwrap();
    let get = |path: &str| {
        let mut socket = TcpStream::connect(&address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(socket, "GET {path} HTTP/1.0\r\nhost: {address}\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    // A pipe holds one record of this size, and not two.
    let call = call_of(
        "read_or",
        json!({"path": "a", "fallback": "x".repeat(60_000)}),
        None,
    );
    let send = || Client::new(&address, "token-of-client-a").try_send(&call);
    send().unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(send().is_err()));
        }
        wait_until("the calls wait", || {
            get("/metrics").contains("toolcell_calls_running 8\n")
        });
        assert_contains(&get("/healthz"), &["200 OK"]);
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        assert!(log.any(|line| line.unwrap().contains("draining")));
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        wait_until("it exits", || child.try_wait().unwrap().is_some());
    });
    assert_eq!(child.wait().unwrap().code(), Some(1));
}
