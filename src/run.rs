//! The third stage: runs the tool with a broker, or finds the result that is kept under the call's idempotency key.
//!
//! What it passes on is a result within the call's limits that matches the tool's schema, and the changes that
//! the tool has drafted. None of those has taken effect yet.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::SemaphorePermit;
use toolcell_broker::files::{FileTurn, Journals, resolve_on_disk};
use toolcell_broker::state::{OpenState, Replay};
use toolcell_broker::{Broker, FlowWatch, Ledger, Transaction, Uncommitted};
use toolcell_core::{Content, ErrorKind, Halt, MAX_TRANSACTIONS, Output, ToolError, json};
use toolcell_policy::{Access, Ask, Authority};
use toolcell_project::state;

use crate::admit::Admitted;
use crate::approve::{Approved, question};
use crate::arrival::expose_for_replay;
use crate::ask::is_allowed_already;
use crate::context::{Context, Parent};
use crate::inner::{Follow, InnerCalls};
use crate::inquiry::answer_while;
use crate::record::Recorder;
use crate::witness::witness;

/// A run that has succeeded.
pub struct Ran {
    pub output: Output,
    pub uncommitted: Uncommitted,
    /// The idempotency key under which the result is to be kept.
    pub key: Option<Arc<Replay>>,
}

/// Keeps other calls waiting until it is dropped.
#[derive(Default)]
pub struct Turn<'a> {
    _as_transaction: Option<SemaphorePermit<'a>>,
    _at_files: Option<FileTurn>,
}

/// Waits for a place among the transactions, if the tool calls others, and for the calls that write a file that this
/// one names. The place comes before any lock, so that no running transaction waits for one that cannot start.
pub async fn take_turn<'a>(
    cx: &Context<'a>,
    Approved { admitted, .. }: &Approved<'_>,
) -> Result<Turn<'a>, Halt> {
    let (authority, host, mut turn) = (&admitted.authority, &cx.project.host, Turn::default());
    if cx.parent.is_some() {
        return Ok(turn);
    }
    if authority.grant().calls.is_caller {
        let patience = authority.limits.timeout;
        let place = Box::pin(tokio::time::timeout(patience, host.transactions.acquire())).await;
        let place = place.ok().and_then(Result::ok).ok_or_else(|| {
            ToolError::overloaded(format!(
                "{MAX_TRANSACTIONS} other scripts kept this one waiting for {patience:?}"
            ))
        })?;
        turn._as_transaction = Some(place);
    }
    // A call whose changes are shown first takes no turn, since the others would then wait for a person.
    if !(admitted.is_previewed || authority.bound_paths.is_empty() || authority.is_read_only()) {
        turn._at_files = Some(Box::pin(host.file_turns.take(authority)).await?);
    }
    Ok(turn)
}

