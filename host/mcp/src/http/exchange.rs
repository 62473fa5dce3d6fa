//! Answers one POST whose body has been read. rmcp serves a request in isolation, and this adds what
//! older clients need beyond that: a label, cancellation, questions and batches.
//!
//! A request is cancelled by dropping rmcp's response, just as when its client hangs up.

use std::future;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use rmcp::model::{ProtocolVersion, RequestId};
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at};
use toolcell_core::{CancellationToken, new_id};

use super::form::{self, Chunks, Form};
use super::label::{self, Label};
use super::mailbox::{Mailbox, Subject};
use super::message::Message;
use super::question::Asker;
use super::refusal::Refusal;
use crate::batch;
use crate::server::{Run, Server};

/// How often a stream with an open question says something, so that no proxy takes it for dead.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const INVALID_REQUEST: i32 = -32600;
const REQUEST_CANCELLED: i32 = -32800;

pub struct Exchange {
    pub service: StreamableHttpService<Arc<Server>, NeverSessionManager>,
    pub mailbox: Mailbox,
    /// Ends open questions.
    pub closing: CancellationToken,
}

impl Exchange {
    pub async fn answer(&self, mut head: Parts, body: Bytes) -> Result<Response, Refusal> {
        let form = Form::of(&head.headers)?;
        // rmcp wants both forms named, and its reply is reshaped afterwards.
        let both = HeaderValue::from_static("application/json, text/event-stream");
        head.headers.insert(header::ACCEPT, both);
        // Only an older client has anything that lasts from one request to the next.
        let run =
            Label::of(&head.headers).map_or_else(new_id, |label| label.run(&self.mailbox.client));
        head.extensions.insert(Run(run));
        if let Some(messages) = batch::split(&body) {
            let messages =
                messages.map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))?;
            return self.answer_batch(head, messages, form).await;
        }
        match (Message::of(&body), Label::of(&head.headers)) {
            (Message::Initialize { takes_forms }, _) => {
                let mut response = form.shape(self.serve(head, body).await).await;
                let label = Label::issue(takes_forms).filter(|_| response.status().is_success());
                let headers = response.headers_mut();
                headers.extend(label.map(|label| (label::HEADER, label)));
                Ok(response)
            }
            (Message::Request(id), Some(label)) => {
                Ok(self.answer_labelled(head, body, id, label, form).await)
            }
            (Message::Notice { subject, is_yes }, Some(label)) => {
                self.mailbox.post(label, &subject, is_yes).await?;
                Ok(StatusCode::ACCEPTED.into_response())
            }
            _ => Ok(form.shape(self.serve(head, body).await).await),
        }
    }

    /// rmcp's response. Nothing is served until the future is polled.
    pub fn serve(&self, head: Parts, body: Bytes) -> BoxFuture<'static, Response> {
        let service = self.service.clone();
        let request = Request::from_parts(head, Body::from(body));
        async move { service.handle(request).await.map(Body::new) }.boxed()
    }

    /// Waits for the request `id` to be cancelled. Without a label, nobody can say whose request they mean.
    fn cancellation(&self, label: Option<Label>, id: &RequestId) -> BoxFuture<'static, ()> {
        let Some(label) = label else {
            return future::pending().boxed();
        };
        let subject = Subject::Cancellation(id.clone());
        self.mailbox.expect(label, &subject).anywhere().boxed()
    }

    async fn answer_labelled(
        &self,
        mut head: Parts,
        body: Bytes,
        id: RequestId,
        label: Label,
        form: Form,
    ) -> Response {
        let mut cancelled = self.cancellation(Some(label), &id);
        let (stream, mut questions) = mpsc::channel(1);
        if label.takes_forms && form != Form::Json {
            let asker = Asker {
                mailbox: self.mailbox.clone(),
                label,
                stream,
                closing: self.closing.clone(),
            };
            head.extensions.insert(asker.into_approver());
        }
        let serving = self.serve(head, body);
        let mut serving = serving.then(move |response| form.shape(response)).boxed();
        let events: Chunks = tokio::select! {
            biased;
            () = &mut cancelled => return no_reply(&id, form),
            response = &mut serving => {
                if !form::is_events(&response) {
                    return response;
                }
                form::events_of(response)
            }
            Some(question) = questions.recv() => {
                let rest = stream::once(serving).flat_map(form::events_of);
                stream::iter([question]).chain(rest).boxed()
            }
        };
        form::events(with_questions(events, questions).take_until(cancelled))
    }

    /// Serves a batch's requests one after another, so that each reply is on its way before the next is made.
    async fn answer_batch(
        &self,
        head: Parts,
        messages: Vec<String>,
        form: Form,
    ) -> Result<Response, Refusal> {
        let revision = head.headers.get("mcp-protocol-version");
        if revision.is_some_and(|revision| *revision > ProtocolVersion::V_2025_03_26.as_str()) {
            let problem = "revisions after 2025-03-26 have no batches; send each message by itself";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, problem));
        }
        let label = Label::of(&head.headers);
        let mut replies = Vec::new();
        for text in messages {
            let id = match (Message::of(text.as_bytes()), label) {
                (Message::Request(id), _) => Some(id),
                (Message::Notice { subject, is_yes }, Some(label)) => {
                    self.mailbox.post(label, &subject, is_yes).await?;
                    continue;
                }
                (Message::Initialize { .. }, _) => {
                    let problem = "`initialize` cannot be part of a batch; send it by itself";
                    return Err(Refusal::new(StatusCode::BAD_REQUEST, problem));
                }
                _ => None,
            };
            let serving = self.serve(head.clone(), text.into());
            replies.push(match id {
                Some(id) => member_reply(serving, self.cancellation(label, &id), id).boxed(),
                None => match serving.await {
                    response if response.status().is_success() => continue,
                    response => as_error(response, None).boxed(),
                },
            });
        }
        if replies.is_empty() {
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        let array = stream::iter(replies).then(|reply| reply).enumerate();
        let array = array
            .flat_map(|(index, reply)| {
                let before = if index == 0 { "[" } else { "," };
                stream::iter([before.into(), reply])
            })
            .chain(stream::iter(["]".into()]));
        if form == Form::Events {
            let [start, end] = [form::EVENT_START, form::EVENT_END].map(Bytes::from);
            let event = stream::iter([start]).chain(array);
            return Ok(form::events(event.chain(stream::iter([end]))));
        }
        Ok(([(header::CONTENT_TYPE, form::JSON)], form::body(array)).into_response())
    }
}

