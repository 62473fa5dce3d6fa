//! Writes down a call's effects as they begin, so that the audit log has them even if the process is killed.
//! An effect that cannot be written down is refused.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use toolcell_broker::Effect;
use toolcell_core::scrub::Scrubber;
use toolcell_core::{AuditRecord, Error, ErrorKind, Listed, ToolError, Touch};
use toolcell_store::{AuditLog, RunningCall};

use crate::context::Context;

pub struct Notes {
    log: Arc<AuditLog>,
    scrubber: Scrubber,
    /// The call's record as it would be if nothing more were heard of it.
    call: AuditRecord,
    started: Instant,
    file: Mutex<NotesFile>,
}

enum NotesFile {
    NotYetNeeded,
    Open(RunningCall),
    /// The call is on record, and a note that came after that would put it there twice.
    Closed,
}

/// Gives a line its time, and takes out what the log must not hold.
pub fn prepare_for_log(
    line: &mut AuditRecord,
    started: Instant,
    keeps_queries: bool,
    scrubber: &Scrubber,
) {
    line.time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    line.duration_ms = started.elapsed().as_micros() as f64 / 1000.0;
    if !keeps_queries {
        for request in &mut line.requests {
            request.truncate(request.find('?').unwrap_or(request.len()));
        }
        line.requests.dedup();
    }
    scrubber.record(line);
}

fn unrecordable(error: Error) -> ToolError {
    ToolError::failed(format!(
        "no call may change or send anything while the audit log cannot be written: {error}"
    ))
    .with_hint("only the user can mend that; calls that only read still work")
}

impl Notes {
    /// `heading` says which call it is.
    pub fn new(cx: &Context<'_>, mut heading: AuditRecord) -> Self {
        heading.error = Some(ErrorKind::Uncertain);
        let (log, file) = (
            cx.project.host.audit.clone(),
            Mutex::new(NotesFile::NotYetNeeded),
        );
        Self {
            log,
            scrubber: cx.scrubber.clone(),
            call: heading,
            started: cx.started,
            file,
        }
    }

    /// Notes that the call is about to have an effect, which is not yet known.
    pub fn begin(&self) -> Result<(), ToolError> {
        self.write(None)
    }

    /// Notes a request, or a write that is not held back.
    pub fn effect(&self, effect: &Effect<'_>) -> Result<(), ToolError> {
        let mut note = AuditRecord::default();
        match (effect.listed, effect.touch) {
            (Listed::AlreadyThere, _) => return self.begin(),
            (Listed::NoRoom, _) => note.dropped = 1,
            (Listed::Added, Touch::Request) => note.requests.push(effect.entry.to_owned()),
            (Listed::Added, _) => {
                note.written.push(effect.entry.to_owned());
                note.direct = true;
            }
        }
        self.add(note)
    }

    pub fn add(&self, note: AuditRecord) -> Result<(), ToolError> {
        self.write(Some(note))
    }

    fn write(&self, note: Option<AuditRecord>) -> Result<(), ToolError> {
        let mut file = self.file.lock();
        let mut lines = Vec::from_iter(note);
        if matches!(*file, NotesFile::NotYetNeeded) {
            *file = NotesFile::Open(self.log.begin_notes().map_err(unrecordable)?);
            lines.insert(0, self.call.clone());
        }
        let NotesFile::Open(file) = &mut *file else {
            return Err(ToolError::failed("the call has ended"));
        };
        lines.iter_mut().try_for_each(|line| {
            prepare_for_log(
                line,
                self.started,
                self.call.arguments.is_some(),
                &self.scrubber,
            );
            file.note(line).map_err(unrecordable)
        })
    }

    /// Gives the file, if anything was noted, for removal once the call's own record has taken its place.
    pub fn close(&self) -> Option<RunningCall> {
        match std::mem::replace(&mut *self.file.lock(), NotesFile::Closed) {
            NotesFile::Open(file) => Some(file),
            NotesFile::NotYetNeeded | NotesFile::Closed => None,
        }
    }
}
