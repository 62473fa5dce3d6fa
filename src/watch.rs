//! Notices that a file has changed since a snapshot was made from it. Every call asks, so this has to be cheap.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, statat};

/// File times can be this coarse, so a second change so soon after the first may leave no trace.
const SETTLING: Duration = Duration::from_millis(20);

/// The inode, the size and the time of the last change.
type Stamp = Option<[i128; 4]>;

#[derive(Debug)]
struct Entry {
    plugin: Option<String>,
    /// Where `path` starts, if it is relative.
    directory: Option<File>,
    path: PathBuf,
    stamp: Stamp,
    /// When a file that was read just after a change has to be read again.
    settles: Option<SystemTime>,
}

impl Entry {
    fn new(plugin: Option<&str>, directory: Option<File>, path: PathBuf) -> Self {
        let mut entry =
            Self { plugin: plugin.map(str::to_owned), directory, path, stamp: None, settles: None };
        let now = SystemTime::now();
        entry.stamp = entry.stamp();
        let settles = entry.stamp.and_then(|[_, _, seconds, nanoseconds]| {
            let changed = Duration::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?);
            SystemTime::UNIX_EPOCH.checked_add(changed + SETTLING)
        });
        Self { settles: settles.filter(|settles| *settles > now), ..entry }
    }

    fn stamp(&self) -> Stamp {
        let found =
            statat(self.directory.as_ref().map_or(CWD, File::as_fd), &self.path, AtFlags::empty()).ok()?;
        Some([found.st_ino.into(), found.st_size.into(), found.st_ctime.into(), found.st_ctime_nsec.into()])
    }

    fn has_changed(&self) -> bool {
        self.stamp() != self.stamp || self.settles.is_some_and(|settles| settles <= SystemTime::now())
    }
}

/// The files that a snapshot was made from. Each is added before it is read.
#[derive(Debug, Default)]
pub struct Watched(Vec<Entry>);

impl Watched {
    /// With a `plugin`, only that one's calls wait for a change to be taken in.
    pub fn add(&mut self, plugin: Option<&str>, path: PathBuf) {
        self.0.push(Entry::new(plugin, None, path));
    }

    /// Adds `file`, and `sibling` beside it. That needs no walk to their directory: were it replaced, so would `file` be.
    pub fn add_with_sibling(&mut self, file: PathBuf, sibling: &str) {
        self.add(None, file.clone());
        self.0.push(match file.parent().map(File::open) {
            Some(Ok(directory)) => Entry::new(None, Some(directory), sibling.into()),
            _ => Entry::new(None, None, file.with_file_name(sibling)),
        });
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
