//! The fourth stage: looks at what a run would change, before any of it is applied.
//!
//! A dry run ends here with its diff. Under `ask = "changes"` a person says yes to that diff first. An inner call
//! has nothing left here, since its changes are shown with those of the whole transaction.

use toolcell_broker::Uncommitted;
use toolcell_core::{Halt, Output};

use crate::approve::{Approved, ask, question};
use crate::context::Context;
use crate::record::{Done, Recorder};
use crate::run::Ran;

pub enum Reviewed {
    /// A dry run, or a call that has changed nothing.
    NothingToCommit(Done),
    ToCommit {
        output: Output,
        uncommitted: Uncommitted,
    },
}

pub async fn review(
    cx: &Context<'_>,
    approved: &Approved<'_>,
    ran: Ran,
    recorder: &mut Recorder<'_>,
) -> Result<Reviewed, Halt> {
    let Ran {
        output,
        mut uncommitted,
        key,
    } = ran;
    let secrets = cx.snapshot.masks.all();
    if uncommitted.has_writes() && !secrets.is_empty() {
        uncommitted = Box::pin(uncommitted.check_masks(secrets)).await?;
    }
    let has_changes = uncommitted.has_writes() || uncommitted.has_state();
    let mut to_ask = approved.question_about_changes.clone();
    if has_changes && (recorder.tally.as_ref()).is_some_and(|it| it.asks_about_changes()) {
        // The question is another tool's, so no yes to this one for the conversation answers it.
        let asked = to_ask.insert(Box::new(question(cx, &approved.admitted)));
        asked.has_conversation = false;
    }
    let mut changes = Vec::new();
    if has_changes && (approved.admitted.is_previewed || to_ask.is_some()) {
        (uncommitted, changes) = Box::pin(uncommitted.preview()).await?;
    }
    // A call that has sent something has a result to keep under its key, even with no change to apply.
    let has_acted = key.as_ref().is_some_and(|key| key.has_acted());
    if cx.call.dry_run || !(has_changes || has_acted) {
        return Ok(Reviewed::NothingToCommit(Done {
            output,
            changes,
            not_kept: None,
        }));
    }
    if let Some(mut question) = to_ask.filter(|_| !changes.is_empty()) {
        cx.scrubber.changes(&mut changes);
        question.changes = changes;
        cx.cancellable(Box::pin(ask(cx, *question, recorder)).as_mut())
            .await?;
    }
    if let Some(key) = &key {
        uncommitted.keep_result(key, key.encode(Ok(cx.masked(&output)))?);
    }
    Ok(Reviewed::ToCommit {
        output,
        uncommitted,
    })
}
