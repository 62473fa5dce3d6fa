//! Stands in for the host's `files` interface, with the real files. A test is no conversation, so nothing conflicts.

#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{fs, io};

use super::values::{Entry, Removed, Standing};

/// A test has no grant, so nothing is closed to it.
pub(crate) fn standing(_: &Path) -> Standing {
    Standing::Readable
}

pub(crate) fn note_read(_: &Path) {}

pub(crate) fn list_directory(path: &Path) -> io::Result<Vec<Entry>> {
    fs::read_dir(path)?.map(|entry| describe(entry?)).collect()
}

fn describe(entry: fs::DirEntry) -> io::Result<Entry> {
    cfg_select! {
        unix => entry.metadata().map(|found| Entry {
            name: entry.file_name().into_encoded_bytes(),
            mode: found.mode(),
            size: found.len(),
            modified: found.mtime() * 1_000_000_000 + found.mtime_nsec(),
            changed: found.ctime() * 1_000_000_000 + found.ctime_nsec(),
        }),
        _ => entry.metadata().and(Err(io::ErrorKind::Unsupported.into())),
    }
}

/// Only the real host knows which settings it passes on.
pub(crate) fn git_settings(_: &Path) -> io::Result<Vec<(String, String)>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn permissions(path: &Path) -> io::Result<u32> {
    cfg_select! {
        unix => Ok(fs::metadata(path)?.permissions().mode() & 0o777),
        _ => fs::metadata(path).and(Err(io::ErrorKind::Unsupported.into())),
    }
}

pub(crate) fn set_permissions(path: &Path, mode: u32) -> io::Result<()> {
    cfg_select! {
        unix => fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o775)),
        _ => permissions(path).map(|_| _ = mode),
    }
}

pub(crate) fn remove_tree(path: &Path) -> io::Result<Removed> {
    let mut removed = Removed::default();
    let mut pending = vec![path.to_owned()];
    while let Some(entry) = pending.pop() {
        let metadata = fs::symlink_metadata(&entry)?;
        if metadata.is_dir() {
            for below in fs::read_dir(entry)? {
                pending.push(below?.path());
            }
        } else {
            removed.files += 1;
            removed.bytes += metadata.len();
        }
    }
    fs::remove_dir_all(path).map(|()| removed)
}

pub(crate) fn note_shown(_: &Path, _: bool) -> io::Result<()> {
    Ok(())
}

pub(crate) fn begin_replacing(_: &Path) -> io::Result<()> {
    Ok(())
}
