//! `plugin:list`, `plugin:remove` and `plugin:sync`, which work on the plugins that a project
//! already has.

use std::process::ExitCode;

use clap::Args;
use toolcell::Error;
use toolcell_manage::plugins::{self, Listed, Status};

use super::consent::section;
use crate::project_flags::ProjectFlags;
use crate::{print, shelf};

/// How much of a digest is listed: `sha256:` and twelve digits.
const SHORT_DIGEST: usize = 19;

#[derive(Args)]
pub struct List {
    /// List the plugins that come with toolcell, and not the project's
    #[arg(long)]
    builtin: bool,
    /// Print the plugins as JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        if self.builtin {
            return Ok(if self.json {
                print::json(&shelf::json())
            } else {
                print::lines(shelf::lines())
            });
        }
        let plugins = flags
            .spinner
            .during(plugins::list(flags.options_with_stored_approvals()?))
            .await?;
        if plugins.is_empty() {
            print::notes(["There are no plugins. To add one, run: toolcell plugin:add SOURCE"]);
        }
        Ok(if self.json {
            print::json(&plugins)
        } else {
            print::lines(plugins.iter().flat_map(entry))
        })
    }
}

fn entry(plugin: &Listed) -> Vec<String> {
    let status = match plugin.status {
        Status::Pinned => "pinned",
        Status::BuiltIn => "built in",
        Status::Unpinned => "follows its source (pin = false)",
        Status::New => "not pinned yet",
        Status::NotFetched => "not fetched, or its copy was altered; run: toolcell plugin:sync",
        Status::Changed => "differs from its pin",
        Status::Broken => "does not load",
    };
    let approvals = plugin
        .waiting
        .as_ref()
        .map(|waiting| match waiting.join("; ").as_str() {
            "" => "none is waiting".to_owned(),
            grants => format!(
                "{grants} waiting; run: toolcell policy:trust {}",
                plugin.name
            ),
        });
    let fields = [
        ("source:", Some(plugin.source.clone())),
        ("sandbox:", Some(plugin.sandbox.to_string())),
        (
            "digest:",
            plugin
                .digest
                .as_ref()
                .map(|digest| digest.chars().take(SHORT_DIGEST).collect()),
        ),
        (
            "tools:",
            Some(plugin.tools.join(", ")).filter(|tools| !tools.is_empty()),
        ),
        ("status:", Some(status.to_owned())),
        ("approvals:", approvals),
        ("sign-in:", plugin.sign_in.map(str::to_owned)),
        ("problem:", plugin.problem.clone()),
    ];
    let fields = fields
        .into_iter()
        .filter_map(|(label, value)| Some(format!("  {label:10} {}", value?)));
    [plugin.name.clone()].into_iter().chain(fields).collect()
}

#[derive(Args)]
pub struct Remove {
    /// The plugin, as toolcell.toml names it
    plugin: String,
    /// Delete its state too
    #[arg(long)]
    state: bool,
    /// Delete its state, and keep the plugin
    #[arg(long, conflicts_with = "state")]
    only_state: bool,
    /// Print what was removed as JSON
    #[arg(long)]
    json: bool,
}

impl Remove {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let removal = match (self.only_state, self.state) {
            (true, _) => plugins::Removal::State,
            (false, true) => plugins::Removal::PluginAndState,
            (false, false) => plugins::Removal::Plugin,
        };
        let removed = plugins::remove(flags.options()?, &self.plugin, removal)?;
        let name = &removed.name;
        print::notes([match (self.only_state, removed.state_deleted) {
            (true, true) => format!("Deleted the state of {name}."),
            (true, false) => format!("{name} has no state."),
            (false, true) => format!("Removed {name}, and its state."),
            (false, false) => format!("Removed {name}."),
        }]);
        section(
            "Its table was",
            removed.table.iter().flat_map(|table| table.lines()),
        );
        if removed.state_kept {
            print::notes([format!(
                "Its state is kept. To delete that, run: toolcell plugin:remove {name} --state"
            )]);
        }
        print::notes(
            removed
                .add_again
                .iter()
                .map(|command| format!("To add it again, run: {command}")),
        );
        Ok(if self.json {
            print::json(&removed)
        } else {
            ExitCode::SUCCESS
        })
    }
}

#[derive(Args)]
pub struct SyncAll {
    /// Print what became of each plugin as JSON
    #[arg(long)]
    json: bool,
}

impl SyncAll {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let synced = flags
            .spinner
            .during(plugins::sync(flags.options()?))
            .await?;
        print::notes(synced.pinned.iter().map(|name| format!("Pinned {name}.")));
        print::notes(
            synced
                .dropped
                .iter()
                .map(|name| format!("Dropped the pin of {name}.")),
        );
        print::notes(synced.ready.iter().map(|ready| {
            match (&ready.name, ready.waiting.is_empty()) {
                (name, true) => format!("{name} is ready."),
                (name, false) => {
                    format!(
                        "{name} is ready, but has grants to approve: toolcell policy:trust {name}"
                    )
                }
            }
        }));
        for failed in &synced.failed {
            print::message(
                "error",
                format_args!("plugin `{}`: {}", failed.name, failed.error),
            );
        }
        let printed = if self.json {
            print::json(&synced)
        } else {
            ExitCode::SUCCESS
        };
        Ok(if synced.failed.is_empty() {
            printed
        } else {
            ExitCode::FAILURE
        })
    }
}
