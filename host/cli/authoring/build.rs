//! `plugin:build`, which runs the language's toolchain. The last good component is replaced only by
//! one that loads.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use toolcell::Error;
use toolcell_config::manifest::FILE_NAME;
use toolcell_manage::show::{self, Inspection};

use super::language::Language;
use super::sections;
use super::toolchain::Toolchain;
use crate::project_flags::ProjectFlags;
use crate::{print, tool};

#[derive(Args)]
pub struct Build {
    /// The plugin's directory [default: the nearest with a manifest]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
    /// The language, for a directory that has the files of several
    #[arg(long)]
    lang: Option<Language>,
    /// Print the component's path and its tools as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Built {
    path: String,
    language: Language,
    #[serde(flatten)]
    inspection: Inspection,
}

impl Build {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let given = match self.directory {
            Some(given) => given,
            None => Language::nearest_project(flags.directory()?),
        };
        let directory = fs::canonicalize(&given).ok().filter(|path| path.is_dir());
        let directory = directory
            .ok_or_else(|| Error::new("there is no such directory").context(given.display()))?;
        let language = self
            .lang
            .map_or_else(|| Language::of_project(&directory), Ok)?;
        let file = language.component_file(&directory)?;
        if language == Language::Rust && sections::declares_needs(&directory) {
            return Err(Error::new(format!(
                "{FILE_NAME} is for Python and JavaScript: remove it, and declare needs with #[requires(…)]"
            )));
        }
        toolcell_manage::check_types(&directory)?;
        let toolchain = Toolchain::find(language, &directory)?;

        let inspection = match build(flags, language, &toolchain, &directory, &file).await {
            Ok(inspection) => inspection,
            Err(error) => return Ok(print::failure(error)),
        };
        for tool in &inspection.withheld {
            print::warning(format_args!("{} is withheld: {}", tool.name, tool.reason));
        }
        let path = directory.join(file).display().to_string();
        if self.json {
            return Ok(print::json(&Built {
                path,
                language,
                inspection,
            }));
        }
        print::notes([format!(
            "Built {path} ({})",
            indicatif::HumanBytes(inspection.size)
        )]);
        let tools = inspection.tools.iter();
        Ok(print::lines(tools.flat_map(|tool| {
            tool::summary(&tool.name, &tool.input_schema, &tool.description)
        })))
    }
}

/// Builds the component in a scratch directory, and replaces `file` with it if it loads.
async fn build(
    flags: &ProjectFlags,
    language: Language,
    toolchain: &Toolchain<'_>,
    directory: &Path,
    file: &str,
) -> Result<Inspection, Error> {
    let unwritten = |error: io::Error| Error::new(format!("cannot write {file}: {error}"));
    let sections = if language == Language::Rust {
        Vec::new()
    } else {
        sections::encode(directory)?
    };
    let scratch = tempfile::tempdir().map_err(unwritten)?;
    let draft = scratch.path().join(file);
    toolchain.build(&draft)?;
    File::options()
        .append(true)
        .open(&draft)
        .and_then(|mut draft| draft.write_all(&sections))
        .map_err(unwritten)?;

    let source = draft.display().to_string();
    let inspection = flags
        .spinner
        .during(show::inspect(flags.options()?, &source))
        .await;
    let inspection =
        inspection.map_err(|error| Error::new(error.to_string().replace(&source, file)))?;
    copy_atomically(&draft, directory, file).map_err(unwritten)?;
    Ok(inspection)
}

/// Replaces `file` in one step, since a running server may read it at any moment.
fn copy_atomically(from: &Path, directory: &Path, file: &str) -> io::Result<()> {
    let mut copy = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    io::copy(&mut File::open(from)?, copy.as_file_mut())?;
    copy.persist(directory.join(file))?;
    Ok(())
}
