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
use crate::files::tree::{Kind, OpenOptions, Tree};

/// Each lease takes a file descriptor. Files past this count are checked, but their writers are not held up.
const MAX_LEASES: usize = 128;

/// Leases the files, so that a program that opens one for writing waits until the leases are
/// dropped. Fails if one is open for writing already.
pub fn hold_off<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<Vec<Lease>, ToolError> {
    let mut leases = Vec::new();
    for path in paths {
        // A file that cannot be read may still be deleted, and one that is gone is reported as a conflict later.
        let Ok(file) = disk::open_file(path, OpenOptions::default()) else {
            continue;
        };
        let lease = Lease::take(file).map_err(|_| {
            let message = format!("another program has {} open for writing", path.display());
            ToolError::new(ErrorKind::Conflict, message).with_hint(
                "this call changed nothing, as that program's later writes would be lost; repeat it once the file is closed, or the user can set `writes = \"direct\"` on the plugin",
            )
        })?;
        if leases.len() < MAX_LEASES {
            leases.push(lease);
        }
    }
    Ok(leases)
}

pub fn has_writer(path: &Path) -> bool {
    // Opening a pipe or a device could disturb whoever uses it.
    Disk.peek(path).is_ok_and(|kind| kind == Kind::File)
        && disk::open_file(path, OpenOptions::default()).is_ok_and(files::has_writer)
}

pub fn has_entries(directory: &Path) -> io::Result<bool> {
    match Disk.list(directory, &mut |_, _| Err(Errno::NOTEMPTY.into())) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(true),
        listed => listed.map(|()| false),
    }
}
