//! The git, SQLite and time plugins, against the programs that people would otherwise run.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::Target::AtMost;
use crate::client::Exchange;
use crate::project::{Project, built};
use crate::rounds::{output, program, server};
use crate::{ROUND, Result, Round, Workload};

/// How many files the repository has, and how many commits.
const COUNT: usize = 10_000;
/// Each file holds this many random bytes, which makes a pack of 300 MiB.
const FILE_BYTES: usize = 31_500;
const SCAN: &str = "SELECT count(*), sum(length(text)) FROM t WHERE text LIKE '%7%'";

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "git_status of 10,000 files",
        contenders: ["toolcell", "git"],
        figures: &[("ms", AtMost(5.0))],
        start: |scratch| {
            git(
                scratch,
                "git_status",
                json!({}),
                &["status", "--short", "--branch"],
            )
        },
    },
    Workload {
        name: "git_log of the newest 20 of 10,000 commits",
        contenders: ["toolcell", "git"],
        figures: &[("ms", AtMost(5.0))],
        start: |scratch| {
            git(
                scratch,
                "git_log",
                json!({}),
                &["log", LOG_FORMAT, "--abbrev=12", "-20"],
            )
        },
    },
    Workload {
        name: "git_log of one file in 10,000 commits",
        contenders: ["toolcell", "git"],
        figures: &[("ms", AtMost(5.0))],
        start: |scratch| {
            git(
                scratch,
                "git_log",
                json!({"path": "d0/f0"}),
                &["log", LOG_FORMAT, "--abbrev=12", "d0/f0"],
            )
        },
    },
    Workload {
        name: "sqlite_query that scans 48 MB",
        contenders: ["toolcell", "sqlite3"],
        figures: &[("ms", AtMost(3.0))],
        start: sqlite,
    },
    Workload {
        name: "current_time over MCP stdio",
        contenders: ["toolcell", "mcp-server-time"],
        figures: &[("µs", AtMost(1.0))],
        start: time,
    },
];

const LOG_FORMAT: &str = "--format=%h %ai %an: %s";

/// The plugin may use only 64 MiB, so a call that needs more fails the benchmark.
fn git(
    scratch: &Path,
    tool: &'static str,
    arguments: serde_json::Value,
    gits: &[&str],
) -> Result<[Round; 2]> {
    let project = Project::new(scratch, "project")?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(&project.root)
            .env("HOME", scratch)
            .args(arguments);
        git
    };
    output(&mut git(&["init", "--initial-branch=main"]))?;
    let mut import = git(&["-c", "core.compression=0", "fast-import", "--quiet"])
        .stdin(Stdio::piped())
        .spawn()?;
    let mut stream = BufWriter::new(import.stdin.take().ok_or("no stdin")?);
    let (mut random, mut contents) = (File::open("/dev/urandom")?, vec![0; FILE_BYTES]);
    for number in 0..COUNT {
        random.read_exact(&mut contents)?;
        let (time, path) = (
            1_700_000_000 + number,
            format!("d{}/f{number}", number % 100),
        );
        write!(
            stream,
            "commit refs/heads/main\ncommitter A <a@example.com> {time} +0000\ndata <<END\nAdd {path}\nEND\n"
        )?;
        write!(stream, "M 100644 inline {path}\ndata {FILE_BYTES}\n")?;
        stream.write_all(&contents)?;
    }
    drop(stream.into_inner()?);
    import.wait()?;
    // As in a clone, the commits then lie together, and old trees are deltas of new ones.
    output(&mut git(&[
        "-c",
        "core.bigFileThreshold=20k",
        "-c",
        "core.compression=1",
        "repack",
        "-adf",
    ]))?;
    output(&mut git(&["reset", "--hard"]))?;
    project.write("d1/f1", b"changed")?;
    project.configure_one(
        "builtin:git",
        "read = ['.', '.git/objects']\nlimits.memory = '64MiB'",
    )?;
    // git's index notes a file only once it is older than the index.
    std::thread::sleep(ROUND);
    output(&mut git(&["status"]))?;
    let expected = output(&mut git(gits))?;
    let exchange = Exchange::fixed(tool, &arguments, move |text| text.starts_with(&expected));
    Ok([server(project.server(), exchange, 1e3)?, program(git(gits))])
}

fn sqlite(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:sqlite", "read = ['.']")?;
    let sqlite3 = |sql: &str| {
        let mut sqlite3 = Command::new("sqlite3");
        sqlite3
            .current_dir(&project.root)
            .args(["-separator", ",", "a.db", sql]);
        sqlite3
    };
    output(&mut sqlite3(
        "CREATE TABLE t AS SELECT value, hex(randomblob(40)) AS text FROM generate_series(1, 530000)",
    ))?;
    let expected = format!("[[{}]]", output(&mut sqlite3(SCAN))?.trim());
    let exchange = Exchange::fixed(
        "sqlite_query",
        &json!({"path": "a.db", "sql": SCAN}),
        move |text| text.contains(&expected),
    );
    Ok([
        server(project.server(), exchange, 1e3)?,
        program(sqlite3(SCAN)),
    ])
}

fn time(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:time", "")?;
    let exchange = |tool, key: &str| {
        Exchange::fixed(tool, &json!({key: "Asia/Tokyo"}), |text| {
            text.contains("+09:00")
        })
    };
    let mut theirs = Command::new(built("test-tools/venv/bin/mcp-server-time")?);
    theirs.stderr(Stdio::null());
    Ok([
        server(project.server(), exchange("current_time", "zone"), 1.0)?,
        server(theirs, exchange("get_current_time", "timezone"), 1.0)?,
    ])
}
