//! How an embedder says where the tools come from.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use toolcell_core::{AuditRecord, Error, Label, Output, Tool, ToolError};
use toolcell_policy::Source;
use toolcell_project::{LoadEvent, Options, Origin, Project};

use crate::context::AuditCallback;
use crate::native::Native;
use crate::toolbox::Toolcell;

/// Says where a [`Toolcell`]'s tools come from.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    options: Options,
    on_audit: Option<AuditCallback>,
}

impl Toolcell {
    /// Starts with no tools.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Uses the `toolcell.toml` in `directory`, or in the nearest directory above it.
    pub fn project(mut self, directory: impl Into<PathBuf>) -> Self {
        self.options.origin = Origin::Search(directory.into());
        self
    }

    /// Uses the `toolcell.toml` in `root`, and looks no further.
    pub fn project_root(mut self, root: impl Into<PathBuf>) -> Self {
        self.options.origin = Origin::Root(root.into());
        self
    }

    /// Uses `toml` as if it were the `toolcell.toml` in `root`. Its grants need no approval.
    pub fn config(mut self, root: impl Into<PathBuf>, toml: impl Into<String>) -> Self {
        self.options.origin = Origin::Text {
            root: root.into(),
            toml: toml.into(),
        };
        self
    }

    /// Supplies the component for any plugin whose `source` is exactly `source`.
    pub fn plugin_bytes(mut self, source: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        self.options
            .bytes
            .insert(Source::new(&source.into()), bytes.into());
        self
    }

    /// Adds a tool that runs in this process, with no sandbox. Its arguments and result are
    /// checked against its schemas, and the project's `timeout` and `output` limits hold.
    pub fn native<F>(self, tool: Tool, run: impl Fn(Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        self.labelled_native(tool, Label::default(), run)
    }

    /// As [`Self::native`], with a `label` that tells the rule across calls what the tool does. With none, it reads if
    /// it is marked read-only and otherwise writes, names no destination, and returns no strangers' text.
    pub fn labelled_native<F>(
        mut self,
        tool: Tool,
        label: Label,
        run: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        let runner = Arc::new(Native::new(&tool, run));
        self.options.own_tools.push((tool, label, runner));
        self
    }

    /// Lets every grant in the file take effect without a stored approval.
    pub fn trust(mut self, trust: bool) -> Self {
        self.options.trust = trust;
        self
    }

    /// Refuses to write `toolcell.lock`, and so refuses any plugin that is not built in or already pinned.
    pub fn locked(mut self, locked: bool) -> Self {
        self.options.locked = locked;
        self
    }

    /// Refuses a configuration that asks for more than the ceiling in the file `path`, and follows
    /// changes to that file. If this is called again, every ceiling holds.
    pub fn ceiling(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.add_ceiling(path.into());
        self
    }

    /// Compiles plugins in a child process, with a deadline and a memory cap. `path` is a
    /// `toolcell` binary of this version. Without it, they are compiled in this process.
    pub fn compiler(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.compiler = Some(path.into());
        self
    }

    /// Keeps toolcell's own data under `directory`, as `TOOLCELL_HOME` does.
    pub fn home(mut self, directory: impl Into<PathBuf>) -> Self {
        self.options.home = Some(directory.into());
        self
    }

    /// Reports slow steps, for a progress display.
    pub fn on_load(mut self, report: impl Fn(LoadEvent) + Send + Sync + 'static) -> Self {
        self.options.on_load = Some(Arc::new(report));
        self
    }

    /// Receives each call's line of the audit log, before the call returns. It must not block.
    pub fn on_audit(mut self, report: impl Fn(&AuditRecord) + Send + Sync + 'static) -> Self {
        self.on_audit = Some(Arc::new(report));
        self
    }

    /// Reads the configuration and loads its plugins. One that does not load is left out, with a
    /// line in [`Toolcell::warnings`]; it is an error only if none loads.
    pub async fn load(self) -> Result<Toolcell, Error> {
        Ok(Toolcell::over(
            Project::load(self.options).await?,
            self.on_audit,
        ))
    }
}
