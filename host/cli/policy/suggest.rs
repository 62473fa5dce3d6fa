//! `policy:suggest`, which shows a diff of grants for past denials and applies it only after a yes.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::SystemTime;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_core::text;
use toolcell_manage::suggest::{LeftOut, Proposal, SuggestOptions, Suggestion, suggest};
use toolcell_manage::trust;

use crate::project_flags::ProjectFlags;
use crate::{audit, print, prompt};

#[derive(Args)]
pub struct Suggest {
    /// Only this plugin [default: all]
    plugin: Option<String>,
    /// Apply without asking, except for outside paths, variables and private addresses
    #[arg(long, short)]
    yes: bool,
    /// Only denials since a duration ago (1h) or a time in UTC (2026-03-01T09:30:00Z)
    #[arg(long, value_name = "WHEN", value_parser = audit::parse_since)]
    since: Option<SystemTime>,
    /// Print the suggestions and the diff as JSON
    #[arg(long)]
    json: bool,
}

impl Suggest {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let project = flags.load(flags.options()?).await?;
        let plugin = self.plugin.as_deref();
        plugin.map_or(Ok(()), |plugin| {
            trust::check_plugin_is_loaded(&project, plugin)
        })?;
        let proposal = suggest(
            &project,
            &SuggestOptions {
                plugin,
                since: self.since,
                unattended: self.yes,
            },
        )?;
        audit::warn_of_damage(proposal.damaged_lines);

        let diff = proposal.diff();
        let has_any = !proposal.suggestions.is_empty();
        let asking = has_any && !self.yes && prompt::is_possible();
        if !self.json && print::data(&text::multi_line(&diff)) != ExitCode::SUCCESS {
            return Ok(ExitCode::FAILURE);
        }
        // Whoever is asked must see the diff, wherever stdout goes.
        if asking && (self.json || !io::stdout().is_terminal()) {
            print::stderr(&text::multi_line(&diff));
        }
        if asking || !self.json {
            describe(&proposal);
        }

        let applied = has_any && (self.yes || (asking && prompt::confirm(&question(&proposal))));
        let report = json!({
            "suggestions": proposal.suggestions, "left_out": proposal.left_out, "diff": diff, "applied": applied,
        });
        if applied {
            proposal.apply(&project)?;
        }
        print::notes([match (has_any, applied, asking) {
            (false, ..) => "There is nothing to suggest.",
            (_, true, _) => "Applied to toolcell.toml, and approved.",
            (.., true) => "Nothing changed.",
            _ => {
                "Nothing changed. To apply this, run it on a terminal, or add --yes, which skips marked entries."
            }
        }]);
        let printed = if self.json {
            print::json(&report)
        } else {
            ExitCode::SUCCESS
        };
        Ok(if asking && !applied {
            ExitCode::FAILURE
        } else {
            printed
        })
    }
}

fn describe(proposal: &Proposal) {
    for LeftOut {
        reason,
        count,
        examples,
    } in &proposal.left_out
    {
        print::notes([format!("Left out {count}: {reason}")]);
        print::notes(examples.iter().map(|example| format!("    {example}")));
    }
    if !proposal.suggestions.is_empty() {
        print::notes(["Suggested:"]);
    }
    print::notes(proposal.suggestions.iter().map(
        |Suggestion {
             plugin,
             capability,
             entry,
             tools,
             caution,
             ..
         }| {
            // The mark comes first, where no name that a plugin chose can hide or imitate it.
            let mark = caution.map_or("  ".into(), |caution| format!("! ({caution}) "));
            let tools = Vec::from_iter(tools.iter().map(String::as_str)).join(", ");
            format!(
                "  {mark}{plugin}: {capability} {entry}, for {}",
                text::shorten(&tools, 80)
            )
        },
    ));
}

fn question(proposal: &Proposal) -> String {
    match proposal
        .suggestions
        .iter()
        .filter(|suggestion| suggestion.caution.is_some())
        .count()
    {
        0 => "Apply this?".into(),
        marked => format!("Apply this, including the {marked} marked with `!`?"),
    }
}
