//! Reads a project's audit log. A damaged line is counted and skipped.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use toolcell_core::{AuditRecord, Error};
use toolcell_project::{Host, Options};
use toolcell_store::{AuditLog, Cursor};

pub struct AuditReader {
    log: Arc<AuditLog>,
    root: PathBuf,
    cursor: Cursor,
}

impl AuditReader {
    /// Opens the log without reading the configuration. A directory with no `toolcell.toml` has the
    /// log of the calls that were made there with `--plugin`.
    pub fn open(options: Options) -> Result<Self, Error> {
        Ok(Self::of(&*Host::open(Options {
            may_be_new: true,
            ..options
        })?))
    }

    pub(crate) fn of(host: &Host) -> Self {
        Self {
            log: host.audit.clone(),
            root: host.location.root.clone(),
            cursor: Cursor::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Passes `each` the records that were not yet read, oldest first, and returns how many lines
    /// were damaged.
    pub fn read(
        &mut self,
        since: Option<SystemTime>,
        mut each: impl FnMut(AuditRecord),
    ) -> Result<usize, Error> {
        let mut timeless = 0;
        self.log.read(&mut self.cursor, |record| {
            match humantime::parse_rfc3339(&record.time) {
                Ok(time) if since.is_none_or(|since| time >= since) => each(record),
                Ok(_) => {}
                Err(_) => timeless += 1,
            }
        })?;
        Ok(timeless + std::mem::take(&mut self.cursor.damaged))
    }
}
