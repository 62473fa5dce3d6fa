//! The one path that every call takes.

use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock, Weak};

use futures_util::FutureExt;
use serde_json::Value;
use toolcell_core::config::{Ask, PluginConfig};
use toolcell_core::policy::{Authority, Refusal};
use toolcell_core::scrub::Scrubber;
use toolcell_core::{Limits, Observer, json, text};
use toolcell_runtime::{Effect, Record, Touch};
use toolcell_schema::validate::Validator;

use crate::host::Host;
use crate::load::LoadedPlugin;
use crate::registry::{Entry, NativeFn, Registry, Runner, Sandboxed};
use crate::replay::{Key, Replay};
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

impl Finished {
    fn with_nothing_to_commit(output: Output) -> Self {
        Self { output, to_commit: None, previewed: Vec::new() }
    }
}

struct ToCommit {
    pending: commit::Pending,
    /// The plugin's grant at commit time, which may be narrower than when the call began.
    grant: Authority,
    /// Whether the guest's writes were held back, whatever the grant says by now.
    held_writes: bool,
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
    let scrubber = registry.masks.of(registry.plugin_of(&call.tool));
    let observer = call.observer.take().map(|observer| scrubbed(observer, scrubber));
    let record = Arc::new(Record::new(observer.clone()));
    let mut audit = audit::Pending::begin(toolcell.host(), &registry, scrubber, &call, record.clone());
    // The idempotency key stays locked from one run to the next, and until a failure has been kept under it.
    let mut replay = None;
    // Only on a state server can a call lose a race for its state.
    let can_race = registry
        .plugin_of(&call.tool)
        .is_some_and(|plugin| plugin.state_server.is_some() && plugin.grant.state)
        && json::check_argument_bounds(&call.arguments).is_ok();
    let (result, changes) = loop {
        let arguments = if can_race { call.arguments.clone() } else { call.arguments.take() };
        let attempted = {
            let work = pin!(attempt(toolcell, &registry, &call, arguments, &record, &mut audit, &mut replay));
            until_cancelled(cancel.as_ref(), work).await.flatten()
        };
        let (output, ToCommit { pending, grant, held_writes, is_unasked }) = match attempted {
            Ok(Finished { output, to_commit: Some(to_commit), .. }) => (output, to_commit),
            Ok(Finished { output, previewed, .. }) => break (Ok(output), previewed),
            Err(error) => break (Err(error), Vec::new()),
        };
        // A commit cannot be cancelled: the caller would be told "cancelled" about changes that were made.
        let patience = grant.limits.timeout;
        audit.committing(pending.has_state());
        let error = match Box::pin(pending.commit(grant, record.clone())).await {
            Ok(changes) => break (Ok(output), changes),
            Err(error) => error,
        };
        audit.commit_failed(error.kind);
        if !(is_unasked && record.may_rerun(held_writes) && audit.started.elapsed() < patience) {
            break (Err(error), Vec::new());
        }
        record.forget_dropped_writes();
    };
    let mut outcome = Outcome::new(result);
    (outcome.denials, outcome.duration) = (record.denials(), audit.started.elapsed());
    (outcome.changes, outcome.dry_run) = (changes, call.dry_run);
    scrubber.outcome(&mut outcome);
    if let Err(error) = &mut outcome.result {
        error.message = text::shorten(&error.message, MAX_ERROR_BYTES).into_owned();
    }
    audit.end(outcome.result.as_ref().err().map(|error| error.kind));
    if let (Some(replay), Err(error)) = (replay, &outcome.result) {
        Box::pin(replay.keep(Err(error.clone()))).await;
    }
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
    replay: &mut Option<Arc<Replay>>,
) -> Result<Finished, ToolError> {
    let (host, (tool, entry)) = (toolcell.host(), registry.find(&call.tool)?);
    json::check_argument_bounds(&arguments)?;
    let key = call.idempotency_key.as_deref().map(|key| Key::new(key, &tool.name, &arguments)).transpose()?;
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
            if let Some(key) = key.filter(|_| !tool.read_only) {
                let replay = Box::pin(take_key(host, None, call, key, &entry.limits, replay)).await?;
                if let Some(kept) = replay.clone().find().await? {
                    return replayed(&replay, &kept, audit);
                }
                // The host does not see what a native tool does, so running it counts as an effect.
                tokio::task::spawn_blocking(move || replay.before_acting())
                    .await
                    .map_err(ToolError::failed)?;
            }
            let output = run_native(run, arguments, &entry.limits).await?;
            check_output(tool, entry, &output)?;
            if let Some(replay) = replay {
                Box::pin(replay.clone().keep(Ok(masked(&output, registry.masks.of(None))))).await;
            }
            return Ok(Finished::with_nothing_to_commit(output));
        }
    };
    let (mut authority, plugin) = (authorize(host, sandboxed, &mut arguments, record)?, &sandboxed.plugin);
    let is_previewed = call.dry_run || sandboxed.ask == Ask::Changes;
    if is_previewed {
        Arc::make_mut(&mut authority).preview();
    }
    let ask = async |request| {
        let stands = ask::what_stands(&request);
        ask::approve(call.approver.as_ref(), request, record).await?;
        check_unchanged(&*snapshot(toolcell, &tool.name).await, &tool.name, plugin)
            .map_err(|error| error.with_hint(format!("{stands}; call it again")))
    };
    let mut request =
        (sandboxed.ask != Ask::Nothing).then(|| ask::request(&tool.name, plugin, &arguments, &authority));
    if let Some(request) = request.take_if(|_| sandboxed.ask == Ask::Call) {
        Box::pin(ask(request)).await?;
    }
    if let Some(key) = key.filter(|_| !authority.is_read_only()) {
        let replay = Box::pin(take_key(host, Some(plugin), call, key, &entry.limits, replay)).await?;
        if let Some(kept) = replay.clone().find().await? {
            return replayed(&replay, &kept, audit);
        }
    }
    let mut writer = None;
    if let Some(access) = authority.state {
        let stored;
        (stored, writer) =
            Box::pin(host.states.open(&host.project, plugin, call, access, entry.limits.timeout)).await?;
        // Another replica may have stored a result since the key was looked up, together with this state.
        if let (Some(replay), Some(kept)) = (&replay, &stored.result) {
            return replayed(replay, kept, audit);
        }
        record.begin_state(stored.value);
    }
    let held_writes = !authority.direct_writes;
    watch_effects(&authority, record, audit, replay.as_ref());
    audit.running(held_writes);
    let returned = plugin.plugin.call(sandboxed.index, arguments, authority, record.clone()).await;
    let output = returned.map_err(|error| record.explain(error))?;
    check_output(tool, entry, &output)?;

    let (mut pending, mut previewed) = (commit::Pending::take(record, writer), Vec::new());
    if pending.has_writes() {
        pending = Box::pin(pending.check_masks(registry.masks.all(), record)).await?;
    } else {
        audit.nothing_to_discard();
    }
    if is_previewed {
        (pending, previewed) = Box::pin(pending.preview()).await?;
    }
    let has_acted = replay.as_ref().is_some_and(|replay| replay.has_acted());
    if call.dry_run || !(pending.has_writes() || pending.has_state() || has_acted) {
        return Ok(Finished { output, to_commit: None, previewed });
    }
    let scrubber = registry.masks.of(Some(plugin));
    if let Some(mut request) = request.filter(|_| !previewed.is_empty()) {
        request.changes = previewed;
        scrubber.changes(&mut request.changes);
        Box::pin(ask(request)).await?;
    }
    if let Some(replay) = replay {
        pending.keep(replay, replay.encode(Ok(masked(&output, scrubber)))?);
    }
    let now = Box::pin(snapshot(toolcell, &tool.name)).await;
    let plugin_now = now.plugin_of(&tool.name);
    let grant = Authority::new(plugin_now.map(|now| now.grant.clone()).unwrap_or_default(), entry.limits);
    pending.check_state_grant(plugin_now, &grant, record)?;
    let is_unasked = sandboxed.ask == Ask::Nothing;
    let to_commit = Some(ToCommit { pending, grant, held_writes, is_unasked });
    Ok(Finished { output, to_commit, previewed: Vec::new() })
}

