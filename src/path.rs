//! The one path that every call takes, whichever way it came in and whatever kind of tool it is for.
//!
//! ```text
//! Call -> admit -> approve -> run -> review -> commit -> record -> Outcome
//! ```
//!
//! Each stage takes what the one before it gave, or ends the call with a `Halt`. Every call reaches `record`.

use std::pin::pin;

use futures_util::future::BoxFuture;
use serde_json::Value;
use toolcell_core::{Call, Halt, HaltReason, Outcome};
use toolcell_policy::Ask;
use toolcell_project::{Project, Snapshot};

use crate::admit::admit;
use crate::approve::{Approved, approve};
use crate::commit::commit;
use crate::context::{AuditCallback, Context, Parent, until_cancelled};
use crate::record::{Done, Recorder, record};
use crate::review::review;
use crate::run::{run, take_turn};

pub async fn call(project: &Project, on_audit: Option<&AuditCallback>, call: &mut Call) -> Outcome {
    let snapshot =
        until_cancelled(call.cancel.as_ref(), pin!(project.snapshot_for(&call.tool))).await;
    // A cancelled call stops at its first stage, so nothing runs under an old snapshot.
    let snapshot = snapshot.unwrap_or_else(|_| project.last_snapshot());
    follow(project, &snapshot, on_audit, None, call).await
}

/// A call that a tool makes starts here, under the snapshot of its `parent`.
fn follow_inner<'a>(parent: &'a Parent<'a>, call: &'a mut Call) -> BoxFuture<'a, Outcome> {
    let cx = parent.cx;
    Box::pin(follow(
        cx.project,
        cx.snapshot,
        cx.on_audit,
        Some(parent),
        call,
    ))
}

async fn follow(
    project: &Project,
    snapshot: &Snapshot,
    on_audit: Option<&AuditCallback>,
    parent: Option<&Parent<'_>>,
    call: &mut Call,
) -> Outcome {
    let arguments = call.arguments.take();
    let cx = Context::new(project, snapshot, call, parent, on_audit);
    let mut recorder = Recorder::new(&cx);
    recorder.begin(&arguments);
    let ended = stages(&cx, arguments, &mut recorder).await;
    // Recording may have to wait, and the result counts against its client meanwhile.
    let _unread = (call.backlog.as_ref().zip(ended.as_ref().ok()))
        .map(|(backlog, done)| backlog.hold(done.output.weight()));
    record(&mut recorder, ended).await
}

async fn stages(
    cx: &Context<'_>,
    arguments: Value,
    recorder: &mut Recorder<'_>,
) -> Result<Done, Halt> {
    let admitted = cx.cancellable(pin!(admit(cx, arguments))).await?;
    let mut approved = cx
        .cancellable(pin!(approve(cx, admitted, recorder)))
        .await?;
    // The turn lasts until the commit, so that the next call reads what this one wrote.
    let _turn = cx.cancellable(pin!(take_turn(cx, &approved))).await?;
    loop {
        let arguments = approved.admitted.arguments_for_one_run();
        let ran = cx
            .cancellable(pin!(run(cx, &approved, arguments, recorder, follow_inner)))
            .await?;
        // From here on a call is cancelled only while it waits, or the caller would be told
        // "cancelled" about things that were done.
        let reviewed = review(cx, &approved, ran, recorder).await?;
        match commit(cx, &approved, reviewed, recorder).await {
            Err(halt) if may_run_again(cx, &approved, recorder, &halt) => {
                recorder.forget_dropped_writes()
            }
            ended => return ended,
        }
    }
}

/// A call that lost a race for its state is run again, but never once it has done something irreversible.
fn may_run_again(
    cx: &Context<'_>,
    approved: &Approved<'_>,
    recorder: &Recorder<'_>,
    halt: &Halt,
) -> bool {
    let (admitted, activity) = (&approved.admitted, recorder.activity());
    let has_written_directly = admitted.authority.direct_writes && !activity.written.is_empty();
    halt.reason == HaltReason::LostRace
        && admitted.may_run_twice
        && activity.requests.is_empty()
        && !has_written_directly
        && !recorder.has_acted_inside()
        // A person's approval holds for one run.
        && admitted.entry.ask == Ask::Nothing
        && !recorder.was_asked()
        && cx.started.elapsed() < admitted.authority.limits.timeout
}
