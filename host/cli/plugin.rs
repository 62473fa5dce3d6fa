//! `plugin:inspect`, and the commands that manage plugins.

mod add;
pub mod consent;
mod installed;
#[cfg(feature = "remote")]
mod login;
mod update;

use std::process::ExitCode;

use clap::Args;
use toolcell::{Error, Sandbox};
use toolcell_manage::show::{self, InspectedTool, Inspection};

pub use self::add::Add;
pub use self::installed::{List, Remove, SyncAll};
#[cfg(feature = "remote")]
pub use self::login::{Login, Logout};
pub use self::update::Update;
use crate::project_flags::ProjectFlags;
use crate::{print, tool};

#[derive(Args)]
pub struct Inspect {
    /// A path, or a builtin:, https://, oci:// or mcp: source
    source: String,
    /// Print everything, schemas included, as JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let inspection = flags
            .spinner
            .during(show::inspect(flags.options()?, &self.source))
            .await?;
        Ok(if self.json {
            print::json(&inspection)
        } else {
            print::lines(report(&inspection))
        })
    }
}

fn tool_lines(tool: &InspectedTool, sandbox: Sandbox) -> Vec<String> {
    let needs = match &tool.needs {
        _ if sandbox == Sandbox::Remote => "unknown, since it runs outside the sandbox".to_owned(),
        None => "none declared, so the grant alone decides".to_owned(),
        Some(needs) if needs.is_empty() => "nothing".to_owned(),
        Some(needs) => needs
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", "),
    };
    // The needs are indented less than a description, which therefore cannot imitate them.
    let needs = format!("  needs: {needs}");
    tool::summary(&tool.name, &tool.input_schema, &tool.description)
        .into_iter()
        .chain([needs])
        .collect()
}

fn report(inspection: &Inspection) -> Vec<String> {
    let mut lines = vec![
        format!("Kind:   {}", inspection.kind),
        format!("Digest: {}", inspection.digest),
    ];
    let size = (inspection.size > 0).then_some(indicatif::HumanBytes(inspection.size));
    lines.extend(size.map(|size| format!("Size:   {size}")));
    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([String::new(), format!("{title}:")]);
            lines.extend(body.iter().map(|line| format!("  {line}")));
        }
    };

    section(
        "Tools",
        (inspection.tools.iter())
            .flat_map(|tool| tool_lines(tool, inspection.sandbox))
            .collect(),
    );
    section(
        "Withheld",
        inspection
            .withheld
            .iter()
            .map(|tool| format!("{}: {}", tool.name, tool.reason))
            .collect(),
    );
    section("Imports", inspection.imports.clone());
    lines
}
