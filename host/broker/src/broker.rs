//! One run's authority, and the capabilities that enforce it.
//!
//! The broker belongs to the path of the call, and a runner only borrows it. So a run that times out or is
//! cancelled loses none of its effects. Each capability is set up when the tool first uses it.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::mpsc;
use toolcell_core::{Activity, Caller, ErrorKind, Limits, ToolError, text};
use toolcell_policy::{Access, Authority, Located};
use toolcell_store::MAX_STATE_BYTES;

use crate::clock::{Clock, Stopped};
use crate::files::{FileError, Files, Journals, locate_in, missing_path_hint};
use crate::http::{Clients, Gate};
use crate::part::Part;
use crate::state::{OpenState, StateChanges, StateRefusal};
use crate::{CallRequest, Calls, Ledger, Memory, Reports, Transaction, Uncommitted};

/// What the brokers of all calls share.
pub struct Services {
    pub journals: Arc<Journals>,
    pub clients: Arc<Clients>,
}

/// Serves one run of a tool. It does only what its authority allows, and notes all of it.
pub struct Broker {
    authority: Arc<Authority>,
    services: Arc<Services>,
    ledger: Arc<Ledger>,
    reports: Reports,
    files: Mutex<Option<Box<Files>>>,
    gate: OnceLock<Arc<Gate>>,
    caller: Option<Caller>,
    /// None if the call has no state.
    state: Mutex<Option<Box<OpenState>>>,
    memory: Mutex<Option<Box<dyn Memory>>>,
    has_restarted: AtomicBool,
    clock: Clock,
    /// Unset outside a transaction.
    part: OnceLock<Arc<Part>>,
    calls: OnceLock<Calls>,
}

/// All that a run has done.
pub struct Effects {
    /// None if it has touched nothing, and was refused nothing.
    pub activity: Option<Box<Activity>>,
    pub uncommitted: Uncommitted,
    /// Whether it has left changes for the call that made it to commit.
    pub has_left_changes: bool,
}

impl Broker {
    pub fn new(
        authority: Arc<Authority>,
        services: Arc<Services>,
        caller: Option<Caller>,
        state: Option<Box<OpenState>>,
        ledger: Ledger,
        reports: Reports,
    ) -> Arc<Self> {
        Arc::new(Self {
            authority,
            services,
            ledger: Arc::new(ledger),
            reports,
            files: Mutex::default(),
            gate: OnceLock::new(),
            caller,
            state: Mutex::new(state),
            memory: Mutex::default(),
            has_restarted: AtomicBool::default(),
            clock: Clock::default(),
            part: OnceLock::new(),
            calls: OnceLock::new(),
        })
    }

    /// A broker that refuses everything, for a guest that is in no call.
    pub fn with_no_authority(services: Arc<Services>, limits: Limits) -> Arc<Self> {
        Self::outside_calls(Arc::new(Authority::new(Arc::default(), limits)), services)
    }

    /// A broker for what the host does on its own account. Nothing that it notes is put on record.
    pub fn outside_calls(authority: Arc<Authority>, services: Arc<Services>) -> Arc<Self> {
        Self::new(
            authority,
            services,
            None,
            None,
            Ledger::default(),
            Reports::default(),
        )
    }

    pub fn services(&self) -> &Arc<Services> {
        &self.services
    }

    /// Holds the tool's memory until it is known whether this run's work stands.
    pub fn hold_memory(&self, memory: Box<dyn Memory>) {
        *self.memory.lock() = Some(memory);
    }

    /// The memory that an earlier call of the plugin has left with this run's transaction.
    pub async fn recall_memory(&self) -> Result<Option<Box<dyn Memory>>, ToolError> {
        match self.part() {
            Some(part) => {
                part.transaction
                    .recall(&self.authority.grant().plugin)
                    .await
            }
            None => Ok(None),
        }
    }

