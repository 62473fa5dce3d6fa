//! The fifth stage: applies a call's writes and state together, or neither.
//!
//! They are held against a fresh snapshot, so a grant that was revoked while the call ran is not used. What they
//! replace goes to the history.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;

use toolcell_broker::{Committed, Keeping, Uncommitted};
use toolcell_core::{ErrorKind, Halt, Limits, ToolError};
use toolcell_policy::Authority;
use toolcell_project::Snapshot;

use crate::approve::Approved;
use crate::context::{Context, until_cancelled};
use crate::record::{Done, Recorder};
use crate::review::{Caution, Reviewed};

pub async fn commit(
    cx: &Context<'_>,
    approved: &Approved<'_>,
    reviewed: Reviewed,
    recorder: &mut Recorder<'_>,
) -> Result<Done, Halt> {
    match reviewed {
        Reviewed::NothingToCommit(done) => Ok(done),
        Reviewed::ToCommit {
            output,
            uncommitted,
            caution,
        } => {
            let Committed { changes, not_kept } =
                Box::pin(apply(cx, approved, uncommitted, caution, recorder)).await?;
            Ok(Done {
                output,
                changes,
                not_kept,
            })
        }
    }
}

async fn apply(
    cx: &Context<'_>,
    approved: &Approved<'_>,
    mut uncommitted: Uncommitted,
    caution: Caution,
    recorder: &mut Recorder<'_>,
) -> Result<Committed, Halt> {
    let limits = approved.admitted.authority.limits;
    // Keeping a result under its key needs no grant. The tool has acted, so it is too late to cancel.
    if !uncommitted.has_writes() && !uncommitted.has_state() {
        return uncommitted
            .commit(Authority::new(Arc::default(), limits), None)
            .await;
    }
    // Loading a changed project can take a while.
    let now = until_cancelled(
        cx.call.cancel.as_ref(),
        pin!(cx.project.snapshot_for(&cx.call.tool)),
    )
    .await?;
    if !cx.is_client_unchanged(&now) {
        let problem =
            "nothing was changed, since what this client may do changed while the call ran";
        return Err(ToolError::new(ErrorKind::Conflict, problem)
            .with_hint("call it again")
            .into());
    }
    let mut checked = HashSet::new();
    for tool in recorder.tally.iter().flat_map(|it| it.changers()) {
        if checked.insert(cx.snapshot.plugin_of(&tool).map(|it| &it.config.name)) {
            check_unchanged(cx, &now, &cx.call.tool)?;
            check_unchanged(cx, &now, &tool)?;
            let grant = grant_now(cx, &now, &tool, &uncommitted, limits)?;
            uncommitted.add_grant(grant);
        }
    }
    let grant = grant_now(cx, &now, &cx.call.tool, &uncommitted, limits)?;
    if let Some(retention) = now.history {
        let history = cx.project.host.history.clone();
        let mut keeping = Keeping::new(history, retention, recorder.history_entry());
        keeping.is_required = caution.relies_on_history;
        uncommitted.keep_in_history(keeping);
    }
    // The marks come first, so that no other conversation can read the text while it has none.
    if let Some(watch) = &approved.admitted.watch {
        watch.mark(caution.footprint).await?;
    }
    let had_writes = uncommitted.has_writes();
    recorder.committing(uncommitted.has_state())?;
    uncommitted
        .commit(grant, cx.call.cancel.as_ref())
        .await
        .inspect_err(|halt| recorder.commit_failed(halt, had_writes))
}

/// The grant of the plugin of `tool` as it is `now`. Fails if that no longer allows the plugin's change of state.
fn grant_now(
    cx: &Context<'_>,
    now: &Snapshot,
    tool: &str,
    uncommitted: &Uncommitted,
    limits: Limits,
) -> Result<Authority, Halt> {
    let plugin = now.plugin_of(tool);
    let grant = Authority::new(
        plugin.map(|it| it.grant.clone()).unwrap_or_default(),
        limits,
    );
    if let Some(then) = cx.snapshot.plugin_of(tool) {
        uncommitted.check_state_grant(&then.config.name, &grant, plugin.map(|it| &it.state))?;
    }
    Ok(grant)
}

/// A transaction does not know which plugin has written which file. So any change to one of its plugins stops it, lest
/// one's grant stand in for what another has lost.
fn check_unchanged(cx: &Context<'_>, now: &Snapshot, tool: &str) -> Result<(), ToolError> {
    if cx.is_unchanged(now, tool) {
        return Ok(());
    }
    let problem = format!(
        "nothing was changed, since the plugin of `{tool}` or its grant changed while the call ran"
    );
    Err(ToolError::new(ErrorKind::Conflict, problem).with_hint("call it again"))
}
