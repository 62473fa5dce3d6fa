//! Sends a request once, and reads the streamed reply.
//!
//! The size of an event, of a reply and of an error's body are all bounded, and so is the time
//! without progress.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::StreamExt;
use serde_json::Value;
use sse_stream::SseByteStream;
use toolcell_core::json;

use super::failure::Failure;
use super::progress::Progress;
use super::settings::Settings;
use super::wire::Draft;
use crate::ModelEvent;

const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;

pub struct Attempt<'a> {
    pub settings: &'a Settings,
    pub progress: &'a Progress,
    pub emit: &'a (dyn Fn(ModelEvent) + Send + Sync),
}

#[derive(Debug, thiserror::Error)]
enum Interruption {
    #[error("an event of more than {} MiB, or a reply of more than {} MiB", MAX_EVENT_BYTES >> 20, MAX_REPLY_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Network(reqwest::Error),
}

impl Attempt<'_> {
    /// Adds the server's answer to `reply`. Only text is passed on as it comes, so an attempt that
    /// fails before any text can be repeated without the user seeing anything twice.
    pub async fn run(
        &self,
        request: reqwest::RequestBuilder,
        reply: &mut Draft,
    ) -> Result<(), Failure> {
        let attempting = async {
            let response = request.send().await;
            let response = response.map_err(|error| Failure::unanswered(self.settings, error))?;
            self.receive(response, reply).await
        };
        tokio::select! {
            biased;
            attempted = attempting => attempted,
            () = self.progress.stalls() => Err(Failure::stalled(self.settings, self.progress.patience)),
        }
    }

    async fn receive(
        &self,
        mut response: reqwest::Response,
        reply: &mut Draft,
    ) -> Result<(), Failure> {
        let is_stream = (response.headers().get("content-type")).is_none_or(|kind| {
            kind.as_bytes()
                .to_ascii_lowercase()
                .starts_with(b"text/event-stream")
        });
        if response.status().is_success() && is_stream {
            return self.read(response, reply).await;
        }
        let mut body = Vec::new();
        while body.len() < MAX_REFUSAL_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let body = String::from_utf8_lossy(&body);
        Err(Failure::refused(
            self.settings,
            response.status(),
            response.headers(),
            &body,
        ))
    }

    async fn read(&self, response: reqwest::Response, reply: &mut Draft) -> Result<(), Failure> {
        let received = AtomicUsize::new(reply.received_bytes);
        let unparsed = AtomicUsize::new(0);
        let mut events = pin!(SseByteStream::new(response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(Interruption::Network)?;
            if received.fetch_add(chunk.len(), Relaxed) + chunk.len() > MAX_REPLY_BYTES
                || unparsed.fetch_add(chunk.len(), Relaxed) > MAX_EVENT_BYTES
            {
                return Err(Interruption::TooLarge);
            }
            Ok(chunk)
        })));
        let mut decoder = (self.settings.wire.decoder)();
        while !reply.is_over
            && reply.excess().is_none()
            && let Some(event) = events.next().await
        {
            unparsed.store(0, Relaxed);
            let data = event
                .map_err(|error| self.interrupted(&error))?
                .data
                .unwrap_or_default();
            let event: Value = match data.trim() {
                "" => continue,
                "[DONE]" => {
                    reply.is_marked_done = true;
                    break;
                }
                text => self.parse(text)?,
            };
            if let Some(failure) = Failure::within(self.settings, &event) {
                return Err(failure);
            }
            self.progress.note(&event);
            decoder.read(&event, reply);
            if !reply.unshown.is_empty() {
                reply.has_shown_text |= !reply.unshown.trim().is_empty();
                (self.emit)(ModelEvent::Text(std::mem::take(&mut reply.unshown)));
            }
        }
        decoder.close(reply);
        reply.received_bytes = received.load(Relaxed);
        if reply.finish.is_none() && reply.excess().is_none() {
            return Err(Failure::broke_off(self.settings));
        }
        Ok(())
    }

    fn parse(&self, event: &str) -> Result<Value, Failure> {
        json::check_values(event.as_bytes(), json::values_within(event.len()))
            .map_err(|error| self.unreadable(&format!("an event that holds {error}")))?;
        serde_json::from_str(event).map_err(|error| {
            let quoted = self.settings.endpoint.quote(event);
            self.unreadable(&format!("an event that is not JSON ({error}): {quoted}"))
        })
    }

    fn interrupted(&self, error: &sse_stream::Error) -> Failure {
        let sse_stream::Error::Body(cause) = error else {
            return self.unreadable("an event that is not UTF-8");
        };
        match cause.downcast_ref() {
            Some(limit @ Interruption::TooLarge) => self.unreadable(&limit.to_string()),
            Some(Interruption::Network(error)) if error.is_timeout() => {
                Failure::idle(self.settings)
            }
            _ => Failure::broke_off(self.settings),
        }
    }

    fn unreadable(&self, what: &str) -> Failure {
        Failure::lasting(
            format!("{} sent {what}", self.settings.endpoint),
            "nothing of the reply was run; check that the server has this provider's API",
        )
    }
}
