//! Puts a person's commands in the audit log, beside the calls that they bear on.

use std::time::SystemTime;

use toolcell_core::{AuditRecord, new_id, text};
use toolcell_project::Host;
use toolcell_store::RunningCall;

/// The start of the record of `command`.
pub(crate) fn heading(host: &Host, command: &str) -> AuditRecord {
    let mut record = AuditRecord::default();
    record.version = AuditRecord::VERSION;
    record.time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    record.id = new_id();
    record.run.clone_from(&host.run);
    record.tool = command.to_owned();
    record
}

/// The command has had its effect, so a failure here is only reported. That also keeps a full disk from stopping a
/// revocation.
pub(crate) fn append(host: &Host, record: &AuditRecord, notes: Option<RunningCall>) {
    match (host.audit.open()).and_then(|()| host.audit.append(record, notes, true)) {
        Ok(_) => host.audit.flush(),
        Err(error) => tracing::error!(
            "this is not in the audit log: {}",
            text::one_line(&error.to_string())
        ),
    }
}

/// Records what `command` has granted, revoked or approved.
pub(crate) fn rights(
    host: &Host,
    command: &str,
    plugin: Option<&str>,
    rights: impl IntoIterator<Item = String>,
) {
    let mut record = heading(host, command);
    record.ok = true;
    record.plugin = plugin.map(str::to_owned);
    // A URL's query can hold a token.
    let without_query = |line: String| match line
        .split_once("://")
        .and_then(|(_, rest)| rest.split_once('?'))
    {
        Some((_, query)) => line[..line.len() - query.len() - 1].to_owned(),
        None => line,
    };
    record.rights = rights.into_iter().map(without_query).collect();
    if !record.rights.is_empty() {
        append(host, &record, None);
    }
}
