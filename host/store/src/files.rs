//! File operations whose errors name the path.
//!
//! A file is always replaced in one step, so a reader sees either the old contents or the new. It is on the disk
//! when the function returns.

mod attributes;
mod bounded;
mod directories;
mod error;
mod lease;
mod locks;
mod remote;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;
use toolcell_core::Error;

pub use self::attributes::{SET_ID_BITS, inherit, resemble};
pub use self::bounded::{open_at_most, read_at_most};
pub use self::directories::{create_private_dir, sync_directory, sync_name};
pub use self::error::cannot;
pub use self::lease::{Lease, has_writer};
pub use self::locks::{lock, lock_within, open_lock, wait_for_lock};
pub use self::remote::is_remote;

/// Whether `path` still leads to the open `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: io::Result<fs::Metadata>| found.map(|it| (it.dev(), it.ino())).ok();
    identity(path.metadata()).is_some_and(|there| Some(there) == identity(file.metadata()))
}

/// A private file in the directory of `path`, to be renamed to it.
pub fn temporary_beside(path: &Path) -> Result<NamedTempFile, Error> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    NamedTempFile::new_in(directory).map_err(cannot("write in", directory))
}

/// Replaces one of toolcell's own files in one step. A new file is private.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let file = temporary_beside(path)?;
    if let Ok(Some(old)) = open_if_there(path) {
        // A failure is ignored, because toolcell must be able to replace its own data even if a
        // backup has hard-linked it. The new file then stays private.
        let _ = inherit(&old, file.as_file());
    }
    fill_and_rename(file, path, bytes).map_err(cannot("write", path))
}

/// Replaces one of the user's files in one step, changing only its contents. A new file gets the usual mode.
///
/// It refuses a file that a new one cannot stand in for, and one that another program has open for writing.
pub fn write_shared(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let failed = cannot("write", path);
    let old = open_if_there(path).map_err(failed)?;
    let mode = fs::Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
    let file = tempfile::Builder::new()
        .permissions(mode)
        .tempfile_in(path.parent().unwrap_or(path));
    let file = file.map_err(|error| failed(error.kind().into()))?;
    let succeed = |old: File| inherit(&old, file.as_file()).and_then(|()| Lease::take(old));
    let _lease = old.map(succeed).transpose().map_err(|error| {
        Error::new(format!(
            "{}; put that right, or edit the file yourself",
            failed(error)
        ))
    })?;
    fill_and_rename(file, path, bytes).map_err(failed)
}

/// Opens the regular file at `path`, if there is one. A symbolic link gives None, since a rename
/// replaces the link and leaves its target alone.
fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(Errno::NOENT | Errno::LOOP) => return Ok(None),
        opened => File::from(opened?),
    };
    Ok(file.metadata()?.is_file().then_some(file))
}

fn fill_and_rename(mut file: NamedTempFile, path: &Path, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.into_temp_path()
        .persist(path)
        .map_err(|error| error.error)?;
    sync_name(path)
}

/// The random key kept at `path`, made on first use.
pub fn secret_key(path: &Path) -> Result<Vec<u8>, Error> {
    // A key that merely cannot be read at the moment must not be replaced.
    let stored = || match read_at_most(path, 32) {
        Ok(key) => Ok(Some(key).filter(|key| key.len() == 32)),
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound
            | io::ErrorKind::NotADirectory
            | io::ErrorKind::FileTooLarge => Ok(None),
            _ => Err(cannot("read", path)(error)),
        },
    };
    if let Some(key) = stored()? {
        return Ok(key);
    }
    let _lock = lock(&path.with_extension("lock"))?;
    if let Some(key) = stored()? {
        return Ok(key);
    }
    let mut key = vec![0; 32];
    getrandom::fill(&mut key)
        .map_err(|error| Error::new(format!("cannot make a random key: {error}")))?;
    write_atomically(path, &key)?;
    Ok(key)
}
