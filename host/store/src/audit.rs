//! A project's audit log: JSON Lines, rotated, and shared by any number of processes.
//!
//! Writers take a lock, so their lines never mix. A damaged line loses only its own record.

mod line;
mod running;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolcell_core::{AuditRecord, Error};

pub use self::running::RunningCall;
use crate::files::{self, cannot};
use crate::{Digest, Home};

const MAX_FILE_BYTES: u64 = 16 << 20;
const ROTATED_FILES: usize = 4;
/// How long a record that is not urgent may wait for others.
const LINGER: Duration = Duration::from_millis(100);
const MAX_WAITING_BYTES: usize = 256 << 10;
/// The directory, beside the log, with the notes on calls that have not ended.
const RUNNING: &str = "running";

/// A project's log. Dropping it writes the records that are still waiting. The timer's thread holds
/// only `Shared`, so it cannot delay that write until after the process has exited.
pub struct AuditLog(Arc<Shared>);

struct Shared {
    directory: PathBuf,
    max_file_bytes: u64,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    lines: Vec<u8>,
    has_timer: bool,
}

impl AuditLog {
    pub fn new(home: &Home, project: &Path) -> Arc<Self> {
        let name = Digest::of(project.as_os_str().as_encoded_bytes()).hex();
        let directory = home.data.join("audit").join(name);
        Self::at(directory, MAX_FILE_BYTES)
    }

    fn at(directory: PathBuf, max_file_bytes: u64) -> Arc<Self> {
        Arc::new(Self(Arc::new(Shared {
            directory,
            max_file_bytes,
            waiting: Mutex::default(),
        })))
    }

    /// Refuses a log that cannot be written, and puts on record the calls of processes that were killed.
    pub fn check(&self) -> Result<(), Error> {
        files::open_lock(&self.0.file(0))?;
        self.record_abandoned()
    }

    /// Starts the notes on a call that is about to have an effect.
    pub fn begin_notes(&self) -> Result<RunningCall, Error> {
        RunningCall::create(&self.0.directory.join(RUNNING))
    }

    fn record_abandoned(&self) -> Result<(), Error> {
        let directory = self.0.directory.join(RUNNING);
        for (call, record) in
            RunningCall::abandoned(&directory).map_err(cannot("read", &directory))?
        {
            self.append(&record, true)?;
            call.remove()?;
        }
        Ok(())
    }

    /// An `urgent` record is in the file when this returns. Any other follows shortly, in one write with others.
    pub fn append(&self, record: &AuditRecord, urgent: bool) -> Result<(), Error> {
        let line = line::encode(record)?;
        let mut waiting = self.0.waiting.lock();
        waiting.lines.extend_from_slice(line.as_bytes());
        if urgent || waiting.lines.len() > MAX_WAITING_BYTES {
            return self.0.write(&mut waiting.lines);
        }
        if !std::mem::replace(&mut waiting.has_timer, true) {
            let log = Arc::downgrade(&self.0);
            let timer = std::thread::Builder::new().spawn(move || {
                std::thread::sleep(LINGER);
                if let Some(log) = log.upgrade() {
                    log.waiting.lock().has_timer = false;
                    // Lines that cannot be written keep waiting, and the next urgent record reports
                    // the error.
                    let _ = log.flush();
                }
            });
            waiting.has_timer = timer.is_ok();
        }
        Ok(())
    }

    /// Hands over each record that `cursor` has not passed, oldest first. Damaged lines are counted in it.
    pub fn read(
        &self,
        cursor: &mut Cursor,
        mut each: impl FnMut(AuditRecord),
    ) -> Result<(), Error> {
        let log = &self.0;
        log.flush()?;
        self.record_abandoned()?;
        let failed = cannot("read", &log.directory);
        let mut unread = Vec::new();
        if log.directory.try_exists().map_err(failed)? {
            let _lock = files::lock(&log.directory.join("lock"))?;
            for generation in 0..=ROTATED_FILES {
                let mut file = match File::open(log.file(generation)) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    file => file.map_err(failed)?,
                };
                let metadata = file.metadata().map_err(failed)?;
                let start = cursor
                    .at
                    .filter(|(inode, _)| *inode == metadata.ino())
                    .map(|(_, offset)| offset);
                file.seek(io::SeekFrom::Start(start.unwrap_or(0)))
                    .map_err(failed)?;
                unread.push((
                    file.take(metadata.len().saturating_sub(start.unwrap_or(0))),
                    metadata,
                ));
                if start.is_some() {
                    break;
                }
            }
        }
        for (file, metadata) in unread.into_iter().rev() {
            for line in BufReader::new(file).split(b'\n') {
                match serde_json::from_slice(&line.map_err(failed)?) {
                    Ok(record) => each(record),
                    Err(_) => cursor.damaged += 1,
                }
            }
            cursor.at = Some((metadata.ino(), metadata.len()));
        }
        Ok(())
    }
}

