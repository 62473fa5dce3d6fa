//! The grammar of the command line.

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use crate::project_flags::ProjectFlags;
use crate::{
    agent, audit, authoring, change, completions, config, export, flow, init, mcp, plugin, policy,
    push, schema, tool,
};

/// Run an agent's tools as WebAssembly components, each call in a fresh sandbox
#[derive(Parser)]
#[command(
    name = "toolcell",
    version,
    after_help = "A space works in place of the colon: toolcell tool list"
)]
pub struct Cli {
    #[command(flatten)]
    pub flags: ProjectFlags,
    /// Send OpenTelemetry traces to OTEL_EXPORTER_OTLP_ENDPOINT [env: TOOLCELL_TRACES=1]
    #[cfg(feature = "traces")]
    #[arg(long, global = true)]
    pub traces: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a starter toolcell.toml
    Init(init::Init),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Load the project as a server would, and print every problem
    #[command(name = "config:check")]
    ConfigCheck(config::Check),
    /// Print the JSON Schema of toolcell.toml, for an editor
    #[command(name = "config:schema")]
    ConfigSchema(config::Schema),
    /// List the tools
    #[command(name = "tool:list")]
    ToolList(tool::List),
    /// Call one tool
    #[command(name = "tool:call")]
    ToolCall(tool::CallOne),
    /// Serve the tools over MCP, on stdin and stdout
    #[command(name = "mcp:serve")]
    McpServe(mcp::Serve),
    /// Print the snippet that adds this project to an MCP client
    #[command(name = "mcp:config")]
    McpConfig(mcp::Config),
    /// Have a model answer one prompt, using the tools
    #[command(name = "agent:run")]
    AgentRun(agent::Run),
    /// Talk with a model that uses the tools
    #[command(name = "agent:chat")]
    AgentChat(agent::Chat),
    /// Start a plugin's project, in Rust, Python or JavaScript
    #[command(name = "plugin:new")]
    PluginNew(authoring::New),
    /// Build a plugin's project into a component
    #[command(name = "plugin:build")]
    PluginBuild(authoring::Build),
    /// Show a component's tools, needs and imports, granting it nothing
    #[command(name = "plugin:inspect")]
    PluginInspect(plugin::Inspect),
    /// Show a plugin's tools and needs, ask, and add it to the project
    #[command(name = "plugin:add")]
    PluginAdd(plugin::Add),
    /// Show how plugins differ from their pins, ask, and pin them again
    #[command(name = "plugin:update")]
    PluginUpdate(plugin::Update),
    /// List the plugins, with their pins and approvals
    #[command(name = "plugin:list")]
    PluginList(plugin::List),
    /// Remove a plugin, its pin and its approvals
    #[command(name = "plugin:remove")]
    PluginRemove(plugin::Remove),
    /// Sign in to a remote server, with OAuth
    #[cfg(feature = "remote")]
    #[command(name = "plugin:login")]
    PluginLogin(plugin::Login),
    /// Delete the tokens for a remote server
    #[cfg(feature = "remote")]
    #[command(name = "plugin:logout")]
    PluginLogout(plugin::Logout),
    /// Fetch, verify and compile every plugin, as toolcell.lock pins it
    #[command(name = "plugin:sync")]
    PluginSync(plugin::SyncAll),
    /// Publish a component or a WIT package to a registry
    #[command(name = "plugin:push")]
    PluginPush(push::Push),
    /// Show what each tool can really do
    #[command(name = "policy:show")]
    PolicyShow(policy::Show),
    /// Propose the narrowest grants for what calls were denied
    #[command(name = "policy:suggest")]
    PolicySuggest(policy::Suggest),
    /// Approve the grants in toolcell.toml that reach past the project
    #[command(name = "policy:trust")]
    PolicyTrust(policy::Trust),
    /// Add grants to a plugin in toolcell.toml
    #[command(name = "policy:grant")]
    PolicyGrant(policy::Grant),
    /// Remove grants from a plugin in toolcell.toml
    #[command(name = "policy:revoke")]
    PolicyRevoke(policy::Edit),
    /// Start the running stdio connections afresh, or remove the marks of strangers' text
    #[command(name = "flow:clear")]
    FlowClear(flow::Clear),
    /// Copy the project without its credentials. deploy/Dockerfile uses it
    #[command(name = "project:export", hide = true)]
    ProjectExport(export::Export),
    /// Show what calls did, and what they were denied
    #[command(name = "audit:show")]
    AuditShow(audit::Show),
    /// List the calls that changed files or state, newest first
    #[command(name = "change:list")]
    ChangeList(change::List),
    /// Show one call's diff
    #[command(name = "change:show")]
    ChangeShow(change::Show),
    /// Take back what one call, or a whole run, has changed
    #[command(name = "change:undo")]
    ChangeUndo(change::Undo),
    /// Delete what the history keeps
    #[command(name = "change:forget")]
    ChangeForget(change::Forget),
    /// Serve a page, on loopback, that shows calls and lets you approve and undo them
    #[cfg(feature = "ui")]
    #[command(name = "ui:serve")]
    UiServe(crate::ui::Serve),
    /// Fetch a published WIT package into a plugin's project, and pin it
    #[command(name = "schema:add")]
    SchemaAdd(schema::Add),
}

