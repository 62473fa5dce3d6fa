//! File operations whose errors name the path.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::NamedTempFile;
use toolcell_core::Error;

/// For `map_err`: "cannot `action` `path`: cause".
pub fn cannot<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + Copy + 'a {
    move |error| Error::new(format!("cannot {action} {}: {error}", path.display()))
}

pub fn create_private_dir(path: &Path) -> Result<(), Error> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|error| {
        Error::new(format!(
            "cannot create {}: {error}; set TOOLCELL_HOME to a writable directory",
            path.display()
        ))
    })
}

/// A private file in the directory of `path`, to be renamed to it.
pub fn temporary_beside(path: &Path) -> Result<NamedTempFile, Error> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    NamedTempFile::new_in(directory).map_err(cannot("write in", directory))
}

/// Replaces `path` in one step, keeping its mode. A new file is private.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace(path, temporary_beside(path)?, bytes)
}

/// As [`write_atomically`], but a new file gets the usual mode.
pub fn write_shared(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let usual = fs::Permissions::from_mode(0o666);
    let file = tempfile::Builder::new().permissions(usual).tempfile_in(path.parent().unwrap_or(path));
    replace(path, file.map_err(|error| cannot("write", path)(error.kind().into()))?, bytes)
}

fn replace(path: &Path, mut file: NamedTempFile, bytes: &[u8]) -> Result<(), Error> {
    let failed = cannot("write", path);
    if let Ok(existing) = fs::metadata(path) {
        file.as_file().set_permissions(existing.permissions()).map_err(failed)?;
    }
    file.write_all(bytes).and_then(|()| file.as_file().sync_data()).map_err(failed)?;
    file.persist(path).map(drop).map_err(|error| failed(error.error))
}

/// Waits for the lock at `path`, which is held across processes until the file is dropped.
pub fn lock(path: &Path) -> Result<File, Error> {
    let file = open_lock(path)?;
    file.lock().map_err(cannot("lock", path))?;
    Ok(file)
}

pub fn open_lock(path: &Path) -> Result<File, Error> {
    create_private_dir(path.parent().unwrap_or(path))?;
    File::options().create(true).append(true).open(path).map_err(cannot("open", path))
}

/// The random key kept at `path`, made on first use.
pub fn secret_key(path: &Path) -> Result<Vec<u8>, Error> {
    let stored = || fs::read(path).ok().filter(|key| key.len() == 32);
    if let Some(key) = stored() {
        return Ok(key);
    }
    let _lock = lock(&path.with_extension("lock"))?;
    if let Some(key) = stored() {
        return Ok(key);
    }
    let mut key = vec![0; 32];
    getrandom::fill(&mut key).map_err(|error| Error::new(format!("cannot make a random key: {error}")))?;
    write_atomically(path, &key)?;
    Ok(key)
}
