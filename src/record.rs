//! The last stage: sums a call up in a receipt, and puts it in the audit log and in its span.
//!
//! Every call is recorded once, however it ends. A [`Recorder`] follows the call through the other stages, so that
//! it can write the record even if the call's future is dropped.

use std::sync::Arc;

use serde_json::Value;
use toolcell_broker::state::Replay;
use toolcell_broker::{Broker, Effects, Reports, Uncommitted};
use toolcell_core::{
    Activity, Answer, AuditRecord, CallEvent, Change, ErrorKind, Halt, HaltReason, Outcome, Output,
    Receipt, ToolError, json, new_id, text,
};
use toolcell_store::history::Entry;

use crate::context::Context;
use crate::notes::{Notes, prepare_for_log};
use crate::tally::Tally;
use crate::watch::Watch;

const MAX_ARGUMENT_BYTES: usize = 64 << 10;
const MAX_ERROR_BYTES: usize = 8 << 10;

/// A call that has succeeded.
pub struct Done {
    pub output: Output,
    /// What it changed or, in a dry run, would change.
    pub changes: Vec<Change>,
    /// Why the history has not kept that.
    pub not_kept: Option<String>,
}

pub struct Recorder<'a> {
    cx: &'a Context<'a>,
    /// The receipt as it would be if the call were dropped now.
    receipt: Receipt,
    is_recorded: bool,
    /// The broker of the latest run, which has that run's effects until they are taken.
    broker: Option<Arc<Broker>>,
    /// Made only for a call that can have an effect.
    notes: Option<Arc<Notes>>,
    /// The call's idempotency key. It stays locked from one run to the next, and until a failure is kept under it.
    pub key: Option<Arc<Replay>>,
    /// None outside a transaction.
    pub tally: Option<Arc<Tally>>,
    /// Set once the tool runs under the rule across calls.
    pub watch: Option<Arc<Watch>>,
}

pub async fn record(recorder: &mut Recorder<'_>, ended: Result<Done, Halt>) -> Outcome {
    let cx = recorder.cx;
    recorder.collect_activity();
    let reason = ended.as_ref().err().map(|halt| halt.reason);
    recorder.end(ended);
    recorder.settle_memory();
    if let Some(HaltReason::SumsUpFlood(count)) = reason {
        recorder.receipt.record.unrecorded = count;
    }
    let gets_a_record = match reason {
        // The repeat with the answer is the call, unless this part of it has already touched something.
        // The records of a transaction's inner calls name it.
        Some(HaltReason::AwaitsAnswer) => {
            let has_run_others = recorder.tally.is_some() && recorder.broker.is_some();
            has_run_others || !recorder.receipt.activity.has_touched_nothing()
        }
        Some(HaltReason::InFlood) => {
            cx.span.fail(ErrorKind::Overloaded);
            false
        }
        _ => true,
    };
    recorder.is_recorded = true;
    if gets_a_record && recorder.append_to_log() {
        let log = cx.project.host.audit.clone();
        // The log's timer writes the record if this task cannot.
        let _ = tokio::task::spawn_blocking(move || log.flush()).await;
    }
    if let (Some(key), Err(error)) = (recorder.key.take(), &recorder.receipt.outcome.result) {
        Box::pin(key.keep(Err(error.clone()))).await;
    }
    // This comes once the call is on record, since an observer may be stuck behind a full pipe.
    if let Some((observer, broker)) = cx.observer.as_ref().zip(recorder.broker.take())
        && let Some(printed) = broker.reports().take_printed()
    {
        observer(CallEvent::Printed(printed));
    }
    recorder.receipt.take_outcome()
}

impl<'a> Recorder<'a> {
    /// [`Self::begin`] is a step of its own, so that the large receipt is filled in where it lies and is not copied.
    pub fn new(cx: &'a Context<'a>) -> Self {
        Self {
            cx,
            receipt: Receipt::default(),
            is_recorded: false,
            broker: None,
            notes: None,
            key: None,
            watch: None,
            tally: cx.parent.map(|parent| parent.tally.clone()),
        }
    }

