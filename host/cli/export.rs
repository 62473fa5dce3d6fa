//! `project:export`, which copies a project for a container image and names each file that it left
//! out.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use toolcell::Error;

use crate::print;
use crate::project_flags::ProjectFlags;

#[derive(Args)]
pub struct Export {
    /// The directory to copy it into
    destination: PathBuf,
}

impl Export {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let left_out = toolcell_manage::export(flags.options()?, &self.destination)?;
        print::notes(
            left_out
                .iter()
                .map(|path| format!("left out {}", path.display())),
        );
        Ok(ExitCode::SUCCESS)
    }
}
