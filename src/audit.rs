//! Puts each call on record, however it ends.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde_json::Value;
use toolcell_core::{json, text};
use toolcell_runtime::Record;

use crate::host::Host;
use crate::registry::Registry;
use crate::{AuditRecord, Call, ErrorKind};

const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// A call's line of the log. Dropping it writes it, so a call whose future is dropped is recorded too.
pub struct Pending<'a> {
    host: &'a Host,
    registry: &'a Registry,
    record: Arc<Record>,
    line: AuditRecord,
    pub started: Instant,
}

impl<'a> Pending<'a> {
    pub fn begin(host: &'a Host, registry: &'a Registry, call: &Call, record: Arc<Record>) -> Self {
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
        Self { host, registry, record, line, started: Instant::now() }
    }

    /// Notes that what the guest writes is held back, and has no effect unless it is committed.
    pub fn holds_writes(&mut self, holds: bool) {
        self.line.discarded = holds;
    }

    /// A commit goes on even if the call is dropped, whose outcome is then not known.
    pub fn committing(&mut self, with_state: bool) {
        (self.line.discarded, self.line.state_changed) = (false, with_state);
        self.line.error = Some(ErrorKind::Uncertain);
    }

    pub fn commit_failed(&mut self, kind: ErrorKind, holds_writes: bool) {
        if kind != ErrorKind::Uncertain {
            (self.line.discarded, self.line.state_changed) = (holds_writes, false);
        }
    }

    pub fn end(mut self, error: Option<ErrorKind>) {
        (self.line.ok, self.line.error) = (error.is_none(), error);
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let (line, touched) = (&mut self.line, self.record.take_touched());
        // The repeat is the call, unless this part of it already touched something.
        if self.record.was_deferred()
            && touched.read.is_empty()
            && touched.written.is_empty()
            && touched.requests.is_empty()
        {
            return;
        }
        line.time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        line.duration_ms = self.started.elapsed().as_micros() as f64 / 1000.0;
        (line.read, line.written) = (Vec::from_iter(touched.read), Vec::from_iter(touched.written));
        line.discarded &= !line.written.is_empty();
        line.requests = Vec::from_iter(touched.requests);
        if !self.registry.audit_arguments {
            line.requests
                .iter_mut()
                .for_each(|request| request.truncate(request.find('?').unwrap_or(request.len())));
            line.requests.dedup();
        }
        (line.denials, line.dropped) = (self.record.denials(), touched.dropped);
        self.registry.scrubber.record(line);

        let urgent = line.state_changed
            || !(line.written.is_empty() && line.requests.is_empty() && line.denials.is_empty());
        // The call has had its effects, so nothing here may turn it into a failure.
        if let Err(error) = self.host.audit.append(line, urgent) {
            tracing::error!("the audit log has lost a record: {}", text::one_line(&error.to_string()));
        }
        if let Some(report) = &self.host.builder.on_audit {
            report(line);
        }
    }
}