impl Shared {
    /// The path of one of the log's files. Generation 0 is the newest.
    fn file(&self, generation: usize) -> PathBuf {
        match generation {
            0 => self.directory.join("audit.jsonl"),
            _ => self.directory.join(format!("audit.{generation}.jsonl")),
        }
    }

    fn flush(&self) -> Result<(), Error> {
        self.write(&mut self.waiting.lock().lines)
    }

    fn write(&self, lines: &mut Vec<u8>) -> Result<(), Error> {
        if lines.is_empty() {
            return Ok(());
        }
        let written = files::lock(&self.directory.join("lock")).and_then(|_lock| {
            self.write_locked(lines)
                .map_err(cannot("write", &self.file(0)))
        });
        if written.is_ok() || lines.len() > MAX_WAITING_BYTES {
            lines.clear();
        }
        written
    }

    fn write_locked(&self, lines: &[u8]) -> io::Result<()> {
        if fs::metadata(self.file(0)).is_ok_and(|newest| newest.len() >= self.max_file_bytes) {
            for generation in (0..ROTATED_FILES)
                .rev()
                .filter(|generation| self.file(*generation).exists())
            {
                fs::rename(self.file(generation), self.file(generation + 1))?;
            }
        }
        let mut file = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(self.file(0))?;
        // A crash or a full disk may have left half a line, which must not swallow the next.
        let mut last = [b'\n'];
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        file.write_all(lines)
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        let _ = self.0.flush();
    }
}

/// How far a reader has come. It starts at the oldest record, and follows rotation.
#[derive(Default)]
pub struct Cursor {
    /// The inode of the last file that was read, and the offset at which reading stopped.
    at: Option<(u64, u64)>,
    pub damaged: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(directory: &Path) -> Arc<AuditLog> {
        AuditLog::at(directory.into(), 4000)
    }

    fn append(log: &Arc<AuditLog>, tool: impl ToString) {
        let mut record = AuditRecord::default();
        record.tool = tool.to_string();
        log.append(&record, true).unwrap();
    }

    fn tools(log: &AuditLog, cursor: &mut Cursor) -> Vec<String> {
        let mut tools = Vec::new();
        log.read(cursor, |record| tools.push(record.tool)).unwrap();
        tools
    }

    #[test]
    fn a_reader_follows_rotation_and_only_the_oldest_records_go() {
        let directory = tempfile::tempdir().unwrap();
        let (log, mut cursor, mut followed) =
            (log(directory.path()), Cursor::default(), Vec::new());
        for number in 0..1000 {
            append(&log, number);
            if number % 100 == 99 {
                followed.extend(tools(&log, &mut cursor));
            }
        }
        assert_eq!(
            followed,
            (0..1000)
                .map(|number| number.to_string())
                .collect::<Vec<_>>()
        );
        let kept = tools(&log, &mut Cursor::default());
        assert!(
            (200..400).contains(&kept.len()) && followed.ends_with(&kept),
            "{}",
            kept.len()
        );
    }

    #[test]
    fn writers_that_share_a_log_lose_no_line() {
        let directory = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..50).for_each(|number| append(&log(directory.path()), number)));
            }
        });
        assert_eq!(
            tools(&log(directory.path()), &mut Cursor::default()).len(),
            200
        );
    }

    #[test]
    fn half_a_line_costs_only_itself() {
        let directory = tempfile::tempdir().unwrap();
        let (log, mut cursor) = (log(directory.path()), Cursor::default());
        fs::write(log.0.file(0), "{\"tool\":").unwrap();
        append(&log, "next");
        assert_eq!(
            (tools(&log, &mut cursor), cursor.damaged),
            (vec!["next".into()], 1)
        );
    }
}
