//! Turns a plugin's bytes into native code.
//!
//! Hostile bytes can make that slow or huge. So the binary compiles in a child process of itself,
//! with limits on time and memory. The child reads the component from stdin, and writes a line of
//! JSON about it and then the code to stdout.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use toolcell_core::{Error, text};
use toolcell_schema::module::NO_EXCEPTIONS;
use toolcell_schema::wit;

use crate::layout::{Layout, code_config};
use crate::preview1;

const CHILD_COMMAND: &str = "internal:compile";
const TIMEOUT_VARIABLE: &str = "TOOLCELL_COMPILE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_MEMORY: u64 = 4 << 30;

pub struct Compiled {
    pub component: wit::Component,
    pub code: Vec<u8>,
}

fn compile(bytes: &[u8], layout: Layout) -> Result<Compiled, Error> {
    let bytes = &preview1::as_component(bytes)?;
    let component = wit::inspect(bytes)?;
    component.check_kind()?;
    let code = wasmtime::Engine::new(&code_config(layout))
        .and_then(|engine| engine.precompile_component(bytes))
        .map_err(|error| refusal(&format!("{error:#}")))?;
    Ok(Compiled { component, code })
}

/// The error for what the compiler said. A feature that toolcell leaves out is named, with the way round it.
fn refusal(said: &str) -> Error {
    let advice = if said.contains("exception") {
        format!("; {NO_EXCEPTIONS}")
    } else if ["gc ", "GC ", "externref"]
        .iter()
        .any(|word| said.contains(word))
    {
        "; toolcell does not run WebAssembly's garbage-collected types or externref, so build it for linear memory".to_owned()
    } else {
        String::new()
    };
    Error::new(format!("it does not compile: {said}{advice}"))
}

pub async fn in_process(bytes: Vec<u8>, layout: Layout) -> Result<Compiled, Error> {
    let compiled = tokio::task::spawn_blocking(move || compile(&bytes, layout)).await;
    compiled.map_err(|error| Error::new(format!("the compiler failed: {error}")))?
}

pub async fn in_child(compiler: &Path, bytes: Vec<u8>, layout: Layout) -> Result<Compiled, Error> {
    let timeout = match std::env::var(TIMEOUT_VARIABLE) {
        Ok(timeout) => toolcell_config::values::duration(&timeout)
            .map_err(|error| error.context(TIMEOUT_VARIABLE))?,
        Err(_) => DEFAULT_TIMEOUT,
    };
    let failed = |error: io::Error| {
        Error::new(format!(
            "cannot run the compiler {}: {error}",
            compiler.display()
        ))
    };
    let mut child = tokio::process::Command::new(compiler)
        .args([
            CHILD_COMMAND,
            &format!("{layout:?}"),
            &timeout.as_secs().to_string(),
        ])
        .env_clear()
        // Each of glibc's arenas reserves 64 MiB, which adds up under `ulimit -v`.
        .env("MALLOC_ARENA_MAX", "4")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(failed)?;
    let stdin = child.stdin.take();
    let feed = async move { stdin?.write_all(&bytes).await.ok() };
    let Ok((_, output)) = tokio::time::timeout(timeout, async {
        tokio::join!(feed, child.wait_with_output())
    })
    .await
    else {
        return Err(Error::new(format!(
            "compiling it took longer than {timeout:?}; on a slow machine, raise {TIMEOUT_VARIABLE}"
        )));
    };
    let mut output = output.map_err(failed)?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = text::shorten(complaint.trim(), 2000);
    match (
        output.status.code(),
        output.stdout.iter().position(|byte| *byte == b'\n'),
    ) {
        (Some(0), Some(end)) => {
            let code = output.stdout.split_off(end + 1);
            let component =
                serde_json::from_slice(&output.stdout).map_err(|error| failed(error.into()))?;
            Ok(Compiled { component, code })
        }
        (Some(1), _) => Err(Error::new(complaint)),
        _ => Err(Error::new(format!(
            "the compiler, which may use {} GiB of memory, stopped ({}) {complaint}",
            MAX_MEMORY >> 30,
            output.status
        ))),
    }
}

/// Acts as the compiler's child, if this process was started as one.
pub fn compiler_main() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments
        .next()
        .filter(|command| command == CHILD_COMMAND)?;
    let layout = if arguments.next()? == "Compact" {
        Layout::Compact
    } else {
        Layout::Pooled
    };
    let seconds: u64 = arguments.next()?.to_str()?.parse().ok()?;
    Some(match serve(layout, seconds) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    })
}

fn serve(layout: Layout, seconds: u64) -> Result<(), Box<dyn std::error::Error>> {
    // The CPU limit ends a child whose parent was killed before it could enforce the deadline.
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    for (resource, cap) in [
        (Resource::Data, MAX_MEMORY),
        (Resource::Core, 0),
        (Resource::Cpu, (seconds + 1).saturating_mul(cores)),
    ] {
        let cap = Some(
            getrlimit(resource)
                .current
                .map_or(cap, |current| current.min(cap)),
        );
        setrlimit(
            resource,
            Rlimit {
                current: cap,
                maximum: cap,
            },
        )?;
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let compiled = compile(&bytes, layout)?;
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{}", serde_json::to_string(&compiled.component)?)?;
    stdout.write_all(&compiled.code)?;
    Ok(stdout.flush()?)
}
