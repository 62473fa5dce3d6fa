//! Finds the two directories in which toolcell keeps its own files. Both paths are absolute.

use std::fs::File;
use std::path::{self, Path, PathBuf};

use etcetera::BaseStrategy;
use toolcell_core::Error;

use crate::Digest;
use crate::files::{self, cannot};

/// Where toolcell keeps its own files.
#[derive(Clone, Debug)]
pub struct Home {
    /// The directory for what cannot be made again: approvals, stored plugins and where they came
    /// from, and the cache's key.
    pub data: PathBuf,
    /// The directory for what can be deleted at any time.
    pub cache: PathBuf,
}

impl Home {
    /// The home under `TOOLCELL_HOME` if that is set, or else in the platform's usual directories.
    pub fn from_env() -> Result<Self, Error> {
        if let Some(home) = std::env::var_os("TOOLCELL_HOME").filter(|home| !home.is_empty()) {
            return Self::under(Path::new(&home));
        }
        Self::platform()
    }

    pub fn platform() -> Result<Self, Error> {
        let platform = etcetera::base_strategy::choose_native_strategy().map_err(|error| {
            Error::new(format!(
                "{error}; set TOOLCELL_HOME to a directory for toolcell's data"
            ))
        })?;
        Ok(Self {
            data: platform.data_dir().join("toolcell"),
            cache: platform.cache_dir().join("toolcell"),
        })
    }

    /// Refuses a data directory on a network file system. Between machines, neither SQLite's write-ahead log nor the
    /// locks that tell a running commit from a dead one would work.
    pub fn check_is_local(&self) -> Result<(), Error> {
        let nearest = self.data.ancestors().find_map(|it| File::open(it).ok());
        if !nearest.is_some_and(|directory| files::is_remote(&directory)) {
            return Ok(());
        }
        Err(Error::new(format!(
            "{} is on a network file system, where toolcell cannot keep its data safe; set TOOLCELL_HOME to a directory on a local disk",
            self.data.display()
        )))
    }

    /// The directory in which the project at `root` has its data of one `kind`.
    pub(crate) fn of_project(&self, kind: &str, root: &Path) -> PathBuf {
        let name = Digest::of(root.as_os_str().as_encoded_bytes()).hex();
        self.data.join(kind).join(name)
    }

    pub fn under(directory: &Path) -> Result<Self, Error> {
        let directory = path::absolute(directory).map_err(cannot("use", directory))?;
        Ok(Self {
            data: directory.join("data"),
            cache: directory.join("cache"),
        })
    }
}
