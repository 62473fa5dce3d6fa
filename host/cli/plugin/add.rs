//! `plugin:add`, which shows a plugin's tools and needs before it asks. `--yes` grants only the
//! ordinary needs.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_manage::plugins::{AddRequest, Added, Addition};

use super::consent::{self, section};
use crate::grant_flags::Grants;
use crate::print;
use crate::project_flags::ProjectFlags;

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
            let report = json!({
                "added": is_added, "name": name, "source": source, "digest": digest, "sandbox": sandbox,
                "tools": tools,                "warnings": warnings, "granted": granted, "ungranted": ungranted,
            });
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
        let added = flags.spinner.during(addition.apply(&accepted)).await?;
        print::notes([format!("Added {}.", addition.name)]);
        section("Granted", &added.granted);
        section(
            "Not granted",
            added.ungranted.iter().flat_map(consent::with_fix),
        );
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
    addition.warnings.iter().for_each(print::warning);
}
