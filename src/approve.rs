//! The second stage: a person's yes, for a tool that has `ask` set.
//!
//! A yes holds for one run, or for the tool in the rest of a conversation, and only if the plugin and its grant are still what the person was shown.

use toolcell_core::{
    APPROVAL_LIFETIME, Answer, Approval, ApprovalRequest, Capability, Cause, Denial, ErrorKind,
    Halt, HaltReason, ToolError,
};
use toolcell_policy::Ask;
use toolcell_project::LoadedPlugin;

use crate::admit::Admitted;
use crate::context::Context;
use crate::record::Recorder;

/// A call that may run.
pub struct Approved<'a> {
    pub admitted: Admitted<'a>,
    /// Under `ask = "changes"`, the question to put once the changes are known.
    pub question_about_changes: Option<Box<ApprovalRequest>>,
}

pub async fn approve<'a>(
    cx: &Context<'_>,
    admitted: Admitted<'a>,
    recorder: &mut Recorder<'_>,
) -> Result<Approved<'a>, Halt> {
    let mut question_about_changes = None;
    match admitted.entry.ask {
        Ask::Nothing => {}
        Ask::Call => Box::pin(ask(cx, question(cx, &admitted), recorder)).await?,
        Ask::Changes => question_about_changes = Some(Box::new(question(cx, &admitted))),
    }
    Ok(Approved {
        admitted,
        question_about_changes,
    })
}

pub fn question(cx: &Context<'_>, admitted: &Admitted<'_>) -> ApprovalRequest {
    let mut request = ApprovalRequest::default();
    request.tool.clone_from(&admitted.tool.name);
    request.sandbox = admitted.tool.sandbox;
    if let Some(plugin) = cx.plugin {
        request.plugin.clone_from(&plugin.config.name);
        request.digest = plugin.digest();
    }
    request.arguments = admitted.arguments.clone();
    request.authority = admitted.authority.lines();
    request.has_conversation = cx.call.allowed.is_some();
    request
}

/// Puts `request` to the call's approver or, with none, to the page. None if there is nobody to ask.
async fn put_to_person(cx: &Context<'_>, request: ApprovalRequest) -> Option<Approval> {
    let page = &cx.project.host.questions;
    match &cx.call.approver {
        Some(approver) => Some(approver(request).await),
        None if page.is_watched() => Some(page.ask(request, cx.call.client.clone()).await)
            .filter(|it| *it != Approval::Unavailable),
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
    let revision = || cx.plugin.map(LoadedPlugin::revision).unwrap_or_default();
    (cx.call.allowed.as_ref()).is_some_and(|it| it.allows(&cx.call.tool, &revision()))
}

/// Succeeds only on a person's yes that still holds.
pub async fn ask(
    cx: &Context<'_>,
    request: ApprovalRequest,
    recorder: &mut Recorder<'_>,
) -> Result<(), Halt> {
    let tool = &cx.call.tool;
    let allowed = (cx.call.allowed.as_ref()).filter(|_| request.has_conversation);
    let revision = cx.plugin.map(LoadedPlugin::revision).unwrap_or_default();
    if request.has_conversation && is_allowed_already(cx) {
        recorder.answered(Answer::GrantedEarlier);
        return Ok(());
    }
    // A call that asks about its changes has run by then.
    let what_stands = if request.changes.is_empty() {
        "nothing was run"
    } else {
        "nothing was changed, but any request that it sent stands"
    };
    let denial = Denial::new(
        Capability::Approval,
        format!("of {}", request.tool),
        Cause::NotGranted,
    );
    let stopped = cx.parent.map(|parent| parent.broker.stop_clock());
    let answer = tokio::time::timeout(APPROVAL_LIFETIME, put_to_person(cx, request)).await;
    drop(stopped);
    let (answer, problem, advice) = match answer {
        Ok(Some(yes @ (Approval::Granted | Approval::GrantedForConversation))) => {
            let lasting = allowed.filter(|_| yes == Approval::GrantedForConversation);
            recorder.answered(lasting.map_or(Answer::Granted, |_| Answer::GrantedForConversation));
            check_unchanged(cx, &revision, what_stands).await?;
            lasting.inspect(|allowed| allowed.allow(tool, revision));
            return Ok(());
        }
        Ok(Some(Approval::Deferred)) if recorder.has_acted_inside() => (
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
            "the user can keep the page of `toolcell ui:serve` open, run it on a terminal or from an MCP client that supports elicitation, or remove its `ask`",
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
    let error = ToolError::new(
        ErrorKind::Denied,
        format!("this tool needs a person's approval, and {problem}"),
    );
    Err(Halt::denied(
        error.with_hint(format!("{what_stands}; {advice}")),
        [denial],
    ))
}

/// A person may take minutes to answer, and a grant that was revoked meanwhile must not be used.
async fn check_unchanged(cx: &Context<'_>, revision: &str, what_stands: &str) -> Result<(), Halt> {
    let now = cx.project.snapshot_for(&cx.call.tool).await;
    if (now.plugin_of(&cx.call.tool)).is_some_and(|now| now.revision() == revision) {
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
