//! The file in which a process's commits write down their journals, and how far each has come.
//!
//! Commits share it so that they can share the wait for the disk: one sync covers every line that was written before
//! it began. Its directory starts under `drafts/`, and moves to `commits/` when a line first has to outlast a power cut.
//! Only there can it hold a commit that is half applied, so that is the only place where each call has to look.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::claimed::{Claimed, name_of};
use super::journal::Journal;
use super::log_format::{self, LOG, PROJECT, Stage};

/// A log that has grown past this takes no new commit, and goes when its last one ends.
const FULL_BYTES: u64 = 256 << 10;

pub struct Log {
    name: String,
    file: File,
    /// Where the next line goes.
    length: Mutex<u64>,
    /// Whoever holds this is syncing for everybody.
    durable: Mutex<Durable>,
    /// The directory's two possible parents: where it began, and `commits/`.
    first_path: PathBuf,
    commits: PathBuf,
    commit_count: AtomicU64,
    is_closed: AtomicBool,
    is_left_to_recovery: AtomicBool,
}

struct Durable {
    directory: Claimed,
    /// How much of the file is known to be on the disk.
    length: u64,
    /// The system may drop the lines that it has failed to sync, so no later sync can be believed.
    failure: Option<Arc<io::Error>>,
}

impl Log {
    /// Starts a log for the commits of the project at `root`.
    pub fn create(drafts: &Path, commits: &Path, root: &Path) -> io::Result<Self> {
        let log = Self::resume(Claimed::create(drafts)?, commits, 0)?;
        fs::write(log.first_path.join(PROJECT), root.as_os_str().as_bytes())?;
        Ok(log)
    }

    /// Opens the log in `directory`, to go on after its first `length` bytes.
    pub fn resume(directory: Claimed, commits: &Path, length: u64) -> io::Result<Self> {
        let mut options = File::options();
        let options = options.write(true).create(true).truncate(false);
        let file = options.open(directory.path().join(LOG))?;
        let header = log_format::header(0);
        match length {
            0 => file.write_all_at(header.as_bytes(), 0)?,
            _ => file.set_len(length)?,
        }
        Ok(Self {
            name: name_of(directory.path()),
            file,
            length: Mutex::new(length.max(header.len() as u64)),
            first_path: directory.path().to_owned(),
            commits: commits.to_owned(),
            durable: Mutex::new(Durable {
                directory,
                length: 0,
                failure: None,
            }),
            commit_count: AtomicU64::default(),
            is_closed: AtomicBool::default(),
            is_left_to_recovery: AtomicBool::default(),
        })
    }

    /// An id that no other commit has, in any process.
    pub fn new_commit_id(&self) -> String {
        let number = self.commit_count.fetch_add(1, Ordering::Relaxed);
        format!("{}-{number}", self.name)
    }

    /// Whether the log is full or has failed, and so takes no new commit.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Whether a recovery would find the log, which it would not once toolcell's data has been replaced.
    pub fn is_in_place(&self) -> bool {
        // This does not ask the directory, since that would wait for a sync.
        let is_in =
            |directory: &Path| toolcell_store::files::is_at(&self.file, &directory.join(LOG));
        is_in(&self.first_path) || is_in(&self.commits.join(&self.name))
    }

    /// Adds a line, which outlasts a kill. Gives the length that [`Self::sync`] has to reach for it.
    pub fn append(&self, commit: &str, stage: Stage, journal: Option<&Journal>) -> io::Result<u64> {
        let line = log_format::line(commit, stage, journal)?;
        let mut length = self.length.lock();
        // What a failed write leaves has no line break, so a reader ignores it, and the next line overwrites it.
        let written = self.file.write_all_at(&line, *length);
        written.inspect_err(|_| self.close())?;
        *length += line.len() as u64;
        if *length > FULL_BYTES {
            self.close();
        }
        Ok(*length)
    }

    /// Makes the first `needed` bytes outlast a power cut, unless another commit's sync has done so meanwhile.
    pub fn sync(&self, needed: u64) -> io::Result<()> {
        let mut durable = self.durable.lock();
        if durable.length >= needed {
            return Ok(());
        }
        let length = *self.length.lock();
        let mut synced = self.file.sync_data();
        if synced.is_ok() && !durable.directory.path().starts_with(&self.commits) {
            synced = durable.directory.move_into(&self.commits);
        }
        durable.failure = durable.failure.take().or(synced.err().map(Arc::new));
        if let Some(failure) = &durable.failure {
            self.close();
            return Err(io::Error::new(failure.kind(), failure.clone()));
        }
        durable.length = length;
        // An older figure is true too, so this may fail or be lost.
        let _ = (self.file).write_all_at(log_format::header(length).as_bytes(), 0);
        Ok(())
    }

    /// Has the log stay on the disk, unlocked, once its running commits have ended.
    pub fn leave_to_recovery(&self) {
        self.is_left_to_recovery.store(true, Ordering::Relaxed);
        self.close();
    }

    fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if !*self.is_left_to_recovery.get_mut() {
            self.durable.get_mut().directory.remove();
        }
    }
}
