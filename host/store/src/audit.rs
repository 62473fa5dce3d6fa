//! A project's audit log: JSON Lines, rotated, and shared by any number of processes.
//!
//! Writers take a lock, so their lines never mix. A damaged line loses only its own record. A call has no effect
//! without its notes, and gets none while the log cannot be written.

mod line;
mod running;
mod writer;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::{AuditRecord, Error};

pub use self::running::RunningCall;
use self::writer::{ROTATED_FILES, Writer};
use crate::files::{self, cannot};
use crate::{Digest, Home};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The directory, beside the log, with the notes on calls that have not ended.
const RUNNING: &str = "running";

/// A project's log. Dropping it writes the records that are still waiting.
pub struct AuditLog(Arc<Writer>);

impl AuditLog {
    pub fn new(home: &Home, project: &Path) -> Arc<Self> {
        let name = Digest::of(project.as_os_str().as_encoded_bytes()).hex();
        let directory = home.data.join("audit").join(name);
        Self::at(directory, MAX_FILE_BYTES)
    }

    fn at(directory: PathBuf, max_file_bytes: u64) -> Arc<Self> {
        Arc::new(Self(Writer::new(directory, max_file_bytes)))
    }

    /// Makes the log if there is none, and puts on record the calls of processes that were killed.
    pub fn open(&self) -> Result<(), Error> {
        files::open_lock(&self.0.file(0))?;
        self.record_abandoned()
    }

    /// Fails with the cause if a call could have no effect now, since it could not be recorded. It blocks.
    pub fn check(&self) -> Result<(), Error> {
        self.0.flush()?;
        let mut probe = self.begin_notes()?;
        let written = probe.check_room();
        probe.remove();
        written
    }

    /// Fails if the log is gone, which means that the rest of toolcell's data is too.
    pub fn check_in_place(&self) -> Result<(), Error> {
        let found = self.0.directory.metadata();
        found.map(drop).map_err(|error| self.0.cannot_write(error))
    }

    /// Starts the notes on a call that is about to have an effect. Fails while the log cannot be written.
    pub fn begin_notes(&self) -> Result<RunningCall, Error> {
        // The cause may have passed since the last try.
        if self.0.failure().is_some() {
            self.0.flush_at_once();
        }
        if let Some(failure) = self.0.failure() {
            return Err(failure);
        }
        let create = || RunningCall::create(&self.0.directory.join(RUNNING));
        let notes = self.0.spare_notes().map_or_else(create, Ok);
        notes.map_err(|error| self.0.cannot_write(error))
    }

    fn record_abandoned(&self) -> Result<(), Error> {
        let directory = self.0.directory.join(RUNNING);
        for (call, record) in
            RunningCall::abandoned(&directory).map_err(cannot("read", &directory))?
        {
            self.0.add(&line::encode(&record)?, Some(call));
        }
        // A failure has been logged. The notes stay, and a log that is full can still be read.
        let _ = self.0.flush();
        Ok(())
    }

    /// Adds a record, which takes the place of the call's `notes` once it is written. It never waits.
    ///
    /// An `urgent` record is written at once, and any other shortly, in one write with others. Gives true if another
    /// writer was in the way of that, so that the caller should [`Self::flush`].
    pub fn append(
        &self,
        record: &AuditRecord,
        notes: Option<RunningCall>,
        urgent: bool,
    ) -> Result<bool, Error> {
        let is_due = self.0.add(&line::encode(record)?, notes) || urgent;
        // While the log fails, its timer tries again, so that each call need not.
        Ok(is_due && self.0.failure().is_none() && !self.0.flush_at_once())
    }

    /// Writes the records that wait. It blocks for a few seconds at most. A failure is logged, and they go on waiting.
    pub fn flush(&self) {
        let _ = self.0.flush();
    }

    /// Hands over each record that `cursor` has not passed, oldest first. Damaged lines are counted in it.
    pub fn read(
        &self,
        cursor: &mut Cursor,
        mut each: impl FnMut(AuditRecord),
    ) -> Result<(), Error> {
        let log = &self.0;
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

impl Drop for AuditLog {
    fn drop(&mut self) {
        self.0.close();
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
    use std::fs;

    use super::*;

    fn log(directory: &Path) -> Arc<AuditLog> {
        AuditLog::at(directory.into(), 4000)
    }

    fn append(log: &Arc<AuditLog>, tool: impl ToString) {
        let mut record = AuditRecord::default();
        record.tool = tool.to_string();
        log.append(&record, None, true).unwrap();
        log.flush();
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
