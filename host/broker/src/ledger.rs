//! Where each capability notes what it did for a run, and what it refused.
//!
//! The ledger also has the last word on how a run ended, so a tool cannot hide a passed limit by
//! ignoring an error.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use toolcell_core::trace::Span;
use toolcell_core::{Activity, Denial, ErrorKind, Listed, ToolError, Touch};

use crate::{FlowWatch, blame};

/// Writes down what a run does that needs no commit. The tool waits for it, and is stopped if it fails.
pub trait Witness: Send + Sync {
    /// Is asked before each write that takes effect at once.
    fn prepare(&self) -> Result<(), ToolError>;
    /// Is told of each request before it is sent, and of each path once it is being written.
    fn note(&self, effect: &Effect<'_>) -> Result<(), ToolError>;
}

/// A request that is about to be sent, or a path that is being written.
pub struct Effect<'a> {
    pub touch: Touch,
    /// The method and URL, or the path.
    pub entry: &'a str,
    /// Whether the run's activity gained this entry, had it already, or had no room for it.
    pub listed: Listed,
}

#[derive(Default)]
pub struct Ledger {
    /// None until there is something to note, which for a pure function is never.
    entries: Mutex<Option<Box<Entries>>>,
    witness: Option<Box<dyn Witness>>,
    watch: Option<Arc<dyn FlowWatch>>,
    /// The span of the call, below which its requests have theirs.
    pub(crate) span: Span,
}

#[derive(Default)]
struct Entries {
    activity: Activity,
    /// The last denial, unless the tool has been allowed something since.
    stopped_at: Option<Denial>,
    /// The first limit that was passed, or failure of the host. It ends the call, whatever the tool returns.
    passed_limit: Option<ToolError>,
    /// The first refusal for lack of a resource. It matters only if the tool then fails.
    shortage: Option<ToolError>,
}

impl Ledger {
    pub fn new(witness: Option<Box<dyn Witness>>) -> Self {
        Self {
            entries: Mutex::default(),
            witness,
            watch: None,
            span: Span::default(),
        }
    }

    #[must_use]
    pub fn watched_by(self, watch: Option<Arc<dyn FlowWatch>>) -> Self {
        Self { watch, ..self }
    }

    #[must_use]
    pub fn traced_by(self, span: Span) -> Self {
        Self { span, ..self }
    }

    /// None where the rule across calls is off, and outside calls.
    pub(crate) fn watch(&self) -> Option<&dyn FlowWatch> {
        self.watch.as_deref()
    }

    fn entries(&self) -> MappedMutexGuard<'_, Entries> {
        MutexGuard::map(self.entries.lock(), |it| &mut **it.get_or_insert_default())
    }

    pub fn deny(&self, denial: Denial) {
        let mut entries = self.entries();
        entries.stopped_at = Some(denial.clone());
        entries.activity.deny(denial);
    }

    /// Fails, and ends the call, if a write that takes effect at once could not be written down.
    pub(crate) fn before_direct_write(&self) -> Result<(), ToolError> {
        let prepared = self.witness.as_deref().map_or(Ok(()), Witness::prepare);
        prepared.map_err(|error| self.pass_limit(error))
    }

    /// Notes what the run reads, writes or is about to send. Fails, and ends the call, if the witness does.
    pub(crate) fn touch(&self, touch: Touch, entry: &str) -> Result<(), ToolError> {
        let entry = Activity::shorten(entry);
        let mut entries = self.entries();
        let listed = entries.activity.touch(touch, &entry);
        entries.stopped_at = None;
        drop(entries);
        let Some(witness) = self.witness.as_ref().filter(|_| touch != Touch::Read) else {
            return Ok(());
        };
        let effect = Effect {
            touch,
            entry: &entry,
            listed,
        };
        witness
            .note(&effect)
            .map_err(|error| self.pass_limit(error))
    }

    /// Notes that the tool has gone on to a path that is allowed but missing. If it fails now, an
    /// earlier denial is no longer the likely cause.
    pub(crate) fn note_allowed(&self) {
        self.entries().stopped_at = None;
    }

    pub(crate) fn note_missing(&self, path: &str) {
        self.entries().activity.miss(path);
    }

    /// Makes the call end with `limit`, even if the tool carries on. Gives the first limit that was passed.
    pub fn pass_limit(&self, limit: ToolError) -> ToolError {
        self.entries().passed_limit.get_or_insert(limit).clone()
    }

    /// Notes a refusal that the tool survived, and that explains the call's failure if it fails.
    pub fn note_shortage(&self, limit: ToolError) {
        self.entries().shortage.get_or_insert(limit);
    }

    pub(crate) fn adopt_writes(&self, inner: &Activity) {
        self.entries().activity.adopt_writes(inner);
    }

    pub(crate) fn take_activity(&self) -> Option<Box<Activity>> {
        let mut entries = self.entries.lock();
        let activity = &mut entries.as_mut()?.activity;
        (!activity.is_empty()).then(|| Box::new(std::mem::take(activity)))
    }

    /// Decides how a run has ended, given what the tool `returned`. A passed limit outranks any
    /// result. A failure that was caused by a refusal takes that refusal's kind.
    pub fn judge<T>(&self, returned: Result<T, ToolError>) -> Result<T, ToolError> {
        let Some(entries) = &*self.entries.lock() else {
            return returned;
        };
        let ended = match &entries.passed_limit {
            Some(limit) => Err(limit.clone()),
            None => returned,
        };
        ended.map_err(|error| entries.explain(error))
    }
}

impl Entries {
    fn explain(&self, mut error: ToolError) -> ToolError {
        if !matches!(error.kind, ErrorKind::Failed | ErrorKind::Crashed) {
            return error;
        }
        if let Some(mut shortage) = self.shortage.clone() {
            shortage.message = format!("{}: {}", shortage.message, error.message);
            return shortage;
        }
        if self.activity.denials.is_empty() {
            return error;
        }
        let mut hint = "if it needed what was denied, only the user can allow that";
        if blame::reports_denial(&error.message, self.stopped_at.as_ref()) {
            error.kind = ErrorKind::Denied;
            hint = "only the user can allow this";
        }
        let fix = self
            .activity
            .denials
            .iter()
            .rev()
            .find_map(|denial| denial.fix.as_ref());
        error.hint = fix.map(|fix| format!("{hint}, with: {fix}")).or(error.hint);
        error
    }
}