    /// Ends the call. A tool keeps its memory only if its work `stands`, which in a transaction is not known until
    /// the outermost call ends.
    pub fn settle(&self, stands: bool, is_dry_run: bool) {
        let memory = self.memory.lock().take().filter(|_| stands);
        match (self.part(), memory) {
            (Some(part), _) if part.outer.is_none() => part.transaction.end(stands && !is_dry_run),
            (Some(part), Some(memory)) => {
                (part.transaction).hold_memory(&self.authority.grant().plugin, memory)
            }
            (None, Some(memory)) if !is_dry_run => memory.keep(),
            _ => {}
        }
    }

    /// Notes that the tool has lost the memory of its earlier calls.
    pub fn note_restart(&self) {
        self.has_restarted.store(true, Ordering::Relaxed);
    }

    pub fn has_restarted(&self) -> bool {
        self.has_restarted.load(Ordering::Relaxed)
    }

    pub fn authority(&self) -> &Arc<Authority> {
        &self.authority
    }

    /// None for a run that the host makes for itself, such as asking a plugin for its tools.
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    /// Makes the run a part of `transaction`. `outer` is the broker of the call that made this one.
    pub fn join(&self, transaction: Arc<Transaction>, outer: Option<&Self>) {
        let outer = outer.and_then(|outer| outer.part.get().cloned());
        let (journals, ledger) = (self.services.journals.clone(), self.ledger.clone());
        (self.part)
            .get_or_init(|| Part::begin(&self.authority, journals, ledger, transaction, outer));
    }

    fn part(&self) -> Option<&Part> {
        self.part.get().map(|part| &**part)
    }

    /// Whether the run's result goes to another tool.
    pub fn is_inner(&self) -> bool {
        self.part().is_some_and(|part| part.outer.is_some())
    }

    /// Lets the tool ask for other tools. Whoever holds what this gives has to answer.
    pub fn open_calls(&self) -> mpsc::Receiver<CallRequest> {
        let (sender, requests) = mpsc::channel(1);
        self.calls.get_or_init(|| Calls(Some(sender)));
        requests
    }

    pub fn calls(&self) -> Calls {
        self.calls.get().cloned().unwrap_or_default()
    }

    /// Finds where an argument of an inner call leads, once the transaction's changes are taken into account.
    pub fn locate_for_inner(&self, root: &Path, path: &Path, access: Access) -> Option<Located> {
        Some(locate_in(&self.part()?.drafts, root, path, access))
    }

    /// Drops `work` once it has taken the run's `timeout`.
    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, ToolError> {
        let limits = &self.authority.limits;
        let done = self.clock().within(limits.timeout, work).await;
        done.ok_or_else(|| limits.timed_out())
    }

