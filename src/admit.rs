//! The first stage: may this caller make this call, and with what authority?
//!
//! What it passes on has arguments that match the tool's schema, an authority that is narrowed to them, and a
//! runner that can give what the call needs.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::SemaphorePermit;
use toolcell_broker::Guarantees;
use toolcell_broker::state::IdempotencyKey;
use toolcell_core::{Activity, Denial, ErrorKind, Halt, Seat, Share, Tool, ToolError, json, text};
use toolcell_policy::{Ask, Authority, Refusal};
use toolcell_project::Entry;

use crate::context::Context;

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
    /// Counts the call against its client's concurrency until it has ended.
    _place: Option<SemaphorePermit<'a>>,
    /// Counts the call and its arguments among those that the project holds, whatever it waits for.
    _seat: Seat<'a>,
}

impl Admitted<'_> {
    /// Arguments can be large, so they are copied only for a call that may need them again.
    pub fn arguments_for_one_run(&mut self) -> Value {
        if self.may_run_twice {
            self.arguments.clone()
        } else {
            self.arguments.take()
        }
    }
}

pub async fn admit<'a>(cx: &Context<'a>, arguments: Value) -> Result<Admitted<'a>, Halt> {
    let call = cx.call;
    let place = match &call.share {
        Some(share) => Some(Box::pin(admit_caller(cx, share)).await?),
        None => None,
    };
    let (tool, entry) = cx.snapshot.find(&call.tool)?;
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
    let seat = cx.project.host.room.enter(&arguments)?;

    let guarantees = entry.runner.guarantees();
    let needed = Guarantees {
        narrows: !entry.is_fixed,
        holds_writes: entry.ask == Ask::Changes,
        dry_runs: call.dry_run,
    };
    check_guarantees(needed, guarantees)?;
    entry
        .policy
        .fill_defaults(&mut arguments, &tool.input_schema);
    let mut authority = authorize(cx, entry, &mut arguments)?;
    let is_previewed = needed.dry_runs || needed.holds_writes;
    if is_previewed {
        Arc::make_mut(&mut authority).preview();
    }
    // The authority says what a tool can change only if the tool is confined to it.
    let key = key.filter(|_| {
        if guarantees.narrows {
            !authority.is_read_only()
        } else {
            !tool.read_only
        }
    });
    let may_run_twice = authority.state.is_some()
        && cx
            .plugin
            .is_some_and(|plugin| plugin.state.server.is_some());
    Ok(Admitted {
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

/// Holds a server's client to its rate, its `only` and its concurrency.
async fn admit_caller<'a>(cx: &Context<'_>, share: &'a Share) -> Result<SemaphorePermit<'a>, Halt> {
    share.spend_allowance()?;
    if !share.sees_every_tool() {
        cx.snapshot.check_loaded()?;
        let visible = || {
            cx.snapshot
                .tools
                .iter()
                .map(|tool| tool.name.as_str())
                .filter(|name| share.sees(name))
        };
        let wanted = cx.call.tool.as_str();
        // The snapshot's own error could name a tool that this client cannot see.
        if !visible().any(|name| name == wanted) {
            let name = text::one_line(&text::shorten(wanted, 128)).into_owned();
            tracing::warn!(
                "client {} asked for `{name}`, which is not among its tools",
                share.client()
            );
            let mut error = ToolError::new(
                ErrorKind::UnknownTool,
                format!("there is no tool named `{name}`"),
            );
            error.hint =
                text::nearest(wanted, visible()).map(|name| format!("the nearest is `{name}`"));
            return Err(error.into());
        }
    }
    share.take_place().await
}

/// Nothing runs with less protection than its call or its configuration asks for.
fn check_guarantees(needed: Guarantees, given: Guarantees) -> Result<(), ToolError> {
    let problem = if needed.dry_runs && !given.dry_runs {
        "this tool's changes cannot be held back for a dry run"
    } else if needed.holds_writes && !given.holds_writes {
        "this tool's changes cannot be held back for a person to approve"
    } else if needed.narrows && !given.narrows {
        "this tool cannot be confined to what its arguments name"
    } else {
        return Ok(());
    };
    Err(ToolError::new(ErrorKind::Denied, problem))
}

fn authorize(
    cx: &Context<'_>,
    entry: &Entry,
    arguments: &mut Value,
) -> Result<Arc<Authority>, Halt> {
    if entry.is_fixed {
        return Ok(entry.widest.clone());
    }
    match entry.policy.bind(arguments, &|path, access| {
        cx.project.host.location.locate(path, access)
    }) {
        Ok(authority) => Ok(Arc::new(authority)),
        Err(Refusal::Invalid(error)) => Err(error.into()),
        Err(Refusal::Denied(denials)) => Err(Halt::denied(did_not_run(&denials), denials)),
    }
}

fn did_not_run(denials: &[Denial]) -> ToolError {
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
    error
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
