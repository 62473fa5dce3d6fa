//! Notices that a file has changed since a snapshot was made from it. Every call asks, so this has to be cheap.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// How coarse file times can be. A second change so soon after the first may leave no trace.
const SETTLING: Duration = Duration::from_millis(20);
/// How long a file that holds no grant is taken to be unchanged.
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
    /// When the file was last found unchanged, if it is one that is not looked at on every call.
    last_seen_unchanged: Option<Mutex<Instant>>,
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
            last_seen_unchanged: None,
        }
    }

    fn has_changed(&self) -> bool {
        let differs = || {
            stamp(&self.path) != self.stamp || self.settles.is_some_and(|at| at <= Instant::now())
        };
        let Some(seen) = &self.last_seen_unchanged else {
            return differs();
        };
        let mut seen = seen.lock();
        let now = Instant::now();
        if now - *seen >= LENIENCE {
            if differs() {
                return true;
            }
            *seen = now;
        }
        false
    }
}

/// The files that a snapshot was made from. Each is added before it is read.
#[derive(Debug, Default)]
pub struct Watched(Vec<Entry>);

impl Watched {
    /// Watches `path`. With a `plugin`, only that plugin's calls wait for a change to be taken in.
    pub fn add(&mut self, plugin: Option<&str>, path: PathBuf) {
        self.0.push(Entry::new(plugin, path));
    }

    /// Watches a file that holds no grant, whose change may go unnoticed for [`LENIENCE`].
    pub fn add_leniently(&mut self, path: PathBuf) {
        let last_seen_unchanged = Some(Instant::now().into());
        self.0.push(Entry {
            last_seen_unchanged,
            ..Entry::new(None, path)
        });
    }

    /// Stops watching a file on which the snapshot turned out not to depend.
    pub fn forget(&mut self, path: &Path) {
        self.0.retain(|entry| entry.path != path);
    }

    /// Whether a file of the whole project, or of a plugin that `matters`, has changed.
    pub fn has_changed(&self, matters: impl Fn(&str) -> bool) -> bool {
        self.0
            .iter()
            .any(|entry| entry.plugin.as_deref().is_none_or(&matters) && entry.has_changed())
    }
}
