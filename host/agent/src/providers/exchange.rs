//! Sends one request, and reads the streamed reply.
//!
//! A failure that may pass is retried, unless some of the reply's text has been shown. The size of
//! an event, of a reply and of an error's body are all bounded, and so is the time without progress.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use serde_json::Value;
use sse_stream::SseByteStream;
use toolcell_core::{Error, json};

use super::failure::Failure;
use super::progress::Progress;
use super::retry::LONGEST_WAIT;
use super::settings::Settings;
use super::wire::Draft;
use crate::{Finish, ModelEvent};

const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;

pub struct Exchange<'a> {
    pub settings: &'a Settings,
    pub http: &'a reqwest::Client,
    pub body: Bytes,
    pub emit: &'a (dyn Fn(ModelEvent) + Send + Sync),
}

#[derive(Debug, thiserror::Error)]
enum Interruption {
    #[error("an event of more than {} MiB, or a reply of more than {} MiB", MAX_EVENT_BYTES >> 20, MAX_REPLY_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Network(reqwest::Error),
}

impl Exchange<'_> {
    pub async fn run(self) -> Result<(), Error> {
        let retries = &self.settings.wire.retries;
        let progress = Progress::new(self.settings.idle_timeout);
        let mut attempt = 1;
        loop {
            let request = self
                .settings
                .endpoint
                .post(self.http)?
                .body(self.body.clone());
            let mut source = None;
            let attempting = async {
                match request.send().await {
                    Ok(response) => self.receive(response, &progress).await,
                    Err(error) => {
                        let failure = Failure::unanswered(self.settings, &error);
                        // The URL is left out because its query may hold a key.
                        source = Some(error.without_url());
                        Err(failure)
                    }
                }
            };
            let attempted = tokio::select! {
                biased;
                attempted = attempting => attempted,
                () = progress.stalls() => Err(Failure::stalled(self.settings, progress.patience)),
            };
            let Err(Failure {
                kind,
                mut cause,
                fix,
                may_pass,
                asked_wait,
            }) = attempted
            else {
                return Ok(());
            };
            let wait = asked_wait.unwrap_or_else(|| retries.wait_after(attempt));
            if may_pass && wait <= LONGEST_WAIT && attempt < retries.attempts {
                attempt += 1;
                (self.emit)(ModelEvent::Notice(format!(
                    "{cause}; trying again in {:.1} s (attempt {attempt} of {})",
                    wait.as_secs_f64(),
                    retries.attempts
                )));
                progress.pause(wait).await;
                continue;
            }
            if wait > LONGEST_WAIT {
                let wait = humantime::format_duration(Duration::from_secs(wait.as_secs()));
                cause += &format!(" (it asks for a wait of {wait})");
            } else if attempt > 1 {
                cause += &format!(" (after {attempt} attempts)");
            }
            let error = Error::of_kind(
                kind,
                if fix.is_empty() {
                    cause
                } else {
                    format!("{cause}; {fix}")
                },
            );
            return Err(match source {
                Some(source) => error.with_source(source),
                None => error,
            });
        }
    }

    async fn receive(
        &self,
        mut response: reqwest::Response,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let is_stream = (response.headers().get("content-type")).is_none_or(|kind| {
            kind.as_bytes()
                .to_ascii_lowercase()
                .starts_with(b"text/event-stream")
        });
        if response.status().is_success() && is_stream {
            return self.deliver(self.read(response, progress).await?);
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

    /// Reads the stream to its end. Only text is passed on as it comes, so an attempt that fails
    /// before any text can be repeated without the user seeing anything twice.
    async fn read(
        &self,
        response: reqwest::Response,
        progress: &Progress,
    ) -> Result<Draft, Failure> {
        let mut received = 0;
        let unparsed = AtomicUsize::new(0);
        let mut events = pin!(SseByteStream::new(response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(Interruption::Network)?;
            received += chunk.len();
            if received > MAX_REPLY_BYTES
                || unparsed.fetch_add(chunk.len(), Relaxed) > MAX_EVENT_BYTES
            {
                return Err(Interruption::TooLarge);
            }
            Ok(chunk)
        })));
        let mut reply = Draft::new(self.settings.endpoint.provider());
        let mut decoder = (self.settings.wire.decoder)();
        let mut has_shown_text = false;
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
                "[DONE]" => break,
                text => self.parse(text)?,
            };
            if let Some(failure) = Failure::within(self.settings, &event) {
                return Err(Failure {
                    may_pass: failure.may_pass && !has_shown_text,
                    ..failure
                });
            }
            progress.note(&event);
            decoder.read(&event, &mut reply);
            if !reply.unshown.is_empty() {
                has_shown_text = true;
                (self.emit)(ModelEvent::Text(std::mem::take(&mut reply.unshown)));
            }
        }
        decoder.close(&mut reply);
        Ok(reply)
    }

    fn parse(&self, event: &str) -> Result<Value, Failure> {
        json::check_values(event.as_bytes(), json::values_within(event.len()))
            .map_err(|error| self.unreadable(&format!("an event that holds {error}")))?;
        serde_json::from_str(event).map_err(|error| {
            let quoted = self.settings.endpoint.quote(event);
            self.unreadable(&format!("an event that is not JSON ({error}): {quoted}"))
        })
    }

    fn deliver(&self, reply: Draft) -> Result<(), Failure> {
        let settings = self.settings;
        let used_every_token = (reply.usage.zip(settings.max_tokens))
            .is_some_and(|(usage, most)| usage.output_tokens >= most.into());
        let excess = reply
            .excess()
            .map(|excess| Finish::Stopped(format!("it holds {excess}")));
        let finish = match excess
            .or(reply.finish)
            .ok_or_else(|| Failure::broke_off(settings))?
        {
            Finish::Complete if used_every_token && settings.wire.hides_truncation => {
                Finish::Truncated
            }
            Finish::Stopped(reason) => Finish::Stopped(settings.endpoint.quote(&reason)),
            finish => finish,
        };
        let events = reply
            .parts
            .into_iter()
            .map(ModelEvent::Part)
            .chain(reply.usage.map(ModelEvent::Usage));
        events
            .chain([ModelEvent::Finish(finish)])
            .for_each(self.emit);
        Ok(())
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