impl Cli {
    /// Parses the command line. It exits on bad usage, `--help` and `--version`.
    pub fn from_command_line() -> Self {
        Self::parse_from(keep_every_ceiling(join_noun_and_verb(
            std::env::args_os().collect(),
        )))
    }
}

/// Where the command's name is expected.
fn command_position(words: &[OsString]) -> usize {
    let cli = Cli::command();
    let takes_value = |flag: &str| {
        cli.get_arguments()
            .any(|arg| arg.get_long() == Some(flag) && arg.get_action().takes_values())
    };
    let mut at = 1;
    while let Some(word) = words.get(at).map(|word| word.to_string_lossy()) {
        match word.strip_prefix("--") {
            Some(flag) => at += 1 + usize::from(takes_value(flag)),
            None if word == "help" => at += 1,
            None => break,
        }
    }
    at
}

/// Moves the command's name in front of any `--ceiling`. Otherwise clap would let a `--ceiling`
/// after the command replace one before it.
fn keep_every_ceiling(mut words: Vec<OsString>) -> Vec<OsString> {
    let at = command_position(&words);
    if let Some(start) = words.get_mut(1..=at)
        && start
            .iter()
            .any(|word| word.to_string_lossy().starts_with("--ceiling"))
        && start.iter().all(|word| word != "help")
    {
        start.rotate_right(1);
    }
    words
}

/// Turns `tool list` into `tool:list`, where the command's name is expected and nowhere else.
fn join_noun_and_verb(mut words: Vec<OsString>) -> Vec<OsString> {
    let at = command_position(&words);
    if let Some([noun, verb]) = words.get(at..at + 2) {
        let name = format!("{}:{}", noun.display(), verb.display());
        if Cli::command().find_subcommand(&name).is_some() {
            words[at] = name.into();
            words.remove(at + 1);
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn only_the_commands_own_words_are_joined() {
        for (typed, meant) in [
            ("toolcell tool list --json", "toolcell tool:list --json"),
            (
                "toolcell --trust --project-root tool tool call x",
                "toolcell --trust --project-root tool tool:call x",
            ),
            ("toolcell help mcp serve", "toolcell help mcp:serve"),
            (
                "toolcell tool:call tool list",
                "toolcell tool:call tool list",
            ),
            ("toolcell --project-root", "toolcell --project-root"),
        ] {
            let words = join_noun_and_verb(typed.split(' ').map(OsString::from).collect());
            assert_eq!(words, meant.split(' ').collect::<Vec<_>>());
        }
    }
}
