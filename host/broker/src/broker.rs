//! One run's authority, and the capabilities that enforce it.
//!
//! The broker belongs to the path of the call, and a runner only borrows it. So a run that times out or is
//! cancelled loses none of its effects. Each capability is set up when the tool first uses it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use toolcell_core::{Activity, Caller, ErrorKind, Limits, ToolError, text};
use toolcell_policy::{Access, Authority};
use toolcell_store::MAX_STATE_BYTES;

use crate::files::{Files, Journals, missing_path_hint};
use crate::http::{Clients, Gate};
use crate::state::{OpenState, StateRefusal};
use crate::{Ledger, Reports, Uncommitted};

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
    caller: OnceLock<Caller>,
    /// None if the call has no state.
    state: Mutex<Option<Box<OpenState>>>,
    memory: Mutex<Option<Box<dyn Memory>>>,
    has_restarted: AtomicBool,
}

/// What a tool remembers of a run, if it keeps its memory between calls. Dropping this makes the tool forget everything.
pub trait Memory: Send {
    /// Lets the tool go on from here, since the run's work stands.
    fn keep(self: Box<Self>);
}

/// All that a run has done.
pub struct Effects {
    pub activity: Activity,
    pub uncommitted: Uncommitted,
}

impl Broker {
    pub fn new(
        authority: Arc<Authority>,
        services: Arc<Services>,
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
            caller: OnceLock::new(),
            state: Mutex::new(state),
            memory: Mutex::default(),
            has_restarted: AtomicBool::default(),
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

    pub fn take_memory(&self) -> Option<Box<dyn Memory>> {
        self.memory.lock().take()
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

    /// Says whom the run is for. Only the first time counts.
    pub fn set_caller(&self, caller: Caller) {
        self.caller.get_or_init(|| caller);
    }

    /// None for a run that the host makes for itself, such as asking a plugin for its tools.
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.get()
    }

    pub fn ledger(&self) -> &Ledger {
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
            ))
        };
        MutexGuard::map(self.files.lock(), |files| {
            &mut **files.get_or_insert_with(new)
        })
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
        self.state
            .lock()
            .as_ref()
            .and_then(|state| state.value().cloned())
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
        state.change(value);
        Ok(())
    }

    /// Ends a run that has succeeded, and gives what it did and what it has yet to commit.
    pub fn take_effects(&self) -> Effects {
        let writes = self.files.lock().take().and_then(|files| files.into_held());
        let state = self
            .state
            .lock()
            .take()
            .and_then(|state| state.into_change());
        Effects {
            activity: self.ledger.take_activity(),
            uncommitted: Uncommitted::new(writes, state),
        }
    }

    /// Ends a run that has failed or was stopped. Drops its drafts, and gives what it did.
    pub fn take_activity(&self) -> Activity {
        // The broker may outlive its run, and must not keep drafts on disk or other calls waiting for the state.
        if let Some(files) = self.files.lock().take() {
            files.abandon();
        }
        self.state.lock().take();
        for path in &self.authority.bound_paths {
            self.ledger.note_missing(&path.to_string_lossy());
        }
        self.ledger.take_activity()
    }
}
