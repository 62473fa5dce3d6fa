//! What a script costs, and what it saves over making its calls one by one.

use std::path::Path;
use std::time::Instant;

use serde_json::json;

use crate::Target::AtMost;
use crate::client::{Client, Exchange};
use crate::project::Project;
use crate::{Result, Round, Workload, rounds};

const FILES: u64 = 200;
const SCRIPT: &str = "[plugins.script]\nsource = 'builtin:script'\ncalls = ['*']\n";

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "scripts: an empty one",
        contenders: ["run_script", "an echo and 1 ms"],
        figures: &[("µs a call", AtMost(1.0))],
        start: empty,
    },
    Workload {
        name: "scripts: editing 200 files",
        contenders: ["one script", "200 calls"],
        figures: &[("ms", AtMost(0.2)), ("bytes of replies", AtMost(0.05))],
        start: |scratch| Ok([edits(scratch, true)?, edits(scratch, false)?]),
    },
    Workload {
        name: "scripts: finding one of 1,000 tools",
        contenders: ["listed = false", "all listed"],
        figures: &[("bytes of replies", AtMost(0.05))],
        start: |scratch| Ok([many_tools(scratch, false)?, many_tools(scratch, true)?]),
    },
    Workload {
        name: "scripts: holding new files",
        contenders: ["8,000 files", "800 files"],
        figures: &[("MiB", AtMost(10.0)), ("ms", AtMost(12.0))],
        start: |scratch| Ok([holding(scratch, 8000)?, holding(scratch, 800)?]),
    },
];

fn with_files(scratch: &Path, name: &str) -> Result<Project> {
    Project::with(
        scratch,
        name,
        "builtin:files",
        &format!("write = ['.']\n{SCRIPT}"),
    )
}

fn empty(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "empty", "echo", SCRIPT)?;
    let script = Exchange::fixed("run_script", &json!({"code": ""}), |text| {
        text.contains("null")
    });
    let echo = Exchange::fixed("echo", &json!({"text": "hello"}), |text| text == "hello");
    let mut echo = rounds::server(project.server(), echo, 1.0)?;
    Ok([
        rounds::server(project.server(), script, 1.0)?,
        Box::new(move || Ok(vec![echo()?[0] + 1000.0])),
    ])
}

/// Each round changes a number in every file.
fn edits(scratch: &Path, is_script: bool) -> Result<Round> {
    let project = with_files(scratch, &format!("edits-{is_script}"))?;
    let filler = "A line of a note, much like the others around it.\n".repeat(40);
    for number in 0..FILES {
        let text = format!("{filler}version 0\n{filler}");
        project.write(&format!("{number}.md"), text.as_bytes())?;
    }
    let (mut client, mut version) = (Client::start(&mut project.server())?, 0);
    Ok(Box::new(move || {
        let edits = json!([{"old_text": format!("version {version}"), "new_text": format!("version {}", version + 1)}]);
        version += 1;
        let code = format!(
            "for (let n = 0; n < {FILES}; n++) await tools.edit_file({{path: n + '.md', edits: {edits}}}); return 'done';"
        );
        let edit = |number| {
            let arguments = json!({"path": format!("{number}.md"), "edits": edits});
            Exchange::fixed("edit_file", &arguments, |text| text.contains("+version"))
        };
        let exchanges = match is_script {
            true => vec![Exchange::fixed(
                "run_script",
                &json!({"code": code}),
                |text| text.contains("done"),
            )],
            false => (0..FILES).map(edit).collect(),
        };
        let (start, before) = (Instant::now(), client.bytes_received);
        for exchange in &exchanges {
            let call = client.call(exchange)?;
            client.check_reply(exchange, |id| id == call)?;
        }
        Ok(vec![
            start.elapsed().as_secs_f64() * 1e3,
            (client.bytes_received - before) as f64,
        ])
    }))
}

/// The tools are 63 copies of the file plugin's 16.
fn many_tools(scratch: &Path, is_listed: bool) -> Result<Round> {
    let project = Project::new(scratch, &format!("tools-{is_listed}"))?;
    let table = |number| {
        format!(
            "[plugins.p{number}]\nsource = 'builtin:files'\nprefix = 'p{number}'\nlisted = {is_listed}\n"
        )
    };
    project.configure(&format!(
        "{SCRIPT}{}",
        String::from_iter((0..63).map(table))
    ))?;
    let mut client = Client::start(&mut project.server())?;
    let search = Exchange::fixed("search_tools", &json!({"query": "p7 rename"}), |text| {
        text.contains("p7_move_file(")
    });
    Ok(Box::new(move || {
        let before = client.bytes_received;
        if client.count_tools()? == 2 {
            let call = client.call(&search)?;
            client.check_reply(&search, |id| id == call)?;
        }
        Ok(vec![(client.bytes_received - before) as f64])
    }))
}

/// Gives what a server's peak memory has grown by, and the time. The script deletes what it has written, so each round starts alike.
fn holding(scratch: &Path, files: u32) -> Result<Round> {
    let project = with_files(scratch, &format!("holding-{files}"))?;
    let script = |count: u32| {
        let code = format!(
            "for (let n = 0; n < {count}; n++) await tools.write_file({{path: 'new/' + n, content: 'x'.repeat(4096)}});
            await tools.delete_file({{path: 'new', recursive: true}});"
        );
        Exchange::fixed("run_script", &json!({"code": code}), |text| {
            text.contains("null")
        })
    };
    Ok(Box::new(move || {
        let mut client = Client::start(&mut project.server())?;
        let mut run = |count| -> Result<[f64; 2]> {
            let (exchange, start) = (script(count), Instant::now());
            let call = client.call(&exchange)?;
            client.check_reply(&exchange, |id| id == call)?;
            Ok([client.peak_memory()?, start.elapsed().as_secs_f64() * 1e3])
        };
        let ([at_rest, _], [peak, time]) = (run(1)?, run(files)?);
        Ok(vec![peak - at_rest, time])
    }))
}