/// `events`, with each of `questions` put in as it comes.
fn with_questions(
    mut events: Chunks,
    mut questions: mpsc::Receiver<Bytes>,
) -> impl Stream<Item = Bytes> {
    let mut keep_alive = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
    stream::poll_fn(move |context| {
        if let Poll::Ready(event) = events.poll_next_unpin(context) {
            return Poll::Ready(event);
        }
        if let Poll::Ready(Some(question)) = questions.poll_recv(context) {
            return Poll::Ready(Some(question));
        }
        let tick = keep_alive.poll_tick(context);
        tick.map(|_| Some(":\n\n".into()))
    })
}

/// A cancelled request should get no reply, but only a stream can end without one.
fn no_reply(id: &RequestId, form: Form) -> Response {
    if form == Form::Json {
        return ([(header::CONTENT_TYPE, form::JSON)], cancelled_error(id)).into_response();
    }
    form::events(stream::empty())
}

/// The reply to one request of a batch.
async fn member_reply(
    serving: BoxFuture<'static, Response>,
    cancelled: BoxFuture<'static, ()>,
    id: RequestId,
) -> Bytes {
    let replying = async {
        match serving.await {
            response if response.status().is_success() => form::last_message(response).await,
            response => as_error(response, Some(id.clone())).await,
        }
    };
    tokio::select! {
        biased;
        () = cancelled => cancelled_error(&id),
        reply = replying => reply,
    }
}

/// rmcp's refusal of one message of a batch, which is JSON or plain text, as a JSON-RPC error.
async fn as_error(response: Response, id: Option<RequestId>) -> Bytes {
    let text = form::last_message(response).await;
    let parsed = serde_json::from_slice::<Value>(&text).unwrap_or_default();
    let plain = String::from_utf8_lossy(&text);
    let message = parsed["error"]["message"].as_str().unwrap_or(&plain);
    error(id.as_ref(), INVALID_REQUEST, message)
}

fn cancelled_error(id: &RequestId) -> Bytes {
    error(Some(id), REQUEST_CANCELLED, "the request was cancelled")
}

fn error(id: Option<&RequestId>, code: i32, message: &str) -> Bytes {
    let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
    error.to_string().into()
}
