//! The third stage: runs the tool with a broker, or finds the result that is kept under the call's idempotency key.
//!
//! What it passes on is a result within the call's limits that matches the tool's schema, and the changes that
//! the tool has drafted. None of those has taken effect yet.

use std::sync::Arc;

use serde_json::Value;
use toolcell_broker::files::{FileTurn, Journals};
use toolcell_broker::state::{OpenState, Replay};
use toolcell_broker::{Broker, Ledger, Uncommitted};
use toolcell_core::{Content, ErrorKind, Halt, Output, ToolError, json};
use toolcell_policy::{Access, Authority};
use toolcell_project::state;

use crate::admit::Admitted;
use crate::approve::Approved;
use crate::context::Context;
use crate::record::Recorder;
use crate::witness::witness;

/// A run that has succeeded.
pub struct Ran {
    pub output: Output,
    pub uncommitted: Uncommitted,
    /// The idempotency key under which the result is to be kept.
    pub key: Option<Arc<Replay>>,
}

/// Waits for the other calls that write a file that this one names. A call whose changes are shown first takes no
/// turn, since the others would then wait for a person.
pub async fn take_turn(
    cx: &Context<'_>,
    Approved { admitted, .. }: &Approved<'_>,
) -> Result<Option<FileTurn>, Halt> {
    let authority = &admitted.authority;
    if admitted.is_previewed || authority.bound_paths.is_empty() || authority.is_read_only() {
        return Ok(None);
    }
    let turn = Box::pin(cx.project.host.file_turns.take(authority)).await?;
    Ok(Some(turn))
}

pub async fn run(
    cx: &Context<'_>,
    Approved { admitted, .. }: &Approved<'_>,
    arguments: Value,
    recorder: &mut Recorder<'_>,
) -> Result<Ran, Halt> {
    let mut key = None;
    if admitted.key.is_some() {
        key = Box::pin(take_key(cx, admitted, recorder)).await?;
    }
    if let Some(key) = &key
        && let Some(kept) = key.clone().find().await?
    {
        return replay(key, &kept, recorder);
    }
    let mut state = None;
    if admitted.authority.state.is_some() {
        state = Box::pin(open_state(cx, admitted)).await?;
    }
    // Another replica may have stored a result since the key was looked up, together with this state.
    if let Some((key, kept)) = key
        .as_ref()
        .zip(state.as_ref().and_then(|state| state.kept_result.as_ref()))
    {
        return replay(key, kept, recorder);
    }
    let runner = &admitted.entry.runner;
    // The host does not see what an unconfined tool does, so running it counts as an effect.
    let is_unconfined = !runner.guarantees().narrows;
    if is_unconfined && !admitted.tool.read_only && !cx.call.dry_run {
        recorder.notes().begin()?;
    }
    if let Some(key) = key.clone().filter(|_| is_unconfined) {
        tokio::task::spawn_blocking(move || key.before_acting())
            .await
            .map_err(ToolError::failed)?;
    }

    let journals = &cx.project.host.services.journals;
    if !admitted.authority.files.reach().is_empty() && journals.may_be_behind() {
        Box::pin(recover(journals.clone(), admitted.authority.clone())).await?;
    }

    let ledger = Ledger::new(witness(&admitted.authority, key.as_ref(), recorder));
    let reports = recorder.reports();
    let broker = Broker::new(
        admitted.authority.clone(),
        cx.project.host.services.clone(),
        state,
        ledger,
        reports,
    );
    broker.set_caller(cx.call.into());
    recorder.running(&broker);
    let returned = runner.run(arguments, &broker).await;
    let output = broker.judge(returned)?;
    check_output(admitted, &output)?;
    let uncommitted = recorder.ran(broker.take_effects());
    Ok(Ran {
        output,
        uncommitted,
        key,
    })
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
            state::results_place(&host.location, cx.plugin).of_client(cx.call.client.as_deref());
        recorder.key = Some(
            host.states
                .take_key(place, key, admitted.authority.limits.timeout)
                .await?,
        );
    }
    Ok(recorder.key.clone())
}

/// Ends the call as an earlier one with its idempotency key ended.
fn replay(key: &Replay, kept: &[u8], recorder: &mut Recorder<'_>) -> Result<Ran, Halt> {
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
) -> Result<Option<Box<OpenState>>, ToolError> {
    let Some((access, plugin)) = admitted.authority.state.zip(cx.plugin) else {
        return Ok(None);
    };
    // State that was lost with toolcell's data must not pass for state that was never stored.
    let data = cx.project.host.audit.check_in_place();
    data.map_err(ToolError::failed)?;
    let place = plugin.state.clone().of_client(cx.call.client.as_deref());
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

fn check_output(admitted: &Admitted<'_>, output: &Output) -> Result<(), ToolError> {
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
