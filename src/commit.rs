//! The fifth stage: applies a call's writes and state together, or neither.
//!
//! They are held against a fresh snapshot, so a grant that was revoked while the call ran is not used. What they
//! replace goes to the history.

use std::pin::pin;
use std::sync::Arc;

use toolcell_broker::{Committed, Keeping, Uncommitted};
use toolcell_core::Halt;
use toolcell_policy::Authority;

use crate::approve::Approved;
use crate::context::{Context, until_cancelled};
use crate::record::{Done, Recorder};
use crate::review::Reviewed;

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
        } => {
            let Committed { changes, not_kept } =
                Box::pin(apply(cx, approved, uncommitted, recorder)).await?;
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
    let plugin = now.plugin_of(&cx.call.tool);
    let grant = plugin
        .map(|plugin| plugin.grant.clone())
        .unwrap_or_default();
    let grant = Authority::new(grant, limits);
    uncommitted.check_state_grant(&grant, plugin.map(|plugin| &plugin.state))?;

    if let Some(retention) = now.history {
        let history = cx.project.host.history.clone();
        uncommitted.keep_in_history(Keeping::new(history, retention, recorder.history_entry()));
    }
    let had_writes = uncommitted.has_writes();
    recorder.committing(uncommitted.has_state())?;
    uncommitted
        .commit(grant, cx.call.cancel.as_ref())
        .await
        .inspect_err(|halt| recorder.commit_failed(halt, had_writes))
}
