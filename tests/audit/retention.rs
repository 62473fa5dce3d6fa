//! `keep` and `size` of `[audit]`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{HttpServer, Project, assert_contains};

fn log_files(project: &Project) -> Vec<String> {
    let mut files = project.files_under("../toolcell-home/data/audit");
    files.retain(|file| file.ends_with(".jsonl"));
    files
}

#[test]
fn a_flood_costs_only_its_own_client_and_reads_go_before_changes() {
    let tables = "write = ['.']\n[clients.a]\ntoken-env = 'A'\n[clients.b]\ntoken-env = 'B'\n\
        [audit]\narguments = true\nsize = '1MiB'";
    let project = Project::with("contract", tables)
        .with_env("A", "token-of-client-a")
        .with_env("B", "token-of-client-b");
    project.run(&["policy:trust", "--yes"]).success();
    let mut server = HttpServer::serve(&project);
    let (mut flooder, mut other) = (
        server.client("token-of-client-a"),
        server.client("token-of-client-b"),
    );
    other.call("anything", json!({"path": "the other's read"}));
    flooder.call("anything", json!({"path": "the flooder's read"}));
    flooder.call("anything", json!({"write": "changed"}));
    for _ in 0..150 {
        flooder.call("anything", json!({"path": "x".repeat(20_000)}));
    }
    flooder.call("anything", json!({"write": "last"}));

    server.signal(Signal::TERM);
    assert_eq!(server.exit_status(), Some(0));
    // What came while the server was thinning the log is left to the next start.
    project.call("anything", json!({})).ok();
    let mut full_files = log_files(&project);
    full_files.retain(|file| !file.ends_with("/audit.jsonl"));
    let size = |file: &String| fs::metadata(file).unwrap().len();
    assert!(full_files.iter().map(size).sum::<u64>() <= 1 << 20);
    let kept = project
        .run(&["audit:show", "--last", "1000"])
        .success()
        .stdout;
    assert_contains(
        &kept,
        &[
            "policy:trust",
            "the other's read",
            "created   changed",
            "created   last",
        ],
    );
    assert!(!kept.contains("the flooder's read"));
}

#[test]
fn records_go_once_they_are_older_than_keep() {
    for (table, days, is_kept) in [
        ("", 89, true),
        ("", 91, false),
        ("keep = '1year'", 91, true),
        ("keep = '2d'", 3, false),
    ] {
        let project = Project::with("probe", &format!("[audit]\n{table}"));
        project.call("unknown", json!({})).error("unknown-tool");
        // This is how release 0.1 named a file that was full.
        let old = log_files(&project)[0].replace("audit.jsonl", "audit.1.jsonl");
        fs::rename(&log_files(&project)[0], &old).unwrap();
        let then = SystemTime::now() - Duration::from_secs(days * 86_400);
        File::open(old).unwrap().set_modified(then).unwrap();

        project.call("ping", json!({})).ok();
        let shown = project.run(&["audit:show"]).success().stdout;
        assert_eq!(shown.contains("unknown"), is_kept, "{table} {days}");
        assert_contains(&shown, &["ping"]);
    }
}

#[test]
fn the_log_cannot_be_turned_off() {
    for table in ["keep = '0s'", "size = '1KiB'"] {
        let project = Project::with("probe", &format!("[audit]\n{table}"));
        assert_contains(
            &project.run(&["tool:list"]).refused(),
            &["cannot be turned off"],
        );
    }
}
