//! One run's part in a transaction: where it began, and what becomes of its changes when it ends.

use std::sync::Arc;

use parking_lot::Mutex;
use toolcell_core::ToolError;
use toolcell_policy::Authority;

use crate::files::{Journals, SharedDrafts};
use crate::transaction::DraftedStates;
use crate::{Ledger, Transaction};

pub(crate) struct Part {
    pub transaction: Arc<Transaction>,
    pub drafts: SharedDrafts,
    pub ledger: Arc<Ledger>,
    /// The part of the call that made this one. None for the outermost.
    pub outer: Option<Arc<Part>>,
    /// What to go back to if the run fails. None once it has ended, and for a run that can change nothing.
    savepoint: Mutex<Option<Savepoint>>,
}

struct Savepoint {
    /// Only for a run that calls tools. Any other changes just its own copy of its state.
    states: Option<DraftedStates>,
}

impl Part {
    pub fn begin(
        authority: &Authority,
        journals: Arc<Journals>,
        ledger: Arc<Ledger>,
        transaction: Arc<Transaction>,
        outer: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let outer_drafts = outer.as_ref().map(|outer| &outer.drafts);
        let drafts = SharedDrafts::new(
            journals,
            ledger.clone(),
            authority.limits.disk,
            outer_drafts,
        );
        let is_caller = authority.grant().calls.is_caller;
        // Such a run has no other beside it, so savepoints end in the order opposite to that in which they began.
        let needs_savepoint = outer.is_some() && (is_caller || authority.holds_writes());
        let savepoint = needs_savepoint.then(|| {
            drafts.overlay().begin_savepoint();
            let states = is_caller.then(|| transaction.drafted_states());
            Savepoint { states }
        });
        Arc::new(Self {
            transaction,
            drafts,
            ledger,
            outer,
            savepoint: Mutex::new(savepoint),
        })
    }

    /// Keeps the run's changes in the transaction, or else takes them back. Only the first time counts.
    pub fn end(&self, keeps: bool) {
        let Some(Savepoint { states }) = self.savepoint.lock().take() else {
            return;
        };
        if let Some(states) = states.filter(|_| !keeps) {
            self.transaction.go_back_to(states);
        }
        let ended = self.drafts.overlay().end_savepoint(keeps);
        if let Err(error) = ended {
            // A draft is half put back, so no call above this one may succeed.
            let problem =
                format!("what a failed call had written could not be taken back: {error}");
            for outer in std::iter::successors(self.outer.as_ref(), |it| it.outer.as_ref()) {
                outer.ledger.pass_limit(ToolError::failed(&problem));
            }
        }
    }
}
