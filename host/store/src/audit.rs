//! A project's audit log: JSON Lines, rotated, and shared by any number of processes.
//!
//! Writers take a lock, so their lines never mix. A damaged line loses only its own record. A call has no effect
//! without its notes, and gets none while the log cannot be written.

mod line;
mod reader;
mod running;
mod segments;
mod sieve;
mod thinning;
mod writer;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::{AuditRecord, Error};
use toolcell_policy::Retention;

pub use self::reader::Cursor;
use self::reader::Unread;
pub use self::running::RunningCall;
pub use self::sieve::Sieve;
use self::writer::Writer;
use crate::Home;
use crate::files::{self, cannot};

/// The directory, beside the log, with the notes on calls that have not ended.
const RUNNING: &str = "running";

/// A project's log. Dropping it writes the records that are still waiting.
pub struct AuditLog(Arc<Writer>);

impl AuditLog {
    pub fn new(home: &Home, project: &Path) -> Arc<Self> {
        Self::at(home.of_project("audit", project))
    }

    fn at(directory: PathBuf) -> Arc<Self> {
        Arc::new(Self(Writer::new(directory)))
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.0.directory
    }

    /// Says how much to keep. Until then this process deletes nothing.
    pub fn set_retention(&self, retention: Retention) {
        self.0.set_retention(retention);
    }

    /// Moves the records of `former` into this log.
    pub(crate) fn take_over(&self, former: &Self) -> Result<(), Error> {
        former.open()?;
        let (from, to) = (former.directory(), self.directory());
        let _locks = [
            files::lock(&from.join("lock"))?,
            files::lock(&to.join("lock"))?,
        ];
        let older = segments::list(from).map_err(cannot("read", from))?;
        let mut all = older
            .into_iter()
            .map(|it| it.path)
            .chain([segments::newest(from)]);
        all.try_for_each(|file| segments::add(to, &file))
            .map_err(cannot("move", from))
    }

    /// Differs once a record has been written.
    pub fn revision(&self) -> Option<(u64, std::time::SystemTime)> {
        let newest = segments::newest(self.directory()).metadata().ok()?;
        Some((newest.len(), newest.modified().ok()?))
    }

    /// Makes the log if there is none, and puts on record the calls of processes that were killed.
    pub fn open(&self) -> Result<(), Error> {
        files::open_lock(&segments::newest(self.directory()))?;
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
        sieve: &Sieve,
        mut each: impl FnMut(AuditRecord),
    ) -> Result<(), Error> {
        self.visit(cursor, false, sieve, |record| {
            each(record);
            ControlFlow::Continue(())
        })
    }

    /// The same, newest first and until `each` has had enough. Afterwards `cursor` is at the end.
    pub fn search(
        &self,
        cursor: &mut Cursor,
        sieve: &Sieve,
        each: impl FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        self.visit(cursor, true, sieve, each)
    }

    fn visit(
        &self,
        cursor: &mut Cursor,
        is_backwards: bool,
        sieve: &Sieve,
        each: impl FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        self.record_abandoned()?;
        let damaged =
            Unread::take(self.directory(), cursor, sieve)?.read(is_backwards, sieve, each);
        cursor.damaged += damaged.map_err(cannot("read", self.directory()))?;
        Ok(())
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    fn log(directory: &Path, size: u64) -> Arc<AuditLog> {
        let log = AuditLog::at(directory.into());
        log.set_retention(Retention {
            keep: Duration::from_secs(3600),
            size,
        });
        log
    }

    fn append(log: &Arc<AuditLog>, tool: impl ToString) {
        let mut record = AuditRecord::default();
        record.tool = tool.to_string();
        log.append(&record, None, true).unwrap();
        log.flush();
    }

    fn tools(log: &AuditLog, cursor: &mut Cursor) -> Vec<String> {
        let mut tools = Vec::new();
        log.read(cursor, &Sieve::default(), |record| tools.push(record.tool))
            .unwrap();
        tools
    }

    #[test]
    fn a_reader_follows_rotation_and_only_the_oldest_records_go() {
        let directory = tempfile::tempdir().unwrap();
        let (log, mut cursor, mut followed) =
            (log(directory.path(), 64_000), Cursor::default(), Vec::new());
        for number in 0..2000 {
            append(&log, number);
            if number % 100 == 99 {
                followed.extend(tools(&log, &mut cursor));
            }
        }
        assert_eq!(
            followed,
            (0..2000)
                .map(|number| number.to_string())
                .collect::<Vec<_>>()
        );
        drop(log);
        let kept = tools(
            &AuditLog::at(directory.path().into()),
            &mut Cursor::default(),
        );
        assert!(
            (700..1100).contains(&kept.len()) && followed.ends_with(&kept),
            "{}",
            kept.len()
        );
    }

    #[test]
    fn writers_that_share_a_log_lose_no_line() {
        let directory = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..50).for_each(|number| append(&log(directory.path(), 64_000), number))
                });
            }
        });
        assert_eq!(
            tools(&log(directory.path(), 64_000), &mut Cursor::default()).len(),
            200
        );
    }

    #[test]
    fn half_a_line_costs_only_itself() {
        let directory = tempfile::tempdir().unwrap();
        let (log, mut cursor) = (log(directory.path(), 64_000), Cursor::default());
        fs::write(segments::newest(log.directory()), "{\"tool\":").unwrap();
        append(&log, "next");
        assert_eq!(
            (tools(&log, &mut cursor), cursor.damaged),
            (vec!["next".into()], 1)
        );
    }
}
