//! Caches compiled code and plugins' descriptions.
//!
//! Loading compiled code runs it, so each entry has a seal: an HMAC of its name and contents. An
//! entry whose seal does not match is treated as missing. The key is kept with toolcell's data and
//! not in the cache, so someone who supplies a cache cannot seal an entry.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tempfile::NamedTempFile;
use toolcell_core::Error;

use crate::files::{self, cannot};
use crate::{Digest, Home};

/// How long a file must have been unchanged before its digest is remembered. File times move in
/// steps, so a newer file could change again without its times showing it.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Cache {
    directory: PathBuf,
    key_file: PathBuf,
    key: OnceLock<Result<Vec<u8>, Error>>,
}

impl Cache {
    pub fn new(home: &Home) -> Self {
        Self {
            directory: home.cache.join("v1"),
            key_file: home.data.join("cache.key"),
            key: OnceLock::new(),
        }
    }

    /// The path of the entry `name`, if it is there and is what was put there.
    pub fn verified(&self, name: &str) -> Option<PathBuf> {
        let path = self.directory.join(name);
        let seal = fs::read(self.directory.join(format!("{name}.seal"))).ok()?;
        self.seal(name, self.digest_of(&path).ok()?)
            .ok()?
            .verify_slice(&seal)
            .ok()?;
        Some(path)
    }

    /// A file to fill and hand to [`Self::insert`].
    pub fn draft(&self, name: &str) -> Result<NamedTempFile, Error> {
        files::temporary_beside(&self.directory.join(name))
    }

    pub fn insert(&self, name: &str, draft: NamedTempFile) -> Result<PathBuf, Error> {
        let path = self.directory.join(name);
        let seal = self.seal(
            name,
            Digest::of_reader(&draft.reopen().map_err(cannot("read", draft.path()))?)
                .map_err(cannot("read", draft.path()))?,
        )?;
        draft
            .persist(&path)
            .map_err(|error| cannot("write", &path)(error.error))?;
        files::write_atomically(
            &self.directory.join(format!("{name}.seal")),
            &seal.finalize().into_bytes(),
        )?;
        Ok(path)
    }

    /// Reads a small entry, whose seal is at the front of its own file.
    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut sealed = fs::read(self.directory.join(name)).ok()?;
        let (seal, bytes) = sealed.split_at_checked(32)?;
        self.seal(name, Digest::of(bytes))
            .ok()?
            .verify_slice(seal)
            .ok()?;
        Some(sealed.split_off(32))
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.directory.join(name);
        let seal = self.seal(name, Digest::of(bytes))?.finalize().into_bytes();
        let mut draft = self.draft(name)?;
        draft
            .write_all(&seal)
            .and_then(|()| draft.write_all(bytes))
            .map_err(cannot("write", &path))?;
        draft
            .persist(&path)
            .map(drop)
            .map_err(|error| cannot("write", &path)(error.error))
    }

    /// Takes the lock to hold while making the entry `name`, so that two processes do not both make
    /// it.
    pub fn lock(&self, name: &str) -> Result<File, Error> {
        files::lock(&self.directory.join(format!("{name}.lock")))
    }

    /// A file's digest, remembered for as long as its inode, size and times stay the same.
    pub(crate) fn digest_of(&self, path: &Path) -> io::Result<Digest> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let name = format!(
            "digests/{}",
            Digest::of(path.as_os_str().as_encoded_bytes()).hex()
        );
        let identity = identity(&metadata);
        let remembered = self
            .read(&name)
            .and_then(|memo| memo.strip_prefix(identity.as_bytes())?.try_into().ok());
        if let Some(digest) = remembered {
            return Ok(Digest(digest));
        }
        let changed =
            SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().max(0).unsigned_abs());
        let settled = changed.elapsed().is_ok_and(|age| age >= SETTLED_AFTER);
        let digest = Digest::of_reader(&file)?;
        if settled {
            // A read-only cache only costs the time to hash again.
            let _ = self.write(&name, &[identity.as_bytes(), &digest.0].concat());
        }
        Ok(digest)
    }

    fn seal(&self, name: &str, digest: Digest) -> Result<Hmac<Sha256>, Error> {
        let key = self
            .key
            .get_or_init(|| files::secret_key(&self.key_file))
            .as_ref()
            .map_err(Clone::clone)?;
        let mac = Hmac::new_from_slice(key).map_err(|error| Error::new(error.to_string()))?;
        Ok(mac.chain_update(digest.0).chain_update(name))
    }
}

fn identity(file: &Metadata) -> String {
    let times = (
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    );
    format!("{} {} {} {times:?}", file.dev(), file.ino(), file.len())
}