    /// Stops the time while a person is asked, until what this gives is dropped.
    pub fn stop_clock(&self) -> Stopped<'_> {
        self.clock().stop()
    }

    /// The runs of a transaction share one, since each waits for those that it has started.
    fn clock(&self) -> &Clock {
        self.part()
            .map_or(&self.clock, |part| &part.transaction.clock)
    }

    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.ledger
    }

    pub fn reports(&self) -> &Reports {
        &self.reports
    }

    /// Decides how the run has ended, as its ledger does, and says which file a failed call may have meant.
    pub fn judge<T>(&self, returned: Result<T, ToolError>) -> Result<T, ToolError> {
        self.ledger.judge(returned).map_err(|mut error| {
            if error.kind == ErrorKind::Failed && error.hint.is_none() {
                error.hint = missing_path_hint(&self.authority);
            }
            error
        })
    }

    /// The run's files. They stay locked while the guard lives, so hold it for one operation only.
    pub fn files(&self) -> MappedMutexGuard<'_, Files> {
        let new = || {
            Box::new(Files::new(
                self.authority.clone(),
                self.ledger.clone(),
                &self.services.journals,
                self.caller().and_then(|caller| caller.shown.clone()),
                self.part().map(|part| part.drafts.clone()),
            ))
        };
        MutexGuard::map(self.files.lock(), |files| {
            &mut **files.get_or_insert_with(new)
        })
    }

    /// Does an `operation` that may replace or remove a file. If it stops for a person's yes, it is done again after that.
    pub async fn change_files<T>(
        &self,
        operation: impl Fn(&mut Files) -> Result<T, FileError>,
    ) -> Result<T, FileError> {
        let stopped_at = {
            let mut files = self.files();
            let done = operation(&mut files);
            let Some(path) = files.losses.stopped_at.take() else {
                return done;
            };
            path
        };
        if let Some(watch) = self.ledger.watch() {
            let is_allowed = watch.may_lose(&stopped_at).await;
            self.files().losses.need_approval = !is_allowed;
        }
        operation(&mut self.files())
    }

    pub fn http(&self) -> &Arc<Gate> {
        let new = || {
            Gate::new(
                self.services.clients.clone(),
                self.authority.clone(),
                self.ledger.clone(),
            )
        };
        self.gate.get_or_init(|| Arc::new(new()))
    }

    /// Notes that the tool has stopped. A request's body that ends after this was cut short, and is
    /// not passed on as complete.
    pub fn end_uploads(&self) {
        if let Some(gate) = self.gate.get() {
            gate.note_call_ended();
        }
    }

    /// The plugin's state as this run has it. A call with no right to read state has none.
    pub fn state(&self) -> Option<Vec<u8>> {
        let value = self.state.lock().as_ref()?.value()?.clone();
        self.ledger.watch().inspect(|watch| watch.reads_state());
        Some(value)
    }

    /// Drafts a new value for the plugin's state.
    pub fn set_state(&self, value: Vec<u8>) -> Result<(), StateRefusal> {
        let mut state = self.state.lock();
        let Some(state) = state
            .as_mut()
            .filter(|_| self.authority.state == Some(Access::Write))
        else {
            self.ledger.deny(self.authority.state_denial());
            return Err(StateRefusal::Denied);
        };
        if value.len() > MAX_STATE_BYTES {
            let limit = MAX_STATE_BYTES as u64;
            self.ledger.note_shortage(ToolError::fixed_limit(format!(
                "{} of state",
                text::size(limit)
            )));
            return Err(StateRefusal::TooLarge { limit });
        }
        state.drafted = Some(value);
        Ok(())
    }

    /// Ends a run that has succeeded, and gives what it did and what it has yet to commit.
    pub fn take_effects(&self) -> Effects {
        let writes = self.files.lock().take().and_then(|files| files.into_held());
        let (state, activity) = (self.state.lock().take(), self.ledger.take_activity());
        let mut effects = Effects {
            activity,
            uncommitted: Uncommitted::default(),
            has_left_changes: false,
        };
        let Some(part) = self.part() else {
            effects.uncommitted = Uncommitted::new(writes, StateChanges::of(state));
            return effects;
        };
        let has_changed_state = state.is_some_and(|state| part.transaction.adopt_state(state));
        part.end(true);
        let Some(outer) = &part.outer else {
            effects.uncommitted =
                Uncommitted::new(part.drafts.take_writes(), part.transaction.take_states());
            return effects;
        };
        let drafted = (effects.activity.as_deref())
            .filter(|it| !self.authority.writes_directly() && !it.written.is_empty());
        if let Some(activity) = drafted {
            outer.ledger.adopt_writes(activity);
        }
        // A tool that calls others answers for the state that they have changed too.
        effects.has_left_changes =
            drafted.is_some() || has_changed_state || self.calls.get().is_some();
        effects
    }

    /// Ends a run that has failed or was stopped. Drops its drafts, and gives what it did, if anything.
    pub fn take_activity(&self) -> Option<Box<Activity>> {
        // The broker may outlive its run, and must not keep drafts on disk or other calls waiting for the state.
        if let Some(files) = self.files.lock().take() {
            files.abandon();
        }
        self.state.lock().take();
        match self.part() {
            Some(part) if part.outer.is_some() => part.end(false),
            Some(part) => drop((part.drafts.take_writes(), part.transaction.take_states())),
            None => {}
        }
        for path in &self.authority.bound_paths {
            self.ledger.note_missing(&path.to_string_lossy());
        }
        self.ledger.take_activity()
    }
}
