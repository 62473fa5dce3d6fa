//! What an embedder or a command says about a project before it is opened.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use toolcell_broker::Runner;
use toolcell_core::{Error, Label, Tool};
use toolcell_policy::Source;
use toolcell_store::Home;

use crate::location::{Location, Origin};

/// Something slow that happens while a plugin is loaded, at the start or on its first call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadEvent {
    /// A component is being downloaded. It comes again as more bytes arrive.
    Downloading {
        /// Where the component comes from, without a URL's query.
        source: String,
        /// How many bytes have arrived so far.
        received: u64,
        /// The component's size, once the server has told it.
        total: Option<u64>,
    },
    /// The download has ended, well or not.
    Downloaded {
        /// Where the component came from.
        source: String,
    },
    /// The plugin is not in the cache, and is being compiled.
    Compiling {
        /// The plugin's name.
        plugin: String,
    },
    /// Compiling has ended, well or not.
    Compiled {
        /// The plugin's name.
        plugin: String,
    },
}

#[derive(Clone, Default)]
pub struct Options {
    pub origin: Origin,
    /// Whether a directory with no `toolcell.toml` counts as an empty project, as for the command that makes one.
    pub may_be_new: bool,
    /// Whether all that the file asks for counts as approved.
    pub trust: bool,
    /// Whether every conversation is exposed and private from its start.
    pub exposed: bool,
    /// Whether the lock file must not be written.
    pub locked: bool,
    /// The ceilings' files, as absolute paths.
    pub ceilings: Vec<PathBuf>,
    /// Whether a configuration that does not load is only a warning at the start, as it is later.
    pub starts_broken: bool,
    /// Whether built-in plugins may start on slower code. That suits a process that lives on until they are compiled.
    pub starts_in_haste: bool,
    /// Files that no grant opens, beside toolcell's own.
    pub sealed: Vec<PathBuf>,
    /// A source that a person has typed, which may be fetched with no stored approval.
    pub typed_source: Option<Source>,
    /// The binary that compiles plugins in a child process.
    pub compiler: Option<PathBuf>,
    /// Where toolcell's own data is, if not in the usual place.
    pub home: Option<PathBuf>,
    /// Components that the embedder supplies in place of these sources.
    pub bytes: HashMap<Source, Arc<[u8]>>,
    /// Tools that belong to no plugin, and so have no grant.
    pub own_tools: Vec<(Tool, Label, Arc<dyn Runner>)>,
    pub on_load: Option<Arc<dyn Fn(LoadEvent) + Send + Sync>>,
}

impl Options {
    pub fn add_ceiling(&mut self, file: PathBuf) {
        // A path that cannot be made absolute is reported when it is loaded.
        self.ceilings
            .push(std::path::absolute(&file).unwrap_or(file));
    }

    pub fn find_home(&self) -> Result<Home, Error> {
        self.home
            .as_deref()
            .map_or_else(Home::from_env, Home::under)
    }

    pub fn find_location(&self) -> Result<Location, Error> {
        if self.may_be_new {
            Location::open_or_begin(self.origin.clone())
        } else {
            Location::open(self.origin.clone())
        }
    }

    pub(crate) fn report(&self, event: LoadEvent) {
        if let Some(report) = &self.on_load {
            report(event);
        }
    }
}
