//! A directory among toolcell's data that its owner keeps locked. One that is not locked belongs to a dead process.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolcell_store::files;

pub struct Claimed {
    path: PathBuf,
    directory: File,
}

impl Claimed {
    /// Locks the directory at `path`. None if it is gone, or if someone else still has it locked after `patience`.
    pub fn take(path: PathBuf, patience: Duration) -> io::Result<Option<Self>> {
        let directory = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        if !files::wait_for_lock(&directory, patience)? {
            return Ok(None);
        }
        Ok(Some(Self { path, directory }).filter(Self::is_in_place))
    }

    /// Makes a new one in `parent`.
    pub fn create(parent: &Path) -> io::Result<Self> {
        files::create_private_dir(parent).map_err(io::Error::other)?;
        loop {
            let mut names = tempfile::Builder::new();
            let path = names.prefix("").rand_bytes(16).tempdir_in(parent)?.keep();
            // Until it is locked, a recovery may take it for abandoned.
            if let Some(claimed) = Self::take(path, Duration::ZERO)? {
                return Ok(claimed);
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the path still leads to the locked directory, which it does not once toolcell's data has been replaced.
    pub fn is_in_place(&self) -> bool {
        files::is_at(&self.directory, &self.path)
    }

    /// Moves the directory into `parent`, where it and its entries then outlast a power cut.
    pub fn move_into(&mut self, parent: &Path) -> io::Result<()> {
        files::sync_directory(&self.directory)?;
        files::create_private_dir(parent).map_err(io::Error::other)?;
        let path = parent.join(name_of(&self.path));
        fs::rename(&self.path, &path)?;
        self.path = path;
        files::sync_name(&self.path)
    }

    /// Deletes the directory. What this fails to delete, a later recovery does.
    pub fn remove(&self) {
        if self.is_in_place() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

pub fn name_of(directory: &Path) -> String {
    let name = directory.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}
