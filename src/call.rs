//! The one path that every call takes.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use serde_json::Value;
use toolcell_core::policy::{Authority, Refusal};
use toolcell_core::{Limits, json, text};
use toolcell_runtime::Record;
use toolcell_schema::validate::Validator;

use crate::host::Host;
use crate::registry::{Entry, NativeFn, Registry, Runner, Sandboxed};
use crate::state::StateWriter;
use crate::{Call, CallEvent, Content, Denial, Error, ErrorKind, Outcome, Output, Tool, ToolError, audit};

const MAX_ERROR_BYTES: usize = 8 << 10;
const MAX_REASONS: usize = 5;

/// A call that has succeeded, and whose changes are not yet made.
struct Finished {
    output: Output,
    state: Option<StateWriter>,
}

pub async fn run(host: &Host, registry: &Registry, call: Call) -> Outcome {
    let record = Arc::new(Record::new(call.observer.clone()));
    let mut audit = audit::Pending::begin(host, registry, &call, record.clone());
    let work = attempt(host, registry, &call.tool, call.arguments, &record);
    let finished = match &call.cancel {
        Some(token) => tokio::select! {
            biased;
            () = token.cancelled() => Err(ToolError::new(ErrorKind::Cancelled, "the call was cancelled")),
            finished = work => finished,
        },
        None => work.await,
    };
    let result = match finished {
        // Past cancellation, which could otherwise report a committed call as cancelled.
        Ok(finished) => commit(finished, &record, &mut audit).await,
        Err(mut error) => {
            error.message = text::shorten(&error.message, MAX_ERROR_BYTES).into_owned();
            Err(record.explain(error))
        }
    };
    if let (Some(observer), Some(printed)) = (&call.observer, record.take_printed()) {
        observer(CallEvent::Printed(printed));
    }
    let mut outcome = Outcome::new(result);
    (outcome.denials, outcome.duration) = (record.denials(), audit.started.elapsed());
    audit.end(outcome.result.as_ref().err().map(|error| error.kind));
    outcome
}

async fn attempt(
    host: &Host,
    registry: &Registry,
    name: &str,
    arguments: Value,
    record: &Arc<Record>,
) -> Result<Finished, ToolError> {
    let (tool, entry) = registry.find(name)?;
    json::check_argument_bounds(&arguments)?;
    let mut arguments = validator(&entry.input, &tool.input_schema)?.arguments(arguments)?;
    let mut state = None;
    let output = match &entry.runner {
        Runner::Native(run) => run_native(run, arguments, &entry.limits).await?,
        Runner::Sandboxed(sandboxed) => {
            let (authority, plugin) =
                (authorize(host, sandboxed, &mut arguments, record)?, &sandboxed.plugin);
            if let Some(access) = authority.state {
                let (value, writer) =
                    Box::pin(host.states.open(&plugin.state_key, access, entry.limits.timeout)).await?;
                record.begin_state(value);
                state = writer;
            }
            plugin.plugin.call(sandboxed.index, arguments, authority, record.clone()).await?
        }
    };
    check_output(tool, entry, &output)?;
    Ok(Finished { output, state })
}

fn authorize(
    host: &Host,
    tool: &Sandboxed,
    arguments: &mut Value,
    record: &Record,
) -> Result<Arc<Authority>, ToolError> {
    if tool.is_fixed {
        return Ok(tool.widest.clone());
    }
    let denials = match tool.policy.bind(arguments, &|path, access| host.project.locate(path, access)) {
        Ok(authority) => return Ok(Arc::new(authority)),
        Err(Refusal::Invalid(error)) => return Err(error),
        Err(Refusal::Denied(denials)) => denials,
    };
    denials.into_iter().for_each(|denial| record.deny(denial));
    let denials = record.denials();
    let reasons: Vec<_> = denials.iter().take(MAX_REASONS).map(Denial::to_string).collect();
    let mut fixes: Vec<_> =
        denials.iter().take(MAX_REASONS).filter_map(|denial| denial.fix.as_deref()).collect();
    fixes.dedup();
    let mut error =
        ToolError::new(ErrorKind::Denied, format!("the tool did not run: {}", reasons.join("; ")));
    error.hint =
        (!fixes.is_empty()).then(|| format!("only the user can allow this, with: {}", fixes.join(" and ")));
    Err(error)
}

async fn commit(
    Finished { output, state }: Finished,
    record: &Record,
    audit: &mut audit::Pending<'_>,
) -> Result<Output, ToolError> {
    if let (Some(writer), Some(value)) = (state, record.take_changed_state()) {
        audit.changed_state();
        writer.commit(value).await?;
    }
    Ok(output)
}

fn validator<'a>(
    cell: &'a OnceLock<Result<Validator, Error>>,
    schema: &Value,
) -> Result<&'a Validator, Error> {
    cell.get_or_init(|| Validator::new(schema))
        .as_ref()
        .map_err(|error| error.clone().context("the tool's schema is unusable"))
}

async fn run_native(run: &NativeFn, arguments: Value, limits: &Limits) -> Result<Output, ToolError> {
    let work = AssertUnwindSafe(async { run(arguments).await }).catch_unwind();
    let ended = tokio::time::timeout(limits.timeout, work).await.map_err(|_| limits.timed_out())?;
    ended.map_err(|_| ToolError::new(ErrorKind::Crashed, "the tool panicked"))?
}

fn check_output(tool: &Tool, entry: &Entry, output: &Output) -> Result<(), ToolError> {
    let limit = entry.limits.output as usize;
    let part_size = |part: &Content| match part {
        Content::Text { text } => text.len(),
        Content::Image { data, .. } => data.len(),
        _ => 0,
    };
    let too_large = match output {
        Output::Json(value) if json::deeper_than(value, json::MAX_DEPTH) => {
            return Err(ToolError::new(
                ErrorKind::Limit,
                format!("the result nests deeper than the limit of {} levels", json::MAX_DEPTH),
            ));
        }
        Output::Json(Value::String(text)) => text.len() > limit,
        Output::Json(value) => json::larger_than(value, limit),
        Output::Content(parts) => parts.iter().map(part_size).sum::<usize>() > limit,
        _ => false,
    };
    if too_large {
        return Err(ToolError::past_limit("the result is larger", "output", entry.limits.output));
    }
    match (output, &tool.output_schema) {
        (_, None) => Ok(()),
        (Output::Json(value), Some(schema)) => validator(&entry.output, schema)?.output(value),
        _ => Err(ToolError::failed("the tool returned content, but its schema promises JSON")),
    }
}
