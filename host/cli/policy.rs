//! The `policy:` commands

mod show;
mod suggest;

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_core::text;
use toolcell_manage::GrantEdit;
use toolcell_manage::trust::{self, PendingProjectTrust, PendingTrust, ProjectTrust};
use toolcell_project::Project;

pub use self::show::Show;
pub use self::suggest::Suggest;
use crate::grant_flags::Grants;
use crate::project_flags::ProjectFlags;
use crate::{print, prompt};

#[derive(Args)]
pub struct Trust {
    /// Only this plugin [default: all that are waiting]
    plugin: Option<String>,
    /// Approve without asking
    #[arg(long, short)]
    yes: bool,
    /// Print what was approved, and what still waits, as JSON
    #[arg(long)]
    json: bool,
}

impl Trust {
    pub async fn run(self, project: &ProjectFlags) -> Result<ExitCode, Error> {
        let options = project.options_with_stored_approvals()?;
        let asking = !self.yes && prompt::is_possible();
        let (mut approved, mut waiting) = (Vec::new(), Vec::new());

        // A plugin cannot be fetched, and so cannot be shown, before these have been answered.
        let first = ProjectTrust::read(options.clone())?;
        let is_wanted = |plugin: Option<&String>| self.plugin.is_none() || plugin == self.plugin.as_ref();
        for pending in first.pending.iter().filter(|pending| is_wanted(pending.plugin.as_ref())) {
            show_for_project(pending);
            if self.yes || (asking && prompt::confirm("Approve this?")) {
                first.approve(pending)?;
                print::notes(["Approved."]);
                approved.push(json!(pending));
            } else {
                waiting.push(json!(pending));
            }
        }

        let loaded = match project.load(options).await {
            Ok(loaded) => Some(loaded),
            Err(error) if approved.is_empty() && waiting.is_empty() => return Err(error),
            // What was answered above stands, and what waits there may well be the cause.
            Err(error) => {
                print::warning(text::multi_line(&format!("the plugins' grants were not looked at: {error}")));
                None
            }
        };
        if let Some(loaded) = &loaded {
            if let Some(plugin) = self.plugin.as_ref().filter(|_| approved.is_empty() && waiting.is_empty()) {
                trust::check_plugin_is_loaded(loaded, plugin)?;
            }
            for pending in
                trust::pending_trust(loaded).iter().filter(|pending| is_wanted(Some(&pending.plugin)))
            {
                if !asking {
                    show(pending);
                }
                if self.yes || (asking && ask_about(pending)) {
                    project.spinner.during(trust::approve(loaded, pending)).await?;
                    print::notes([format!("Approved {}.", pending.plugin)]);
                    approved.push(json!(pending));
                } else {
                    waiting.push(json!(pending));
                }
            }
        }
        if approved.is_empty() && waiting.is_empty() {
            print::notes(["Nothing is waiting for approval."]);
        }

        let printed = if self.json {
            print::json(&json!({ "approved": approved, "waiting": waiting }))
        } else {
            ExitCode::SUCCESS
        };
        match (waiting.is_empty(), asking) {
            (true, _) => Ok(printed),
            (false, true) => Ok(ExitCode::FAILURE),
            (false, false) => {
                Err(Error::new("there is no terminal to ask on: to approve the above, add --yes"))
            }
        }
    }
}

fn show(pending: &PendingTrust) {
    let digest = if pending.pinned {
        format!("  digest: {}", pending.digest)
    } else {
        format!(
            "  digest: not pinned, so this approves any later bytes at that path too (now {})",
            pending.digest
        )
    };
    print::notes([
        format!("toolcell.toml grants the plugin {} more than the project's own files.", pending.plugin),
        format!("  source: {}", pending.source),
        digest,
    ]);
    let loosened = pending.loosened.iter();
    print::notes(
        loosened.map(|key| format!("  since it was last approved, {key} has changed to allow more")),
    );
    print::notes(["  grants:"]);
    print::notes(pending.grants.iter().map(|grant| format!("    {grant}")));
}

fn show_for_project(pending: &PendingProjectTrust) {
    print::notes([match &pending.plugin {
        Some(plugin) => format!("toolcell.toml takes the plugin {plugin} from the network."),
        None => "The project asks for this.".to_owned(),
    }]);
    print::notes(pending.grants.iter().map(|grant| format!("    {grant}")));
}

/// Shows what waits, and asks the person at the terminal whether to approve it.
fn ask_about(pending: &PendingTrust) -> bool {
    show(pending);
    prompt::confirm(&format!("Approve this for {}?", pending.plugin))
}

/// Asks about the grants that wait, of one `plugin` or of all, or warns of them if nobody can be asked.
pub async fn offer_trust(
    project: &ProjectFlags,
    loaded: &Project,
    plugin: Option<&str>,
) -> Result<(), Error> {
    let pending = trust::pending_trust(loaded);
    for pending in pending.iter().filter(|pending| plugin.is_none_or(|plugin| plugin == pending.plugin)) {
        if !prompt::is_possible() {
            warn_of(pending);
        } else if ask_about(pending) {
            project.spinner.during(trust::approve(loaded, pending)).await?;
        }
    }
    Ok(())
}

pub fn warn_of(pending: &PendingTrust) {
    let plugin = text::shell_word(&pending.plugin).unwrap_or_default();
    print::warning(text::one_line(&format!(
        "the plugin {} runs without grants that nobody has approved yet ({}); to review them, run: toolcell policy:trust {plugin}",
        pending.plugin,
        text::shorten(&pending.grants.join("; "), 200),
    )));
}

#[derive(Args)]
pub struct Edit {
    /// The plugin, as toolcell.toml names it
    plugin: String,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    grants: Grants,
}

impl Edit {
    pub async fn grant(self, project: &ProjectFlags) -> Result<ExitCode, Error> {
        self.run(project, GrantEdit::Grant).await
    }

    pub async fn revoke(self, project: &ProjectFlags) -> Result<ExitCode, Error> {
        self.run(project, GrantEdit::Revoke).await
    }

    async fn run(self, project: &ProjectFlags, edit: GrantEdit) -> Result<ExitCode, Error> {
        let editing = toolcell_manage::edit_grants(
            project.options_with_stored_approvals()?,
            &self.plugin,
            edit,
            self.grants.0,
        );
        let changes = project.spinner.during(editing).await?;
        if changes.is_empty() {
            print::notes(["Nothing changed."]);
        }
        Ok(if self.json { print::json(&json!({ "changes": changes })) } else { print::lines(&changes) })
    }
}
