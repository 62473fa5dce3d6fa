//! Caches compiled code and plugins' descriptions.
//!
//! Loading compiled code runs it, so each entry has a seal: an HMAC of its name and contents. An
//! entry whose seal does not match is treated as missing. The key is kept with toolcell's data and
//! not in the cache, so someone who supplies a cache cannot seal an entry.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tempfile::NamedTempFile;
use toolcell_core::Error;

use crate::files::{self, cannot};
use crate::{Digest, Home};

pub(crate) const DIRECTORY: &str = "v1";
/// The directory of compiled code. An entry's name starts with its component's digest.
pub const CODE: &str = "code";
/// The directory of descriptions. An entry's name starts with its component's digest.
pub const DESCRIPTIONS: &str = "descriptions";
pub(crate) const DIGESTS: &str = "digests";
/// The extension of the file that holds a large entry's seal.
pub(crate) const SEAL: &str = "seal";

const SEAL_BYTES: usize = 32;
/// The compiler has no more memory than this, so it can make no larger entry.
const MAX_ENTRY_BYTES: u64 = 4 << 30;
const MAX_SMALL_ENTRY_BYTES: u64 = 64 << 20;
/// How long to wait for another process that is making an entry. It may be stopped, and belong to another project.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long a file must have been unchanged before its digest is remembered. File times move in
/// steps, so a newer file could change again without its times showing it.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Cache {
    directory: PathBuf,
    key_file: PathBuf,
    key: OnceLock<Vec<u8>>,
}

/// An open entry whose seal has been checked.
#[derive(Debug)]
pub struct Sealed {
    file: File,
    path: PathBuf,
    /// The file as it stood before it was checked.
    checked: Metadata,
}

impl Sealed {
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.checked.len()
    }

    /// Whether nobody has written to the open file since. Removing or replacing the entry leaves it intact.
    pub fn is_intact(&self) -> bool {
        let contents = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
        (self.file.metadata()).is_ok_and(|now| contents(&now) == contents(&self.checked))
    }

    pub fn read(&self) -> Result<Vec<u8>, Error> {
        let failed = cannot("read", &self.path);
        let mut bytes = vec![0; self.size() as usize];
        self.file.read_exact_at(&mut bytes, 0).map_err(failed)?;
        if !self.is_intact() {
            return Err(failed(io::Error::other("it is being written; try again")));
        }
        Ok(bytes)
    }
}

impl Cache {
    pub fn new(home: &Home) -> Self {
        Self {
            directory: home.cache.join(DIRECTORY),
            key_file: home.data.join("cache.key"),
            key: OnceLock::new(),
        }
    }

    /// The entry `name`, if it is there and is what was put there.
    pub fn open(&self, name: &str) -> Option<Sealed> {
        let path = self.directory.join(name);
        let seal = files::read_at_most(&path.with_added_extension(SEAL), SEAL_BYTES as u64).ok()?;
        let (file, checked) = files::open_at_most(&path, MAX_ENTRY_BYTES).ok()?;
        let digest = self.digest_of_open(&path, &file, &checked).ok()?;
        self.seal(name, digest).ok()?.verify_slice(&seal).ok()?;
        Some(Sealed {
            file,
            path,
            checked,
        })
    }

    /// A file to fill and hand to [`Self::insert`].
    pub fn draft(&self, name: &str) -> Result<NamedTempFile, Error> {
        files::temporary_beside(&self.directory.join(name))
    }

    pub fn insert(&self, name: &str, draft: NamedTempFile) -> Result<Sealed, Error> {
        let path = self.directory.join(name);
        let unreadable = cannot("read", &path);
        let file = File::open(draft.path()).map_err(unreadable)?;
        let checked = file.metadata().map_err(unreadable)?;
        let seal = self.seal(name, Digest::of_reader(&file).map_err(unreadable)?)?;
        draft
            .persist(&path)
            .map_err(|error| cannot("write", &path)(error.error))?;
        files::write_atomically(
            &path.with_added_extension(SEAL),
            &seal.finalize().into_bytes(),
        )?;
        Ok(Sealed {
            file,
            path,
            checked,
        })
    }

    /// Reads a small entry, whose seal is at the front of its own file.
    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut sealed =
            files::read_at_most(&self.directory.join(name), MAX_SMALL_ENTRY_BYTES).ok()?;
        let (seal, bytes) = sealed.split_at_checked(SEAL_BYTES)?;
        self.seal(name, Digest::of(bytes))
            .ok()?
            .verify_slice(seal)
            .ok()?;
        Some(sealed.split_off(SEAL_BYTES))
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

    /// Takes the lock to hold while making the entry `name`. It only saves two processes from doing the same work,
    /// so whoever gets None goes on without it.
    pub fn lock(&self, name: &str) -> Option<File> {
        files::lock_within(&self.directory.join(format!("{name}.lock")), PATIENCE).ok()?
    }

    /// The digest of a file of at most `limit` bytes, remembered for as long as its inode, size and times stay the same.
    pub(crate) fn digest_of(&self, path: &Path, limit: u64) -> io::Result<Digest> {
        let (file, metadata) = files::open_at_most(path, limit)?;
        self.digest_of_open(path, &file, &metadata)
    }

    fn digest_of_open(&self, path: &Path, file: &File, metadata: &Metadata) -> io::Result<Digest> {
        let name = format!(
            "{DIGESTS}/{}",
            Digest::of(path.as_os_str().as_encoded_bytes()).hex()
        );
        let identity = identity(metadata);
        let remembered = self
            .read(&name)
            .and_then(|memo| memo.strip_prefix(identity.as_bytes())?.try_into().ok());
        if let Some(digest) = remembered {
            return Ok(Digest(digest));
        }
        let changed =
            SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().max(0).unsigned_abs());
        let settled = changed.elapsed().is_ok_and(|age| age >= SETTLED_AFTER);
        let digest = Digest::of_reader(file.take(metadata.len() + 1))?;
        if settled {
            // A read-only cache only costs the time to hash again.
            let _ = self.write(&name, &[identity.as_bytes(), &digest.0].concat());
        }
        Ok(digest)
    }

    fn seal(&self, name: &str, digest: Digest) -> Result<Hmac<Sha256>, Error> {
        let key = match self.key.get() {
            Some(key) => key,
            None => {
                let key = files::secret_key(&self.key_file)?;
                self.key.get_or_init(|| key)
            }
        };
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
