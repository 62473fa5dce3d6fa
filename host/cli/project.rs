//! The flags that go with every command, and loading what they point at.

use std::path::{self, Path, PathBuf};

use clap::Args;
use toolcell::{Builder, Error, Toolcell, internal};

use crate::grant_flags::FlagPlugins;
use crate::print;
use crate::spinner::Spinner;

#[derive(Args, Clone)]
#[command(next_help_heading = "Project")]
pub struct Project {
    /// The project's directory [default: the nearest with a toolcell.toml]
    #[arg(long, global = true, value_name = "DIR")]
    project_root: Vec<PathBuf>,
    /// Treat every grant in toolcell.toml as approved, for this run [env: TOOLCELL_TRUST=1]
    #[arg(long, global = true)]
    trust: bool,
    /// Refuse any plugin that toolcell.lock does not already pin
    #[arg(long, global = true)]
    locked: bool,
    /// Refuse whatever asks for more than this file allows [env: TOOLCELL_CEILING]
    #[arg(long, global = true, value_name = "FILE")]
    ceiling: Vec<PathBuf>,
    #[arg(skip)]
    pub spinner: Spinner,
}

impl Project {
    /// `--project-root`, or else the current directory.
    pub fn directory(&self) -> Result<PathBuf, Error> {
        if self.project_root.len() > 1 {
            return Err(Error::new("only `mcp:serve --dev-tools` takes more than one --project-root"));
        }
        let Some(root) = self.project_root.first() else {
            return std::env::current_dir()
                .map_err(|error| Error::new(format!("cannot use the current directory: {error}")));
        };
        match path::absolute(root) {
            Ok(root) if root.is_dir() => Ok(root),
            _ => Err(Error::new(format!("--project-root {}: there is no such directory", root.display()))),
        }
    }

    /// A builder for the project's `toolcell.toml`.
    pub fn builder(&self) -> Result<Builder, Error> {
        let (builder, directory) = (self.bare_builder()?, self.directory()?);
        Ok(if self.project_root.is_empty() {
            builder.project(directory)
        } else {
            builder.project_root(directory)
        })
    }

    /// The same flags, for each `--project-root` by itself.
    pub fn each_root(&self) -> Vec<Self> {
        let one = |root: &PathBuf| Self { project_root: vec![root.clone()], ..self.clone() };
        if self.project_root.is_empty() {
            vec![self.clone()]
        } else {
            self.project_root.iter().map(one).collect()
        }
    }

    /// Whether there is no `--project-root`, and no `toolcell.toml` here or above.
    pub fn is_absent(&self) -> bool {
        let has_file = |directory: &Path| directory.join("toolcell.toml").symlink_metadata().is_ok();
        self.project_root.is_empty() && self.directory().is_ok_and(|here| !here.ancestors().any(has_file))
    }

    /// A builder that holds `TOOLCELL_CEILING`, and then each `--ceiling`.
    pub fn under_ceilings(&self) -> Result<Builder, Error> {
        let variable = std::env::var_os("TOOLCELL_CEILING").map(PathBuf::from);
        if variable.as_ref().is_some_and(|path| path.as_os_str().is_empty()) {
            return Err(Error::new("TOOLCELL_CEILING is empty; name the ceiling's file, or unset it"));
        }
        Ok(variable.iter().chain(&self.ceiling).fold(Toolcell::builder(), Builder::ceiling))
    }

    fn bare_builder(&self) -> Result<Builder, Error> {
        let compiler = std::env::current_exe()
            .map_err(|error| Error::new(format!("cannot find toolcell's own binary: {error}")))?;
        let trust = self.trust || std::env::var_os("TOOLCELL_TRUST").is_some_and(|value| value == "1");
        let spinner = self.spinner.clone();
        Ok(self
            .under_ceilings()?
            .compiler(compiler)
            .trust(trust)
            .locked(self.locked)
            .on_load(move |event| spinner.show(event)))
    }

    /// Loads the `--plugin`s if there are any, and otherwise `toolcell.toml`.
    pub async fn load(&self, plugins: FlagPlugins) -> Result<Toolcell, Error> {
        self.load_from(self.builder_with(plugins)?).await
    }

    pub fn builder_with(&self, FlagPlugins(plugins): FlagPlugins) -> Result<Builder, Error> {
        if plugins.is_empty() {
            return self.builder();
        }
        Ok(internal::with_flag_plugins(self.bare_builder()?, &self.directory()?, plugins))
    }

    pub async fn load_from(&self, builder: Builder) -> Result<Toolcell, Error> {
        let toolcell = self.spinner.during(builder.load()).await?;
        toolcell.warnings().iter().for_each(print::warning);
        Ok(toolcell)
    }
}
