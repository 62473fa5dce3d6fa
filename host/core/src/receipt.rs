//! All that is known of a call. The caller's reply and the audit line are views of it, so they cannot disagree.

use std::mem::take;

use crate::{Activity, AuditRecord, ErrorKind, Outcome, ToolError};

#[derive(Debug)]
pub struct Receipt {
    /// Which call it is, and what the stages have noted of it. [`Self::complete_record`] adds the rest.
    pub record: AuditRecord,
    pub activity: Activity,
    /// Whether the tool's writes were held back and never committed.
    pub writes_were_dropped: bool,
    pub writes_directly: bool,
    /// What the caller is told.
    pub outcome: Outcome,
}

/// The receipt of a call that was cancelled before it did anything.
impl Default for Receipt {
    fn default() -> Self {
        Self {
            record: AuditRecord {
                version: AuditRecord::VERSION,
                ..AuditRecord::default()
            },
            activity: Activity::default(),
            writes_were_dropped: false,
            writes_directly: false,
            outcome: cancelled(),
        }
    }
}

impl Receipt {
    /// Moves the call's activity into its record, and says there how it ended. The record has yet to be given its
    /// time, and to have its secrets masked.
    pub fn complete_record(&mut self) -> &mut AuditRecord {
        let (record, outcome) = (&mut self.record, &self.outcome);
        record.ok = outcome.result.is_ok();
        record.error = outcome.result.as_ref().err().map(|error| error.kind);
        if !self.activity.is_empty() {
            list_activity(record, take(&mut self.activity));
            record.discarded = self.writes_were_dropped && !record.written.is_empty();
            record.direct = self.writes_directly && !record.written.is_empty();
        }
        if !(outcome.dry_run || outcome.changes.is_empty()) {
            record.list_changes(&outcome.changes);
        }
        record
    }

    /// What the caller is told, once the record is no longer needed.
    pub fn take_outcome(&mut self) -> Outcome {
        self.outcome.id = take(&mut self.record.id);
        self.outcome.run = take(&mut self.record.run);
        std::mem::replace(&mut self.outcome, cancelled())
    }
}

fn cancelled() -> Outcome {
    Outcome::new(Err(ToolError::new(ErrorKind::Cancelled, "")))
}

fn list_activity(record: &mut AuditRecord, activity: Activity) {
    let Activity {
        read,
        read_folders,
        missing,
        written,
        written_folders,
        requests,
        denials,
        dropped,
    } = activity;
    if !record.ok {
        let is_only_tried = |path: &String| !read.contains(path) && !written.contains(path);
        record.tried = missing.into_iter().filter(is_only_tried).collect();
    }
    record.read = Vec::from_iter(read);
    record.read_folders = read_folders.patterns();
    record.written = Vec::from_iter(written);
    record.written_folders = written_folders.patterns();
    record.requests = Vec::from_iter(requests);
    record.denials = denials;
    record.dropped = dropped;
}
