//! `flow:clear`, and the flag that starts a conversation exposed.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use toolcell::Error;
use toolcell_manage::flow::{self, ClearRequest};
use toolcell_project::Options;

use crate::print;
use crate::project_flags::ProjectFlags;

#[derive(Args, Clone, Copy)]
pub struct Exposed {
    /// Take the conversation to hold strangers' text and private data from its start
    #[arg(long)]
    pub exposed: bool,
}

impl Exposed {
    pub fn added_to(self, options: Options) -> Options {
        Options {
            exposed: self.exposed,
            ..options
        }
    }
}

#[derive(Args)]
pub struct Clear {
    /// Remove the marks from these files and folders [default: clear the running stdio connections]
    paths: Vec<PathBuf>,
    /// Remove the mark from this plugin's state
    #[arg(long, value_name = "PLUGIN")]
    state: Vec<String>,
}

impl Clear {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let absolute = |path: &PathBuf| {
            std::path::absolute(path)
                .map_err(|error| Error::new(format!("cannot use {path:?}: {error}")))
        };
        let request = ClearRequest {
            paths: self.paths.iter().map(absolute).collect::<Result<_, _>>()?,
            states: self.state,
        };
        print::notes(flow::clear(flags.options()?, &request)?);
        Ok(ExitCode::SUCCESS)
    }
}
