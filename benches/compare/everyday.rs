//! Reading through other people's clients, searching, and the first start.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::Target::{AtLeast, AtMost};
use crate::client::{Client, Exchange};
use crate::project::{Project, built, node};
use crate::{Result, Round, Target, Workload, rounds};

/// Makes the benchmark's own binary act as a server that does no work.
pub const CANNED_FLAG: &str = "--serve-canned";

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/clients");
const READING: &[(&str, Target)] = &[
    ("µs a call", AtMost(0.4)),
    ("µs a call, after a pause of 5 ms", AtMost(0.4)),
    ("calls a second, 16 in flight", AtLeast(2.5)),
];

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "read_file through a plain Python client",
        contenders: ["toolcell", "reference"],
        figures: READING,
        start: |scratch| read_through(scratch, python, |project| Ok(project.server())),
    },
    Workload {
        name: "read_file through the official TypeScript client",
        contenders: ["toolcell", "reference"],
        figures: READING,
        start: |scratch| read_through(scratch, typescript, |project| Ok(project.server())),
    },
    Workload {
        name: "The floor of a plain Python client",
        contenders: ["canned", "reference"],
        figures: READING,
        start: |scratch| read_through(scratch, python, canned),
    },
    Workload {
        name: "The floor of the official TypeScript client",
        contenders: ["canned", "reference"],
        figures: READING,
        start: |scratch| read_through(scratch, typescript, canned),
    },
    Workload {
        name: "search_files for a word, in 36 MB and 2,000 files",
        contenders: ["toolcell", "ripgrep"],
        figures: &[("ms", AtMost(3.0))],
        start: |scratch| search(scratch, "needle_factory"),
    },
    Workload {
        name: "search_files for a regular expression, in the same",
        contenders: ["toolcell", "ripgrep"],
        figures: &[("ms", AtMost(3.0))],
        start: |scratch| search(scratch, r"fn \w+_factory\("),
    },
    Workload {
        name: "First start ever, to the first result",
        contenders: ["toolcell", "reference"],
        figures: &[("ms", AtMost(1.0))],
        start: first_start,
    },
];

/// The 4 KiB that a client reads.
pub fn note() -> String {
    (0..64).map(|line| format!("{line:.<63}\n")).collect()
}

fn python() -> Result<Command> {
    let mut command = Command::new(built("test-tools/venv/bin/python")?);
    command.arg(format!("{CLIENTS}/plain.py"));
    Ok(command)
}

fn typescript() -> Result<Command> {
    let mut command = node()?;
    command
        .arg(format!("{CLIENTS}/official.cjs"))
        .env("NODE_PATH", built("test-tools/node/node_modules")?);
    Ok(command)
}

fn canned(project: &Project) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    (command.arg(CANNED_FLAG)).arg(project.root.join("docs/note.txt"));
    Ok(command)
}

/// Answers every call with the text that `file` had at the start. No real server can be faster through the same client.
pub fn serve_canned(file: &Path) -> Result<()> {
    let read =
        json!({"content": [{"type": "text", "text": fs::read_to_string(file)?}]}).to_string();
    let hello = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "canned", "version": "1"},
    })
    .to_string();
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request["method"].as_str() {
            Some("initialize") => &hello,
            Some("tools/list") => r#"{"tools":[]}"#,
            Some("tools/call") => &read,
            _ => continue,
        };
        let id = &request["id"];
        let reply = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n");
        std::io::stdout().write_all(reply.as_bytes())?;
    }
    Ok(())
}

fn read_through(
    scratch: &Path,
    client: fn() -> Result<Command>,
    server: fn(&Project) -> Result<Command>,
) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:files", "read = ['.']")?;
    let path = project.write("docs/note.txt", note().as_bytes())?;
    let round = |server: Command, tool: &str| -> Result<Round> {
        // The client ends, and ends its server, when its stdin is closed.
        let mut client = client()?
            .args([tool.as_ref(), path.as_os_str(), server.get_program()])
            .args(server.get_args())
            .current_dir(&project.root)
            .env("TOOLCELL_HOME", &project.home)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut requests = client.stdin.take().ok_or("no stdin")?;
        let mut figures = BufReader::new(client.stdout.take().ok_or("no stdout")?).lines();
        Ok(Box::new(move || {
            writeln!(requests)?;
            let line = figures.next().ok_or("the client has ended")??;
            Ok(serde_json::from_str(&line)?)
        }))
    };
    Ok([
        round(server(&project)?, "read_file")?,
        round(project.reference()?, "read_text_file")?,
    ])
}

/// The files are this project's own source, cut into pieces of 18 kB. One in a hundred has a match.
fn search(scratch: &Path, pattern: &str) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:files", "read = ['.']")?;
    let mut source = Command::new("rg");
    source.args(["--no-filename", "--sort=path", "--type=rust", ""]);
    let source = rounds::output(source.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/host")))?;
    let mut lines = source.split_inclusive('\n').cycle();
    for number in 0..2_000_u32 {
        let mut text = String::new();
        while text.len() < 18_000 {
            text += lines.next().ok_or("there is no source")?;
        }
        if number.is_multiple_of(100) {
            text += "fn needle_factory() {}\n";
        }
        let name = format!("src/d{}/d{}/f{number}.rs", number / 200, number / 20 % 10);
        project.write(&name, text.as_bytes())?;
    }
    let mut ripgrep = Command::new("rg");
    (ripgrep.args(["--line-number", pattern, "src"])).current_dir(&project.root);
    let found = rounds::output(&mut ripgrep)?;
    let sorted =
        |text: &str| Vec::from_iter(std::collections::BTreeSet::from_iter(text.lines())).join("\n");
    let arguments = json!({"path": "src", "pattern": pattern});
    let search = Exchange::fixed("search_files", &arguments, move |text| {
        found.lines().count() == 20 && sorted(text) == sorted(&found)
    });
    Ok([
        rounds::server(project.server(), search, 1e3)?,
        rounds::program(ripgrep),
    ])
}

/// Each of toolcell's rounds has a new home, so nothing is compiled or cached.
fn first_start(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::new(scratch, "project")?;
    let path = project.write("note.txt", note().as_bytes())?;
    let round = |mut server: Command, tool| -> Round {
        let read = Exchange::fixed(tool, &json!({"path": path}), |text| text == note());
        let scratch = scratch.to_owned();
        Box::new(move || {
            let home = tempfile::tempdir_in(&scratch)?;
            let start = Instant::now();
            let mut client = Client::start(server.env("TOOLCELL_HOME", home.path()))?;
            client.count_tools()?;
            let call = client.call(&read)?;
            client.check_reply(&read, |id| id == call)?;
            Ok(vec![start.elapsed().as_secs_f64() * 1e3])
        })
    };
    let mut server = project.server();
    server.args(["--plugin", "builtin:files", "--allow-read", "."]);
    Ok([
        round(server, "read_file"),
        round(project.reference()?, "read_text_file"),
    ])
}
