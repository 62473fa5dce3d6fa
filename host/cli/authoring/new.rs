//! `plugin:new`

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::Error;

use super::language::Language;
use super::{embedded, name, template, toolchain};
use crate::print;
use crate::project_flags::ProjectFlags;

#[derive(Args)]
pub struct New {
    /// The name of the plugin, and of the directory to make
    name: String,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    lang: Language,
    /// Print the project's path, files and next steps as JSON
    #[arg(long)]
    json: bool,
}

impl New {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        name::check(&self.name)?;
        let files = template::files(self.lang, &self.name)?;
        let directory = flags.directory()?.join(&self.name);
        let shown = directory.display().to_string();
        create(&directory, &files).map_err(|error| {
            Error::new(match error.kind() {
                ErrorKind::AlreadyExists => format!("{shown} already exists: choose another name"),
                _ => format!("cannot write {shown}: {error}"),
            })
        })?;

        let steps = next_steps(self.lang);
        if self.json {
            let files: Vec<_> = files.iter().map(|(path, _)| path).collect();
            let created =
                json!({"path": shown, "language": self.lang, "files": files, "next_steps": steps});
            return Ok(print::json(&created));
        }
        print::notes([
            format!("Made {shown}. In that directory, run:"),
            String::new(),
        ]);
        print::notes(steps.iter().map(|step| format!("  {step}")));
        Ok(ExitCode::SUCCESS)
    }
}

/// Makes the whole directory, or leaves none.
fn create(directory: &Path, files: &[(String, String)]) -> io::Result<()> {
    fs::create_dir(directory)?;
    let files = files.iter().map(|(path, text)| (&**path, &**text));
    embedded::write(directory, files).inspect_err(|_| {
        let _ = fs::remove_dir_all(directory);
    })
}

fn next_steps(language: Language) -> [&'static str; 4] {
    let (install, test) = match language {
        Language::Rust => (toolchain::WASM_TARGET_INSTALL, "cargo test"),
        Language::Python => (
            "python3 -m venv .venv && .venv/bin/pip install pytest",
            ".venv/bin/pytest",
        ),
        Language::Js => ("npm install", "node --test"),
        Language::Ts => ("npm install", "node --test  # with Node.js 22.18 or later"),
    };
    [
        install,
        test,
        "toolcell plugin:build",
        "toolcell tool:call greet name=world",
    ]
}
