//! The second stage: a person's yes, for a tool that has `ask` set, or for a call that the rule across calls is concerned about.

use toolcell_core::{ApprovalRequest, Halt};
use toolcell_policy::Ask;

use crate::admit::Admitted;
use crate::ask::{NOTHING_RAN, ask};
use crate::context::Context;
use crate::inquiry::{Inquiry, inquire};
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
    let mut has_said_yes = false;
    if let Some(watch) = admitted.watch.as_deref() {
        let concerns = watch.concerns(&admitted.arguments);
        if !concerns.is_empty() {
            let request = question(cx, &admitted);
            let inquiry = Inquiry {
                watch,
                concerns,
                request,
                what_stands: NOTHING_RAN,
            };
            has_said_yes = Box::pin(inquire(cx, inquiry, recorder)).await?;
        }
    }
    let mut question_about_changes = None;
    match admitted.entry.ask {
        Ask::Nothing => {}
        // The rule's question has shown all that this one would.
        Ask::Call if has_said_yes => {}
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
