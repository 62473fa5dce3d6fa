//! `plugin:build`. The last good component is replaced only by one that loads, with all its tools.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};
use toolcell::Error;
use toolcell_config::manifest::FILE_NAME;
use toolcell_manage::show::{self, Inspection};
use toolcell_openapi::{Choices, LeftOut};
use toolcell_project::{Host, Options, Origin};
use toolcell_store::files::cannot;

use super::kit::{self, Kit};
use super::language::Language;
use super::one_file::{self, ENGINE};
use super::target::{Source, Target};
use super::toolchain::Toolchain;
use super::{openapi, sections};
use crate::project_flags::ProjectFlags;
use crate::{print, tool};

#[derive(Args)]
pub struct Build {
    /// A Python, JavaScript or TypeScript file, an OpenAPI description, npm:PACKAGE, or a plugin's directory [default: the nearest with a manifest]
    #[arg(value_name = "FILE|npm:PACKAGE|DIR")]
    source: Option<PathBuf>,
    /// Where to put the plugin [default: NAME.wasm, beside its source]
    #[arg(long, value_name = "FILE.wasm")]
    out: Option<PathBuf>,
    /// The language, for a directory that has the files of several
    #[arg(long)]
    lang: Option<Language>,
    /// Build although this dependency cannot work, since no tool uses that part of it; can be repeated
    #[arg(long, value_name = "NAME")]
    unused: Vec<String>,
    /// For an OpenAPI description: the service's address, in place of the one that it names
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// For an OpenAPI description: take only operations with this name or tag, where * is any text; can be repeated
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
    /// Build Rust with Cargo's dev profile, which is quicker and gives a slower plugin
    #[arg(long)]
    dev: bool,
    /// Install a missing toolchain without asking
    #[arg(long, short)]
    yes: bool,
    /// Print the component's path and its tools as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Built {
    path: String,
    /// A [`Language`], or `openapi`.
    language: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<LeftOut>,
    #[serde(flatten)]
    inspection: Inspection,
}

