//! `policy:grant` and `policy:revoke`, which edit one plugin's grants and print each change.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_manage::plugins::{Offer, UnmetNeeds};
use toolcell_manage::{GrantEdit, GrantFlags};

use crate::grant_flags::Grants;
use crate::plugin::consent;
use crate::project_flags::ProjectFlags;
use crate::{print, prompt};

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

#[derive(Args)]
#[command(mut_group("grants", |group| group.required(false)))]
pub struct Grant {
    #[command(flatten)]
    edit: Edit,
    /// With no grant named, ask nothing: grant the plugin's specific, ordinary needs
    #[arg(long, short)]
    yes: bool,
}

impl Grant {
    /// With no grant named, this offers each need that the plugin declares and lacks.
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        if self.edit.grants.0 != GrantFlags::default() {
            return self.edit.run(flags, GrantEdit::Grant).await;
        }
        let needs = UnmetNeeds::of(flags.options_with_stored_approvals()?, &self.edit.plugin);
        let needs = flags.spinner.during(needs).await?;
        consent::show_offers(&needs.offers);
        if !(self.yes || needs.offers.is_empty() || prompt::is_possible()) {
            let fixes = needs.offers.iter().filter_map(|offer| offer.fix.as_ref());
            consent::section("To grant them one by one", fixes);
            return Err(Error::new(
                "there is no terminal to ask on: run those commands, or add --yes for the ordinary needs",
            ));
        }
        let accepted = consent::choose(&needs.offers, self.yes);
        let changes = flags.spinner.during(needs.grant(&accepted)).await?;
        let is_left = |offer: &&Offer| accepted.iter().all(|it| it.grant != offer.grant);
        let left = needs.offers.iter().filter(is_left);
        consent::section("Not granted", left.flat_map(consent::with_fix));
        Ok(report(&changes, self.edit.json))
    }
}

fn report(changes: &[String], json: bool) -> ExitCode {
    if changes.is_empty() {
        print::notes(["Nothing changed."]);
    }
    if json {
        print::json(&json!({ "changes": changes }))
    } else {
        print::lines(changes)
    }
}

impl Edit {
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
        Ok(report(&flags.spinner.during(editing).await?, self.json))
    }
}