    /// Gives the call its id, and notes who asks for what.
    pub fn begin(&mut self, arguments: &Value) {
        let (cx, record) = (self.cx, &mut self.receipt.record);
        record.id = new_id();
        record.run = match &cx.call.run {
            Some(run) => text::shorten(run, 128).into_owned(),
            None => cx.project.host.run.clone(),
        };
        record.parent = cx.parent.map(|parent| parent.id.clone());
        record.tool = text::shorten(&cx.call.tool, 128).into_owned();
        record.client = cx.call.client.clone();
        if let Some(subject) = cx.call.subject() {
            record.subject = Some(subject.name.clone());
            record.issuer = Some(subject.issuer.clone());
        }
        if let Some(plugin) = cx.plugin {
            record.plugin = Some(plugin.config.name.clone());
            record.digest = Some(plugin.digest());
            record.remote = plugin.config.source.is_server();
        }
        if cx.snapshot.audit_arguments {
            record.arguments = Some(kept_arguments(arguments));
        }
    }

    pub fn id(&self) -> &str {
        &self.receipt.record.id
    }

    /// Starts a run whose tool can call others. An earlier run has lost a race, and must hold no lock any more.
    pub fn begin_transaction(&mut self) {
        self.tally = Some(Arc::default());
        self.broker
            .iter()
            .for_each(|earlier| earlier.settle(false, false));
    }

    /// Whether any call of the transaction has done what cannot be taken back.
    pub fn has_acted_inside(&self) -> bool {
        self.tally.as_ref().is_some_and(|tally| tally.has_acted())
    }

    /// What the runs that have succeeded so far did.
    pub fn activity(&self) -> &Activity {
        &self.receipt.activity
    }

    pub fn notes(&mut self) -> Arc<Notes> {
        self.notes
            .get_or_insert_with(|| Arc::new(Notes::new(self.cx, self.receipt.record.clone())))
            .clone()
    }

    /// The reports for the next run, which go on from those of the one before it.
    pub fn reports(&self) -> Reports {
        match &self.broker {
            Some(earlier) => earlier.reports().hand_over(),
            None => Reports::new(self.cx.observer.clone()),
        }
    }

    /// Says whose call this is, for the history.
    pub fn history_entry(&self) -> Entry {
        let record = &self.receipt.record;
        Entry {
            id: record.id.clone(),
            run: record.run.clone(),
            tool: record.tool.clone(),
            plugin: record.plugin.clone(),
            client: record.client.clone(),
            subject: record.subject.clone(),
            root: self.cx.project.host.location.root.clone(),
            ..Entry::default()
        }
    }

    pub fn answered(&mut self, answer: Answer) {
        self.receipt.record.approval = Some(answer);
    }

    /// Notes that a yes from earlier in the conversation has spared a question.
    pub fn answered_earlier(&mut self) {
        self.receipt
            .record
            .approval
            .get_or_insert(Answer::GrantedEarlier);
    }

    pub fn was_asked(&self) -> bool {
        (self.receipt.record.approval).is_some_and(|it| it != Answer::GrantedEarlier)
    }

    pub fn replayed(&mut self) {
        self.receipt.record.replayed = true;
    }

    /// Notes that the tool starts. Writes that are held back count as dropped until they are committed.
    pub fn running(&mut self, broker: &Arc<Broker>) {
        self.receipt.writes_were_dropped = !broker.authority().writes_directly();
        self.receipt.writes_directly = broker.authority().writes_directly();
        self.broker = Some(broker.clone());
    }

    /// Keeps what a successful run did, and hands back what it has yet to commit.
    pub fn ran(
        &mut self,
        Effects {
            activity,
            uncommitted,
            ..
        }: Effects,
    ) -> Uncommitted {
        self.add_activity(activity);
        // A tool that removes the file that it made has written something, and left nothing to drop.
        self.receipt.writes_were_dropped = uncommitted.has_writes();
        uncommitted
    }

    /// Notes that the commit begins, and fails if it could not be put on record. A commit may go on even if the call
    /// is dropped, whose outcome is then not known.
    pub fn committing(&mut self, with_state: bool) -> Result<(), ToolError> {
        let mut note = AuditRecord::default();
        note.written = self.receipt.activity.written.iter().cloned().collect();
        note.state_changed = with_state;
        note.approval = self.receipt.record.approval;
        self.notes().add(note)?;
        self.receipt.writes_were_dropped = false;
        self.receipt.record.state_changed = with_state;
        self.if_dropped_end_as(ErrorKind::Uncertain);
        Ok(())
    }

