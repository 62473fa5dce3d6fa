//! Keeps a copy of each plugin's component, under its digest.
//!
//! A copy is checked against its digest when it is read, so the bytes that run are the bytes that
//! were pinned or approved.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::Error;

use crate::files::{self, cannot};
use crate::uses::Uses;
use crate::{Cache, Digest, Home};

pub const MAX_PLUGIN_BYTES: u64 = 256 << 20;
pub(crate) const DIRECTORY: &str = "plugins/v1";

/// Copies of plugins, by digest. What runs is always one of these.
#[derive(Clone, Debug)]
pub struct PluginStore {
    directory: PathBuf,
    cache: Arc<Cache>,
    uses: Arc<Uses>,
}

impl PluginStore {
    pub fn new(home: &Home, cache: Arc<Cache>) -> Self {
        Self {
            directory: home.data.join(DIRECTORY),
            cache,
            uses: Arc::new(Uses::new(home)),
        }
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.directory.join(format!("{}.wasm", digest.hex()))
    }

    /// Stores the file at `source`, once `check` has passed it. A known, unchanged file is not read.
    pub fn add_file(
        &self,
        source: &Path,
        check: impl Fn(&[u8]) -> Result<(), Error>,
    ) -> Result<Digest, Error> {
        let unreadable = cannot("read", source);
        let metadata = fs::metadata(source).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(Error::new(format!(
                "{} is not a file; name the component's .wasm file",
                source.display()
            )));
        }
        check_size(metadata.len())?;
        let digest = self
            .cache
            .digest_of(source, MAX_PLUGIN_BYTES)
            .map_err(unreadable)?;
        if self.holds(digest) {
            return Ok(digest);
        }
        let bytes = files::read_at_most(source, MAX_PLUGIN_BYTES).map_err(unreadable)?;
        self.add_bytes(&bytes, check)
    }

    pub fn add_bytes(
        &self,
        bytes: &[u8],
        check: impl Fn(&[u8]) -> Result<(), Error>,
    ) -> Result<Digest, Error> {
        check_size(bytes.len() as u64)?;
        let digest = Digest::of(bytes);
        if !self.holds(digest) {
            check(bytes)?;
            files::write_atomically(&self.path(digest), bytes)?;
        }
        Ok(digest)
    }

    /// Whether the component is stored. Asking counts as a use, so that the answer stays true.
    pub fn holds(&self, digest: Digest) -> bool {
        self.uses.note(digest);
        self.cache
            .digest_of(&self.path(digest), MAX_PLUGIN_BYTES)
            .is_ok_and(|stored| stored == digest)
    }

    /// The stored copy, checked against its digest.
    pub fn read(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        let path = self.path(digest);
        let bytes = files::read_at_most(&path, MAX_PLUGIN_BYTES).map_err(cannot("read", &path))?;
        if Digest::of(&bytes) != digest {
            return Err(Error::new(format!(
                "{} has been altered; start toolcell again to restore it",
                path.display()
            )));
        }
        Ok(bytes)
    }
}

fn check_size(bytes: u64) -> Result<(), Error> {
    if bytes > MAX_PLUGIN_BYTES {
        return Err(Error::new(format!(
            "the plugin is larger than the limit of {} MiB",
            MAX_PLUGIN_BYTES >> 20
        )));
    }
    Ok(())
}
