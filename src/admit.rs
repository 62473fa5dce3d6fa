//! The first stage: may this caller make this call, and with what authority?
//!
//! What it passes on has arguments that match the tool's schema, an authority that is narrowed to them, and a
//! runner that can give what the call needs.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::SemaphorePermit;
use toolcell_broker::Guarantees;
use toolcell_broker::state::IdempotencyKey;
use toolcell_core::{
    Activity, Capability, Cause, Denial, ErrorKind, Halt, MAX_CALL_DEPTH, Seat, Tool, ToolError,
    json, text,
};
use toolcell_policy::{Ask, Authority, ClientScope, Refusal, subject_segment};
use toolcell_project::{Entry, LoadedPlugin};

use crate::arrival::arrive;
use crate::context::{Context, Parent};
use crate::watch::Watch;

/// How many denials the message of a call that did not start spells out.
const MAX_REASONS: usize = 5;

pub struct Admitted<'a> {
    pub tool: &'a Tool,
    pub entry: &'a Entry,
    /// Checked, and with each bound path replaced by its real one.
    pub arguments: Value,
    pub authority: Arc<Authority>,
    /// The call's idempotency key, if it has one and can change anything.
    pub key: Option<IdempotencyKey>,
    /// Whether the call's changes are shown, as a dry run or to a person, before any is made.
    pub is_previewed: bool,
    /// Whether it can lose a race for its state, which only a state server has.
    pub may_run_twice: bool,
    /// None if the rule across calls has nothing to do with the call.
    pub watch: Option<Arc<Watch>>,
    /// Counts the call against its client's concurrency until it has ended.
    _place: Option<SemaphorePermit<'a>>,
    /// Counts the call and its arguments among those that the project holds, whatever it waits for.
    _seat: Option<Seat<'a>>,
}

impl Admitted<'_> {
    /// Arguments can be large, so they are copied only for a call that may need them again.
    pub fn arguments_for_one_run(&mut self) -> Value {
        if self.may_run_twice || self.watch.as_ref().is_some_and(|it| it.may_be_held()) {
            self.arguments.clone()
        } else {
            self.arguments.take()
        }
    }
}

pub async fn admit<'a>(cx: &Context<'a>, arguments: Value) -> Result<Admitted<'a>, Halt> {
    let call = cx.call;
    if let Some(share) = &call.share
        && let Some(rate) = share.rate
    {
        let spending = (cx.project.host.rates).spend(cx.snapshot.shared_place(), share.id(), rate);
        share.judge_rate(Box::pin(spending).await)?;
    }
    check_is_seen(cx)?;
    // An inner call runs in its parent's place and seat, since waiting for its own could wait for that very call.
    let place = match call.share.as_ref().filter(|_| cx.parent.is_none()) {
        Some(share) => Some(Box::pin(share.take_place()).await?),
        None => None,
    };
    let (tool, entry) = cx.snapshot.find(&call.tool)?;
    cx.parent
        .map_or(Ok(()), |parent| check_inner_call(parent, tool))?;
    json::check_argument_bounds(&arguments)?;
    let key = call
        .idempotency_key
        .as_deref()
        .map(|key| IdempotencyKey::new(key, &tool.name, &arguments))
        .transpose()?;
    let mut arguments = entry
        .input_validator(&tool.input_schema)?
        .arguments(arguments)?;
    // Validation can turn a string into a tree, so the arguments are weighed after it.
    let seat = (cx
        .parent
        .is_none()
        .then(|| cx.project.host.room.enter(&arguments)))
    .transpose()?;

    let guarantees = entry.runner.guarantees();
    let is_in_preview = cx.parent.is_some_and(|parent| parent.is_previewed);
    let needed = Guarantees {
        narrows: !entry.is_fixed,
        holds_writes: entry.ask == Ask::Changes,
        dry_runs: call.dry_run || is_in_preview,
    };
    check_guarantees(needed, guarantees)?;
    entry
        .policy
        .fill_defaults(&mut arguments, &tool.input_schema);
    let mut authority = authorize(cx, entry, &mut arguments)?;
    if is_in_preview && authority.writes_directly() {
        let problem =
            "this tool writes directly, which cannot be held back for a dry run or a preview";
        return Err(ToolError::new(ErrorKind::Denied, problem).into());
    }
    let is_previewed = needed.dry_runs || needed.holds_writes;
    if is_previewed {
        Arc::make_mut(&mut authority).preview();
    }
    // The authority says what a tool can change only if the tool is confined to it, and calls no other.
    let is_caller = authority.grant().calls.is_caller;
    let key = key.filter(|_| {
        if guarantees.narrows && !is_caller {
            !authority.is_read_only()
        } else {
            !tool.read_only
        }
    });
    let has_server = |plugin: &LoadedPlugin| plugin.state.server.is_some();
    let may_run_twice = cx.parent.is_none()
        && (is_caller || authority.state.is_some())
        && cx.plugin.is_some_and(has_server);
    Ok(Admitted {
        watch: arrive(cx, tool, entry, &authority),
        tool,
        entry,
        arguments,
        authority,
        key,
        is_previewed,
        may_run_twice,
        _place: place,
        _seat: seat,
    })
}

