//! Notices that a file has changed since a snapshot was made from it. Every call asks, so this has to be cheap.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// File times can be this coarse, so a second change so soon after the first may leave no trace.
const SETTLING: Duration = Duration::from_millis(20);
/// How long a file that holds no grant is taken to be unchanged.
const LENIENCE: Duration = Duration::from_millis(1);

#[derive(Debug, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
    /// Flips once, so that a file which was read just after a change is read again.
    is_settled: bool,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok()?;
    let age = metadata.modified().ok().and_then(|modified| SystemTime::now().duration_since(modified).ok());
    Some(Stamp {
        inode: metadata.ino(),
        size: metadata.len(),
        changed: (metadata.ctime(), metadata.ctime_nsec()),
        is_settled: age.is_none_or(|age| age > SETTLING),
    })
}

#[derive(Debug)]
struct Entry {
    plugin: Option<String>,
    path: PathBuf,
    stamp: Option<Stamp>,
    /// For a file that is not looked at every time.
    last_seen_unchanged: Option<Mutex<Instant>>,
}

impl Entry {
    fn has_changed(&self) -> bool {
        let differs = || stamp(&self.path) != self.stamp;
        let Some(seen) = &self.last_seen_unchanged else { return differs() };
        let (mut seen, now) = (seen.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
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
    /// With a `plugin`, only that one's calls wait for a change to be taken in.
    pub fn add(&mut self, plugin: Option<&str>, path: PathBuf) {
        self.0.push(Entry {
            plugin: plugin.map(str::to_owned),
            stamp: stamp(&path),
            path,
            last_seen_unchanged: None,
        });
    }

    /// For a file that holds no grant, whose change may go unnoticed for [`LENIENCE`].
    pub fn add_leniently(&mut self, path: PathBuf) {
        let last_seen_unchanged = Some(Instant::now().into());
        self.0.push(Entry { plugin: None, stamp: stamp(&path), path, last_seen_unchanged });
    }

    /// For a file on which the snapshot turned out not to depend.
    pub fn forget(&mut self, path: &Path) {
        self.0.retain(|entry| entry.path != path);
    }

    /// Whether a file of the whole project, or of a plugin that `matters`, has changed.
    pub fn has_changed(&self, matters: impl Fn(&str) -> bool) -> bool {
        self.0.iter().any(|entry| entry.plugin.as_deref().is_none_or(&matters) && entry.has_changed())
    }
}