    pub fn commit_failed(&mut self, halt: &Halt, had_writes: bool) {
        if halt.error.kind != ErrorKind::Uncertain {
            self.receipt.writes_were_dropped = had_writes;
            self.receipt.record.state_changed = false;
            self.if_dropped_end_as(ErrorKind::Cancelled);
        }
    }

    /// Forgets the writes of a run that lost a race, so that they do not pass for those of the next.
    pub fn forget_dropped_writes(&mut self) {
        self.receipt.activity.written.clear();
    }

    fn if_dropped_end_as(&mut self, kind: ErrorKind) {
        self.receipt.outcome.result = Err(ToolError::new(kind, ""));
    }

    /// Takes what a run did that failed or was stopped.
    fn collect_activity(&mut self) {
        self.receipt.record.exposed = self.watch.as_ref().and_then(|watch| watch.first_exposure());
        self.add_activity(self.broker.as_ref().and_then(|it| it.take_activity()));
    }

    fn add_activity(&mut self, later: Option<Box<Activity>>) {
        if let Some(later) = later {
            self.receipt.activity.extend(*later);
        }
    }

    /// Gives the receipt its outcome, with no secret in it.
    fn end(&mut self, ended: Result<Done, Halt>) {
        let Receipt {
            activity, outcome, ..
        } = &mut self.receipt;
        match ended {
            Ok(done) => {
                outcome.result = Ok(done.output);
                outcome.changes = done.changes;
                outcome.not_kept = done.not_kept;
            }
            Err(Halt { error, denials, .. }) => {
                denials.into_iter().for_each(|it| activity.deny(it));
                outcome.result = Err(error);
            }
        }
        outcome.denials.extend_from_slice(&activity.denials);
        if let Some(tally) = self.tally.as_ref().filter(|_| self.cx.parent.is_none()) {
            tally.add_to(outcome);
        }
        outcome.duration = self.cx.started.elapsed();
        outcome.dry_run = self.cx.call.dry_run;
        outcome.restarted = self.broker.as_ref().is_some_and(|it| it.has_restarted());
        self.cx.scrubber.outcome(outcome);
        if let Err(error) = &mut outcome.result {
            error.message = text::shorten(&error.message, MAX_ERROR_BYTES).into_owned();
        }
    }

    /// Lets a tool that has a memory keep it, unless that now holds changes which were not made.
    fn settle_memory(&self) {
        let Some(broker) = &self.broker else { return };
        let Receipt {
            outcome, activity, ..
        } = &self.receipt;
        // In a transaction, even a tool that writes directly may have called some that do not.
        let is_direct =
            broker.authority().direct_writes && !broker.authority().grant().calls.is_caller;
        let stands = outcome.result.is_ok() || activity.written.is_empty() || is_direct;
        broker.settle(stands, outcome.dry_run);
    }

    /// Never waits. Gives true if the record is urgent and another writer has kept it out of the file for now.
    fn append_to_log(&mut self) -> bool {
        let (cx, notes) = (self.cx, self.notes.as_ref().and_then(|notes| notes.close()));
        let line = self.receipt.complete_record();
        prepare_for_log(line, cx.started, line.arguments.is_some(), cx.scrubber);
        cx.span.end_with(line, cx.call.request.is_some());
        // The record of a call that only read, or left its writes to its parent, may wait to be written with others.
        let has_written = !line.written.is_empty() && !line.is_held_for_parent();
        let is_urgent = notes.is_some()
            || line.state_changed
            || line.approval.is_some()
            || has_written
            || !(line.requests.is_empty() && line.denials.is_empty());
        // The call has had its effects, so nothing here may turn it into a failure.
        let appended = cx.project.host.audit.append(line, notes, is_urgent);
        if let Some(report) = cx.on_audit {
            report(line);
        }
        appended.unwrap_or_else(|error| {
            let cause = error.to_string();
            tracing::error!(
                "the audit log has lost a record: {}",
                text::one_line(&cause)
            );
            false
        })
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        if !self.is_recorded {
            self.collect_activity();
            self.broker.iter().for_each(|it| it.settle(false, false));
            self.append_to_log();
        }
    }
}

fn kept_arguments(arguments: &Value) -> Value {
    if json::deeper_than(arguments, json::MAX_DEPTH)
        || json::larger_than(arguments, MAX_ARGUMENT_BYTES)
    {
        return Value::from("[too large to keep]");
    }
    arguments.clone()
}
