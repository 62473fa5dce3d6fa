//! `config:check`, which finds what is wrong with a project before a server does, and `config:schema`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;
use toolcell_core::text;
use toolcell_manage::check;

use crate::print;
use crate::project_flags::ProjectFlags;

/// The JSON Schema of `toolcell.toml`.
const SCHEMA: &str = include_str!("toolcell.schema.json");

#[derive(Args)]
pub struct Check {
    /// Leave out what only the place of serving has: tokens, secrets, the issuer and the state server
    #[arg(long)]
    no_environment: bool,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let found = flags.spinner.during(self.problems(flags)).await;
        let problems = found.unwrap_or_else(|error| vec![error.to_string()]);
        if self.json {
            print::json(&json!({"ok": problems.is_empty(), "problems": problems}));
        } else {
            print::lines(problems.clone());
        }
        if problems.is_empty() {
            print::notes(["No problem was found."]);
            return Ok(ExitCode::SUCCESS);
        }
        Err(Error::new(format!(
            "found {}",
            text::counted(problems.len(), "problem")
        )))
    }

    async fn problems(&self, flags: &ProjectFlags) -> Result<Vec<String>, Error> {
        let (project, mut problems) = check::load(flags.options()?).await?;
        let Some(project) = project else {
            print::notes(["The project does not load, so more may be found once these are fixed."]);
            return Ok(problems);
        };
        if self.no_environment {
            return Ok(problems);
        }
        problems.extend(check::environment(&project).await?);
        #[cfg(feature = "http")]
        if let Some(oauth) = &project.last_snapshot().clients.server.oauth {
            let checked = toolcell_mcp::http::check_issuer(&oauth.issuer).await;
            problems.extend(checked.err().map(|error| error.to_string()));
        }
        Ok(problems)
    }
}

#[derive(Args)]
pub struct Schema {
    /// Changes nothing, since the schema is JSON
    #[arg(long, hide = true)]
    json: bool,
}

impl Schema {
    pub fn run(self) -> ExitCode {
        print::data(SCHEMA)
    }
}