/// Locks the call's idempotency key, unless an earlier run of this call `holds` it already.
async fn take_key(
    host: &Host,
    plugin: Option<&LoadedPlugin>,
    call: &Call,
    key: Key,
    limits: &Limits,
    holds: &mut Option<Arc<Replay>>,
) -> Result<Arc<Replay>, ToolError> {
    if let Some(replay) = holds {
        return Ok(replay.clone());
    }
    let results = host.states.results(&host.project, plugin, call);
    Ok(holds.insert(Replay::open(key, results, limits.timeout).await?).clone())
}

/// Ends the call as an earlier one with its idempotency key ended.
fn replayed(replay: &Replay, kept: &[u8], audit: &mut audit::Pending<'_>) -> Result<Finished, ToolError> {
    audit.replayed();
    replay.restore(kept).map(Finished::with_nothing_to_commit)
}

fn masked(output: &Output, scrubber: &Scrubber) -> Output {
    let mut masked = output.clone();
    scrubber.output(&mut masked);
    masked
}

/// Has each effect that needs no commit written down as it begins: for the audit log, and under the call's key.
fn watch_effects(
    authority: &Authority,
    record: &Record,
    audit: &mut audit::Pending<'_>,
    replay: Option<&Arc<Replay>>,
) {
    let writes_directly = authority.direct_writes;
    if !writes_directly && authority.grant().http.rules.is_empty() {
        return;
    }
    // The guest's tasks may keep the record a little longer than the call, and must not keep the key locked.
    let (notes, replay) = (audit.notes(), replay.map(Arc::downgrade));
    record.watch(move |effect| {
        if effect.touch == Touch::Write && !writes_directly {
            return;
        }
        if let Some(replay) = replay.as_ref().and_then(Weak::upgrade).filter(|_| !is_safe_to_repeat(effect)) {
            replay.before_acting();
        }
        notes.effect(effect);
    });
}

fn is_safe_to_repeat(effect: &Effect<'_>) -> bool {
    effect.touch == Touch::Request && matches!(effect.entry.split_once(' '), Some(("GET" | "HEAD", _)))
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
    ))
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
