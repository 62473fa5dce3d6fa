//! `plugin:update`, which shows how each plugin differs from its pin, and pins it again only after
//! a yes.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_manage::plugins::{self, Updates};

use super::consent::{self, section};
use crate::print;
use crate::project_flags::ProjectFlags;

#[derive(Args)]
pub struct Update {
    /// Only this plugin [default: all that are pinned]
    plugin: Option<String>,
    /// Pin without asking
    #[arg(long, short)]
    yes: bool,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

impl Update {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let preparing = Updates::prepare(flags.options()?, self.plugin.as_deref());
        let updates = flags.spinner.during(preparing).await?;
        let report = |is_updated: bool| {
            let report = json!({ "updated": is_updated, "changed": updates.changed, "unchanged": updates.unchanged });
            if self.json {
                print::json(&report)
            } else {
                ExitCode::SUCCESS
            }
        };
        if updates.changed.is_empty() {
            print::notes(["Nothing to update."]);
            return Ok(report(false));
        }
        updates.changed.iter().for_each(show);
        updates.check_not_locked()?;
        let names: Vec<_> = updates
            .changed
            .iter()
            .map(|update| update.plugin.as_str())
            .collect();
        if !consent::is_given(self.yes, &format!("Update {}?", names.join(", "))) {
            report(false);
            return consent::withheld();
        }
        flags.spinner.during(updates.apply()).await?;
        print::notes([format!("Updated {}.", names.join(", "))]);
        Ok(report(true))
    }
}

fn show(update: &plugins::Update) {
    section(
        &format!(
            "Plugin {}, from {} (sandbox: {})",
            update.plugin, update.source, update.sandbox
        ),
        update.diff.lines(),
    );
    section(
        "Approved grants that carry over to the new digest",
        &update.carried,
    );
    let trust = update.trust.iter().filter(|_| !update.waiting.is_empty());
    let trust = trust.map(|command| format!("  to review them: {command}"));
    section(
        "Grants that wait for approval",
        update.waiting.iter().cloned().chain(trust),
    );
    section(
        "New needs that are not granted",
        update.ungranted.iter().flat_map(consent::with_fix),
    );
    update.warnings.iter().for_each(print::warning);
}