/// Refuses a tool that the caller is not shown: one outside its client's `only`, or one that is not listed.
fn check_is_seen(cx: &Context<'_>) -> Result<(), Halt> {
    let (snapshot, wanted) = (cx.snapshot, cx.call.tool.as_str());
    let share = cx.call.share.as_ref().filter(|it| !it.sees_every_tool());
    let sees_unlisted = cx.call.reaches_unlisted || cx.parent.is_some();
    let is_seen = |name: &str, entry: &Entry| {
        share.is_none_or(|share| share.sees(name)) && (sees_unlisted || entry.is_listed())
    };
    match cx.entry {
        Some(entry) if is_seen(wanted, entry) => return Ok(()),
        // The snapshot's own error says more, but could name a tool that this caller cannot see.
        None if share.is_none() && cx.parent.is_none() => return Ok(()),
        _ => snapshot.check_loaded()?,
    }
    let name = text::one_line(&text::shorten(wanted, 128)).into_owned();
    if let Some(share) = share {
        tracing::warn!(
            "client {} asked for `{name}`, which is not among its tools",
            text::one_line(share.id())
        );
    }
    let may_call = |tool: &&Tool| {
        cx.parent
            .is_none_or(|it| it.broker.authority().may_call(tool))
    };
    let known = snapshot.tools.iter().filter(may_call).map(|it| &*it.name);
    let seen = known.filter(|name| snapshot.entry(name).is_some_and(|it| is_seen(name, it)));
    let mut error = ToolError::new(
        ErrorKind::UnknownTool,
        format!("there is no tool named `{name}`"),
    );
    error.hint = match cx.entry {
        Some(_) if share.is_none() => Some("it is not listed, so only a script can call it".into()),
        _ => text::nearest(wanted, seen).map(|it| format!("the nearest is `{it}`")),
    };
    Err(error.into())
}

/// Refuses a call of `tool` that is not granted, or that would make a cycle or too long a chain.
fn check_inner_call(parent: &Parent<'_>, tool: &Tool) -> Result<(), Halt> {
    let chain = || std::iter::successors(Some(parent), |parent| parent.cx.parent);
    let is_of =
        |parent: &Parent<'_>| parent.cx.plugin.map(|it| &it.config.name) == tool.plugin.as_ref();
    let denial = if chain().any(is_of) {
        Denial::new(Capability::Calls, &tool.name, Cause::Protected).because(
            "its plugin is already running in this chain of calls, and recursion is not allowed",
        )
    } else if !parent.broker.authority().may_call(tool) {
        parent.broker.authority().call_denial(tool)
    } else if chain().count() >= MAX_CALL_DEPTH {
        return Err(ToolError::fixed_limit(format!(
            "{MAX_CALL_DEPTH} calls in a chain, each made by the one before"
        ))
        .into());
    } else {
        return Ok(());
    };
    Err(did_not_run(vec![denial]))
}

