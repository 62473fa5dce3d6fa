//! `init`, which writes a starter `toolcell.toml` and never replaces an existing one.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_store::project_id;

use crate::project_flags::ProjectFlags;
use crate::{print, shelf};

const STARTER: &str = include_str!("starter.toml");

#[derive(Args)]
pub struct Init {
    /// Print the file's path as JSON
    #[arg(long)]
    json: bool,
}

impl Init {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let path = flags.directory()?.join("toolcell.toml");
        let shown = path.display().to_string();
        let text = STARTER.replace("{id}", &project_id::for_new_project()?);
        File::create_new(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(|error| {
                Error::new(match error.kind() {
                    ErrorKind::AlreadyExists => {
                        format!("{shown} already exists: edit it, or remove it to start again")
                    }
                    _ => format!("cannot write {shown}: {error}"),
                })
            })?;
        if self.json {
            return Ok(print::json(&json!({ "path": shown })));
        }
        print::notes([format!(
            "Wrote {shown}. Add a plugin to it, then run: toolcell tool:list"
        )]);
        print::notes(
            ["These come with toolcell:".to_owned()]
                .into_iter()
                .chain(shelf::lines()),
        );
        Ok(ExitCode::SUCCESS)
    }
}
