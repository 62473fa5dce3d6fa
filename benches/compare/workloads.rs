//! What is measured, and against what.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::client::{Client, Exchange};
use crate::{Result, stock};

pub struct Workload {
    pub name: &'static str,
    /// Given an empty directory, starts toolcell and then each baseline.
    pub start: fn(&Path) -> Result<Vec<Contender>>,
}

pub const ALL: &[Workload] =
    &[Workload { name: "Rust echo over MCP stdio, 16 in flight", start: echo_over_mcp }];

/// One way of doing a workload's calls.
pub struct Contender {
    pub name: &'static str,
    run: Box<dyn FnMut(Duration) -> Result<f64>>,
}

impl Contender {
    fn over_mcp(
        name: &'static str,
        server: &mut Command,
        exchange: Exchange,
        in_flight: usize,
    ) -> Result<Self> {
        let mut client = Client::start(server).map_err(|error| format!("{name} did not start: {error}"))?;
        Ok(Self {
            name,
            run: Box::new(move |duration| client.calls_a_second(&exchange, in_flight, duration)),
        })
    }

    /// Calls for about `duration`, checking every reply, and gives the calls a second.
    pub fn measure(&mut self, duration: Duration) -> Result<f64> {
        (self.run)(duration).map_err(|error| format!("{}: {error}", self.name).into())
    }
}

fn echo_over_mcp(scratch: &Path) -> Result<Vec<Contender>> {
    let component = fixture("echo.wasm")?;
    // Each call has its own text, so that a reply to the wrong call is caught.
    let echo = Exchange {
        tool: "echo",
        arguments: |id| format!(r#"{{"text":"hello {id}"}}"#),
        expected_text: |id| format!("hello {id}"),
    };
    let mut stock = Command::new(std::env::current_exe()?);
    Ok(vec![
        Contender::over_mcp(
            "toolcell",
            toolcell(scratch)?.args(["mcp:serve", "--plugin"]).arg(&component),
            echo,
            16,
        )?,
        Contender::over_mcp("stock", stock.arg(stock::FLAG).arg(&component), echo, 16)?,
    ])
}

/// The real binary, with its default settings, an empty project and its own data directory.
fn toolcell(scratch: &Path) -> Result<Command> {
    let project = scratch.join("project");
    std::fs::create_dir_all(&project)?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_toolcell"));
    command.current_dir(project).env("TOOLCELL_HOME", scratch.join("home"));
    Ok(command)
}

fn fixture(name: &str) -> Result<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/fixtures").join(name);
    if !path.is_file() {
        return Err(format!("{} is missing: run tests/setup", path.display()).into());
    }
    Ok(path)
}
