//! The fourth stage: looks at what a run would change, before any of it is applied.
//!
//! A dry run ends here with its diff. Under `ask = "changes"`, or if the rule across calls is concerned, a person
//! says yes to that diff first. An inner call has nothing left here, since its changes are shown with those of the whole
//! transaction.

use toolcell_broker::{Footprint, Uncommitted};
use toolcell_core::{Halt, Output};
use toolcell_policy::flow::{Concern, FileChanges};

use crate::approve::{Approved, question};
use crate::ask::{NOTHING_CHANGED, ask};
use crate::context::Context;
use crate::inquiry::{Inquiry, inquire};
use crate::record::{Done, Recorder};
use crate::run::Ran;
use crate::watch::Watch;

pub enum Reviewed {
    /// A dry run, or a call that has changed nothing.
    NothingToCommit(Done),
    ToCommit {
        output: Output,
        uncommitted: Uncommitted,
        caution: Caution,
    },
}

/// What the rule across calls demands of a commit.
#[derive(Default)]
pub struct Caution {
    /// What has to be marked first, if the call may have written strangers' text.
    pub footprint: Option<Footprint>,
    /// Whether nobody was asked only because the commit can be undone.
    pub relies_on_history: bool,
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
    let watch = approved.admitted.watch.as_deref();
    let (mut caution, mut concern) = (Caution::default(), None);
    if let Some(watch) = watch.filter(|watch| has_changes && !cx.call.dry_run && watch.is_tainted())
    {
        let footprint;
        (uncommitted, footprint) = Box::pin(uncommitted.footprint()).await?;
        concern = Box::pin(concern_about(cx, watch, &footprint)).await;
        caution = Caution {
            footprint: Some(footprint),
            relies_on_history: concern.is_none()
                && watch.judge(false).changes(FileChanges::LoseFiles).is_some(),
        };
    }
    let mut changes = Vec::new();
    if has_changes && (approved.admitted.is_previewed || to_ask.is_some() || concern.is_some()) {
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
    cx.scrubber.changes(&mut changes);
    if let Some((watch, concern)) = watch.zip(concern) {
        let mut request = question(cx, &approved.admitted);
        request.changes.clone_from(&changes);
        let inquiry = Inquiry {
            watch,
            concerns: vec![concern],
            request,
            what_stands: NOTHING_CHANGED,
        };
        // The rule's question shows all that the tool's own would.
        if cx
            .cancellable(Box::pin(inquire(cx, inquiry, recorder)).as_mut())
            .await?
        {
            to_ask = None;
        }
    }
    if let Some(mut question) = to_ask.filter(|_| !changes.is_empty()) {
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
        caution,
    })
}

async fn concern_about(cx: &Context<'_>, watch: &Watch, footprint: &Footprint) -> Option<Concern> {
    let can_be_undone = match (footprint.room_to_undo, cx.snapshot.history) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(bytes), Some(retention)) => {
            let history = cx.project.host.history.clone();
            let has_room = tokio::task::spawn_blocking(move || history.has_room(bytes, retention));
            has_room.await.unwrap_or(false)
        }
    };
    let changes = if can_be_undone {
        FileChanges::CanBeUndone
    } else {
        FileChanges::LoseFiles
    };
    watch.judge(false).changes(changes)
}
