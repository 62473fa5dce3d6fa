//! Notices that a file has changed since a snapshot was made from it. Every call asks, so this has to be cheap.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// How coarse file times can be. A second change so soon after the first may leave no trace.
const SETTLING: Duration = Duration::from_millis(20);
/// How long the files that hold no grant are taken to be unchanged, for every ten of them. So looking at them takes
/// the same small part of a server's time, however many there are.
const LENIENCE: Duration = Duration::from_millis(1);

/// What changes whenever a file or a directory does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &std::fs::Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether the last change is so long ago that the next one is sure to give another stamp.
    pub fn is_settled(&self) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let changed = Duration::new(seconds.unsigned_abs(), nanoseconds as u32);
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
        !now.is_ok_and(|now| now.abs_diff(changed) <= SETTLING)
    }
}

pub fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(Stamp::of)
}

#[derive(Debug)]
struct Entry {
    plugin: Option<String>,
    path: PathBuf,
    stamp: Option<Stamp>,
    /// When to read the file again, if it was first read just after a change.
    settles: Option<Instant>,
}

impl Entry {
    fn new(plugin: Option<&str>, path: PathBuf) -> Self {
        let stamp = stamp(&path);
        let settles = stamp
            .filter(|stamp| !stamp.is_settled())
            .map(|_| Instant::now() + SETTLING);
        Self {
            plugin: plugin.map(str::to_owned),
            path,
            stamp,
            settles,
        }
    }

    fn has_changed(&self) -> bool {
        stamp(&self.path) != self.stamp || self.settles.is_some_and(|at| at <= Instant::now())
    }
}

/// The files that a snapshot was made from. Each is added before it is read.
#[derive(Debug, Default)]
pub struct Watched {
    strictly: Vec<Entry>,
    leniently: Vec<Entry>,
    /// When the files that are watched leniently were last found unchanged.
    last_seen_unchanged: Mutex<Option<Instant>>,
}

impl Watched {
    /// Watches `path`. With a `plugin`, only that plugin's calls wait for a change to be taken in.
    pub fn add(&mut self, plugin: Option<&str>, path: PathBuf) {
        self.strictly.push(Entry::new(plugin, path));
    }

    /// Watches a file that holds no grant, whose change may go unnoticed for [`LENIENCE`].
    pub fn add_leniently(&mut self, path: PathBuf) {
        self.leniently.push(Entry::new(None, path));
    }

    /// Stops watching a file on which the snapshot turned out not to depend.
    pub fn forget(&mut self, path: &Path) {
        self.strictly.retain(|entry| entry.path != path);
    }

    /// Whether a file of the whole project, or of a plugin that `matters`, has changed.
    pub fn has_changed(&self, matters: impl Fn(&str) -> bool) -> bool {
        let counts = |entry: &&Entry| entry.plugin.as_deref().is_none_or(&matters);
        self.strictly.iter().filter(counts).any(Entry::has_changed) || self.has_changed_leniently()
    }

    fn has_changed_leniently(&self) -> bool {
        let lenience = LENIENCE * self.leniently.len().div_ceil(10) as u32;
        let mut seen = self.last_seen_unchanged.lock();
        if self.leniently.is_empty() || seen.is_some_and(|at| at.elapsed() < lenience) {
            return false;
        }
        let now = Instant::now();
        let has_changed = self.leniently.iter().any(Entry::has_changed);
        *seen = (!has_changed).then_some(now);
        has_changed
    }
}
