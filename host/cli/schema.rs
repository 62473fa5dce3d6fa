//! `schema:add`, which fetches and pins a WIT package and prints the lines that use its types.

use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use toolcell::Error;
use toolcell_manage::AddedTypes;

use crate::authoring::Language;
use crate::print;
use crate::project_flags::ProjectFlags;

#[derive(Args)]
pub struct Add {
    /// A versioned WIT package: oci://…, https://… or a path
    source: String,
    /// The language, for a directory that has the files of several
    #[arg(long)]
    lang: Option<Language>,
    /// Print the package, its digest, its path and the lines that use it as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Added<'a> {
    #[serde(flatten)]
    types: &'a AddedTypes,
    usage: Vec<String>,
}

impl Add {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let directory = Language::nearest_project(flags.directory()?);
        let language = self
            .lang
            .map_or_else(|| Language::of_project(&directory), Ok)?;
        let adding = toolcell_manage::add_types(flags.options()?, &directory, &self.source);
        let types = flags.spinner.during(adding).await?;
        let (place, usage) = match language {
            Language::Rust => (
                "src/lib.rs",
                vec![format!(
                    "toolcell_sdk::published_types!({:?});",
                    types.package
                )],
            ),
            Language::Python | Language::Js | Language::Ts => {
                ("the world in wit/", types.wit_uses.clone())
            }
        };
        if self.json {
            return Ok(print::json(&Added {
                types: &types,
                usage,
            }));
        }
        print::notes([format!(
            "Pinned {} as {}. To use its types, add to {place}:",
            types.package, types.path
        )]);
        Ok(print::lines(usage))
    }
}