/// Nothing runs with less protection than its call or its configuration asks for.
fn check_guarantees(needed: Guarantees, given: Guarantees) -> Result<(), ToolError> {
    let problem = if needed.dry_runs && !given.dry_runs {
        "this tool's changes cannot be held back for a dry run or a preview"
    } else if needed.holds_writes && !given.holds_writes {
        "this tool's changes cannot be held back for a person to approve"
    } else if needed.narrows && !given.narrows {
        "this tool cannot be confined to what its arguments name"
    } else {
        return Ok(());
    };
    Err(ToolError::new(ErrorKind::Denied, problem))
}

/// What the caller's client narrows the call to, if it does.
fn client_scope(cx: &Context<'_>) -> Result<Option<Arc<ClientScope>>, ToolError> {
    let Some(share) = &cx.call.share else {
        return Ok(None);
    };
    let bounds = cx.snapshot.clients.bounds_of(share.client());
    let bounds = bounds
        .ok_or_else(|| ToolError::new(ErrorKind::Denied, "this client has just been removed"))?;
    Ok((bounds.as_ref()).map(|it| Arc::new(it.for_subject(&subject_segment(share)))))
}

fn authorize(
    cx: &Context<'_>,
    entry: &Entry,
    arguments: &mut Value,
) -> Result<Arc<Authority>, Halt> {
    let of_client = client_scope(cx)?.map(|scope| entry.policy.for_client(scope));
    if entry.is_fixed && of_client.is_none() {
        return Ok(entry.widest.clone());
    }
    let location = &cx.project.host.location;
    let locate = |path: &str, access| {
        let in_transaction = |parent: &Parent<'_>| {
            (parent.broker).locate_for_inner(&location.root, &location.absolute(path), access)
        };
        (cx.parent.and_then(in_transaction)).unwrap_or_else(|| location.locate(path, access))
    };
    match of_client
        .as_ref()
        .unwrap_or(&entry.policy)
        .bind(arguments, &locate)
    {
        Ok(authority) => Ok(Arc::new(authority)),
        Err(Refusal::Invalid(error)) => Err(error.into()),
        Err(Refusal::Denied(denials)) => Err(did_not_run(denials)),
    }
}

fn did_not_run(denials: Vec<Denial>) -> Halt {
    // The message has each denial as the outcome will list it: once, and cut to length.
    let mut listed = Activity::default();
    denials
        .iter()
        .for_each(|denial| listed.deny(denial.clone()));
    let first = || listed.denials.iter().take(MAX_REASONS);
    let reasons = Vec::from_iter(first().map(Denial::to_string));
    let mut fixes = Vec::from_iter(first().filter_map(|denial| denial.fix.as_deref()));
    fixes.dedup();
    let mut error = ToolError::new(
        ErrorKind::Denied,
        format!("the tool did not run: {}", reasons.join("; ")),
    );
    error.hint = (!fixes.is_empty()).then(|| {
        format!(
            "only the user can allow this, with: {}",
            fixes.join(" and ")
        )
    });
    Halt::denied(error, denials)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_needs_a_guarantee_runs_only_on_a_runner_that_gives_it() {
        let none = Guarantees::default();
        for (needed, cause) in [
            (
                Guarantees {
                    dry_runs: true,
                    ..none
                },
                "dry run",
            ),
            (
                Guarantees {
                    holds_writes: true,
                    ..none
                },
                "to approve",
            ),
            (
                Guarantees {
                    narrows: true,
                    ..none
                },
                "confined",
            ),
        ] {
            let error = check_guarantees(needed, none).unwrap_err();
            assert!(
                error.kind == ErrorKind::Denied && error.message.contains(cause),
                "{error}"
            );
            assert_eq!(check_guarantees(needed, needed), Ok(()));
        }
    }
}
