//! Holds back the replies to a batch's requests, so that they leave together as one array.

use std::mem;

use rmcp::model::{RequestId, ServerJsonRpcMessage};
use toolcell_core::MAX_BACKLOG_BYTES;

use super::outbox::Outbox;

/// The batches that still wait for a reply.
#[derive(Default)]
pub(super) struct Batches(Vec<Batch>);

struct Batch {
    unanswered: Vec<RequestId>,
    replies: Vec<ServerJsonRpcMessage>,
    bytes: usize,
}

impl Batches {
    /// Begins a batch, with the errors for those of its messages that were refused.
    pub(super) fn open(&mut self, unanswered: Vec<RequestId>, refusals: Vec<ServerJsonRpcMessage>) {
        self.0.push(Batch {
            unanswered,
            bytes: refusals.iter().map(size).sum(),
            replies: refusals,
        });
    }

    /// Stops waiting for the request `id`, and keeps its reply if it has one. The reply is given back
    /// if that request is in no batch.
    pub(super) fn settle(
        &mut self,
        id: &RequestId,
        reply: Option<ServerJsonRpcMessage>,
    ) -> Option<ServerJsonRpcMessage> {
        let mut batches = self.0.iter_mut();
        let Some(batch) = batches.find(|batch| batch.unanswered.contains(id)) else {
            return reply;
        };
        batch.unanswered.retain(|other| other != id);
        batch.bytes += reply.as_ref().map_or(0, size);
        batch.replies.extend(reply);
        None
    }

    /// Sends the replies of each batch that is complete. If too much is held, the others send what
    /// they have, since the tools have run and their replies must not be lost.
    pub(super) fn send_ready(&mut self, outbox: &Outbox) {
        let is_full = self.0.iter().map(|batch| batch.bytes).sum::<usize>() > MAX_BACKLOG_BYTES;
        self.0.retain_mut(|batch| {
            let is_complete = batch.unanswered.is_empty();
            if (is_complete || is_full) && !batch.replies.is_empty() {
                batch.bytes = 0;
                if let Err(error) = outbox.push(&mem::take(&mut batch.replies)) {
                    tracing::error!("cannot answer a batch: {error}");
                }
            }
            !is_complete
        });
    }
}

fn size(message: &ServerJsonRpcMessage) -> usize {
    serde_json::to_vec(message).map_or(0, |text| text.len())
}
