//! Gets records into the log's files. Those that cannot be written wait, and are tried again until they can.

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use toolcell_core::{Error, text};
use toolcell_policy::Retention;

use super::running::RunningCall;
use super::{segments, thinning};
use crate::files::{self, cannot};

/// How long a record that is not urgent may wait for others, and the pause between tries while the log fails.
const LINGER: Duration = Duration::from_millis(100);
/// How long a write waits for the log's lock, which its holders need only for a moment.
const PATIENCE: Duration = Duration::from_secs(2);
/// With this much waiting, even a record that is not urgent is written at once.
const BATCH_BYTES: usize = 256 << 10;
/// With this much waiting for a log that fails, the records of calls that had no effect are dropped.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Making and removing a file is a good part of a small write, so this many files of notes are kept for later calls.
const MAX_SPARE_NOTES: usize = 16;

pub struct Writer {
    pub directory: PathBuf,
    newest: PathBuf,
    retention: Mutex<Option<Retention>>,
    thinner: Mutex<Option<JoinHandle<()>>>,
    /// It is never held during I/O, so that adding a record cannot block.
    waiting: Mutex<Waiting>,
    /// Held for the whole of a write, which keeps the records in order.
    writing: Mutex<()>,
    spare_notes: Mutex<Vec<RunningCall>>,
}

#[derive(Default)]
struct Waiting {
    lines: Vec<u8>,
    /// The notes that stand in for some of those lines until they are written.
    notes: Vec<RunningCall>,
    has_timer: bool,
    /// Why the last write failed, until one succeeds.
    failure: Option<Error>,
    dropped: u64,
}

