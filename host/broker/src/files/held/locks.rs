//! Keeps two commits from changing the same files at once.
//!
//! The locks are on the project's own directories. So they hold between processes that share no data directory, and
//! one that is stopped holds up nobody who works elsewhere.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use toolcell_core::{CancellationToken, ErrorKind, ToolError};
use toolcell_store::files;

use super::failure::failed;
use crate::files::disk;

/// Each lock takes a file descriptor. The directories past this count are covered by the project's lock alone.
const MAX_LOCKS: usize = 64;
/// How often a wait looks whether it should give up.
pub const GLANCE: Duration = Duration::from_millis(10);

/// How long a commit may wait for others, and what ends its wait sooner.
pub struct Patience {
    started: Instant,
    limit: Duration,
    cancel: CancellationToken,
}

impl Patience {
    pub fn new(limit: Duration, cancel: CancellationToken) -> Self {
        Self {
            started: Instant::now(),
            limit,
            cancel,
        }
    }

    pub fn check_not_cancelled(&self) -> Result<(), ToolError> {
        if self.cancel.is_cancelled() {
            let message = "the call was cancelled before it changed anything";
            return Err(ToolError::new(ErrorKind::Cancelled, message));
        }
        Ok(())
    }

    /// Fails once the wait for the lock on `directory` has to end.
    pub(super) fn check(&self, directory: &Path) -> Result<(), ToolError> {
        self.check_not_cancelled()?;
        if self.started.elapsed() < self.limit {
            return Ok(());
        }
        let message = format!(
            "nothing was changed, since another process has kept {} locked for {:?}",
            directory.display(),
            self.limit
        );
        Err(ToolError::new(ErrorKind::Overloaded, message).with_hint(
            "try again; if a toolcell process is stopped, as by Ctrl-Z, the user has to continue or end it",
        ))
    }
}

/// The locked directories. Dropping this frees them.
pub struct Locks {
    _directories: Vec<File>,
}

impl Locks {
    pub fn take(places: &[&Path], patience: &Patience) -> Result<Self, ToolError> {
        let mut opened = Vec::new();
        for place in places.iter().take(MAX_LOCKS) {
            let directory = match disk::open_directory(place) {
                // A missing directory is reported as a conflict later. In one that cannot be read, another commit is
                // noticed as any other program's change is.
                Err(error) if disk::is_missing(&error) => continue,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
                directory => directory.map_err(failed(place))?,
            };
            let metadata = directory.metadata().map_err(failed(place))?;
            opened.push(((metadata.ino(), metadata.dev()), place, directory));
        }
        // All processes lock in the same order, whatever their paths for these directories, so none waits in a circle.
        opened.sort_by_key(|(identity, ..)| *identity);
        opened.dedup_by_key(|(identity, ..)| *identity);
        for (_, place, directory) in &opened {
            while !try_lock(directory).map_err(failed(place))? {
                patience.check(place)?;
            }
        }
        let directories = opened.into_iter().map(|(.., directory)| directory);
        Ok(Self {
            _directories: directories.collect(),
        })
    }
}

fn try_lock(directory: &File) -> io::Result<bool> {
    match files::wait_for_lock(directory, GLANCE) {
        // Some network file systems have no locks on directories.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(true),
        locked => locked,
    }
}
