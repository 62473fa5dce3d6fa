//! Where the tokens for remote servers are kept: in toolcell's data, which no grant opens, and for this user alone.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use toolcell_core::Error;

use crate::files::{self, cannot};
use crate::{Digest, Home};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The file that holds one project's sign-in to the server at one exact URL.
#[derive(Clone, Debug)]
pub struct LoginFile(PathBuf);

impl LoginFile {
    pub fn new(home: &Home, root: &Path, url: &str) -> Self {
        let owner = [root.as_os_str().as_encoded_bytes(), url.as_bytes()].join(&0);
        let name = format!("{}.json", Digest::of(owner).hex());
        Self(home.data.join("logins").join(name))
    }

    /// None if nobody has signed in.
    pub fn read(&self) -> Result<Option<Vec<u8>>, Error> {
        match files::read_at_most(&self.0, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(cannot("read", &self.0)),
        }
    }

    /// Keeps other processes from changing the file until the result is dropped. It may block.
    pub fn lock(&self) -> Result<std::fs::File, Error> {
        files::lock(&self.0.with_extension("lock"))
    }

    pub fn write(&self, contents: &[u8]) -> Result<(), Error> {
        files::write_atomically(&self.0, contents)
    }

    /// Deletes the tokens, and says whether there were any.
    pub fn forget(&self) -> Result<bool, Error> {
        // Without the lock, a refresh that is under way would write them again.
        let _lock = self.lock()?;
        match std::fs::remove_file(&self.0).and_then(|()| files::sync_name(&self.0)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(cannot("remove", &self.0)),
        }
    }
}
