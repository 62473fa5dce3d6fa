//! The one path that every call takes.

use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use serde_json::Value;
use toolcell_core::config::{Ask, PluginConfig};
use toolcell_core::policy::{Authority, Refusal};
use toolcell_core::scrub::Scrubber;
use toolcell_core::{Limits, Observer, json, text};
use toolcell_runtime::Record;
use toolcell_schema::validate::Validator;

use crate::host::Host;
use crate::load::LoadedPlugin;
use crate::registry::{Entry, NativeFn, Registry, Runner, Sandboxed};
use crate::replay::Replay;
use crate::{
    Call, CallEvent, CancellationToken, Change, Content, Denial, Error, ErrorKind, Outcome, Output, Tool,
    ToolError, Toolcell, ask, audit, commit,
};

const MAX_ERROR_BYTES: usize = 8 << 10;
const MAX_REASONS: usize = 5;

/// A call that has succeeded, and whose changes are not yet made.
struct Finished {
    output: Output,
    to_commit: Option<ToCommit>,
    /// What a dry run would change.
    previewed: Vec<Change>,
}

struct ToCommit {
    pending: commit::Pending,
    /// As it is now.
    grant: Authority,
    /// Whether the call ran without a person's approval, which holds for one run only.
    is_unasked: bool,
}

pub async fn run(toolcell: &Toolcell, mut call: Call) -> Outcome {
    let cancel = call.cancel.take();
    let registry = match until_cancelled(cancel.as_ref(), pin!(snapshot(toolcell, &call.tool))).await {
        Ok(registry) => registry,
        // Cancellation comes first below too, so nothing runs under the old snapshot.
        Err(_) => toolcell.registry(),
    };
    let scrubber = &registry.scrubber;
    let observer = call.observer.take().map(|observer| scrubbed(observer, scrubber));
    let record = Arc::new(Record::new(observer.clone()));
    let mut audit = audit::Pending::begin(toolcell.host(), &registry, &call, record.clone());
    // Only on a state server can a call lose a race for its state.
    let can_race = registry
        .plugin_of(&call.tool)
        .is_some_and(|plugin| plugin.state_server.is_some() && plugin.grant.state)
        && json::check_argument_bounds(&call.arguments).is_ok();
    let (result, changes) = loop {
        let arguments = if can_race { call.arguments.clone() } else { call.arguments.take() };
        let attempted = {
            let work = pin!(attempt(toolcell, &registry, &call, arguments, &record, &mut audit));
            until_cancelled(cancel.as_ref(), work).await.flatten()
        };
        let (output, ToCommit { pending, grant, is_unasked }) = match attempted {
            Ok(Finished { output, to_commit: Some(to_commit), .. }) => (output, to_commit),
            Ok(Finished { output, previewed, .. }) => break (Ok(output), previewed),
            Err(error) => break (Err(record.explain(error)), Vec::new()),
        };
        // Past cancellation, which could otherwise report a committed call as cancelled.
        let (holds_writes, patience) = (!grant.direct_writes, grant.limits.timeout);
        audit.committing(pending.has_state());
        let error = match Box::pin(pending.commit(grant, record.clone())).await {
            Ok(changes) => break (Ok(output), changes),
            Err(error) => error,
        };
        audit.commit_failed(error.kind, holds_writes);
        if !(is_unasked && record.may_rerun(holds_writes) && audit.started.elapsed() < patience) {
            break (Err(error), Vec::new());
        }
    };
    let mut outcome = Outcome::new(result);
    (outcome.denials, outcome.duration) = (record.denials(), audit.started.elapsed());
    (outcome.changes, outcome.dry_run) = (changes, call.dry_run);
    scrubber.outcome(&mut outcome);
    if let Err(error) = &mut outcome.result {
        error.message = text::shorten(&error.message, MAX_ERROR_BYTES).into_owned();
    }
    audit.end(outcome.result.as_ref().err().map(|error| error.kind));
    // Once the call is on record, since an observer may be stuck behind a full pipe.
    if let (Some(observer), Some(printed)) = (observer, record.take_printed()) {
        observer(CallEvent::Printed(printed));
    }
    outcome
}

/// The configuration as it is now. Another plugin's rebuild does not hold this tool up.
async fn snapshot(toolcell: &Toolcell, tool: &str) -> Arc<Registry> {
    toolcell
        .current(|registry, plugin| registry.plugin_of(tool).is_none_or(|own| own.config.name == plugin))
        .await
}

/// `work` is borrowed, since each move of it would make the call's future larger by its whole size.
async fn until_cancelled<T>(
    cancel: Option<&CancellationToken>,
    work: Pin<&mut impl Future<Output = T>>,
) -> Result<T, ToolError> {
    let Some(token) = cancel else { return Ok(work.await) };
    tokio::select! {
        biased;
        () = token.cancelled() => Err(ToolError::new(ErrorKind::Cancelled, "the call was cancelled")),
        done = work => Ok(done),
    }
}

