//! The `toolcell` command.

mod agent;
mod arguments;
mod audit;
mod authoring;
mod command;
mod completions;
mod dev_tools;
mod export;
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
mod signals;
mod spinner;
mod tool;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use toolcell::Error;

use crate::command::{Cli, Command};

/// The exit status for bad usage or configuration. A failed call or run is `ExitCode::FAILURE`.
const BAD_USAGE: u8 = 2;
/// A thread for blocking work is cheap to start, so a server at rest keeps none.
const IDLE_THREAD: Duration = Duration::from_millis(250);
/// How long an exit waits for work that cannot be cancelled, such as a commit, or a write to a full pipe.
const WIND_UP: Duration = Duration::from_secs(5);

fn main() -> ExitCode {
    if let Some(code) = toolcell_runtime::compiler_main() {
        return code;
    }
    let cli = Cli::from_command_line();
    raise_open_file_limit();
    let runtime =
        match tokio::runtime::Builder::new_multi_thread().enable_all().thread_keep_alive(IDLE_THREAD).build()
        {
            Ok(runtime) => runtime,
            Err(error) => return print::failure(format_args!("cannot start: {error}")),
        };
    let logs_json = matches!(&cli.command, Command::McpServe(serve) if serve.log_json);
    let log = log::start(logs_json);
    let mut result = runtime.block_on(run(cli));
    if let (Err(error), true) = (&result, logs_json) {
        tracing::error!("{error}");
        result = Ok(ExitCode::from(BAD_USAGE));
    }
    // Waits for the tasks to be dropped, which is what records their calls and removes their held writes.
    let winding_up = Instant::now();
    runtime.shutdown_timeout(WIND_UP);
    if winding_up.elapsed() >= WIND_UP {
        tracing::warn!("work was cut short; start toolcell again to settle any changes that it was applying");
    }
    log.finish();
    result.unwrap_or_else(|error| {
        print::message("error", error);
        ExitCode::from(BAD_USAGE)
    })
}

/// The usual soft limit, 256 or 1,024, is less than the running calls may hold together.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(maximum.map_or(WANTED, |most| most.min(WANTED))));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

async fn run(Cli { project, command }: Cli) -> Result<ExitCode, Error> {
    toolcell_project::check_ceilings(&project.ceilings()?)?;
    match command {
        Command::Init(command) => command.run(&project),
        Command::Completions(command) => Ok(command.run()),
        Command::McpConfig(command) => command.run(&project),
        Command::ToolList(command) => command.run(&project).await,
        Command::ToolCall(command) => command.run(&project).await,
        Command::McpServe(command) => command.run(&project).await,
        Command::AgentRun(command) => command.run(&project).await,
        Command::AgentChat(command) => command.run(&project).await,
        Command::PluginNew(command) => command.run(&project),
        Command::PluginBuild(command) => command.run(&project).await,
        Command::PluginInspect(command) => command.run(&project).await,
        Command::PluginAdd(command) => command.run(&project).await,
        Command::PluginUpdate(command) => command.run(&project).await,
        Command::PluginList(command) => command.run(&project).await,
        Command::PluginRemove(command) => command.run(&project),
        Command::PluginSync(command) => command.run(&project).await,
        Command::PolicyShow(command) => command.run(&project).await,
        Command::PolicySuggest(command) => command.run(&project).await,
        Command::PluginPush(command) => command.run(&project).await,
        Command::PolicyTrust(command) => command.run(&project).await,
        Command::PolicyGrant(command) => command.grant(&project).await,
        Command::PolicyRevoke(command) => command.revoke(&project).await,
        Command::ProjectExport(command) => command.run(&project),
        Command::AuditShow(command) => command.run(&project),
        Command::SchemaAdd(command) => command.run(&project).await,
    }
}