/// A build whose toolchain is at hand.
enum Ready<'a> {
    Project(Toolchain<'a>),
    Python(Kit, &'a Path),
    Js(Kit, &'a Path),
    Package(Kit, &'a str, &'a str),
    /// The bundle that a description has been turned into.
    Description(String),
}

impl Build {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let target = Target::new(self.source.clone(), self.lang, flags.directory()?)?;
        let output = self.out.as_ref().unwrap_or(&target.default_output);
        let output = std::path::absolute(output).map_err(cannot("write", output))?;
        self.check(&target, &output)?;
        let mut left_out = Vec::new();
        let ready = self.get_ready(&target, &mut left_out)?;
        let inspection = match self.build(flags, ready, &output).await {
            Ok(inspection) => inspection,
            Err(error) => return Ok(print::failure(error)),
        };
        for tool in &inspection.withheld {
            print::warning(format_args!("{} is withheld: {}", tool.name, tool.reason));
        }
        let path = output.display().to_string();
        let language = target.language.map_or(json!("openapi"), |it| json!(it));
        if self.json {
            return Ok(print::json(&Built {
                path,
                language,
                left_out,
                inspection,
            }));
        }
        let size = indicatif::HumanBytes(inspection.size);
        print::notes([format!("Built {path} ({size})")]);
        let operations = left_out
            .iter()
            .map(|it| format!("{}: {}", it.name, it.reason));
        let of_server = inspection.server.iter().flat_map(|it| it.left_out.clone());
        print::notes(
            operations
                .chain(of_server)
                .map(|it| format!("Left out: {it}")),
        );
        let tools = inspection.tools.iter();
        Ok(print::lines(tools.flat_map(|tool| {
            tool::summary(&tool.name, &tool.input_schema, &tool.description)
        })))
    }

    /// Refuses what would otherwise be ignored, or be found only after the build.
    fn check(&self, target: &Target, output: &Path) -> Result<(), Error> {
        let (is_project, directory) = match &target.source {
            Source::Project(directory, _) => (true, Some(&**directory)),
            Source::File(file) => (false, file.parent()),
            Source::Package { .. } | Source::Description(_) => (false, None),
        };
        let is_rust = target.language == Some(Language::Rust);
        let is_description = matches!(target.source, Source::Description(_));
        let problem = if is_rust && directory.is_some_and(sections::declares_needs) {
            format!(
                "{FILE_NAME} is for Python and JavaScript: remove it, and declare needs with #[requires(…)]"
            )
        } else if !is_project && directory.is_some_and(sections::declares_needs) {
            format!(
                "{FILE_NAME} is for a project with a wit/ directory: remove it, and declare needs on each tool"
            )
        } else if self.dev && !is_rust {
            "--dev is only for Rust".into()
        } else if !is_description && (self.server.is_some() || !self.only.is_empty()) {
            "--server and --only are only for an OpenAPI description".into()
        } else if (is_project || is_description) && !self.unused.is_empty() {
            "--unused is only for the Python and JavaScript SDKs, and for MCP servers".into()
        } else if output.extension().is_none_or(|it| it != "wasm") || output.is_dir() {
            "--out takes the name of a file that ends in .wasm".into()
        } else if !output.parent().is_some_and(Path::is_dir) {
            format!("the folder of {} does not exist", output.display())
        } else {
            return Ok(());
        };
        Err(Error::new(problem))
    }

    /// Adds to `left_out` the operations of a description that cannot be tools.
    fn get_ready<'a>(
        &self,
        target: &'a Target,
        left_out: &mut Vec<LeftOut>,
    ) -> Result<Ready<'a>, Error> {
        Ok(match &target.source {
            Source::Project(directory, language) => {
                toolcell_manage::check_types(directory)?;
                Ready::Project(Toolchain::find(*language, directory)?)
            }
            Source::Description(file) => {
                let (server, only) = (self.server.as_deref(), &self.only);
                let converted = openapi::convert(file, &Choices { server, only })?;
                left_out.extend(converted.left_out);
                Ready::Description(converted.bundle)
            }
            Source::File(file) if target.language == Some(Language::Python) => {
                Ready::Python(Kit::open(&kit::PYTHON, self.yes)?, file)
            }
            Source::File(file) => Ready::Js(Kit::open(&kit::JS, self.yes)?, file),
            Source::Package { name, version } => {
                Ready::Package(Kit::open(&kit::JS, self.yes)?, name, version)
            }
        })
    }

    async fn build(
        &self,
        flags: &ProjectFlags,
        ready: Ready<'_>,
        output: &Path,
    ) -> Result<Inspection, Error> {
        let options = flags.options()?;
        let load = |engine, bundle| {
            flags
                .spinner
                .during(with_bundle(options.clone(), engine, bundle))
        };
        let unused = &self.unused;
        let mut component = match ready {
            Ready::Project(toolchain) => toolchain.build(output, self.dev)?,
            Ready::Python(kit, file) => one_file::python(&kit, file, unused)?,
            Ready::Js(kit, file) => {
                load(ENGINE, one_file::bundle_file(&kit, file, unused)?).await?
            }
            Ready::Description(bundle) => load(openapi::CLIENT, bundle).await?,
            Ready::Package(kit, name, version) => {
                load(
                    ENGINE,
                    one_file::bundle_package(&kit, name, version, unused)?,
                )
                .await?
            }
        };
        component.extend(sections::scratch());

        let name = output.file_name().unwrap_or_default();
        let scratch = tempfile::tempdir().map_err(cannot("write", output))?;
        let draft = scratch.path().join(name);
        fs::write(&draft, &component).map_err(cannot("write", &draft))?;
        let draft = draft.display().to_string();
        let inspection = flags.spinner.during(show::inspect(options, &draft)).await;
        let inspection = inspection.map_err(|error| {
            Error::new(error.to_string().replace(&draft, &name.to_string_lossy()))
        })?;
        // Somebody else's server is still of use without a tool that its builder cannot mend.
        if let Some(tool) = inspection
            .withheld
            .first()
            .filter(|_| inspection.server.is_none())
        {
            return Err(Error::new(format!(
                "{} would be withheld: {}",
                tool.name, tool.reason
            )));
        }
        replace(output, &component).map_err(cannot("write", output))?;
        Ok(inspection)
    }
}

/// Has `engine` load `bundle` in a sandbox, and gives the plugin that starts from there.
async fn with_bundle(
    options: Options,
    engine: &'static [u8],
    bundle: String,
) -> Result<Vec<u8>, Error> {
    let origin = Origin::None;
    let host = Host::open(Options { origin, ..options })?;
    host.load_bundle(engine, bundle).await
}

/// Replaces `file` in one step, since a running server may read it at any moment.
fn replace(file: &Path, contents: &[u8]) -> io::Result<()> {
    let mut copy = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(file.parent().unwrap_or(file))?;
    copy.write_all(contents)?;
    copy.persist(file)?;
    Ok(())
}
