//! Asks an older client's user about a call. The question goes out on the call's own stream, and the
//! answer comes in through the mailbox.

use std::sync::Arc;

use axum::body::Bytes;
use rmcp::model::RequestId;
use serde_json::json;
use tokio::sync::mpsc;
use toolcell_core::{Approval, ApprovalRequest, Approver, CancellationToken};

use super::form;
use super::label::Label;
use super::mailbox::{Mailbox, Subject};
use crate::approval;

#[derive(Clone)]
pub struct Asker {
    pub mailbox: Mailbox,
    pub label: Label,
    /// Takes the events for the call's stream.
    pub stream: mpsc::Sender<Bytes>,
    pub closing: CancellationToken,
}

impl Asker {
    pub fn into_approver(self) -> Approver {
        Arc::new(move |request| {
            let asker = self.clone();
            Box::pin(async move {
                let answer = asker.closing.run_until_cancelled(asker.ask(&request)).await;
                match answer.flatten() {
                    Some(true) => Approval::Granted,
                    Some(false) => Approval::Refused,
                    None => Approval::Unavailable,
                }
            })
        })
    }

    /// Whether the user said yes, or None if no answer can come. The caller sets the deadline.
    async fn ask(&self, request: &ApprovalRequest) -> Option<bool> {
        // The id is random, so that nobody can answer a question before they have been shown it.
        let id = RequestId::String(approval::random_name()?.into());
        let question = json!({
            "jsonrpc": "2.0",
            "id": id,
            "method": "elicitation/create",
            "params": approval::form(request),
        });
        let expected = self.mailbox.expect(self.label, &Subject::Answer(id));
        // The user is not troubled with a question whose answer could not get here.
        expected.look().await.ok()?;
        let event = form::event(question.to_string().as_bytes());
        self.stream.send(event).await.ok()?;
        tokio::select! {
            biased;
            is_yes = expected.here() => Some(is_yes),
            is_yes = expected.elsewhere() => is_yes.ok(),
        }
    }
}
