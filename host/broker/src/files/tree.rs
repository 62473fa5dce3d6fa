//! The trait for what file operations act on once policy has allowed them, and the values that it
//! deals in.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    Link,
    /// A device, pipe or socket, which never opens.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub link_count: u64,
    pub mode: u32,
    /// User and group.
    pub owner: (u32, u32),
    /// Device and inode.
    pub identity: (u64, u64),
    /// Seconds and nanoseconds since 1970.
    pub accessed: (i64, i64),
    pub modified: (i64, i64),
    pub changed: (i64, i64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct OpenOptions {
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
}

/// New access and modification times. None leaves one as it is.
pub type Times = (Option<SystemTime>, Option<SystemTime>);

/// What an open file's bytes are read from and written to.
pub struct Contents {
    opened: File,
    /// The metadata of a file on the disk when it was opened. None for a draft.
    pub as_opened: Option<Stat>,
    /// The call's draft of the file, once it has one. It is used in place of `opened`, so that a
    /// handle that was opened earlier sees later writes.
    pub draft: OnceLock<File>,
    /// Whether the draft has been written to. One that was only opened is no change.
    pub was_written: Arc<AtomicBool>,
}

impl Contents {
    pub fn on_disk(opened: File, stat: Stat) -> Arc<Self> {
        Self::new(opened, Some(stat), Arc::default())
    }

    pub fn of_draft(opened: File, was_written: Arc<AtomicBool>) -> Arc<Self> {
        Self::new(opened, None, was_written)
    }

    fn new(opened: File, as_opened: Option<Stat>, was_written: Arc<AtomicBool>) -> Arc<Self> {
        Arc::new(Self {
            opened,
            as_opened,
            draft: OnceLock::new(),
            was_written,
        })
    }

    pub fn file(&self) -> &File {
        self.draft.get().unwrap_or(&self.opened)
    }
}

/// A file tree addressed by real paths. No operation follows a link.
pub trait Tree: Send {
    /// Tells the resolver what is at `path`. It is quick because it may follow a link above `path`,
    /// so nothing may be handed to a tool on the strength of it.
    fn peek(&self, path: &Path) -> io::Result<Kind>;
    fn read_link(&self, path: &Path) -> io::Result<PathBuf>;
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    /// The metadata of those of a directory's entries that are still there.
    fn stat_each(&self, path: &Path, names: Vec<OsString>) -> io::Result<Vec<(OsString, Stat)>> {
        with_stats(names, |name| self.stat(&path.join(name)))
    }
    /// Hands each entry to `each`, which may stop the listing with an error.
    fn list(
        &self,
        path: &Path,
        each: &mut dyn FnMut(OsString, Kind) -> io::Result<()>,
    ) -> io::Result<()>;
    /// Opens a regular file.
    fn open(&mut self, path: &Path, options: OpenOptions) -> io::Result<Arc<Contents>>;
    /// Notes that the tool tried to open `path` and was told that nothing is there.
    fn note_missing(&mut self, _path: &Path) {}
    /// Notes that `path` is closed to the tool, and is about to be deleted with a directory above it.
    fn note_swept(&mut self, _path: &Path) {}
    /// Makes a directory's entries outlast a power cut. A tree that holds writes back does so when it commits.
    fn sync_dir(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
    fn create_dir(&mut self, path: &Path) -> io::Result<()>;
    fn remove_dir(&mut self, path: &Path) -> io::Result<()>;
    fn remove_file(&mut self, path: &Path) -> io::Result<()>;
    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()>;
    fn set_times(&mut self, path: &Path, times: Times) -> io::Result<()>;
    /// Sets the permission bits of a regular file or a directory.
    fn set_mode(&mut self, path: &Path, mode: u32) -> io::Result<()>;
}

pub fn with_stats(
    names: Vec<OsString>,
    stat: impl Fn(&OsString) -> io::Result<Stat>,
) -> io::Result<Vec<(OsString, Stat)>> {
    let found = names.into_iter().filter_map(|name| match stat(&name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        found => Some(found.map(|stat| (name, stat))),
    });
    found.collect()
}
