//! `plugin:push`, which publishes to a registry and prints a source that names exactly those bytes.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use toolcell::Error;

use crate::print;
use crate::project_flags::ProjectFlags;

#[derive(Args)]
pub struct Push {
    /// A component, or a WIT package: a .wit file, a directory of them, or its binary form
    file: PathBuf,
    /// Where it goes: oci://HOST/NAME:TAG
    destination: String,
    /// Print the source and the digests as JSON
    #[arg(long)]
    json: bool,
}

impl Push {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let pushed = flags
            .spinner
            .saying(
                "Uploading",
                toolcell_manage::push(&self.file, &self.destination),
            )
            .await?;
        Ok(if self.json {
            print::json(&pushed)
        } else {
            print::lines([pushed.source])
        })
    }
}
