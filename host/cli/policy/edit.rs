//! `policy:grant` and `policy:revoke`, which edit one plugin's grants and print each change.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_manage::GrantEdit;

use crate::grant_flags::Grants;
use crate::print;
use crate::project_flags::ProjectFlags;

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
    pub async fn grant(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        self.run(flags, GrantEdit::Grant).await
    }

    pub async fn revoke(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        self.run(flags, GrantEdit::Revoke).await
    }

    async fn run(self, flags: &ProjectFlags, edit: GrantEdit) -> Result<ExitCode, Error> {
        let editing = toolcell_manage::edit_grants(
            flags.options_with_stored_approvals()?,
            &self.plugin,
            edit,
            self.grants.0,
        );
        let changes = flags.spinner.during(editing).await?;
        if changes.is_empty() {
            print::notes(["Nothing changed."]);
        }
        Ok(if self.json {
            print::json(&json!({ "changes": changes }))
        } else {
            print::lines(&changes)
        })
    }
}