impl Writer {
    pub fn new(directory: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            newest: segments::newest(&directory),
            directory,
            retention: Mutex::default(),
            thinner: Mutex::default(),
            waiting: Mutex::default(),
            writing: Mutex::default(),
            spare_notes: Mutex::default(),
        })
    }

    pub fn set_retention(&self, retention: Retention) {
        if self.retention.lock().replace(retention) != Some(retention) {
            self.thin_in_background();
        }
    }

    fn thin_in_background(&self) {
        let mut thinner = self.thinner.lock();
        let is_idle = thinner.as_ref().is_none_or(JoinHandle::is_finished);
        let retention = *self.retention.lock();
        if let Some(retention) =
            retention.filter(|it| is_idle && thinning::is_due(&self.directory, *it))
        {
            let directory = self.directory.clone();
            *thinner =
                (std::thread::Builder::new().spawn(move || thin(&directory, retention))).ok();
        }
    }

    /// Adds a line, which a timer writes unless a flush comes first. Says whether a batch is full.
    pub fn add(self: &Arc<Self>, line: &str, notes: Option<RunningCall>) -> bool {
        let mut waiting = self.waiting.lock();
        if waiting.lines.len() > MAX_WAITING_BYTES && notes.is_none() {
            waiting.dropped += 1;
            return false;
        }
        waiting.lines.extend_from_slice(line.as_bytes());
        waiting.notes.extend(notes);
        if !waiting.has_timer {
            waiting.has_timer = self.start_timer();
        }
        waiting.lines.len() > BATCH_BYTES
    }

    /// The timer holds no strong reference while it sleeps, so it cannot keep the log from its last write.
    fn start_timer(self: &Arc<Self>) -> bool {
        let writer = Arc::downgrade(self);
        let timer = std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(LINGER);
                let Some(writer) = writer.upgrade() else {
                    return;
                };
                // A failure has been logged, and its lines wait for the next round.
                let _ = writer.flush();
                let mut waiting = writer.waiting.lock();
                if waiting.lines.is_empty() {
                    waiting.has_timer = false;
                    return;
                }
            }
        });
        timer.is_ok()
    }

    pub fn failure(&self) -> Option<Error> {
        self.waiting.lock().failure.clone()
    }

    /// Writes all that waits, if that needs no wait for another writer. Says whether it tried.
    pub fn flush_at_once(&self) -> bool {
        let Some(_writing) = self.writing.try_lock() else {
            return false;
        };
        let Some(lock) = self.lock(Duration::ZERO).transpose() else {
            return false;
        };
        // A failure has been logged, and is kept for the calls that it stops.
        let _ = self.write(lock);
        true
    }

    /// Writes all that waits. It blocks, but not for long.
    pub fn flush(&self) -> Result<(), Error> {
        let is_held = || {
            Error::new(format!(
                "another process has kept {} locked; if it is stopped, as by Ctrl-Z, continue or end it",
                self.directory.display()
            ))
        };
        let _writing = self.writing.try_lock_for(PATIENCE).ok_or_else(is_held)?;
        if self.waiting.lock().lines.is_empty() {
            return Ok(());
        }
        self.write(
            self.lock(PATIENCE)
                .and_then(|lock| lock.ok_or_else(is_held)),
        )
    }

    /// Takes the lock that all writers and readers of the log share, or gives None if it stays taken.
    fn lock(&self, patience: Duration) -> Result<Option<File>, Error> {
        let path = self.directory.join("lock");
        let opened = File::options().create(true).append(true).open(&path);
        let file = opened.map_err(|error| self.cannot_write(error))?;
        let is_locked = files::wait_for_lock(&file, patience).map_err(cannot("lock", &path))?;
        Ok(is_locked.then_some(file))
    }

    /// The directory is made only at the start. If it goes missing later, so have the state and the records that
    /// callers were told of, and going on as if nothing had happened would hide that.
    pub fn cannot_write(&self, error: io::Error) -> Error {
        if error.kind() != io::ErrorKind::NotFound {
            return cannot("write in", &self.directory)(error);
        }
        let message = format!(
            "{} is gone; restore toolcell's data directory, or start toolcell again to go on without it",
            self.directory.display()
        );
        Error::io(message, error)
    }

    fn write(&self, lock: Result<File, Error>) -> Result<(), Error> {
        let mut waiting = self.waiting.lock();
        let (mut lines, notes) = (mem::take(&mut waiting.lines), mem::take(&mut waiting.notes));
        drop(waiting);
        let written = lock.and_then(|_lock| {
            self.append_to_file(&lines)
                .map_err(cannot("write", &self.newest))
        });
        let mut waiting = self.waiting.lock();
        let had_failed = mem::replace(&mut waiting.failure, written.clone().err()).is_some();
        if let Err(error) = &written {
            lines.append(&mut waiting.lines);
            waiting.lines = lines;
            waiting.notes.extend(notes);
            drop(waiting);
            if !had_failed {
                tracing::error!(
                    "a call is not recorded, and none may change or send anything until the audit log works again: {}",
                    text::one_line(&error.to_string())
                );
            }
            return written;
        }
        let dropped = mem::take(&mut waiting.dropped);
        drop(waiting);
        notes.into_iter().for_each(|notes| self.take_back(notes));
        if had_failed {
            tracing::warn!("the audit log works again, and has lost {dropped} records");
        }
        Ok(())
    }

    /// An empty file for a call's notes, if one has been kept.
    pub fn spare_notes(&self) -> Option<RunningCall> {
        let spare = self.spare_notes.lock().pop();
        spare.filter(RunningCall::is_in_place)
    }

    fn take_back(&self, mut notes: RunningCall) {
        if self.spare_notes.lock().len() < MAX_SPARE_NOTES && notes.clear().is_ok() {
            self.spare_notes.lock().push(notes);
        } else {
            notes.remove();
        }
    }

    fn append_to_file(&self, lines: &[u8]) -> io::Result<()> {
        let retention = *self.retention.lock();
        if fs::metadata(&self.newest).is_ok_and(|newest| thinning::is_complete(&newest, retention))
        {
            segments::add(&self.directory, &self.newest)?;
            self.thin_in_background();
        }
        let mut file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(&self.newest)?;
        let length = file.metadata()?.len();
        // A crash may have left half a line, which must not swallow the next.
        let mut last = [b'\n'];
        if let Some(end) = length.checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        // All of these lines are written again after a failure, so the part that fitted has to go.
        file.write_all(lines)
            .inspect_err(|_| _ = file.set_len(length))
    }

    /// Makes the last write, and says what is lost if that fails.
    pub fn close(&self) {
        let is_written = self.flush().is_ok();
        // A short command would never get to the end of its thinning. One that began earlier may have missed a file.
        if let Some(thinner) = self.thinner.lock().take()
            && thinner.join().is_ok()
            && let Some(retention) = *self.retention.lock()
        {
            thin(&self.directory, retention);
        }
        let spares = mem::take(&mut *self.spare_notes.lock());
        spares.into_iter().for_each(RunningCall::remove);
        if is_written {
            return;
        }
        let waiting = self.waiting.lock();
        let lines = waiting.lines.iter().filter(|byte| **byte == b'\n').count();
        // A call that has notes gets its record from them, at the next start.
        let lost = lines.saturating_sub(waiting.notes.len()) as u64 + waiting.dropped;
        if lost > 0 {
            tracing::error!("calls that are not recorded in the audit log: {lost}");
        }
    }
}

fn thin(directory: &Path, retention: Retention) {
    if let Err(error) = thinning::run(directory, retention) {
        tracing::error!(
            "old records cannot be removed from {}: {error}",
            directory.display()
        );
    }
}
