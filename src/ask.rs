//! Puts one question to a person, for whichever stage has it.
//!
//! A yes holds only if the plugin and its grant are still what the person was shown.

use toolcell_core::{
    APPROVAL_LIFETIME, Answer, Approval, ApprovalRequest, Capability, Cause, Denial, ErrorKind,
    Halt, HaltReason, ToolError, text,
};

use crate::context::Context;
use crate::record::Recorder;

/// What a caller is told when its call has been stopped before it ran, and after.
pub const NOTHING_RAN: &str = "nothing was run";
pub const NOTHING_CHANGED: &str = "nothing was changed, but any request that it sent stands";

/// What becomes of a question that gets no yes.
pub struct Asking {
    pub what_stands: &'static str,
    pub denials: Vec<Denial>,
    /// What the user can do so as not to be asked, to follow "the user can".
    pub remedy: String,
    /// Whether the call has done something that must not be repeated.
    pub has_acted: bool,
}

/// Puts `request` to the call's approver or, with none, to the page. None if there is nobody to ask.
async fn put_to_person(cx: &Context<'_>, request: ApprovalRequest) -> Option<Approval> {
    let page = &cx.project.host.questions;
    let caller = (cx.call.client.as_ref())
        .map(|client| text::caller(client, cx.call.subject().map(|it| it.name.as_str())));
    match &cx.call.approver {
        Some(approver) => Some(approver(request).await),
        None if page.is_watched() => {
            Some(page.ask(request, caller).await).filter(|it| *it != Approval::Unavailable)
        }
        None => None,
    }
}

/// Ends a call whose caller will repeat it with the answer.
pub fn awaits_answer() -> Halt {
    let error = ToolError::new(ErrorKind::Cancelled, "the call waits for approval");
    Halt::new(error, HaltReason::AwaitsAnswer)
}

/// Whether a person has allowed the call's tool for the rest of its conversation.
pub fn is_allowed_already(cx: &Context<'_>) -> bool {
    (cx.call.allowed.as_ref()).is_some_and(|it| it.allows(&cx.call.tool, &cx.revision()))
}

/// Asks the question of a tool that has `ask` set, unless a person has allowed that tool for the conversation.
pub async fn ask(
    cx: &Context<'_>,
    request: ApprovalRequest,
    recorder: &mut Recorder<'_>,
) -> Result<(), Halt> {
    if request.has_conversation && is_allowed_already(cx) {
        recorder.answered_earlier();
        return Ok(());
    }
    let allowed = (cx.call.allowed.as_ref()).filter(|_| request.has_conversation);
    let asking = Asking {
        // A call that asks about its changes has run by then.
        what_stands: if request.changes.is_empty() {
            NOTHING_RAN
        } else {
            NOTHING_CHANGED
        },
        denials: vec![Denial::new(
            Capability::Approval,
            format!("of {}", request.tool),
            Cause::NotGranted,
        )],
        remedy: "remove its `ask`".into(),
        has_acted: false,
    };
    let yes = get_yes(cx, request, asking, recorder).await?;
    if let Some(allowed) = allowed.filter(|_| yes == Approval::GrantedForConversation) {
        allowed.allow(&cx.call.tool, cx.revision());
        recorder.answered(Answer::GrantedForConversation);
    }
    Ok(())
}

/// Succeeds only on a person's yes that still holds, and gives that.
pub async fn get_yes(
    cx: &Context<'_>,
    request: ApprovalRequest,
    asking: Asking,
    recorder: &mut Recorder<'_>,
) -> Result<Approval, Halt> {
    let Asking {
        what_stands,
        denials,
        remedy,
        has_acted,
    } = asking;
    let reason = request.reason.clone();
    let stopped = cx.parent.map(|parent| parent.broker.stop_clock());
    let answer = tokio::time::timeout(APPROVAL_LIFETIME, put_to_person(cx, request)).await;
    drop(stopped);
    let (answer, problem, advice) = match answer {
        Ok(Some(
            yes @ (Approval::Granted | Approval::GrantedForConversation | Approval::GrantedAlways),
        )) => {
            recorder.answered(Answer::Granted);
            return check_unchanged(cx, what_stands).await.map(|()| yes);
        }
        Ok(Some(Approval::Deferred)) if has_acted || recorder.has_acted_inside() => (
            Answer::Unanswered,
            "this client answers by running the whole call again, which would repeat what cannot be taken back",
            "put the steps that need approval first, or in a call of their own",
        ),
        Ok(Some(Approval::Deferred)) => {
            recorder.tally.iter().for_each(|it| it.note_deferred());
            return Err(awaits_answer());
        }
        Ok(None) => (
            Answer::Unanswered,
            "there is nobody to ask",
            &*format!(
                "the user can keep the page of `toolcell ui:serve` open, run it on a terminal or from an MCP client that supports elicitation, or {remedy}"
            ),
        ),
        Ok(Some(Approval::Unavailable)) => (
            Answer::Unanswered,
            "nobody can be asked just now",
            "the server's log has the cause",
        ),
        Ok(Some(_)) => (
            Answer::Refused,
            "it was refused",
            "only the user can ask for it again",
        ),
        Err(_) => (
            Answer::Unanswered,
            "no answer came in time",
            "call it again when the user is there",
        ),
    };
    recorder.answered(answer);
    let message = match reason {
        Some(reason) => format!("this call needs a person's approval, and {problem}. {reason}"),
        None => format!("this tool needs a person's approval, and {problem}"),
    };
    let error = ToolError::new(ErrorKind::Denied, message);
    Err(Halt::denied(
        error.with_hint(format!("{what_stands}; {advice}")),
        denials,
    ))
}

/// A person may take minutes to answer, and a grant that was revoked meanwhile must not be used.
async fn check_unchanged(cx: &Context<'_>, what_stands: &str) -> Result<(), Halt> {
    let now = cx.project.snapshot_for(&cx.call.tool).await;
    if cx.is_unchanged(&now, &cx.call.tool) {
        return Ok(());
    }
    let error = ToolError::new(
        ErrorKind::Conflict,
        "the plugin or its grant changed while the call waited for approval",
    );
    Err(error
        .with_hint(format!("{what_stands}; call it again"))
        .into())
}
