//! The flags that go with every command, and loading what they point at.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use toolcell::Error;
use toolcell_project::{Options, Origin, Project};

use crate::grant_flags::FlagPlugins;
use crate::print;
use crate::spinner::Spinner;

#[derive(Args, Clone)]
#[command(next_help_heading = "Project")]
pub struct ProjectFlags {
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

impl ProjectFlags {
    /// `--project-root`, or else the current directory.
    pub fn directory(&self) -> Result<PathBuf, Error> {
        if self.project_root.len() > 1 {
            return Err(Error::new(
                "only `mcp:serve --dev-tools` takes more than one --project-root",
            ));
        }
        let Some(root) = self.project_root.first() else {
            return std::env::current_dir()
                .map_err(|error| Error::new(format!("cannot use the current directory: {error}")));
        };
        match path::absolute(root) {
            Ok(root) if root.is_dir() => Ok(root),
            _ => Err(Error::new(format!(
                "--project-root {}: there is no such directory",
                root.display()
            ))),
        }
    }

    /// The options for the project's `toolcell.toml`.
    pub fn options(&self) -> Result<Options, Error> {
        let directory = self.directory()?;
        let origin = if self.project_root.is_empty() {
            Origin::Search(directory)
        } else {
            Origin::Root(directory)
        };
        Ok(Options {
            origin,
            ..self.options_for_no_project()?
        })
    }

    /// As [`Self::options`] but without `--trust`, which lasts for only one run. It is for the
    /// commands that show or store approvals.
    pub fn options_with_stored_approvals(&self) -> Result<Options, Error> {
        Ok(Options {
            trust: false,
            ..self.options()?
        })
    }

    /// The same flags, for each `--project-root` by itself.
    pub fn each_root(&self) -> Vec<Self> {
        let one = |root: &PathBuf| Self {
            project_root: vec![root.clone()],
            ..self.clone()
        };
        if self.project_root.is_empty() {
            vec![self.clone()]
        } else {
            self.project_root.iter().map(one).collect()
        }
    }

    /// Whether there is no `--project-root`, and no `toolcell.toml` here or above.
    pub fn is_absent(&self) -> bool {
        let has_file =
            |directory: &Path| directory.join("toolcell.toml").symlink_metadata().is_ok();
        self.project_root.is_empty()
            && self
                .directory()
                .is_ok_and(|here| !here.ancestors().any(has_file))
    }

    /// Options that hold only `TOOLCELL_CEILING`, and then each `--ceiling`.
    pub fn ceilings(&self) -> Result<Options, Error> {
        let variable = std::env::var_os("TOOLCELL_CEILING").map(PathBuf::from);
        if variable
            .as_ref()
            .is_some_and(|path| path.as_os_str().is_empty())
        {
            return Err(Error::new(
                "TOOLCELL_CEILING is empty; name the ceiling's file, or unset it",
            ));
        }
        let mut options = Options::default();
        variable
            .into_iter()
            .chain(self.ceiling.iter().cloned())
            .for_each(|file| options.add_ceiling(file));
        Ok(options)
    }

    fn options_for_no_project(&self) -> Result<Options, Error> {
        let compiler = std::env::current_exe().map_err(|error| {
            Error::new(format!("cannot find toolcell's own binary: {error}")).with_source(error)
        })?;
        let spinner = self.spinner.clone();
        Ok(Options {
            compiler: Some(compiler),
            trust: self.trust
                || std::env::var_os("TOOLCELL_TRUST").is_some_and(|value| value == "1"),
            locked: self.locked,
            on_load: Some(Arc::new(move |event| spinner.show(event))),
            ..self.ceilings()?
        })
    }

    /// The options for the `--plugin`s if there are any, and otherwise for `toolcell.toml`.
    pub fn options_with(&self, FlagPlugins(plugins): FlagPlugins) -> Result<Options, Error> {
        if plugins.is_empty() {
            return self.options();
        }
        Ok(toolcell_manage::with_flag_plugins(
            self.options_for_no_project()?,
            &self.directory()?,
            plugins,
        ))
    }

    /// Loads a project behind the spinner, and prints its warnings.
    pub async fn load(&self, options: Options) -> Result<Arc<Project>, Error> {
        let project = self.spinner.during(Project::load(options)).await?;
        project.warnings().iter().for_each(print::warning);
        Ok(project)
    }
}