pub async fn run(
    cx: &Context<'_>,
    Approved { admitted, .. }: &Approved<'_>,
    arguments: Value,
    recorder: &mut Recorder<'_>,
    follow: Follow,
) -> Result<Ran, Halt> {
    recorder.watch.clone_from(&admitted.watch);
    let mut key = None;
    if admitted.key.is_some() {
        key = Box::pin(take_key(cx, admitted, recorder)).await?;
    }
    if let Some(key) = &key
        && let Some(kept) = key.clone().find().await?
    {
        return replay(cx, admitted, key, &kept, recorder);
    }
    let transaction = transaction_of(cx, admitted, recorder);
    let mut state = None;
    if admitted.authority.state.is_some() {
        state = Box::pin(open_state(cx, admitted, transaction.as_deref())).await?;
    }
    // Another replica may have stored a result since the key was looked up, together with this state.
    if let Some((key, kept)) = key
        .as_ref()
        .zip(state.as_ref().and_then(|state| state.kept_result.as_ref()))
    {
        return replay(cx, admitted, key, kept, recorder);
    }
    let runner = &admitted.entry.runner;
    let outer_key = cx.parent.and_then(|parent| parent.key.clone());
    let acting_key = key.clone().or(outer_key);
    // The host does not see what an unconfined tool does, so running it counts as an effect.
    if !runner.guarantees().narrows && !admitted.tool.read_only {
        Box::pin(before_unconfined(cx, acting_key.clone(), recorder)).await?;
    }

    let journals = &cx.project.host.services.journals;
    if !admitted.authority.files.reach().is_empty() && journals.may_be_behind() {
        Box::pin(recover(journals.clone(), admitted.authority.clone())).await?;
    }

    make_own_folders(cx, &admitted.authority);
    let watch = admitted.watch.as_ref();
    watch.inspect(|watch| watch.begin_run(&arguments));
    // The requests that the host makes for a remote tool are not the tool's own, which its label stands for.
    let seen_by = watch.filter(|_| admitted.entry.flow.is_sandboxed);
    let ledger = Ledger::new(witness(admitted, acting_key.as_ref(), recorder))
        .watched_by(seen_by.map(|watch| watch.clone() as Arc<dyn FlowWatch>))
        .traced_by(cx.span.clone());
    let reports = recorder.reports();
    let broker = Broker::new(
        admitted.authority.clone(),
        cx.project.host.services.clone(),
        Some(cx.call.into()),
        state,
        ledger,
        reports,
    );
    recorder.running(&broker);
    if let Some(transaction) = &transaction {
        broker.join(transaction.clone(), cx.parent.map(|it| &**it.broker));
    }
    let is_caller = admitted.authority.grant().calls.is_caller;
    let as_parent = match (transaction, recorder.tally.clone()) {
        (Some(transaction), Some(tally)) if is_caller => Some(Parent {
            cx,
            id: recorder.id().to_owned(),
            broker: &broker,
            transaction,
            tally,
            key: acting_key,
            is_previewed: admitted.is_previewed,
            watch: admitted.watch.clone(),
        }),
        _ => None,
    };
    let running = async {
        let running = runner.run(arguments, &broker);
        let Some(parent) = as_parent else {
            return Ok(broker.judge(running.await)?);
        };
        let serving = async {
            InnerCalls::new(parent, follow)
                .serve(broker.open_calls(), running)
                .await
        };
        Box::pin(serving).await
    };
    let output = match watch.filter(|watch| watch.may_be_held()) {
        None => running.await?,
        Some(watch) => {
            let request = question(cx, admitted);
            let answering =
                async { answer_while(cx, watch, &broker, request, recorder, running).await };
            Box::pin(answering).await?
        }
    };
    watch.map_or(Ok(()), |watch| watch.end_run())?;
    check_output(cx, admitted, &output)?;
    let effects = broker.take_effects();
    if let Some(parent) = cx.parent.filter(|_| effects.has_left_changes) {
        let asks = admitted.entry.ask == Ask::Changes && !is_allowed_already(cx);
        parent.tally.note_changes(&admitted.tool.name, asks);
    }
    Ok(Ran {
        output,
        uncommitted: recorder.ran(effects),
        key,
    })
}

/// The transaction of the call's parent or, for a tool that calls others, a new one.
fn transaction_of(
    cx: &Context<'_>,
    admitted: &Admitted<'_>,
    recorder: &mut Recorder<'_>,
) -> Option<Arc<Transaction>> {
    if let Some(parent) = cx.parent {
        return Some(parent.transaction.clone());
    }
    let plugin = cx.plugin.filter(|plugin| plugin.grant.calls.is_caller)?;
    let place = plugin.state.clone().of_client(cx.call.state_owner());
    let (states, patience) = (
        cx.project.host.states.clone(),
        admitted.authority.limits.timeout,
    );
    recorder.begin_transaction();
    Some(Transaction::new(states, place.key, patience))
}

/// Makes the folders that are named after the caller, where the tool's plugin could have made them. A failure is left
/// for the tool to meet.
fn make_own_folders(cx: &Context<'_>, authority: &Authority) {
    let (grant, root) = (authority.files.grant(), &cx.project.host.location.root);
    for folder in authority.client.iter().flat_map(|it| &it.own_folders) {
        if !authority.files.reach().is_empty()
            && folder.symlink_metadata().is_err()
            && grant.allows(folder, true, Access::Write)
            && resolve_on_disk(root, folder).real == *folder
        {
            let _ = std::fs::create_dir_all(folder);
        }
    }
}

/// Writes down that a tool is about to run whose effects the host will not see.
async fn before_unconfined(
    cx: &Context<'_>,
    key: Option<Arc<Replay>>,
    recorder: &mut Recorder<'_>,
) -> Result<(), ToolError> {
    recorder.notes().begin()?;
    if let Some(tally) = &recorder.tally {
        tally.note_irreversible(&format!(
            "a call of {}, which runs outside the sandbox",
            cx.call.tool
        ));
    }
    if let Some(key) = key {
        let claimed = tokio::task::spawn_blocking(move || key.before_acting());
        claimed.await.map_err(ToolError::failed)?;
    }
    Ok(())
}

