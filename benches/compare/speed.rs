//! toolcell against the baselines, and against itself while it is busy.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use tokio::runtime::Runtime;
use toolcell::{Call, Output, Toolbox, Toolcell};

use crate::Target::{AtLeast, AtMost};
use crate::client::{Client, Exchange};
use crate::floor::Floor;
use crate::project::{Project, fixture};
use crate::{ROUND, Result, Round, Workload, baselines, everyday};

const IN_FLIGHT: usize = 16;
const SPINNERS: usize = 8;

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "Rust echo through the library",
        contenders: ["toolcell", "bare"],
        figures: &[("µs a call", AtMost(1.75))],
        start: |scratch| echo_in_process(scratch, "echo"),
    },
    Workload {
        name: "JavaScript echo through the library",
        contenders: ["toolcell", "bare"],
        figures: &[("µs a call", AtMost(1.25))],
        start: |scratch| echo_in_process(scratch, "javascript"),
    },
    Workload {
        name: "The floor of a Rust echo",
        contenders: ["floor", "bare"],
        figures: &[("µs a call", AtMost(1.75))],
        start: |scratch| floor_of_echo(scratch, "echo"),
    },
    Workload {
        name: "The floor of a JavaScript echo",
        contenders: ["floor", "bare"],
        figures: &[("µs a call", AtMost(1.25))],
        start: |scratch| floor_of_echo(scratch, "javascript"),
    },
    Workload {
        name: "Python echo through the library",
        contenders: ["toolcell", "bare"],
        figures: &[("µs a call", AtMost(1.1))],
        start: |scratch| echo_in_process(scratch, "python"),
    },
    Workload {
        name: "Rust echo over MCP stdio, 16 in flight",
        contenders: ["toolcell", "stock"],
        figures: &[("calls a second", AtLeast(5.0))],
        start: echo_over_mcp,
    },
    Workload {
        name: "read_file of 4 KiB over MCP stdio",
        contenders: ["toolcell", "reference"],
        figures: &[
            ("µs a call", AtMost(0.4)),
            ("calls a second, 16 in flight", AtLeast(2.5)),
        ],
        start: read_file,
    },
    Workload {
        name: "find_files in a tree of 10,000 files",
        contenders: ["toolcell", "reference"],
        figures: &[("µs a call", AtMost(1.0))],
        start: find_files,
    },
    Workload {
        name: "Start to tool list, 100 cached plugins",
        contenders: ["toolcell", "reference"],
        figures: &[("ms", AtMost(0.1)), ("MiB", AtMost(1.0 / 3.0))],
        start: |scratch| {
            let project = Project::with_copies(scratch, "notes", 100)?;
            Ok([
                start_to_list(project.server(), 400),
                start_to_list(project.reference()?, 14),
            ])
        },
    },
    Workload {
        name: "A healthy call over MCP stdio while 8 others spin",
        contenders: ["99th percentile", "quiet median"],
        figures: &[("µs", AtMost(20.0))],
        start: beside_spinners,
    },
];

/// The mean, since work that one call leaves to the next has to count.
fn mean_time(runtime: Arc<Runtime>, echoes: impl AsyncFn(&str) -> Result<bool> + 'static) -> Round {
    Box::new(move || {
        runtime.block_on(async {
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < ROUND {
                calls += 1;
                echoes(&format!("hello {calls}"))
                    .await?
                    .then_some(())
                    .ok_or("wrong reply")?;
            }
            Ok(vec![start.elapsed().as_secs_f64() * 1e6 / f64::from(calls)])
        })
    })
}

fn echo_in_process(scratch: &Path, plugin: &str) -> Result<[Round; 2]> {
    let (project, runtime) = (
        Project::with(scratch, "project", plugin, "")?,
        Arc::new(Runtime::new()?),
    );
    let tools = runtime.block_on(
        Toolcell::builder()
            .project(project.root)
            .home(project.home)
            .load(),
    )?;
    Ok([echo_of(runtime.clone(), tools), bare_echo(runtime, plugin)?])
}

fn floor_of_echo(scratch: &Path, plugin: &str) -> Result<[Round; 2]> {
    let floor = Floor::new(&Project::with(scratch, "project", plugin, "")?, plugin)?;
    let runtime = Arc::new(Runtime::new()?);
    Ok([echo_of(runtime.clone(), floor), bare_echo(runtime, plugin)?])
}

