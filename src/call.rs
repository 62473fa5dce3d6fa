//! The one path that every call takes.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures_util::FutureExt;
use serde_json::Value;
use toolcell_core::{Limits, json, text};
use toolcell_runtime::Record;
use toolcell_schema::validate::Validator;

use crate::registry::{Entry, NativeFn, Registry, Runner};
use crate::{Call, CallEvent, Content, Error, ErrorKind, Outcome, Output, Tool, ToolError};

const MAX_ERROR_BYTES: usize = 8 << 10;

pub async fn run(registry: &Registry, call: Call) -> Outcome {
    let (started, record) = (Instant::now(), Arc::new(Record::default()));
    let work = attempt(registry, &call.tool, call.arguments, &record);
    let result = match &call.cancel {
        Some(token) => tokio::select! {
            biased;
            () = token.cancelled() => Err(ToolError::new(ErrorKind::Cancelled, "the call was cancelled")),
            result = work => result,
        },
        None => work.await,
    };
    if let (Some(observer), Some(printed)) = (&call.observer, record.take_printed()) {
        observer(CallEvent::Printed(printed));
    }
    let mut outcome = Outcome::new(result.map_err(|mut error| {
        error.message = text::shorten(&error.message, MAX_ERROR_BYTES).into_owned();
        record.explain(error)
    }));
    (outcome.denials, outcome.duration) = (record.denials(), started.elapsed());
    outcome
}

async fn attempt(
    registry: &Registry,
    name: &str,
    arguments: Value,
    record: &Arc<Record>,
) -> Result<Output, ToolError> {
    let (tool, entry) = registry.find(name)?;
    json::check_argument_bounds(&arguments)?;
    let arguments = validator(&entry.input, &tool.input_schema)?.arguments(arguments)?;
    let output = match &entry.runner {
        Runner::Native(run) => run_native(run, arguments, &entry.limits).await?,
        Runner::Sandboxed { plugin, index, authority } => {
            plugin.plugin.call(*index, arguments, authority.clone(), record.clone()).await?
        }
    };
    check_output(tool, entry, &output)?;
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