/// Settles the commits of processes that have died, so that the tool reads nothing that would later be undone.
async fn recover(journals: Arc<Journals>, authority: Arc<Authority>) -> Result<(), ToolError> {
    let recovery = move || journals.catch_up(&authority.files.tops(Access::Read));
    let recovered = tokio::task::spawn_blocking(recovery).await;
    recovered.map_err(ToolError::failed)
}

/// Locks the call's idempotency key, unless an earlier run of this call holds it already.
async fn take_key(
    cx: &Context<'_>,
    admitted: &Admitted<'_>,
    recorder: &mut Recorder<'_>,
) -> Result<Option<Arc<Replay>>, ToolError> {
    if let Some(key) = admitted.key.clone().filter(|_| recorder.key.is_none()) {
        let host = &cx.project.host;
        let place =
            state::results_place(&host.location, cx.plugin).of_client(cx.call.state_owner());
        recorder.key = Some(
            host.states
                .take_key(place, key, admitted.authority.limits.timeout)
                .await?,
        );
    }
    Ok(recorder.key.clone())
}

/// Ends the call as an earlier one with its idempotency key ended.
fn replay(
    cx: &Context<'_>,
    admitted: &Admitted<'_>,
    key: &Replay,
    kept: &[u8],
    recorder: &mut Recorder<'_>,
) -> Result<Ran, Halt> {
    if let Some(watch) = &admitted.watch {
        expose_for_replay(cx, admitted.tool, watch);
    }
    recorder.replayed();
    Ok(Ran {
        output: key.restore(kept)?,
        uncommitted: Uncommitted::default(),
        key: None,
    })
}

async fn open_state(
    cx: &Context<'_>,
    admitted: &Admitted<'_>,
    transaction: Option<&Transaction>,
) -> Result<Option<Box<OpenState>>, ToolError> {
    let Some((access, plugin)) = admitted.authority.state.zip(cx.plugin) else {
        return Ok(None);
    };
    // State that was lost with toolcell's data must not pass for state that was never stored.
    let data = cx.project.host.audit.check_in_place();
    data.map_err(ToolError::failed)?;
    let place = plugin.state.clone().of_client(cx.call.state_owner());
    if let Some(transaction) = transaction {
        return transaction.open_state(place).await.map(Some);
    }
    let (key, patience) = (
        cx.call.idempotency_key.as_deref(),
        admitted.authority.limits.timeout,
    );
    cx.project
        .host
        .states
        .open(place, access, key, patience)
        .await
        .map(Some)
}

fn check_output(
    cx: &Context<'_>,
    admitted: &Admitted<'_>,
    output: &Output,
) -> Result<(), ToolError> {
    let limit = admitted.authority.limits.output as usize;
    let too_large = match output {
        Output::Json(value) if json::deeper_than(value, json::MAX_DEPTH) => {
            return Err(ToolError::new(
                ErrorKind::Limit,
                format!(
                    "the result nests deeper than the limit of {} levels",
                    json::MAX_DEPTH
                ),
            ));
        }
        Output::Json(Value::String(text)) => text.len() > limit,
        Output::Json(value) => json::larger_than(value, limit),
        Output::Content(parts) => parts.iter().map(Content::size).sum::<usize>() > limit,
        _ => false,
    };
    if too_large {
        return Err(ToolError::past_limit(
            "the result is larger",
            "output",
            admitted.authority.limits.output,
        ));
    }
    if let Some(schema) = (admitted.entry.program_schema.as_ref()).filter(|_| cx.parent.is_some()) {
        let validator = admitted.entry.program_output_validator(schema)?;
        return match output {
            Output::Json(value) => validator.output(value),
            _ => Ok(()),
        };
    }
    match (output, &admitted.tool.output_schema) {
        (_, None) => Ok(()),
        (Output::Json(value), Some(schema)) => {
            admitted.entry.output_validator(schema)?.output(value)
        }
        _ => Err(ToolError::failed(
            "the tool returned content, but its schema promises JSON",
        )),
    }
}
