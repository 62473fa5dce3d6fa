//! Keeps a copy of each plugin's component, under its digest.
//!
//! A copy is checked against its digest when it is read, so the bytes that run are the bytes that
//! were pinned or approved.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::Error;

use crate::files::{self, cannot};
use crate::{Cache, Digest, Home};

pub const MAX_PLUGIN_BYTES: u64 = 256 << 20;

/// Copies of plugins, by digest. What runs is always one of these.
#[derive(Clone, Debug)]
pub struct PluginStore {
    directory: PathBuf,
    cache: Arc<Cache>,
}

impl PluginStore {
    pub fn new(home: &Home, cache: Arc<Cache>) -> Self {
        Self {
            directory: home.data.join("plugins/v1"),
            cache,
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
        let digest = self.cache.digest_of(source).map_err(unreadable)?;
        if self.holds(digest) {
            return Ok(digest);
        }
        self.add_bytes(&fs::read(source).map_err(unreadable)?, check)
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

    pub fn holds(&self, digest: Digest) -> bool {
        self.cache
            .digest_of(&self.path(digest))
            .is_ok_and(|stored| stored == digest)
    }

    /// The stored copy, checked against its digest.
    pub fn read(&self, digest: Digest) -> Result<Vec<u8>, Error> {
        let path = self.path(digest);
        let bytes = fs::read(&path).map_err(cannot("read", &path))?;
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
