//! Notes on calls that have not ended yet, from which a killed call still gets its record.
//!
//! A call that is about to have an effect makes a file, keeps it locked, and appends a line for each effect.
//! It empties the file once its record is in the log. So a file that nobody has locked is a dead process's.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolcell_core::{AuditRecord, Error};

use super::line;
use crate::files::{self, cannot};

/// The notes on one call. If they are dropped and not removed, the next reader puts the call on record.
pub struct RunningCall {
    file: File,
    path: PathBuf,
}

impl RunningCall {
    /// Makes `directory` too, but not the log's own above it.
    pub(super) fn create(directory: &Path) -> io::Result<Self> {
        let create = || {
            tempfile::Builder::new()
                .prefix("call-")
                .tempfile_in(directory)
        };
        loop {
            let created = match create() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    // If this fails for any reason but a race, so does the next step.
                    let _ = fs::create_dir(directory);
                    create()
                }
                created => created,
            };
            let (file, path) = created?.keep()?;
            // Until it is locked, a reader may take it for a dead process's, and remove it.
            if files::wait_for_lock(&file, Duration::ZERO)? && files::is_at(&file, &path) {
                return Ok(Self { file, path });
            }
        }
    }

    /// Fails if the disk has no room for a note.
    pub(super) fn check_room(&mut self) -> Result<(), Error> {
        let written = self.file.write_all(b"\n");
        written.map_err(cannot("write", &self.path))
    }

    /// Appends a note. The first note describes the call, and each later one adds to its lists of
    /// effects.
    pub fn note(&mut self, note: &AuditRecord) -> Result<(), Error> {
        self.file
            .write_all(line::encode(note)?.as_bytes())
            .map_err(cannot("write", &self.path))
    }

    /// Empties the notes of a call whose record is in the log, so that the file can serve another call.
    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.rewind()
    }

    /// Whether the path still leads to this file, which it does not once toolcell's data has been replaced.
    pub(super) fn is_in_place(&self) -> bool {
        files::is_at(&self.file, &self.path)
    }

    /// Removes the notes of a call whose record is in the log.
    pub fn remove(self) {
        // Notes that stay would put the call on record twice, and empty ones do not.
        if fs::remove_file(&self.path).is_err() {
            let _ = self.file.set_len(0);
        }
    }

    /// The calls in `directory` whose processes have died, each with the record that its notes add up to.
    pub(super) fn abandoned(directory: &Path) -> io::Result<Vec<(Self, AuditRecord)>> {
        let entries = match fs::read_dir(directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut abandoned = Vec::new();
        for entry in entries {
            let Some(call) = Self::take_over(entry?.path())? else {
                continue;
            };
            match call.record()? {
                Some(record) => abandoned.push((call, record)),
                None => call.remove(),
            }
        }
        abandoned.sort_by(|(_, one), (_, other)| one.time.cmp(&other.time));
        Ok(abandoned)
    }

    /// Locks the notes of a dead process's call. Gives None if the call is still running, or has
    /// ended since the directory was listed.
    fn take_over(path: PathBuf) -> io::Result<Option<Self>> {
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        match file.try_lock() {
            Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(Self { file, path })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn record(&self) -> io::Result<Option<AuditRecord>> {
        let mut whole: Option<AuditRecord> = None;
        for line in BufReader::new(&self.file).split(b'\n') {
            // The kill may have cut the last note short.
            let Ok(note) = serde_json::from_slice::<AuditRecord>(&line?) else {
                continue;
            };
            let Some(record) = &mut whole else {
                whole = Some(note);
                continue;
            };
            record.time = note.time;
            record.duration_ms = note.duration_ms;
            record.approval = note.approval.or(record.approval);
            record.direct |= note.direct;
            record.state_changed |= note.state_changed;
            record.dropped = record.dropped.saturating_add(note.dropped);
            for (list, more) in [
                (&mut record.requests, note.requests),
                (&mut record.written, note.written),
            ] {
                list.extend(more);
                list.sort_unstable();
                list.dedup();
            }
        }
        Ok(whole)
    }
}
