//! One server under a long mix of calls. `TOOLCELL_SOAK_CALLS` sets how many; docs/security.md has the method.
#![cfg(target_os = "linux")]

mod external;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};

use crate::containment::process::Process;
use crate::support::{McpClient, PATIENCE, Project, Server, text_of};

const WARM_UP_CALLS: usize = 2000;
const DEFAULT_CALLS: usize = 2000;
const IN_FLIGHT: usize = 8;
const CANCEL_EVERY: usize = 50;
/// 16 files for notes on running calls, and 16 directories for drafts.
const MAX_SPARE_DESCRIPTORS: usize = 32;

const LIMITS: &str = "tools.spin.limits.timeout = '2ms'\n\
    tools.download.limits.timeout = '10ms'\n\
    tools.allocate.limits.memory = '4MiB'\n\
    tools.big_result.limits.output = '16KiB'";

/// A tool, its arguments, and how its text has to start. A `|` separates two right answers.
type Case = (&'static str, Value, &'static str);

struct Load {
    client: McpClient,
    healthy: Vec<Case>,
    misbehaving: Vec<Case>,
    /// These run until they are cancelled.
    endless: Vec<Case>,
}

impl Load {
    fn new(client: McpClient, site: &Server, other: &Server) -> Self {
        let quick = [
            ("ping", json!({}), "pong"),
            ("read_file", json!({"path": "docs/a.txt"}), "text"),
            ("swap_marker", json!({"marker": 1}), r#"{"result":0}"#),
        ];
        let mut healthy: Vec<_> = quick.into_iter().cycle().take(15).collect();
        healthy.push(("fetch", json!({"url": site.url("/")}), r#"{"status":200"#));
        healthy.push((
            "raw_fs",
            json!({"steps": [{"hoard-streams": ["docs/a.txt", 3]}]}),
            r#"{"result":["3"]"#,
        ));
        let misbehaving = vec![
            ("spin", json!({}), "timeout: "),
            ("trap", json!({}), "crashed: "),
            ("panic_with", json!({"message": "on purpose"}), "crashed: "),
            ("exit_with", json!({"status": 1}), "crashed: "),
            ("recurse", json!({"depth": u64::MAX}), "crashed: "),
            ("allocate", json!({"mebibytes": 8}), "limit: "),
            ("big_result", json!({"bytes": 64 << 10}), "limit: "),
            ("read_file", json!({"path": "private.txt"}), "denied: "),
            ("fetch", json!({"url": other.url("/")}), "denied: "),
            (
                "download",
                json!({"url": site.url("/stall"), "times": 1}),
                "timeout: ",
            ),
        ];
        let endless = vec![
            ("sleep_for", json!({"milliseconds": u64::MAX}), ""),
            ("fetch", json!({"url": site.url("/silent")}), ""),
            (
                "open_many",
                json!({"path": "docs/a.txt", "count": u32::MAX, "keep": false}),
                "",
            ),
        ];
        Self {
            client,
            healthy,
            misbehaving,
            endless,
        }
    }

    /// A guest's stack stays resident once it has been filled. So this fills as many as the load can have in use at once,
    /// which would otherwise be left to chance: each sleeper holds the one that was filled last.
    fn fill_stacks(&mut self) {
        let mut sleepers = Vec::new();
        for _ in 0..2 * IN_FLIGHT {
            let crash = self
                .client
                .call_error("recurse", json!({"depth": u64::MAX}));
            assert!(crash.starts_with("crashed: "), "{crash}");
            sleepers.push(
                self.client
                    .start_call("sleep_for", json!({"milliseconds": u64::MAX})),
            );
            self.client.assert_healthy();
        }
        sleepers.into_iter().for_each(|id| self.client.cancel(id));
    }

    fn run(&mut self, calls: usize) {
        let (mut awaited, mut doomed) = (HashMap::new(), None);
        for index in 0..calls {
            let (cases, turn) = match index {
                _ if index % 5 == 4 => (&self.misbehaving, index / 5),
                _ if index % CANCEL_EVERY == 0 => (&self.endless, index / CANCEL_EVERY),
                _ => (&self.healthy, index - index / 5),
            };
            let (tool, arguments, expected) = &cases[turn % cases.len()];
            let id = self.client.start_call(tool, arguments.clone());
            if index % CANCEL_EVERY == 0 {
                doomed = Some(id);
            } else {
                awaited.insert(id, (tool, expected));
            }
            let is_last = index + 1 == calls;
            // Later calls have been answered by now, so this one is under way.
            if let Some(id) = doomed.take_if(|_| is_last || index % CANCEL_EVERY == 2 * IN_FLIGHT) {
                self.client.cancel(id);
            }
            while awaited.len() >= if is_last { 1 } else { IN_FLIGHT } {
                let reply = self.client.receive(|_| true);
                let Some(id) = reply["id"].as_u64() else {
                    continue;
                };
                let (tool, expected) = awaited.remove(&id).expect("a cancelled call gets no reply");
                assert!(
                    (expected.split('|')).any(|it| text_of(&reply["result"]).starts_with(it)),
                    "{tool}: {reply}"
                );
            }
        }
    }
}

/// The open descriptors, without those that are kept for later calls. A server has as many of those as calls have ever
/// written at once, which is a matter of chance, so they are held to their own limit.
fn descriptors_in_use(process: &Process) -> usize {
    let is_spare = |path: &PathBuf| {
        let path = path.to_string_lossy();
        path.contains("/running/call-") || path.contains("/data/drafts/")
    };
    let (spare, in_use): (Vec<_>, Vec<_>) = process.descriptors().into_iter().partition(is_spare);
    assert!(spare.len() <= MAX_SPARE_DESCRIPTORS, "{spare:#?}");
    in_use.len()
}

/// Resident memory in KiB, descriptors and threads, once they have been still for half a second.
fn at_rest(process: &Process) -> [usize; 3] {
    let level = || {
        [
            process.status("VmRSS"),
            descriptors_in_use(process),
            process.status("Threads"),
        ]
    };
    let started = Instant::now();
    loop {
        let before = level();
        thread::sleep(Duration::from_millis(500));
        if level() == before {
            return before;
        }
        assert!(
            started.elapsed() < PATIENCE,
            "the server does not come to rest"
        );
    }
}

#[test]
fn healthy_calls_succeed_and_nothing_leaks() {
    soak(&Project::new().trusted(), "", Vec::new(), Vec::new());
}

/// The probe's calls, with the plugins of `tables` beside it, and their `healthy` and `misbehaving` calls among its own.
fn soak(project: &Project, tables: &str, healthy: Vec<Case>, misbehaving: Vec<Case>) {
    let calls = env::var("TOOLCELL_SOAK_CALLS").map_or(DEFAULT_CALLS, |calls| {
        calls
            .parse()
            .expect("TOOLCELL_SOAK_CALLS is a whole number")
    });
    let (site, other) = (Server::start(), Server::start());
    let grants = format!("read = ['docs']\nhttp = ['{}']", site.url(""));
    project.configure("probe", &format!("{grants}\n{LIMITS}\n{tables}"));
    project.write("docs/a.txt", "text");
    project.write("private.txt", "private");
    let (client, process) = Process::serve(project);
    let mut load = Load::new(client, &site, &other);
    load.healthy.extend(healthy);
    load.misbehaving.extend(misbehaving);

    load.fill_stacks();
    load.run(WARM_UP_CALLS);
    let (warm, started) = (at_rest(&process), Instant::now());
    load.run(calls);
    let (elapsed, end) = (started.elapsed(), at_rest(&process));
    println!("{calls} calls in {elapsed:.1?}");
    for (index, name) in ["resident KiB", "descriptors", "threads"]
        .into_iter()
        .enumerate()
    {
        println!("{name}: {} warm, {} at the end", warm[index], end[index]);
    }
    assert!(
        warm.iter()
            .zip(end)
            .all(|(warm, end)| end * 100 <= warm * 105),
        "something grew by over 5%; these are open: {:#?}",
        process.descriptors()
    );
    assert_eq!(other.connections(), 0);
    load.client.close();
}
