//! All that is known of a call once it has ended. The caller's reply and the audit line are views of it, so they
//! cannot disagree.

use serde_json::Value;

use crate::{Activity, Answer, AuditRecord, ErrorKind, Outcome, Subject, ToolError};

#[derive(Debug)]
pub struct Receipt {
    pub id: String,
    pub run: String,
    /// The id of the call whose tool made this one.
    pub parent: Option<String>,
    /// The tool's name, as the caller gave it.
    pub tool: String,
    pub client: Option<String>,
    pub subject: Option<Subject>,
    /// The tool's plugin, or None for an embedder's function and for an unknown tool.
    pub plugin: Option<String>,
    pub digest: Option<String>,
    pub is_remote: bool,
    pub approval: Option<Answer>,
    /// How the call has exposed a conversation that was clean.
    pub exposed: Option<String>,
    /// The arguments, only where the configuration has the audit log keep them.
    pub arguments: Option<Value>,
    pub activity: Activity,
    /// Whether the tool's writes were held back and never committed.
    pub writes_were_dropped: bool,
    pub writes_directly: bool,
    pub state_changed: bool,
    /// Whether the result is the one that was kept under the call's idempotency key.
    pub replayed: bool,
    /// How many refusals of the same client, just before this one, got no audit record.
    pub unrecorded: u64,
    /// What the caller is told.
    pub outcome: Outcome,
}

/// The receipt of a call that was cancelled before it did anything.
impl Default for Receipt {
    fn default() -> Self {
        Self {
            id: String::new(),
            run: String::new(),
            parent: None,
            is_remote: false,
            approval: None,
            exposed: None,
            tool: String::new(),
            client: None,
            subject: None,
            plugin: None,
            digest: None,
            arguments: None,
            activity: Activity::default(),
            writes_were_dropped: false,
            writes_directly: false,
            state_changed: false,
            replayed: false,
            unrecorded: 0,
            outcome: Outcome::new(Err(ToolError::new(ErrorKind::Cancelled, ""))),
        }
    }
}

impl Receipt {
    /// The fields of the audit line that are known before the tool runs.
    pub fn audit_heading(&self) -> AuditRecord {
        AuditRecord {
            version: AuditRecord::VERSION,
            id: self.id.clone(),
            run: self.run.clone(),
            parent: self.parent.clone(),
            remote: self.is_remote,
            approval: self.approval,
            tool: self.tool.clone(),
            client: self.client.clone(),
            subject: self.subject.as_ref().map(|it| it.name.clone()),
            issuer: self.subject.as_ref().map(|it| it.issuer.clone()),
            plugin: self.plugin.clone(),
            digest: self.digest.clone(),
            arguments: self.arguments.clone(),
            ..AuditRecord::default()
        }
    }

    /// The call's line of the audit log. It has yet to be given its time, and to have its secrets masked.
    pub fn audit_record(&self) -> AuditRecord {
        let Activity {
            read,
            read_folders,
            missing,
            written,
            written_folders,
            requests,
            denials,
            dropped,
        } = &self.activity;
        let is_only_tried = |path: &&String| {
            self.outcome.result.is_err() && !read.contains(*path) && !written.contains(*path)
        };
        let mut record = AuditRecord {
            read_folders: read_folders.patterns(),
            tried: missing.iter().filter(is_only_tried).cloned().collect(),
            written_folders: written_folders.patterns(),
            ok: self.outcome.result.is_ok(),
            error: self.outcome.result.as_ref().err().map(|error| error.kind),
            read: read.iter().cloned().collect(),
            written: written.iter().cloned().collect(),
            requests: requests.iter().cloned().collect(),
            state_changed: self.state_changed,
            discarded: self.writes_were_dropped && !written.is_empty(),
            direct: self.writes_directly && !written.is_empty(),
            replayed: self.replayed,
            exposed: self.exposed.clone(),
            unrecorded: self.unrecorded,
            denials: denials.clone(),
            dropped: *dropped,
            ..self.audit_heading()
        };
        if !self.outcome.dry_run {
            record.list_changes(&self.outcome.changes);
        }
        record
    }
}
