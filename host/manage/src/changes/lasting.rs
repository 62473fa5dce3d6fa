//! Says what an undo cannot take back. The audit log knows that, also of calls that left nothing in the history.

use std::sync::Arc;
use std::time::SystemTime;

use toolcell_core::text::counted;
use toolcell_core::{AuditRecord, Error, text};
use toolcell_project::Host;

use crate::show::{AuditFilter, AuditReader, story};

const MAX_LINES: usize = 50;
const MAX_SEARCHED: usize = 1000;

pub(super) fn unknown(noun: &str, id: &str) -> Error {
    Error::new(format!(
        "the history has no {noun} {:?}; `toolcell change:list` shows what it has",
        text::shorten(id, 128)
    ))
}

/// A line for each effect of the matching calls that the history does not have.
pub(super) fn effects(host: &Arc<Host>, filter: &AuditFilter) -> Result<Vec<String>, Error> {
    let (mut lines, mut more) = (Vec::new(), 0);
    AuditReader::of(host).read(filter, |record| {
        let effects = effects_of(host, &record);
        more += effects.len().saturating_sub(MAX_LINES - lines.len());
        let effects = effects.into_iter().take(MAX_LINES - lines.len());
        lines.extend(
            effects.map(|effect| format!("{} ({}) {effect}", story::actor(&record), record.id)),
        );
    })?;
    lines.extend((more > 0).then(|| {
        format!(
            "and {}; `toolcell audit:show` lists them",
            counted(more, "other")
        )
    }));
    Ok(lines)
}

/// What the newest call since then changed, of those that the history does not have.
pub(super) fn latest_unkept(
    host: &Arc<Host>,
    since: Option<SystemTime>,
) -> Result<Option<String>, Error> {
    let filter = AuditFilter {
        changes: true,
        since,
        ..AuditFilter::default()
    };
    let unkept = |record: &AuditRecord| {
        let has_no_entry = host.history.find(&record.id).is_ok_and(|it| it.is_none());
        let counts = has_no_entry && (record.ok || record.direct) && !record.is_of_command();
        let change = unkept_changes(host, record)
            .into_iter()
            .next()
            .filter(|_| counts)?;
        Some(format!("{} ({}) {change}", story::actor(record), record.id))
    };
    let found = AuditReader::of(host).newest(&filter, MAX_SEARCHED)?;
    Ok(found.records.iter().find_map(unkept))
}

fn effects_of(host: &Host, record: &AuditRecord) -> Vec<String> {
    if record.remote && !record.requests.is_empty() {
        return vec!["ran on a remote server".into()];
    }
    let sent = record
        .requests
        .iter()
        .map(|request| format!("sent {request}"));
    sent.chain(unkept_changes(host, record)).collect()
}

fn unkept_changes(host: &Host, record: &AuditRecord) -> Vec<String> {
    let (history, id, mut effects) = (&host.history, &record.id, Vec::new());
    if !record.has_changed_something() {
        return effects;
    }
    let is_kept = history.find(id).is_ok_and(|entry| entry.is_some());
    if record.direct {
        let paths = record
            .written
            .iter()
            .map(|path| crate::project_path(&host.location.root, path.as_ref()));
        effects.extend(paths.map(|path| format!("wrote {path} directly")));
    } else if !is_kept && !record.changes.is_empty() {
        effects.push("changed files that the history does not have".into());
    }
    if record.state_changed && history.states(id, "").is_ok_and(|states| states.is_empty()) {
        effects.push("changed state that the history does not have".into());
    }
    effects
}
