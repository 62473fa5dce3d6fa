//! Keeps a commit from losing what another program writes to a file that it replaces or deletes.
//!
//! Other programs do not take toolcell's lock. So each such file is leased before the renames, and looked at again
//! under its holding name afterwards, when no new writer can find it.

use std::io;
use std::path::Path;

use rustix::io::Errno;
use toolcell_core::{ErrorKind, ToolError};
use toolcell_store::files::{self, Lease};

use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, OpenOptions, Stat, Tree};

/// Each lease takes a file descriptor. Files past this count are looked at only under their holding names.
const MAX_LEASES: usize = 128;

/// Leases the files, so that a program that opens one for writing waits until the leases are
/// dropped. Fails if one is open for writing already.
pub fn hold_off<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<Vec<Lease>, ToolError> {
    let mut leases = Vec::new();
    for path in paths.take(MAX_LEASES) {
        // A file that cannot be read may still be deleted, and one that is gone is reported as a conflict later.
        if let Ok(file) = disk::open_file(path, OpenOptions::default()) {
            leases.push(Lease::take(file).map_err(|_| in_use(path))?);
        }
    }
    Ok(leases)
}

pub fn in_use(path: &Path) -> ToolError {
    let message = format!("another program has {} open for writing", path.display());
    ToolError::new(ErrorKind::Conflict, message).with_hint(
        "this call changed nothing, as that program's later writes would be lost; repeat it once the file is closed, or the user can set `writes = \"direct\"` on the plugin",
    )
}

pub fn has_writer(path: &Path) -> bool {
    // Opening a pipe or a device could disturb whoever uses it.
    Disk.stat(path)
        .is_ok_and(|found| found.kind == Kind::File && stat_at_rest(path, found).is_none())
}

/// The metadata of the regular file at `path`, or None while it has a writer. It is read after looking for writers, so
/// that one that has just finished shows in the size or time. For a file that cannot be opened it is what was `found`.
pub fn stat_at_rest(path: &Path, found: Stat) -> Option<Stat> {
    let Ok(file) = disk::open_file(path, OpenOptions::default()) else {
        return Some(found);
    };
    if files::has_writer(&file) {
        return None;
    }
    disk::stat_of(&file).ok()
}

pub fn has_other_entries(directory: &Path, expected: impl Fn(&Path) -> bool) -> io::Result<bool> {
    let listed = Disk.list(directory, &mut |name, _| {
        if expected(&directory.join(name)) {
            Ok(())
        } else {
            Err(Errno::NOTEMPTY.into())
        }
    });
    match listed {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(true),
        listed => listed.map(|()| false),
    }
}
