//! Locks that processes share. A stopped process keeps its locks, so every wait for one has a deadline.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use toolcell_core::Error;

use super::directories::create_private_dir;
use super::error::cannot;

/// How long to wait for a lock that its holders keep only for a moment.
const PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// Takes the lock at `path`, which is held until the file is dropped. It fails if another process keeps it for long.
pub fn lock(path: &Path) -> Result<File, Error> {
    lock_within(path, PATIENCE)?.ok_or_else(|| {
        Error::new(format!(
            "another toolcell process has held {} for {PATIENCE:?}; let it finish or, if it is stopped, as by Ctrl-Z, continue or end it",
            path.display()
        ))
    })
}

/// As [`lock`], but gives None if another process still has the lock after `patience`.
pub fn lock_within(path: &Path, patience: Duration) -> Result<Option<File>, Error> {
    let started = Instant::now();
    loop {
        let file = open_lock(path)?;
        let left = patience.saturating_sub(started.elapsed());
        if !wait_for_lock(&file, left).map_err(cannot("lock", path))? {
            return Ok(None);
        }
        // Old lock files are tidied away, and a lock on one that is gone keeps nobody out.
        if file.metadata().map_err(cannot("lock", path))?.nlink() > 0 {
            return Ok(Some(file));
        }
        if left.is_zero() {
            return Ok(None);
        }
    }
}

/// Locks an open file or directory, and says whether that succeeded within `patience`.
pub fn wait_for_lock(file: &File, patience: Duration) -> io::Result<bool> {
    let started = Instant::now();
    let mut pause = SHORTEST_PAUSE;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if started.elapsed() >= patience => return Ok(false),
            Err(TryLockError::WouldBlock) => thread::sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

pub fn open_lock(path: &Path) -> Result<File, Error> {
    create_private_dir(path.parent().unwrap_or(path))?;
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .map_err(cannot("open", path))
}