fn scrubbed(observer: Observer, scrubber: &Scrubber) -> Observer {
    if scrubber.is_empty() {
        return observer;
    }
    let scrubber = scrubber.clone();
    Arc::new(move |mut event| {
        scrubber.event(&mut event);
        observer(event);
    })
}

async fn attempt(
    toolcell: &Toolcell,
    registry: &Registry,
    call: &Call,
    arguments: Value,
    record: &Arc<Record>,
    audit: &mut audit::Pending<'_>,
) -> Result<Finished, ToolError> {
    let (host, (tool, entry)) = (toolcell.host(), registry.find(&call.tool)?);
    json::check_argument_bounds(&arguments)?;
    let replay =
        call.idempotency_key.as_deref().map(|key| Replay::new(key, &tool.name, &arguments)).transpose()?;
    let mut arguments = validator(&entry.input, &tool.input_schema)?.arguments(arguments)?;
    let sandboxed = match &entry.runner {
        Runner::Sandboxed(sandboxed) => sandboxed,
        Runner::Native(_) if call.dry_run && !tool.read_only => {
            return Err(ToolError::new(
                ErrorKind::Denied,
                "a native tool's changes cannot be held back for a dry run",
            ));
        }
        Runner::Native(run) => {
            let output = run_native(run, arguments, &entry.limits).await?;
            return check_output(tool, entry, &output).map(|()| Finished {
                output,
                to_commit: None,
                previewed: Vec::new(),
            });
        }
    };
    let (mut authority, plugin) = (authorize(host, sandboxed, &mut arguments, record)?, &sandboxed.plugin);
    let is_previewed = call.dry_run || sandboxed.ask == Ask::Changes;
    if is_previewed {
        Arc::make_mut(&mut authority).preview();
    }
    let ask = async |request| {
        ask::approve(call.approver.as_ref(), request, record).await?;
        check_unchanged(&*snapshot(toolcell, &tool.name).await, &tool.name, plugin)
    };
    let mut request =
        (sandboxed.ask != Ask::Nothing).then(|| ask::request(&tool.name, plugin, &arguments, &authority));
    if let Some(request) = request.take_if(|_| sandboxed.ask == Ask::Call) {
        Box::pin(ask(request)).await?;
    }
    let mut writer = None;
    if let Some(access) = authority.state {
        let stored;
        (stored, writer) = Box::pin(host.states.open(plugin, call, access, entry.limits.timeout)).await?;
        if let (Some(replay), Some(kept)) = (&replay, &stored.result) {
            return Ok(Finished { output: replay.restore(kept)?, to_commit: None, previewed: Vec::new() });
        }
        record.begin_state(stored.value);
    }
    audit.holds_writes(!authority.direct_writes);
    let output = plugin.plugin.call(sandboxed.index, arguments, authority, record.clone()).await?;
    check_output(tool, entry, &output)?;

    let (mut pending, mut previewed) = (commit::Pending::take(record, writer), Vec::new());
    if is_previewed {
        (pending, previewed) = Box::pin(pending.preview()).await?;
    }
    if call.dry_run || !(pending.has_writes() || pending.has_state()) {
        return Ok(Finished { output, to_commit: None, previewed });
    }
    if let Some(mut request) = request.filter(|_| !previewed.is_empty()) {
        request.changes = previewed;
        registry.scrubber.changes(&mut request.changes);
        Box::pin(ask(request)).await?;
    }
    if let Some(replay) = replay.filter(|_| pending.has_state()) {
        let mut kept = output.clone();
        registry.scrubber.output(&mut kept);
        pending.keep(replay.keep(kept)?);
    }
    let now = Box::pin(snapshot(toolcell, &tool.name)).await;
    let grant = now.plugin_of(&tool.name).map(|now| now.grant.clone()).unwrap_or_default();
    Ok(Finished {
        output,
        to_commit: Some(ToCommit {
            pending,
            grant: Authority::new(grant, entry.limits),
            is_unasked: sandboxed.ask == Ask::Nothing,
        }),
        previewed: Vec::new(),
    })
}

/// A person may take minutes to answer, and a grant that was revoked meanwhile must not be used.
fn check_unchanged(now: &Registry, tool: &str, asked: &LoadedPlugin) -> Result<(), ToolError> {
    let same = |now: &LoadedPlugin| {
        let place = now.config.place.clone();
        now.config == PluginConfig { place, ..asked.config.clone() }
            && now.plugin.digest == asked.plugin.digest
            && now.grant.pending == asked.grant.pending
    };
    if now.plugin_of(tool).is_some_and(same) {
        return Ok(());
    }
    Err(ToolError::new(
        ErrorKind::Conflict,
        "the plugin or its grant changed while the call waited for approval",
    )
    .with_hint("nothing was run; call it again"))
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
        Content::Image { data, .. } | Content::Audio { data, .. } => data.len(),
        Content::Resource { resource } => {
            let fields = resource.text.iter().chain(&resource.blob).chain(&resource.mime_type);
            fields.chain([&resource.uri]).map(String::len).sum()
        }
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
