//! The second stage: a person's yes, for a tool that has `ask` set.
//!
//! A yes holds for one run, and only if the plugin and its grant are still what the person was shown.

use toolcell_core::{
    APPROVAL_LIFETIME, Approval, ApprovalRequest, Capability, Cause, Denial, ErrorKind, Halt,
    HaltReason, ToolError,
};
use toolcell_policy::Ask;

use crate::admit::Admitted;
use crate::context::Context;

/// A call that may run.
pub struct Approved<'a> {
    pub admitted: Admitted<'a>,
    /// Under `ask = "changes"`, the question to put once the changes are known.
    pub question_about_changes: Option<Box<ApprovalRequest>>,
}

pub async fn approve<'a>(cx: &Context<'_>, admitted: Admitted<'a>) -> Result<Approved<'a>, Halt> {
    let mut question_about_changes = None;
    match admitted.entry.ask {
        Ask::Nothing => {}
        Ask::Call => Box::pin(ask(cx, question(cx, &admitted))).await?,
        Ask::Changes => question_about_changes = Some(Box::new(question(cx, &admitted))),
    }
    Ok(Approved {
        admitted,
        question_about_changes,
    })
}

fn question(cx: &Context<'_>, admitted: &Admitted<'_>) -> ApprovalRequest {
    let mut request = ApprovalRequest::default();
    request.tool.clone_from(&admitted.tool.name);
    request.sandbox = admitted.tool.sandbox;
    if let Some(plugin) = cx.plugin {
        request.plugin.clone_from(&plugin.config.name);
        request.digest = plugin.digest();
    }
    request.arguments = admitted.arguments.clone();
    request.authority = admitted.authority.lines();
    request
}

/// Puts `request` to the call's approver, and succeeds only on a yes that still holds.
pub async fn ask(cx: &Context<'_>, request: ApprovalRequest) -> Result<(), Halt> {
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
    let (problem, advice) = match &cx.call.approver {
        None => (
            "there is nobody to ask",
            "the user can run it on a terminal or from an MCP client that supports elicitation, or remove its `ask`",
        ),
        Some(approver) => match tokio::time::timeout(APPROVAL_LIFETIME, approver(request)).await {
            Ok(Approval::Granted) => return check_unchanged(cx, what_stands).await,
            Ok(Approval::Deferred) => {
                let error = ToolError::new(ErrorKind::Cancelled, "the call waits for approval");
                return Err(Halt::new(error, HaltReason::AwaitsAnswer));
            }
            Ok(Approval::Unavailable) => (
                "nobody can be asked just now",
                "the server's log has the cause",
            ),
            Ok(_) => ("it was refused", "only the user can ask for it again"),
            Err(_) => (
                "no answer came in time",
                "call it again when the user is there",
            ),
        },
    };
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
async fn check_unchanged(cx: &Context<'_>, what_stands: &str) -> Result<(), Halt> {
    let now = cx.project.snapshot_for(&cx.call.tool).await;
    if now
        .plugin_of(&cx.call.tool)
        .zip(cx.plugin)
        .is_some_and(|(now, asked)| now.is_same_as(asked))
    {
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
