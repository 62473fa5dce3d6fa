//! Puts an audit record in words, for the terminal and the page alike. The text is not yet escaped.

use std::path::Path;

use toolcell_core::text::counted;
use toolcell_core::{AuditRecord, Change, ChangeKind, ErrorKind};
use toolcell_schema::names;

use crate::entries::project_path;

/// How many things of one kind a brief line names.
const MAX_NAMED: usize = 3;

/// The record's tool or command. An unknown tool's name is whatever the caller sent, and must not pass for a command
/// or for further columns.
pub fn actor(record: &AuditRecord) -> String {
    if names::is_valid(&record.tool) || record.is_of_command() {
        return record.tool.clone();
    }
    format!("{:?}", record.tool)
}

/// `ok`, or the kind of its error.
pub fn ending(record: &AuditRecord) -> String {
    if record.ok {
        return "ok".into();
    }
    record.error.unwrap_or(ErrorKind::Failed).to_string()
}

/// The change, with its paths as they are written in the project at `root`.
pub fn relative(root: &Path, mut change: Change) -> Change {
    change
        .paths_mut()
        .for_each(|path| *path = project_path(root, Path::new(path)));
    change
}

/// What a change is to: its path, or both of a move's.
pub fn subject(change: &Change) -> String {
    let from = change.from.as_ref().map(|from| format!("{from} -> "));
    format!(
        "{}{}{}",
        from.unwrap_or_default(),
        change.path,
        if change.directory { "/" } else { "" }
    )
}

/// Each thing that the call did, as a label and what it did that to. What matters most comes first.
pub fn deeds(root: &Path, record: &AuditRecord) -> Vec<(&'static str, String)> {
    let path = |path: &String| project_path(root, Path::new(path));
    let mut deeds = Vec::new();
    let mut add = |label, details: &mut dyn Iterator<Item = String>| {
        deeds.extend(details.map(|it| (label, it)))
    };
    let plugin = record
        .plugin
        .as_ref()
        .map(|name| format!("{name}: "))
        .unwrap_or_default();
    add(
        "rights",
        &mut record.rights.iter().map(|right| format!("{plugin}{right}")),
    );
    add("undid", &mut record.undoes.iter().cloned());
    for change in &record.changes {
        let label = match change.kind {
            ChangeKind::Create => "created",
            ChangeKind::Delete => "deleted",
            ChangeKind::Move => "moved",
            ChangeKind::Touch => "touched",
            _ => "changed",
        };
        add(
            label,
            &mut [subject(&relative(root, change.clone()))].into_iter(),
        );
    }
    let is_told = !record.changes.is_empty();
    let has_untold = record.changes.len() >= record.written.len();
    let written = record.written.iter().filter(|_| !is_told);
    let folders = record
        .written_folders
        .iter()
        .filter(|_| !is_told || has_untold);
    let label = match (record.discarded, is_told) {
        (true, _) => "discarded",
        (_, true) => "more in",
        _ if record.is_held_for_parent() => "drafted",
        _ => "wrote",
    };
    add(label, &mut written.chain(folders).map(path));
    add(
        "changed",
        &mut record.state_changed.then(|| "its state".into()).into_iter(),
    );
    add("sent", &mut record.requests.iter().cloned());
    add(
        "read",
        &mut record.read.iter().chain(&record.read_folders).map(path),
    );
    add("tried", &mut record.tried.iter().map(path));
    deeds
}

/// What else there is to know of the call, apart from its denials.
pub fn remarks(record: &AuditRecord) -> Vec<(&'static str, String)> {
    let is_uncertain = record.error == Some(ErrorKind::Uncertain) && !record.replayed;
    let remarks = [
        ("part of", record.parent.clone()),
        ("approval", record.approval.map(|answer| answer.to_string())),
        ("exposed", record.exposed.clone()),
        (
            "directly",
            (record.direct && !record.written.is_empty())
                .then(|| "with no commit, so a write may be a move or a deletion".into()),
        ),
        (
            "not run",
            record
                .replayed
                .then(|| "an earlier call had used its idempotency key".into()),
        ),
        (
            "unknown",
            is_uncertain.then(|| "whether this call took effect".into()),
        ),
        (
            "and",
            (record.dropped > 0)
                .then(|| format!("{} more, for which the record had no room", record.dropped)),
        ),
        (
            "flood",
            (record.unrecorded > 0).then(|| {
                format!(
                    "{} more calls were refused before this one",
                    record.unrecorded
                )
            }),
        ),
    ];
    remarks
        .into_iter()
        .filter_map(|(label, remark)| Some((label, remark?)))
        .collect()
}

/// The same in one line, such as `changed a.txt; read b.txt and 12 more`.
pub fn brief(root: &Path, record: &AuditRecord) -> String {
    let denied = record.denials.iter().map(|denial| {
        (
            "lacked",
            format!(
                "{} {}",
                denial.capability,
                project_path(root, Path::new(&denial.resource))
            ),
        )
    });
    // That a file was read says little beside its having been changed.
    let mut record = record.clone();
    record.read.retain(|path| !record.written.contains(path));
    let answer = record
        .approval
        .map(|answer| ("approval", answer.to_string()));
    let deeds = Vec::from_iter(denied.chain(deeds(root, &record)).chain(answer));
    let parts = deeds.chunk_by(|a, b| a.0 == b.0).map(|alike| {
        let named = Vec::from_iter(alike.iter().take(MAX_NAMED).map(|(_, detail)| &**detail));
        let more = alike.len() - named.len();
        let more = (more > 0).then(|| format!(" and {}", counted(more, "other")));
        format!(
            "{} {}{}",
            alike[0].0,
            named.join(", "),
            more.unwrap_or_default()
        )
    });
    Vec::from_iter(parts).join("; ")
}
