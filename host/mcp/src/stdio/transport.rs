//! Connects rmcp to the inbox and the outbox.
//!
//! rmcp is told that input has ended only when every request has been answered or cancelled.
//! No more is read while the client has too much to read, or too many requests without an answer.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::{future, io};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use tokio::sync::Notify;
use toolcell_core::{CancellationToken, Pause};

use super::batches::Batches;
use super::inbox::{Inbox, Line, Received, Refusal};
use super::outbox::Outbox;

/// These two limits lie above those on calls, so a client that sends too many calls has them refused,
/// and can still cancel the others. They bound the rest: other requests, and what is not arguments.
const MAX_UNANSWERED: usize = 4096;
const MAX_UNANSWERED_BYTES: usize = 192 << 20;
/// What a request for the list of tools is taken to weigh. It is small, but its answer may not be.
const LISTING_BYTES: usize = 8 << 20;

/// The requests that have no answer yet, and what each weighs.
#[derive(Default)]
struct Unanswered {
    weights: HashMap<RequestId, usize>,
    bytes: usize,
    /// Those that stay open for as long as the client listens.
    subscriptions: HashSet<RequestId>,
}

impl Unanswered {
    /// Adds a request, unless there is one with its id.
    fn insert(&mut self, id: &RequestId, weight: usize) -> bool {
        let is_new = !self.weights.contains_key(id);
        if is_new {
            self.weights.insert(id.clone(), weight);
            self.bytes += weight;
        }
        is_new
    }

    fn remove(&mut self, id: &RequestId) {
        self.bytes -= self.weights.remove(id).unwrap_or_default();
        self.subscriptions.remove(id);
    }

    /// How many replies the client is waiting for.
    fn awaited(&self) -> usize {
        self.weights.len() - self.subscriptions.len()
    }

    fn is_full(&self) -> bool {
        self.weights.len() >= MAX_UNANSWERED || self.bytes >= MAX_UNANSWERED_BYTES
    }
}

pub(super) struct LineTransport {
    inbox: Inbox,
    outbox: Arc<Outbox>,
    unanswered: Unanswered,
    /// The messages that rmcp has yet to be given. Only a batch makes it more than one.
    admitted: VecDeque<ClientJsonRpcMessage>,
    batches: Batches,
    sent_a_request: bool,
    input_ended: CancellationToken,
    /// Notified when the client may first be asked for its roots, and whenever it changes them.
    pub(super) roots_changed: Arc<Notify>,
    pub(super) pause: Arc<Pause>,
}

impl LineTransport {
    pub(super) fn new(inbox: Inbox, outbox: Arc<Outbox>, input_ended: CancellationToken) -> Self {
        Self {
            inbox,
            outbox,
            unanswered: Unanswered::default(),
            admitted: VecDeque::new(),
            batches: Batches::default(),
            sent_a_request: false,
            input_ended,
            roots_changed: Arc::default(),
            pause: Arc::default(),
        }
    }

    fn take_in(&mut self, line: Line) {
        match line {
            Line::One(message) => match *message {
                Ok(received) if self.admit(&received) => self.admitted.push_back(received.message),
                Ok(_) => {}
                Err(refusal) => self.refuse(refusal),
            },
            Line::Batch(messages) => self.take_in_batch(messages),
        }
        self.batches.send_ready(&self.outbox);
        self.pause.note_waiting(self.unanswered.awaited());
    }

    fn take_in_batch(&mut self, messages: Vec<Result<Received, Refusal>>) {
        let (mut ids, mut refusals) = (Vec::new(), Vec::new());
        for message in messages {
            match message {
                Ok(received) if self.admit(&received) => {
                    if let JsonRpcMessage::Request(request) = &received.message {
                        ids.push(request.id.clone());
                    }
                    self.admitted.push_back(received.message);
                }
                Ok(_) => {}
                Err(Refusal { error, id }) => {
                    refusals.push(ServerJsonRpcMessage::error(*error, id))
                }
            }
        }
        // A batch may cancel one of its own requests.
        ids.retain(|id| self.unanswered.weights.contains_key(id));
        self.batches.open(ids, refusals);
    }

    /// Notes what the message leaves to be answered, and says whether rmcp should see it.
    fn admit(&mut self, Received { message, weight }: &Received) -> bool {
        match message {
            JsonRpcMessage::Request(request) => {
                let weight = match request.request {
                    ClientRequest::ListToolsRequest(_) => weight + LISTING_BYTES,
                    _ => *weight,
                };
                let is_new = self.unanswered.insert(&request.id, weight);
                if !is_new {
                    // rmcp would run both requests with this id, and answer only one.
                    let error =
                        ErrorData::invalid_request("a request with this id is still running", None);
                    self.refuse(Refusal {
                        error: error.into(),
                        id: Some(request.id.clone()),
                    });
                } else if let ClientRequest::SubscriptionsListenRequest(_) = request.request {
                    self.unanswered.subscriptions.insert(request.id.clone());
                }
                is_new
            }
            JsonRpcMessage::Notification(message) => {
                match &message.notification {
                    ClientNotification::CancelledNotification(cancelled) => {
                        if let Some(id) = &cancelled.params.request_id {
                            self.unanswered.remove(id);
                            self.batches.settle(id, None);
                        }
                    }
                    ClientNotification::InitializedNotification(_)
                    | ClientNotification::RootsListChangedNotification(_) => {
                        self.roots_changed.notify_one();
                    }
                    _ => {}
                }
                true
            }
            // A stray response before the handshake would make rmcp hang up.
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => self.sent_a_request,
        }
    }

    fn refuse(&self, Refusal { error, id }: Refusal) {
        if let Err(error) = self.outbox.push(&ServerJsonRpcMessage::error(*error, id)) {
            tracing::error!("cannot send an error: {error}");
        }
    }
}

impl Transport<RoleServer> for LineTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            JsonRpcMessage::Error(error) => error.id.clone(),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
        };
        self.sent_a_request |= matches!(message, JsonRpcMessage::Request(_));
        let mut message = Some(message);
        if let Some(id) = answered {
            self.unanswered.remove(&id);
            message = self.batches.settle(&id, message);
            self.batches.send_ready(&self.outbox);
        }
        let sent = match message {
            Some(message) if self.unanswered.awaited() == 0 => self.outbox.push_last(&message),
            Some(message) => self.outbox.push(&message),
            None => Ok(()),
        };
        self.pause.note_waiting(self.unanswered.awaited());
        future::ready(sent)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while !self.input_ended.is_cancelled() {
            if let Some(message) = self.admitted.pop_front() {
                return Some(message);
            }
            // Nothing needs to wake this future: `send` takes `&mut self`, so each reply drops the
            // future and the check is made again.
            if self.unanswered.is_full() {
                future::pending::<()>().await;
            }
            self.outbox.wait_for_room().await;
            match self.inbox.next().await {
                Ok(Some(line)) => self.take_in(line),
                Ok(None) => self.input_ended.cancel(),
                Err(error) => {
                    tracing::error!("cannot read stdin: {error}");
                    self.input_ended.cancel();
                }
            }
        }
        // Once rmcp hears that input has ended, it gives running calls only a few seconds, so that
        // news waits for their replies, in the same way.
        if !self.unanswered.weights.is_empty() {
            future::pending::<()>().await;
        }
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Closes the outbox. `close` cannot do that, because rmcp does not call it when no session was
/// begun.
impl Drop for LineTransport {
    fn drop(&mut self) {
        self.outbox.close();
    }
}
