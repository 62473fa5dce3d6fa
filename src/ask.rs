//! `ask = true`: a person approves each call.

use serde_json::Value;
use toolcell_core::policy::Authority;
use toolcell_core::{APPROVAL_LIFETIME, Approver};
use toolcell_runtime::Record;

use crate::load::LoadedPlugin;
use crate::{Approval, ApprovalRequest, Capability, Cause, Denial, ErrorKind, ToolError};

pub fn request(
    tool: &str,
    plugin: &LoadedPlugin,
    arguments: &Value,
    authority: &Authority,
) -> ApprovalRequest {
    let mut request = ApprovalRequest::default();
    (request.tool, request.plugin) = (tool.to_owned(), plugin.config.name.clone());
    request.digest = plugin.plugin.digest.to_string();
    (request.arguments, request.authority) = (arguments.clone(), authority.lines());
    request
}

/// What a call leaves behind that ends at its question. One that asks about its changes has run by then.
pub fn what_stands(request: &ApprovalRequest) -> &'static str {
    if request.changes.is_empty() {
        "nothing was run"
    } else {
        "nothing was changed, but any request that it sent stands"
    }
}

pub async fn approve(
    approver: Option<&Approver>,
    request: ApprovalRequest,
    record: &Record,
) -> Result<(), ToolError> {
    let denial = Denial::new(Capability::Approval, format!("of {}", request.tool), Cause::NotGranted);
    let stands = what_stands(&request);
    let (problem, advice) = match approver {
        None => (
            "there is nobody to ask",
            "the user can run it on a terminal or from an MCP client that supports elicitation, or remove its `ask`",
        ),
        Some(approver) => match tokio::time::timeout(APPROVAL_LIFETIME, approver(request)).await {
            Ok(Approval::Granted) => return Ok(()),
            Ok(Approval::Deferred) => {
                record.note_deferred();
                return Err(ToolError::new(ErrorKind::Cancelled, "the call waits for approval"));
            }
            Ok(Approval::Unavailable) => ("nobody can be asked just now", "the server's log has the cause"),
            Ok(_) => ("it was refused", "only the user can ask for it again"),
            Err(_) => ("no answer came in time", "call it again when the user is there"),
        },
    };
    record.deny(denial);
    Err(ToolError::new(ErrorKind::Denied, format!("this tool needs a person's approval, and {problem}"))
        .with_hint(format!("{stands}; {advice}")))
}
