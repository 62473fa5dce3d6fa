use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use toolcell_core::{CallEvent, Denial, ErrorKind, LogLevel, Observer, ToolError, text};

use crate::printed::Printed;
use crate::touched::{Effect, Touch, Touched};
use crate::{HeldWrites, blame, lock};

const MAX_DENIALS: usize = 100;
const MAX_RESOURCE_BYTES: usize = 4096;
const MAX_LOG_LINES: usize = 1000;
/// After this many, progress is passed on once in each interval.
const FREE_PROGRESS_REPORTS: usize = 100;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

type Witness = Box<dyn Fn(&Effect<'_>) + Send + Sync>;

/// What happened during one call. It outlives the sandbox, however that ends.
#[derive(Default)]
pub struct Record {
    facts: Mutex<Facts>,
    printed: Mutex<Printed>,
    observer: Option<Observer>,
    witness: OnceLock<Witness>,
}

#[derive(Default)]
struct Facts {
    denials: Vec<Denial>,
    /// The last denial, unless the guest has been allowed something since.
    stopped_at: Option<Denial>,
    touched: Touched,
    passed_limit: Option<ToolError>,
    shortage: Option<ToolError>,
    state: Option<Vec<u8>>,
    state_changed: bool,
    state_was_stale: bool,
    deferred: bool,
    held: Option<HeldWrites>,
    logged: usize,
    reported: usize,
    last_report: Option<Instant>,
}

impl Record {
    pub fn new(observer: Option<Observer>) -> Self {
        Self { observer, ..Self::default() }
    }

    /// Tells `witness` of each request before it is sent, and of each path that is written. The guest waits for
    /// it. A call that is run again keeps its first witness.
    pub fn watch(&self, witness: impl Fn(&Effect<'_>) + Send + Sync + 'static) {
        self.witness.get_or_init(|| Box::new(witness));
    }

    /// Passes an event on, unless the guest is flooding.
    pub(crate) fn report(&self, mut event: CallEvent) {
        let Some(observer) = &self.observer else { return };
        let mut facts = lock(&self.facts);
        if matches!(event, CallEvent::Progress { .. }) {
            let too_soon = facts.last_report.is_some_and(|last| last.elapsed() < PROGRESS_INTERVAL);
            if facts.reported >= FREE_PROGRESS_REPORTS && too_soon {
                return;
            }
            (facts.reported, facts.last_report) = (facts.reported + 1, Some(Instant::now()));
        } else {
            facts.logged += 1;
            if facts.logged > MAX_LOG_LINES + 1 {
                return;
            } else if facts.logged > MAX_LOG_LINES {
                event = CallEvent::log(
                    LogLevel::Warn,
                    format!("[truncated: a call may log {MAX_LOG_LINES} lines]"),
                );
            }
        }
        drop(facts);
        observer(event);
    }

    /// Notes that the call ended only to put a question, and will be repeated with the answer.
    pub fn note_deferred(&self) {
        lock(&self.facts).deferred = true;
    }

    pub fn was_deferred(&self) -> bool {
        lock(&self.facts).deferred
    }

    pub(crate) fn hold(&self, writes: HeldWrites) {
        lock(&self.facts).held = Some(writes);
    }

    /// The writes to commit, if the guest made any and returned.
    pub fn take_held_writes(&self) -> Option<HeldWrites> {
        lock(&self.facts).held.take()
    }

    /// Gives the call the state that it starts from.
    pub fn begin_state(&self, value: Option<Vec<u8>>) {
        let mut facts = lock(&self.facts);
        (facts.state, facts.state_changed, facts.state_was_stale) = (value, false, false);
    }

    /// Notes that another replica changed the state first, so that nothing was committed.
    pub fn note_stale_state(&self) {
        lock(&self.facts).state_was_stale = true;
    }

    /// Whether the call lost such a race, and has done nothing that running it again would do twice.
    pub fn may_rerun(&self, holds_writes: bool) -> bool {
        let facts = lock(&self.facts);
        facts.state_was_stale
            && facts.touched.requests.is_empty()
            && (holds_writes || facts.touched.written.is_empty())
    }

    /// Forgets the writes of a run that lost a race, so that they do not pass for those of the next.
    pub fn forget_dropped_writes(&self) {
        lock(&self.facts).touched.written.clear();
    }

    pub(crate) fn state(&self) -> Option<Vec<u8>> {
        lock(&self.facts).state.clone()
    }

    pub(crate) fn change_state(&self, value: Vec<u8>) {
        let mut facts = lock(&self.facts);
        facts.state_changed |= facts.state.as_ref() != Some(&value);
        facts.state = Some(value);
    }

    /// The state to commit, if the call changed it.
    pub fn take_changed_state(&self) -> Option<Vec<u8>> {
        let mut facts = lock(&self.facts);
        if facts.state_changed { facts.state.take() } else { None }
    }

    pub fn deny(&self, mut denial: Denial) {
        if denial.resource.len() > MAX_RESOURCE_BYTES {
            (denial.resource, denial.fix) =
                (text::shorten(&denial.resource, MAX_RESOURCE_BYTES).into(), None);
        }
        let mut facts = lock(&self.facts);
        facts.stopped_at = Some(denial.clone());
        match (facts.denials.contains(&denial), facts.denials.len()) {
            (true, _) => {}
            (false, MAX_DENIALS) => facts.touched.dropped += 1,
            (false, _) => facts.denials.push(denial),
        }
    }

    /// Notes that the guest has gone on to a path that is allowed but missing, so that it may fail for that.
    pub(crate) fn note_allowed(&self) {
        lock(&self.facts).stopped_at = None;
    }

    pub(crate) fn touch(&self, touch: Touch, entry: &str) {
        let entry = Touched::shorten(entry);
        let mut facts = lock(&self.facts);
        let listed = facts.touched.add(touch, &entry);
        facts.stopped_at = None;
        drop(facts);
        if let Some(witness) = self.witness.get().filter(|_| touch != Touch::Read) {
            witness(&Effect { touch, entry: &entry, listed });
        }
    }

    /// The paths that the guest has written so far.
    pub fn written(&self) -> Vec<String> {
        lock(&self.facts).touched.written.iter().cloned().collect()
    }

    pub fn take_touched(&self) -> Touched {
        std::mem::take(&mut lock(&self.facts).touched)
    }

    pub fn denials(&self) -> Vec<Denial> {
        lock(&self.facts).denials.clone()
    }

    /// Makes the call end with `limit`, even if the guest carries on.
    pub(crate) fn pass_limit(&self, limit: ToolError) -> ToolError {
        lock(&self.facts).passed_limit.get_or_insert(limit).clone()
    }

    pub(crate) fn passed_limit(&self) -> Option<ToolError> {
        lock(&self.facts).passed_limit.clone()
    }

    /// Notes a refusal that the guest survived, and that explains the call's failure if it fails.
    pub(crate) fn note_shortage(&self, limit: ToolError) {
        lock(&self.facts).shortage.get_or_insert(limit);
    }

    pub(crate) fn printed(&self) -> MutexGuard<'_, Printed> {
        lock(&self.printed)
    }

    /// What the guest printed, if anything.
    pub fn take_printed(&self) -> Option<String> {
        self.printed().take()
    }

    /// Gives a guest's failure the kind of what was refused to it, if that is what it failed for.
    pub fn explain(&self, mut error: ToolError) -> ToolError {
        let facts = lock(&self.facts);
        if !matches!(error.kind, ErrorKind::Failed | ErrorKind::Crashed) {
            return error;
        }
        if let Some(mut shortage) = facts.shortage.clone() {
            shortage.message = format!("{}: {}", shortage.message, error.message);
            return shortage;
        }
        if facts.denials.is_empty() {
            return error;
        }
        let mut hint = "if it needed what was denied, only the user can allow that";
        if blame::reports_denial(&error.message, facts.stopped_at.as_ref()) {
            error.kind = ErrorKind::Denied;
            hint = "only the user can allow this";
        }
        let fix = facts.denials.iter().rev().find_map(|denial| denial.fix.as_ref());
        error.hint = fix.map(|fix| format!("{hint}, with: {fix}")).or(error.hint);
        error
    }
}
