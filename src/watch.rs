//! Notices that a file has changed since a snapshot was made from it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// File times can be this coarse, so a second change so soon after the first may leave no trace.
const SETTLING: Duration = Duration::from_millis(20);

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

/// The files that a snapshot was made from. Each is added before it is read.
#[derive(Debug, Default)]
pub struct Watched(Vec<(Option<String>, PathBuf, Option<Stamp>)>);

impl Watched {
    /// With a `plugin`, only that one's calls wait for a change to be taken in.
    pub fn add(&mut self, plugin: Option<&str>, path: PathBuf) {
        let stamp = stamp(&path);
        self.0.push((plugin.map(str::to_owned), path, stamp));
    }

    /// For a file on which the snapshot turned out not to depend.
    pub fn forget(&mut self, path: &Path) {
        self.0.retain(|(_, known, _)| known != path);
    }

    /// Whether a file of the whole project, or of a plugin that `matters`, has changed.
    pub fn has_changed(&self, matters: impl Fn(&str) -> bool) -> bool {
        self.0
            .iter()
            .any(|(plugin, path, known)| plugin.as_deref().is_none_or(&matters) && stamp(path) != *known)
    }
}