fn echo_of(runtime: Arc<Runtime>, tools: impl Toolbox + 'static) -> Round {
    mean_time(runtime, async move |text| {
        let outcome = tools.call(Call::new("echo", json!({"text": text}))).await;
        Ok(matches!(outcome.result?, Output::Json(echoed) if echoed == text))
    })
}

fn bare_echo(runtime: Arc<Runtime>, plugin: &str) -> Result<Round> {
    let bare = baselines::Echo::new(&baselines::bare(), &fixture(plugin)?)?;
    Ok(mean_time(runtime, async move |text| {
        Ok(bare.echo(text).await? == text)
    }))
}

fn served(
    mut server: Command,
    mut round: impl FnMut(&mut Client) -> Result<Vec<f64>> + 'static,
) -> Result<Round> {
    let mut client = Client::start(&mut server)?;
    Ok(Box::new(move || round(&mut client)))
}

fn echo_over_mcp(scratch: &Path) -> Result<[Round; 2]> {
    let mut stock = Command::new(std::env::current_exe()?);
    stock.arg(baselines::STOCK_FLAG).arg(fixture("echo")?);
    let round = |server| {
        // Each call has its own text, so that a reply to the wrong call is caught.
        let arguments = |id| format!(r#"{{"text":"hello {id}"}}"#);
        let echo = Exchange::new("echo", arguments, |id, text| text == format!("hello {id}"));
        served(server, move |client| {
            Ok(vec![client.calls_a_second(&echo, IN_FLIGHT)?])
        })
    };
    Ok([
        round(Project::with(scratch, "project", "echo", "")?.server())?,
        round(stock)?,
    ])
}

fn read_file(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:files", "read = ['.']")?;
    let contents = everyday::note();
    let path = project.write("docs/note.txt", contents.as_bytes())?;
    let round = |server, tool| {
        let contents = contents.clone();
        let read = Exchange::fixed(tool, &json!({"path": path}), move |text| text == contents);
        served(server, move |client| {
            Ok(vec![
                client.median_latency(&read)?,
                client.calls_a_second(&read, IN_FLIGHT)?,
            ])
        })
    };
    Ok([
        round(project.server(), "read_file")?,
        round(project.reference()?, "read_text_file")?,
    ])
}

fn find_files(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:files", "read = ['.']")?;
    let name = |number: u32| {
        let extension = if number.is_multiple_of(100) {
            "rs"
        } else {
            "txt"
        };
        format!(
            "tree/d{}/d{:02}/f{number:04}.{extension}",
            number / 500,
            number / 20 % 25
        )
    };
    (0..10_000).try_for_each(|number| project.write(&name(number), b"").map(drop))?;
    let mut wanted: Vec<_> = (0..10_000).step_by(100).map(name).collect();
    wanted.sort_unstable();
    let round = |server, tool| {
        let (wanted, root) = (wanted.clone(), format!("{}/", project.root.display()));
        let arguments = json!({"path": project.root.join("tree"), "pattern": "**/*.rs"});
        let find = Exchange::fixed(tool, &arguments, move |text| {
            let mut found: Vec<_> = text
                .lines()
                .map(|line| line.trim_start_matches(&root))
                .collect();
            found.sort_unstable();
            found == wanted
        });
        served(server, move |client| {
            Ok(vec![client.median_latency(&find)?])
        })
    };
    Ok([
        round(project.server(), "find_files")?,
        round(project.reference()?, "search_files")?,
    ])
}

pub fn start_to_list(mut server: Command, tools: usize) -> Round {
    Box::new(move || {
        let start = Instant::now();
        let mut client = Client::start(&mut server)?;
        match client.count_tools()? {
            listed if listed == tools => Ok(vec![
                start.elapsed().as_secs_f64() * 1e3,
                client.peak_memory()?,
            ]),
            listed => Err(format!("it lists {listed} tools, not {tools}").into()),
        }
    })
}

fn beside_spinners(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "probe", "")?;
    let ping = || Exchange::fixed("ping", &json!({}), |text| text == "pong");
    let busy = move |client: &mut Client| {
        let spin = Exchange::fixed("spin", &json!({}), |_| false);
        let spinning = (0..SPINNERS)
            .map(|_| client.call(&spin))
            .collect::<Result<Vec<_>>>()?;
        let latencies = client.latencies(&ping())?;
        spinning.into_iter().try_for_each(|id| client.cancel(id))?;
        Ok(vec![latencies[latencies.len() * 99 / 100]])
    };
    let quiet = move |client: &mut Client| Ok(vec![client.median_latency(&ping())?]);
    Ok([
        served(project.server(), busy)?,
        served(project.server(), quiet)?,
    ])
}
