//! Puts each call on record, however it ends.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use serde_json::Value;
use toolcell_core::scrub::Scrubber;
use toolcell_core::{json, text};
use toolcell_runtime::{Effect, Listed, Record, Touch};
use toolcell_store::{AuditLog, RunningCall};

use crate::host::Host;
use crate::registry::Registry;
use crate::{AuditRecord, Call, Error, ErrorKind};

const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// A call's line of the log. Dropping it writes it, so a call whose future is dropped is recorded too.
pub struct Pending<'a> {
    host: &'a Host,
    scrubber: &'a Scrubber,
    record: Arc<Record>,
    line: AuditRecord,
    /// Made only for a call that can have an effect.
    notes: Option<Arc<Notes>>,
    /// Whether the guest's writes wait for a commit.
    holds_writes: bool,
    pub started: Instant,
}

/// Writes down a call's effects as they begin, so that the log has them even if the process is killed.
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

impl<'a> Pending<'a> {
    pub fn begin(
        host: &'a Host,
        registry: &Registry,
        scrubber: &'a Scrubber,
        call: &Call,
        record: Arc<Record>,
    ) -> Self {
        let mut line = AuditRecord::default();
        (line.version, line.error) = (AuditRecord::VERSION, Some(ErrorKind::Cancelled));
        line.client = call.client.clone();
        line.tool = text::shorten(&call.tool, 128).into_owned();
        if let Some(loaded) = registry.plugin_of(&call.tool) {
            (line.plugin, line.digest) =
                (Some(loaded.config.name.clone()), Some(loaded.plugin.digest.to_string()));
        }
        line.arguments = registry.audit_arguments.then(|| {
            let arguments = &call.arguments;
            if json::deeper_than(arguments, json::MAX_DEPTH)
                || json::larger_than(arguments, MAX_ARGUMENT_BYTES)
            {
                Value::from("[too large to keep]")
            } else {
                arguments.clone()
            }
        });
        Self { host, scrubber, record, line, notes: None, holds_writes: false, started: Instant::now() }
    }

    pub fn notes(&mut self) -> Arc<Notes> {
        let new = || {
            let mut call = self.line.clone();
            call.error = Some(ErrorKind::Uncertain);
            call.discarded = false;
            Arc::new(Notes {
                log: self.host.audit.clone(),
                scrubber: self.scrubber.clone(),
                call,
                started: self.started,
                file: Mutex::new(NotesFile::NotYetNeeded),
            })
        };
        self.notes.get_or_insert_with(new).clone()
    }

    /// Notes that the guest starts. Writes that are held back count as discarded until they are committed.
    pub fn running(&mut self, holds_writes: bool) {
        self.holds_writes = holds_writes;
        self.line.discarded = holds_writes;
    }

    /// Notes that the guest succeeded and left no write to commit, as when it removes the file that it made.
    pub fn nothing_to_discard(&mut self) {
        self.line.discarded = false;
    }

    pub fn replayed(&mut self) {
        self.line.replayed = true;
    }

    /// A commit goes on even if the call is dropped, whose outcome is then not known.
    pub fn committing(&mut self, with_state: bool) {
        let mut note = AuditRecord::default();
        note.written = self.record.written();
        note.state_changed = with_state;
        self.notes().add(note);
        self.line.discarded = false;
        self.line.state_changed = with_state;
        self.line.error = Some(ErrorKind::Uncertain);
    }

    pub fn commit_failed(&mut self, kind: ErrorKind) {
        if kind != ErrorKind::Uncertain {
            self.line.discarded = self.holds_writes;
            self.line.state_changed = false;
            self.line.error = Some(ErrorKind::Cancelled);
        }
    }

    pub fn end(mut self, error: Option<ErrorKind>) {
        (self.line.ok, self.line.error) = (error.is_none(), error);
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let notes = self.notes.as_ref().and_then(|notes| notes.close());
        let (line, touched) = (&mut self.line, self.record.take_touched());
        // The repeat is the call, unless this part of it already touched something.
        if self.record.was_deferred()
            && touched.read.is_empty()
            && touched.written.is_empty()
            && touched.requests.is_empty()
        {
            return;
        }
        (line.read, line.written) = (Vec::from_iter(touched.read), Vec::from_iter(touched.written));
        line.discarded &= !line.written.is_empty();
        line.requests = Vec::from_iter(touched.requests);
        (line.denials, line.dropped) = (self.record.denials(), touched.dropped);
        let keeps_queries = line.arguments.is_some();
        prepare_for_log(line, self.started, keeps_queries, self.scrubber);

        let urgent = notes.is_some()
            || line.state_changed
            || !(line.written.is_empty() && line.requests.is_empty() && line.denials.is_empty());
        // The call has had its effects, so nothing here may turn it into a failure.
        let appended = self.host.audit.append(line, urgent);
        if let Err(error) = appended.and_then(|()| notes.map_or(Ok(()), RunningCall::remove)) {
            tracing::error!("the audit log has lost a record: {}", text::one_line(&error.to_string()));
        }
        if let Some(report) = &self.host.builder.on_audit {
            report(line);
        }
    }
}

/// Gives a line its time, and takes out what the log must not hold.
fn prepare_for_log(line: &mut AuditRecord, started: Instant, keeps_queries: bool, scrubber: &Scrubber) {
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

impl Notes {
    /// Notes a request, or a write that is not held back.
    pub fn effect(&self, effect: &Effect<'_>) {
        let mut note = AuditRecord::default();
        match (effect.listed, effect.touch) {
            (Listed::AlreadyThere, _) => return,
            (Listed::NoRoom, _) => note.dropped = 1,
            (Listed::Added, Touch::Request) => note.requests.push(effect.entry.to_owned()),
            (Listed::Added, _) => note.written.push(effect.entry.to_owned()),
        }
        self.add(note);
    }

    fn add(&self, note: AuditRecord) {
        if let Err(error) = self.write(note) {
            tracing::error!(
                "the audit log cannot note a running call: {}",
                text::one_line(&error.to_string())
            );
        }
    }

    fn write(&self, note: AuditRecord) -> Result<(), Error> {
        let mut file = self.file();
        let mut lines = vec![note];
        if matches!(*file, NotesFile::NotYetNeeded) {
            *file = NotesFile::Open(self.log.begin_notes()?);
            lines.insert(0, self.call.clone());
        }
        let NotesFile::Open(file) = &mut *file else { return Ok(()) };
        lines.iter_mut().try_for_each(|line| {
            prepare_for_log(line, self.started, self.call.arguments.is_some(), &self.scrubber);
            file.note(line)
        })
    }

    fn close(&self) -> Option<RunningCall> {
        match std::mem::replace(&mut *self.file(), NotesFile::Closed) {
            NotesFile::Open(file) => Some(file),
            NotesFile::NotYetNeeded | NotesFile::Closed => None,
        }
    }

    fn file(&self) -> MutexGuard<'_, NotesFile> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
