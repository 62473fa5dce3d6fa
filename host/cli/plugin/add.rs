//! `plugin:add`, which shows a plugin's tools and needs before it asks. `--yes` grants only the
//! ordinary needs.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_manage::plugins::{AddRequest, Added, Addition};

use super::consent::{self, section};
use crate::grant_flags::Grants;
use crate::project_flags::ProjectFlags;
use crate::{print, prompt};

#[derive(Args)]
#[command(mut_group("grants", |group| group.required(false)))]
pub struct Add {
    /// A path, https://…, oci://…, builtin:NAME or mcp:URL
    source: String,
    /// Its name in toolcell.toml [default: that of the file or repository]
    #[arg(long)]
    name: Option<String>,
    /// Put this and `_` in front of its tools' names
    #[arg(long)]
    prefix: Option<String>,
    /// Demand a signature by this public key
    #[arg(long, value_name = "FILE")]
    verify_key: Option<String>,
    /// Ask nothing: add it, and grant its specific, ordinary needs
    #[arg(long, short)]
    yes: bool,
    /// Print the plugin, and what it was and was not granted, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    grants: Grants,
}

impl Add {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let Self {
            source,
            name,
            prefix,
            verify_key,
            yes,
            json,
            grants,
        } = self;
        let request = AddRequest {
            source,
            name,
            prefix,
            verify_key,
            grants: grants.0,
        };
        let addition = flags
            .spinner
            .during(Addition::prepare(flags.options()?, request))
            .await?;
        show(&addition);
        let report = |is_added: bool, Added { granted, ungranted }: Added| {
            let Addition {
                name,
                source,
                digest,
                sandbox,
                tools,
                warnings,
                ..
            } = &addition;
            let mut report = json!({
                "added": is_added, "name": name, "source": source, "digest": digest, "sandbox": sandbox,
                "tools": tools,                "warnings": warnings, "granted": granted, "ungranted": ungranted,
            });
            for (tool, label) in &addition.labels {
                report["proposed_labels"][tool] = json!(label);
            }
            if json {
                print::json(&report)
            } else {
                ExitCode::SUCCESS
            }
        };
        if !consent::is_given(yes, &format!("Add {}?", addition.name)) {
            report(
                false,
                Added {
                    granted: Vec::new(),
                    ungranted: addition.offers.clone(),
                },
            );
            return consent::withheld();
        }
        let accepted = consent::choose(&addition.offers, yes);
        let has_labels = !addition.labels.is_empty();
        let with_labels = has_labels && !yes && prompt::confirm("Are the proposed labels right?");
        let added = flags
            .spinner
            .during(addition.apply(&accepted, with_labels))
            .await?;
        print::notes([format!("Added {}.", addition.name)]);
        section("Granted", &added.granted);
        section(
            "Not granted",
            added.ungranted.iter().flat_map(consent::with_fix),
        );
        if has_labels && !with_labels {
            print::notes([format!(
                "The labels were left out. To use one, put it under [plugins.{}.tools] in toolcell.toml, and run `toolcell policy:trust`.",
                addition.name
            )]);
        }
        Ok(report(true, added))
    }
}

fn show(addition: &Addition) {
    section(
        &format!("Plugin {}", addition.name),
        [
            format!("source: {}", addition.source),
            format!("digest: {}", addition.digest),
            format!("sandbox: {}", addition.sandbox),
        ],
    );
    section(
        "Tools",
        (addition.tools.iter()).flat_map(|tool| super::tool_lines(tool, addition.sandbox)),
    );
    section(
        "Withheld",
        addition
            .withheld
            .iter()
            .map(|tool| format!("{}: {}", tool.name, tool.reason)),
    );
    section("Grants given as flags", &addition.given);
    consent::show_offers(&addition.offers);
    section(
        "Labels that the server's hints propose, which --yes does not accept",
        (addition.labels.iter()).map(|(tool, label)| format!("{tool} = {{ {label} }}")),
    );
    addition.warnings.iter().for_each(print::warning);
}
