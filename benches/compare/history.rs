//! What the history costs a call, and how quickly it and the audit log are searched when they are large.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::Target::AtMost;
use crate::client::{Client, Exchange};
use crate::project::Project;
use crate::{Result, Round, Workload, rounds, writing};

const RECORDS: usize = 1_000_000;
/// About as many as fill one of the log's files.
const RECORDS_IN_A_FILE: usize = 40_000;

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "history: write_file of 4 KiB",
        contenders: ["kept", "keep = 0s"],
        figures: &[("µs a call", AtMost(1.15))],
        start: small_write,
    },
    Workload {
        name: "history: deleting a file, and replacing one",
        contenders: ["1 GB", "4 KiB"],
        figures: &[
            ("µs to delete", AtMost(2.0)),
            ("µs to replace", AtMost(2.0)),
        ],
        start: |scratch| Ok([removals(scratch, 1_000_000_000)?, removals(scratch, 4096)?]),
    },
    Workload {
        name: "history: change:list",
        contenders: ["100,000 entries", "100 entries"],
        figures: &[("ms", AtMost(2.0))],
        start: |scratch| Ok([listing(scratch, 100_000)?, listing(scratch, 100)?]),
    },
    Workload {
        name: "history: audit:show --path in a million records",
        contenders: ["toolcell", "grep -F"],
        figures: &[("ms", AtMost(3.0))],
        start: audit_search,
    },
];

fn project(scratch: &Path, name: &str, history: &str) -> Result<Project> {
    let table = format!("write = ['.']\n[history]\n{history}");
    let directory = scratch.join(name);
    fs::create_dir(&directory)?;
    Project::with(&directory, "project", "builtin:files", &table)
}

/// The project's own directory below this one of toolcell's data.
fn stored(project: &Project, directory: &str) -> Result<PathBuf> {
    let mut entries = fs::read_dir(project.home.join("data").join(directory))?;
    Ok(entries.next().ok_or("nothing is stored")??.path())
}

fn small_write(scratch: &Path) -> Result<[Round; 2]> {
    let round = |name: &str, history: &str| -> Result<Round> {
        let project = project(scratch, name, history)?;
        let mut writes = writing::small_writes(&project, project.server(), name)?;
        Ok(Box::new(move || Ok(writes()?[..1].to_vec())))
    };
    Ok([round("kept", "")?, round("unkept", "keep = '0s'")?])
}

fn removals(scratch: &Path, bytes: u64) -> Result<Round> {
    let project = project(scratch, &bytes.to_string(), "")?;
    let replace = json!({"source": "new", "destination": "old", "overwrite": true});
    let calls = [
        ("delete_file", json!({"path": "old"})),
        ("move_file", replace),
    ]
    .map(|(tool, arguments)| Exchange::fixed(tool, &arguments, |text| text.contains("old")));
    let time = move |exchange: &Exchange| -> Result<f64> {
        project.write("new", b"new")?;
        let mut old = File::create(project.root.join("old"))?;
        io::copy(&mut io::repeat(1).take(bytes), &mut old)?;
        old.sync_all()?;
        drop(old);
        // A server refuses to replace a file that has changed since it saw it, so each call gets a new one, warmed up.
        let mut client = Client::start(&mut project.server())?;
        project.write("first", b"")?;
        let first = Exchange::fixed("delete_file", &json!({"path": "first"}), |text| {
            text.contains("first")
        });
        let call = client.call(&first)?;
        client.check_reply(&first, |id| id == call)?;
        let start = Instant::now();
        let call = client.call(exchange)?;
        client.check_reply(exchange, |id| id == call)?;
        let time = start.elapsed();
        // This also shows that the file was kept.
        project.run(&["change:undo", "--dry-run"])?;
        project.run(&["change:forget", "--all"])?;
        Ok(time.as_secs_f64() * 1e6)
    };
    Ok(Box::new(move || calls.iter().map(&time).collect()))
}

/// The history holds copies of one real entry.
fn listing(scratch: &Path, entries: u32) -> Result<Round> {
    let project = project(scratch, &entries.to_string(), "")?;
    project.run(&["tool:call", "write_file", "path=a.txt", "content=a"])?;
    rusqlite::Connection::open(stored(&project, "history")?.join("history.db"))?.execute(
        "WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
        INSERT INTO entries SELECT NULL, id || n, run || n, time, bytes, files, only_state, entry, details
        FROM copies, entries",
        [entries],
    )?;
    let mut list = project.toolcell();
    list.arg("change:list");
    Ok(printing_lines(list, 40))
}

/// The log holds copies of real records, which read or write one of 10,000 files.
fn audit_search(scratch: &Path) -> Result<[Round; 2]> {
    let project = project(scratch, "audit", "")?;
    project.run(&["tool:call", "write_file", "path=NAME", "content=a"])?;
    project.run(&["tool:call", "read_file", "path=NAME"])?;
    let directory = stored(&project, "audit")?;
    let real = fs::read_to_string(directory.join("audit.jsonl"))?;
    let real = Vec::from_iter(real.lines().filter(|line| line.contains("NAME")));
    for file in 0..RECORDS / RECORDS_IN_A_FILE {
        let path = directory.join(format!("audit.{}.jsonl", 100 + file));
        let mut log = BufWriter::new(File::create(path)?);
        for number in (0..RECORDS_IN_A_FILE).map(|it| it + file * RECORDS_IN_A_FILE) {
            let name = format!("src/d{}/f{}.rs", number % 100, number % 10_000);
            let record = real[usize::from(number % 7 != 0)];
            writeln!(log, "{}", record.replace("NAME", &name))?;
        }
        log.flush()?;
    }
    let (wanted, matches) = ("src/d42/f4242.rs", RECORDS / 10_000);
    let mut ours = project.toolcell();
    ours.args(["audit:show", "--brief", "--last", "1000", "--path", wanted]);
    let mut grep = Command::new("grep");
    grep.args(["-rF", wanted]).arg(directory);
    Ok([printing_lines(ours, matches), printing_lines(grep, matches)])
}

fn printing_lines(mut command: Command, count: usize) -> Round {
    rounds::timed(
        move || match rounds::output(&mut command)?.lines().count() {
            printed if printed == count => Ok(()),
            printed => Err(format!("it printed {printed} lines, and not {count}").into()),
        },
    )
}
