//! The `toolcell` command. It parses a command line, asks the other crates to do the work, and
//! shows the result. It decides nothing about what a tool may do.
//!
//! Start at [`run`], which lists every command. [`command`] has their grammar, and each has a
//! module that is named after its noun: `tool:call` is in [`tool`], and `policy:trust` in
//! [`policy`]. A command is a struct of its own flags with a `run` method, which also gets the
//! [`project_flags`] that all commands share.
//!
//! A command that calls tools loads a project and wraps it in a `Toolcell`, just as an embedder's
//! program does. A command that edits or examines a project goes through `toolcell_manage`, which
//! never prints or asks.
//!
//! All output goes through [`print`](mod@print): data to stdout and everything else to stderr, with
//! a plugin's text escaped wherever a person reads it. Questions go through [`prompt`], which takes
//! only a clear yes. The exit status is 0 for success, 1 for a call or a run that failed, and 2 for
//! bad usage or configuration.

mod agent;
mod arguments;
mod audit;
mod authoring;
mod change;
mod command;
mod completions;
mod config;
mod dev_tools;
mod export;
mod flow;
mod grant_flags;
mod init;
mod log;
mod mcp;
mod plugin;
mod policy;
mod print;
mod project_flags;
mod prompt;
mod push;
mod schema;
mod shelf;
mod signals;
mod spinner;
mod tool;
#[cfg(feature = "traces")]
mod traces;
#[cfg(feature = "ui")]
mod ui;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::CommandFactory;
use toolcell::Error;

use crate::command::{Cli, Command};

/// The exit status for bad usage or configuration. A failed call or run is `ExitCode::FAILURE`.
const BAD_USAGE: u8 = 2;
/// How long an idle thread for blocking work is kept. One is cheap to start, so a server at rest
/// keeps none.
const IDLE_THREAD: Duration = Duration::from_millis(250);
/// How long an exit waits for work that cannot be cancelled, such as a commit, or a write to a full pipe.
const WIND_UP: Duration = Duration::from_secs(5);

fn main() -> ExitCode {
    if let Some(code) = toolcell_runtime::compiler_main() {
        return code;
    }
    let cli = Cli::from_command_line();
    raise_open_file_limit();
    let runtime = match tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(IDLE_THREAD)
        .build()
    {
        Ok(runtime) => runtime,
        Err(error) => return print::failure(format_args!("cannot start: {error}")),
    };
    let logs_json = matches!(&cli.command, Command::McpServe(serve) if serve.log_json);
    let log = log::start(logs_json);
    #[cfg(feature = "traces")]
    let traces = traces::Traces::start(cli.traces);
    let mut result = runtime.block_on(run(cli));
    #[cfg(feature = "remote")]
    runtime.block_on(toolcell_remote::finish());
    if let (Err(error), true) = (&result, logs_json) {
        tracing::error!("{error}");
        result = Ok(ExitCode::from(BAD_USAGE));
    }
    // Waits for the tasks to be dropped, which is what records their calls and removes their held writes.
    let winding_up = Instant::now();
    runtime.shutdown_timeout(WIND_UP);
    if winding_up.elapsed() >= WIND_UP {
        tracing::warn!(
            "work was cut short; start toolcell again to settle any changes that it was applying"
        );
    }
    #[cfg(feature = "traces")]
    traces.into_iter().for_each(traces::Traces::finish);
    log.finish();
    result.unwrap_or_else(|error| {
        print::message("error", error);
        ExitCode::from(BAD_USAGE)
    })
}

/// Raises the limit on open files. The usual soft limit, 256 or 1,024, is less than the running
/// calls may hold together.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current =
        current.map(|current| current.max(maximum.map_or(WANTED, |most| most.min(WANTED))));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Makes a write past `ulimit -f` fail as on a full disk. By default it kills the process.
fn survive_file_size_limit() {
    use rustix::process::Signal;
    use tokio::signal::unix::{SignalKind, signal};
    // Tokio's handler stays for the life of the process.
    let _ = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()));
}

async fn run(Cli { flags, command, .. }: Cli) -> Result<ExitCode, Error> {
    survive_file_size_limit();
    toolcell_project::check_ceilings(&flags.ceilings()?)?;
    match command {
        Command::Init(command) => command.run(&flags),
        Command::Completions(command) => Ok(command.run(Cli::command())),
        Command::ConfigCheck(command) => command.run(&flags).await,
        Command::ConfigSchema(command) => Ok(command.run()),
        Command::McpConfig(command) => command.run(&flags),
        Command::ToolList(command) => command.run(&flags).await,
        Command::ToolCall(command) => command.run(&flags).await,
        Command::McpServe(command) => command.run(&flags).await,
        Command::AgentRun(command) => command.run(&flags).await,
        Command::AgentChat(command) => command.run(&flags).await,
        Command::PluginNew(command) => command.run(&flags),
        Command::PluginBuild(command) => command.run(&flags).await,
        Command::PluginInspect(command) => command.run(&flags).await,
        Command::PluginAdd(command) => command.run(&flags).await,
        Command::PluginUpdate(command) => command.run(&flags).await,
        Command::PluginList(command) => command.run(&flags).await,
        Command::PluginRemove(command) => command.run(&flags),
        #[cfg(feature = "remote")]
        Command::PluginLogin(command) => command.run(&flags).await,
        #[cfg(feature = "remote")]
        Command::PluginLogout(command) => command.run(&flags),
        Command::PluginSync(command) => command.run(&flags).await,
        Command::PolicyShow(command) => command.run(&flags).await,
        Command::PolicySuggest(command) => command.run(&flags).await,
        Command::PluginPush(command) => command.run(&flags).await,
        Command::PolicyTrust(command) => command.run(&flags).await,
        Command::PolicyGrant(command) => command.run(&flags).await,
        Command::PolicyRevoke(command) => command.revoke(&flags).await,
        Command::FlowClear(command) => command.run(&flags),
        Command::ProjectExport(command) => command.run(&flags),
        Command::AuditShow(command) => command.run(&flags),
        Command::ChangeList(command) => command.run(&flags),
        Command::ChangeShow(command) => command.run(&flags),
        Command::ChangeUndo(command) => command.run(&flags),
        Command::ChangeForget(command) => command.run(&flags),
        #[cfg(feature = "ui")]
        Command::UiServe(command) => command.run(&flags).await,
        Command::SchemaAdd(command) => command.run(&flags).await,
    }
}
