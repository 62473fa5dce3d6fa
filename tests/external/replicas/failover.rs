//! Two replicas behind nginx, of which one is killed.

use std::fs::{self, File};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, thread};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{TOKEN, replica_project};
use crate::support::{
    Client, HttpServer, Redis, call_of, free_port, system_program, total, wait_until,
};

const UPDATES: u64 = 10_000;
const CALLERS: usize = 8;
const MAX_TRIES: usize = 20;

struct Nginx {
    child: Child,
    directory: TempDir,
    address: String,
}

impl Nginx {
    fn start([first, second]: [&str; 2]) -> Self {
        let (directory, address) = (
            TempDir::new().unwrap(),
            format!("127.0.0.1:{}", free_port()),
        );
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path {name};"));
        let config = format!(
            "daemon off; master_process off; pid pid; error_log stderr; events {{}}
            http {{
                access_log off; keepalive_requests 1000000; {}
                upstream replicas {{ server {first}; server {second}; keepalive 32; }}
                server {{
                    listen {address};
                    location /mcp {{
                        proxy_pass http://replicas;
                        proxy_http_version 1.1;
                        proxy_set_header Connection '';
                        proxy_set_header Host $http_host;
                        proxy_buffering off;
                    }}
                }}
            }}",
            temporary.concat()
        );
        fs::write(directory.path().join("nginx.conf"), config).unwrap();
        let mut command = Command::new(system_program("nginx"));
        // Debian keeps it off an ordinary user's path.
        command.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()));
        command
            .arg("-p")
            .arg(directory.path())
            .args(["-c", "nginx.conf", "-e", "stderr"]);
        command.stderr(File::create(directory.path().join("log")).unwrap());
        let child = command.spawn().expect("nginx, which tests/setup installs");
        let mut nginx = Self {
            child,
            directory,
            address,
        };
        wait_until("nginx listens", || {
            let ended = nginx.child.try_wait().unwrap();
            assert!(
                ended.is_none(),
                "{}",
                fs::read_to_string(nginx.directory.path().join("log")).unwrap()
            );
            // It writes this file once the port is its own.
            nginx.directory.path().join("pid").exists()
                && TcpStream::connect(&nginx.address).is_ok()
        });
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn calls_served(replica: &HttpServer) -> u64 {
    let metrics = replica.get("/metrics");
    let count = metrics
        .lines()
        .find_map(|line| line.strip_prefix("toolcell_calls_total{outcome=\"ok\"} "));
    count.map_or(0, |count| count.parse().unwrap())
}

/// Repeats a call for as long as it gets no answer. An answer has to be a success.
fn total_after(client: &mut Client, call: &Value) -> u64 {
    let mut failures = Vec::new();
    while failures.len() < MAX_TRIES {
        match client.try_send(call) {
            Ok(result) => return total(&result),
            Err(error) => failures.push(error),
        }
    }
    panic!("no answer: {failures:?}");
}

#[test]
fn no_update_is_lost_or_doubled_when_a_replica_is_killed() {
    let redis = Redis::start();
    let projects = [(); 2].map(|()| replica_project(&redis, ""));
    let [mut doomed, survivor] = projects.each_ref().map(HttpServer::serve);
    let nginx = Nginx::start([&doomed.address, &survivor.address]);
    let update = |number: u64| {
        call_of(
            "keep",
            json!({"add": 1}),
            Some(json!(format!("update-{number}"))),
        )
    };

    let next = AtomicU64::new(1);
    let caller = || {
        let (mut client, mut totals) = (Client::new(&nginx.address, TOKEN), Vec::new());
        while let number @ ..=UPDATES = next.fetch_add(1, Ordering::SeqCst) {
            if number == UPDATES / 2 {
                let served = [&doomed, &survivor].map(calls_served);
                assert!(
                    served.iter().all(|count| *count > UPDATES / 10),
                    "{served:?}"
                );
                doomed.signal(Signal::KILL);
            }
            totals.push((number, total_after(&mut client, &update(number))));
        }
        totals
    };
    let answers: Vec<_> = thread::scope(|scope| {
        let callers = [(); CALLERS].map(|()| scope.spawn(caller));
        callers
            .into_iter()
            .flat_map(|caller| caller.join().unwrap())
            .collect()
    });
    assert_eq!(doomed.exit_status(), None);

    let mut totals: Vec<_> = answers.iter().map(|(_, total)| *total).collect();
    totals.sort_unstable();
    assert_eq!(totals.len() as u64, UPDATES);
    assert_eq!(
        totals
            .into_iter()
            .zip(1..)
            .find(|(total, expected)| total != expected),
        None
    );

    // The kill need not fall between a commit and its reply, so those replies are also treated as lost.
    let mut client = Client::new(&nginx.address, TOKEN);
    for (number, first) in answers
        .iter()
        .filter(|(number, _)| number.abs_diff(UPDATES / 2) < 100)
    {
        assert_eq!(total_after(&mut client, &update(*number)), *first);
    }
    assert_eq!(
        total_after(&mut client, &call_of("peek", json!({"add": 0}), None)),
        UPDATES
    );
}
