//! What `std::fs` cannot do inside a plugin. The host checks each of these as it does any file operation.

use std::io;
use std::path::Path;

use crate::host::files as host;
pub use crate::host::{Entry, Removed, Standing};

/// What a read of the file at `path` would meet.
///
/// The path is judged as it is written: no link is followed, nothing has to be there, and no denial is recorded. A tool
/// that has contents from elsewhere, such as a repository's history, asks this before it shows them.
pub fn standing(path: impl AsRef<Path>) -> Standing {
    host::standing(path.as_ref())
}

/// Tells the host that the result has this file's name or contents from elsewhere, such as a repository's history. If the
/// file holds strangers' text, the conversation is then exposed, as by a read of it.
pub fn note_read(path: impl AsRef<Path>) {
    host::note_read(path.as_ref());
}

/// The entries of a directory, in no order. It is several times quicker than asking for each one's metadata.
pub fn list_directory(path: impl AsRef<Path>) -> io::Result<Vec<Entry>> {
    host::list_directory(path.as_ref())
}

/// The few settings in a git directory's closed `config` that are needed to read its repository, as keys and values.
pub fn git_settings(git_directory: impl AsRef<Path>) -> io::Result<Vec<(String, String)>> {
    host::git_settings(git_directory.as_ref())
}

/// The permission bits of a file or directory, such as `0o644`.
pub fn permissions(path: impl AsRef<Path>) -> io::Result<u32> {
    host::permissions(path.as_ref())
}

/// Sets the permission bits of a file, or of a directory that the call has made and not yet filled.
///
/// The host makes nothing writable by all, and leaves a directory open to its owner.
pub fn set_permissions(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    host::set_permissions(path.as_ref(), mode)
}

/// Deletes a directory and all that is in it, or nothing if any of that may not be deleted.
pub fn remove_tree(path: impl AsRef<Path>) -> io::Result<Removed> {
    host::remove_tree(path.as_ref())
}

/// Says that the result shows this file to the caller.
///
/// Unless the caller has now had the whole of it, an earlier version that it was shown stays the one that it knows.
pub fn note_shown(path: impl AsRef<Path>, is_whole: bool) -> io::Result<()> {
    host::note_shown(path.as_ref(), is_whole)
}

/// Says that the call is about to replace all of this file.
///
/// The host ends the call as a `conflict` if another program has changed the file since the conversation was shown it.
pub fn begin_replacing(path: impl AsRef<Path>) -> io::Result<()> {
    host::begin_replacing(path.as_ref())
}
