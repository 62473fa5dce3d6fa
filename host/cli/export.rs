//! `project:export`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use toolcell::{Error, internal};

use crate::print;
use crate::project::Project;

#[derive(Args)]
pub struct Export {
    /// The directory to copy it into
    destination: PathBuf,
}

impl Export {
    pub fn run(self, project: &Project) -> Result<ExitCode, Error> {
        let left_out = internal::export(project.builder()?, &self.destination)?;
        print::notes(left_out.iter().map(|path| format!("left out {}", path.display())));
        Ok(ExitCode::SUCCESS)
    }
}
