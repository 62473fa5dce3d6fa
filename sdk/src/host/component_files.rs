//! Calls the real host's `files` interface.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::component::bindings::toolcell::plugin::files;
use super::values::{Entry, Removed, Standing};

fn at<T>(path: &Path, call: impl FnOnce(&str) -> Result<T, files::Error>) -> io::Result<T> {
    call(path.to_str().ok_or(ErrorKind::InvalidFilename)?).map_err(|error| match error {
        files::Error::Denied => ErrorKind::PermissionDenied.into(),
        files::Error::Missing => ErrorKind::NotFound.into(),
        files::Error::Other(message) => io::Error::other(message),
    })
}

pub(crate) fn note_read(path: &Path) {
    files::note_read(&path.to_string_lossy());
}

pub(crate) fn standing(path: &Path) -> Standing {
    match files::standing_of(&path.to_string_lossy()) {
        files::Standing::Readable => Standing::Readable,
        files::Standing::NotGranted => Standing::NotGranted,
        files::Standing::Closed => Standing::Closed,
    }
}

pub(crate) fn list_directory(path: &Path) -> io::Result<Vec<Entry>> {
    let entries = at(path, files::list_directory)?.into_iter();
    Ok(Vec::from_iter(entries.map(|entry| Entry {
        name: entry.name,
        mode: entry.mode,
        size: entry.size,
        modified: entry.modified,
        changed: entry.changed,
    })))
}

pub(crate) fn git_settings(path: &Path) -> io::Result<Vec<(String, String)>> {
    at(path, files::git_settings)
}

pub(crate) fn permissions(path: &Path) -> io::Result<u32> {
    at(path, files::permissions)
}

pub(crate) fn set_permissions(path: &Path, mode: u32) -> io::Result<()> {
    at(path, |path| files::set_permissions(path, mode))
}

pub(crate) fn remove_tree(path: &Path) -> io::Result<Removed> {
    let files::Removed { files, bytes } = at(path, files::remove_tree)?;
    Ok(Removed { files, bytes })
}

pub(crate) fn note_shown(path: &Path, is_whole: bool) -> io::Result<()> {
    at(path, |path| files::note_shown(path, is_whole))
}

pub(crate) fn begin_replacing(path: &Path) -> io::Result<()> {
    at(path, files::begin_replacing)
}
