use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::Value;
use toolcell_store::Home;

use crate::project::Origin;
use crate::registry::NativeFn;
use crate::{AuditRecord, Error, Output, Tool, ToolError, Toolcell};

/// Something slow that happens while a plugin is loaded, at the start or on its first call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadEvent {
    /// A component is being downloaded. It comes again as more bytes arrive.
    Downloading {
        /// Where from, without a URL's query.
        source: String,
        /// The bytes so far.
        received: u64,
        /// Its size, once the server has told that.
        total: Option<u64>,
    },
    /// The download has ended, well or not.
    Downloaded {
        /// Where it was from.
        source: String,
    },
    /// The plugin is not in the cache, and is being compiled.
    Compiling {
        /// Its name.
        plugin: String,
    },
    /// Compiling has ended, well or not.
    Compiled {
        /// Its name.
        plugin: String,
    },
}

/// Says where a [`Toolcell`]'s tools come from.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub(crate) origin: Origin,
    pub(crate) trust: bool,
    pub(crate) locked: bool,
    pub(crate) ceilings: Vec<PathBuf>,
    /// Whether a configuration that does not load is only a warning at the start, as it is later.
    pub(crate) starts_broken: bool,
    /// Files that no grant opens, beside toolcell's own.
    pub(crate) sealed: Vec<PathBuf>,
    /// A source that a person has typed, which may be fetched with no stored approval.
    pub(crate) typed_source: Option<String>,
    pub(crate) compiler: Option<PathBuf>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) bytes: HashMap<String, Arc<[u8]>>,
    pub(crate) natives: Vec<(Tool, NativeFn)>,
    pub(crate) on_load: Option<Arc<dyn Fn(LoadEvent) + Send + Sync>>,
    pub(crate) on_audit: Option<AuditCallback>,
}

type AuditCallback = Arc<dyn Fn(&AuditRecord) + Send + Sync>;

impl Builder {
    pub(crate) fn find_home(&self) -> Result<Home, Error> {
        self.home.as_deref().map_or_else(Home::from_env, Home::under)
    }

    /// Uses the `toolcell.toml` in `directory`, or in the nearest directory above it.
    pub fn project(mut self, directory: impl Into<PathBuf>) -> Self {
        self.origin = Origin::Search(directory.into());
        self
    }

    /// Uses the `toolcell.toml` in `root`, and looks no further.
    pub fn project_root(mut self, root: impl Into<PathBuf>) -> Self {
        self.origin = Origin::Root(root.into());
        self
    }

    /// Uses `toml` as if it were the `toolcell.toml` in `root`. Its grants need no approval.
    pub fn config(mut self, root: impl Into<PathBuf>, toml: impl Into<String>) -> Self {
        self.origin = Origin::Text { root: root.into(), toml: toml.into() };
        self
    }

    /// Supplies the component for any plugin whose `source` is exactly `source`.
    pub fn plugin_bytes(mut self, source: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        self.bytes.insert(source.into(), bytes.into());
        self
    }

    /// Adds a tool that runs in this process, with no sandbox. Its arguments and result are
    /// checked against its schemas, and the project's `timeout` and `output` limits hold.
    pub fn native<F>(mut self, tool: Tool, run: impl Fn(Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        self.natives.push((tool, Arc::new(move |arguments| run(arguments).boxed())));
        self
    }

    /// Lets every grant in the file take effect without a stored approval.
    pub fn trust(mut self, trust: bool) -> Self {
        self.trust = trust;
        self
    }

    /// Refuses to write `toolcell.lock`, and so refuses any plugin that is not built in or already pinned.
    pub fn locked(mut self, locked: bool) -> Self {
        self.locked = locked;
        self
    }

    /// Refuses a configuration that asks for more than the ceiling in the file `path`, and follows
    /// changes to that file. If this is called again, every ceiling holds.
    pub fn ceiling(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        // A path that cannot be made absolute is reported when it is loaded.
        self.ceilings.push(std::path::absolute(&path).unwrap_or(path));
        self
    }

    /// Compiles plugins in a child process, with a deadline and a memory cap. `path` is a
    /// `toolcell` binary of this version. Without it, they are compiled in this process.
    pub fn compiler(mut self, path: impl Into<PathBuf>) -> Self {
        self.compiler = Some(path.into());
        self
    }

    /// Keeps toolcell's own data under `directory`, as `TOOLCELL_HOME` does.
    pub fn home(mut self, directory: impl Into<PathBuf>) -> Self {
        self.home = Some(directory.into());
        self
    }

    /// Reports slow steps, for a progress display.
    pub fn on_load(mut self, report: impl Fn(LoadEvent) + Send + Sync + 'static) -> Self {
        self.on_load = Some(Arc::new(report));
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
        Toolcell::load(self).await
    }
}
