//! Counts what one call writes, creates and holds open. Passing any of these limits ends the call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use toolcell_core::{ToolError, text};

use super::error::{FileError, Result};
use crate::Ledger;

const MAX_OPEN_FILES: u64 = 256;
const MAX_CREATED: u64 = 100_000;
const MAX_LISTED_BYTES: u64 = 64 << 20;

pub struct Quota {
    ledger: Arc<Ledger>,
    disk_limit: u64,
    written: AtomicU64,
    created: AtomicU64,
    open_files: Arc<AtomicU64>,
    listed_bytes: Arc<AtomicU64>,
    /// The quota of the call that made this one, against which writes and new files count too.
    outer: Option<Arc<Quota>>,
}

/// An amount that is counted against a limit until this value is dropped.
pub struct Charge {
    count: Arc<AtomicU64>,
    amount: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.count.fetch_sub(self.amount, Ordering::Relaxed);
    }
}

impl Quota {
    pub fn new(ledger: Arc<Ledger>, disk_limit: u64) -> Self {
        Self {
            ledger,
            disk_limit,
            written: 0.into(),
            created: 0.into(),
            open_files: Arc::default(),
            listed_bytes: Arc::default(),
            outer: None,
        }
    }

    pub fn within(self, outer: Option<Arc<Self>>) -> Self {
        Self { outer, ..self }
    }

    /// Charges the outer call. Passing its limit ends both calls.
    fn charge_outer(&self, charge: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        match self.outer.as_deref().map_or(Ok(()), charge) {
            Err(FileError::Limit(limit)) => Err(FileError::Limit(self.ledger.pass_limit(limit))),
            charged => charged,
        }
    }

    fn charge(
        &self,
        count: &AtomicU64,
        amount: u64,
        limit: u64,
        passed: impl FnOnce() -> ToolError,
    ) -> Result<()> {
        let add = |used: u64| used.checked_add(amount).filter(|total| *total <= limit);
        if count
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .is_err()
        {
            return Err(FileError::Limit(self.ledger.pass_limit(passed())));
        }
        Ok(())
    }

    pub fn write(&self, bytes: u64) -> Result<()> {
        self.charge_outer(|outer| outer.write(bytes))?;
        self.charge(&self.written, bytes, self.disk_limit, || {
            ToolError::past_limit("the call wrote more", "disk", self.disk_limit)
        })
    }

    /// Charges for copying an existing file into a draft.
    pub fn copy(&self, bytes: u64) -> Result<()> {
        self.charge_outer(|outer| outer.copy(bytes))?;
        self.charge(&self.written, bytes, self.disk_limit, || {
            ToolError::past_limit(
                "the files that the call opened for writing are larger",
                "disk",
                self.disk_limit,
            )
            .with_hint(
                "the user can set `writes = \"direct\"` on the plugin, or raise its `disk` limit",
            )
        })
    }

    /// Ends the call after a failed write, since a tool that ignored the error would commit half a
    /// file.
    pub fn write_failed(&self, error: std::io::Error) -> FileError {
        FileError::Limit(self.ledger.pass_limit(ToolError::failed(format!(
            "a file could not be written: {error}"
        ))))
    }

    pub fn create(&self) -> Result<()> {
        self.charge_outer(Self::create)?;
        self.charge(&self.created, 1, MAX_CREATED, || {
            ToolError::fixed_limit(format!("{MAX_CREATED} new files and directories"))
        })
    }

    pub fn open_file(&self) -> Result<Charge> {
        self.charge(&self.open_files, 1, MAX_OPEN_FILES, || {
            ToolError::fixed_limit(format!("{MAX_OPEN_FILES} open files"))
        })?;
        Ok(Charge {
            count: self.open_files.clone(),
            amount: 1,
        })
    }

    pub fn listing(&self) -> Charge {
        Charge {
            count: self.listed_bytes.clone(),
            amount: 0,
        }
    }

    pub fn grow_listing(&self, listing: &mut Charge, bytes: u64) -> Result<()> {
        let passed = || {
            ToolError::fixed_limit(format!(
                "{} of directory listings",
                text::size(MAX_LISTED_BYTES)
            ))
        };
        self.charge(&listing.count, bytes, MAX_LISTED_BYTES, passed)?;
        listing.amount += bytes;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_files_are_counted() {
        let ledger = Arc::new(Ledger::default());
        let quota = Quota::new(ledger.clone(), 0);
        assert!((0..MAX_CREATED).all(|_| quota.create().is_ok()));
        let limit = ToolError::fixed_limit("100000 new files and directories");
        assert!(matches!(quota.create(), Err(FileError::Limit(passed)) if passed == limit));
        assert_eq!(ledger.judge(Ok(())), Err(limit));
    }
}
