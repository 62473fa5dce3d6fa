//! Records who uses which stored component, so that `tidy` can tell what nobody needs.
//!
//! There are three records: when each component was last used, what each running process has used, and where the
//! projects with a lock file are. A record that cannot be written fails nothing, so a full disk stops no call.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use toolcell_policy::Source;

use crate::{Digest, Home, files};

/// Has an empty file for each component, named by its digest, whose time is that of its last use.
pub const LAST_USED: &str = "uses/v1/components";
/// Has a file for each process, which it keeps locked, with its release and a digest on each line.
pub const PROCESSES: &str = "uses/v1/processes";
/// Has a [`KnownProject`] for each directory.
pub const PROJECTS: &str = "uses/v1/projects";

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub const MAX_RECORD_BYTES: u64 = 64 << 20;

/// How long ago the file was written, or None if it is not there. A time in the future counts as now.
pub fn age(path: &Path) -> Option<Duration> {
    let written = fs::symlink_metadata(path).ok()?.modified().ok()?;
    Some(written.elapsed().unwrap_or_default())
}

/// Sets a file's time to now, and makes the file if it is missing. Says whether that worked.
pub fn touch(path: &Path) -> bool {
    files::open_lock(path).is_ok_and(|file| file.set_modified(SystemTime::now()).is_ok())
}

/// The components that this process has used.
#[derive(Debug)]
pub struct Uses {
    data: PathBuf,
    noted: Mutex<Noted>,
}

#[derive(Debug, Default)]
struct Noted {
    digests: HashSet<Digest>,
    record: Option<NamedTempFile>,
}

impl Uses {
    pub fn new(home: &Home) -> Self {
        Self {
            data: home.data.clone(),
            noted: Mutex::default(),
        }
    }

    /// Keeps a component from being removed while this process lives, and for some days from now.
    pub fn note(&self, digest: Digest) {
        let mut noted = self.noted.lock();
        if noted.digests.contains(&digest) {
            return;
        }
        let name = digest.hex();
        let last_used = self.data.join(LAST_USED).join(&name);
        if age(&last_used).is_none_or(|age| age > DAY) {
            touch(&last_used);
        }
        if noted.record.is_none() {
            let record = files::temporary_beside(&self.data.join(PROCESSES).join(&name)).ok();
            noted.record = record.filter(|record| record.as_file().try_lock().is_ok());
        }
        let write = |mut file: &File| {
            file.write_all(format!("{RELEASE} {name}\n").as_bytes())
                .is_ok()
        };
        if (noted.record.as_ref()).is_some_and(|record| write(record.as_file())) {
            noted.digests.insert(digest);
        }
    }
}

/// A project whose lock file has pinned something.
#[derive(PartialEq)]
pub struct KnownProject {
    pub root: PathBuf,
    /// The digests, in hexadecimal, that it last pinned from other machines.
    pub downloads: BTreeSet<String>,
}

impl KnownProject {
    /// Records the project in `root`, unless that is done. Each of `pins` is a source and its digest.
    pub fn note<'a>(home: &Home, root: &Path, pins: impl Iterator<Item = (&'a str, Digest)>) {
        let mut pins = pins.peekable();
        let name = Digest::of(root.as_os_str().as_bytes()).hex();
        let path = home.data.join(PROJECTS).join(name);
        if pins.peek().is_none() {
            return;
        }
        let project = Self {
            root: root.to_owned(),
            downloads: pins
                .filter(|(source, _)| Source::new(source).is_downloaded())
                .map(|(_, digest)| digest.hex())
                .collect(),
        };
        if Self::read(&path).as_ref() == Some(&project) {
            return;
        }
        // The digests fill the first line. The path is last, since it may hold any byte.
        let digests = Vec::from_iter(project.downloads).join(" ");
        let record = [digests.as_bytes(), b"\n", root.as_os_str().as_bytes()].concat();
        let _ = files::write_atomically(&path, &record);
    }

    pub fn read(path: &Path) -> Option<Self> {
        let record = files::read_at_most(path, MAX_RECORD_BYTES).ok()?;
        let (digests, root) = record.split_at(record.iter().position(|byte| *byte == b'\n')?);
        let digests = str::from_utf8(digests).ok()?.split_whitespace();
        Some(Self {
            root: std::ffi::OsStr::from_bytes(&root[1..]).into(),
            downloads: digests.map(str::to_owned).collect(),
        })
    }
}
