//! Gets one whole reply, in as many requests as that takes.
//!
//! A failure that may pass is retried, unless some of its text has been shown. A request is changed
//! once if the server refuses a member that it can do without. An unfinished reply is continued.

use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use toolcell_core::Error;

use super::attempt::Attempt;
use super::progress::Progress;
use super::retry::LONGEST_WAIT;
use super::settings::Settings;
use super::wire::{Draft, Prompt};
use crate::{Finish, ModelEvent, Usage};

const MAX_CONTINUATIONS: usize = 16;

pub struct Exchange<'a> {
    pub settings: &'a Settings,
    pub http: &'a reqwest::Client,
    pub prompt: Prompt<'a>,
    /// Set once the server has refused the wire's `doubtful_member`, for later exchanges to know.
    pub refused_member: &'a OnceLock<()>,
    pub emit: &'a (dyn Fn(ModelEvent) + Send + Sync),
}

impl Exchange<'_> {
    pub async fn run(mut self) -> Result<(), Error> {
        let progress = Progress::new(self.settings.idle_timeout);
        let begun = Draft::new(self.settings.endpoint.provider());
        let mut reply = self.fetch(&begun, &progress).await?;
        let mut continuations = 0;
        // A token that has not changed would only bring the same piece again.
        while reply.continuation.is_some()
            && reply.continuation != self.prompt.continuation
            && reply.excess().is_none()
        {
            if self.used_every_token(&reply) {
                reply.finish = Some(Finish::Truncated);
                break;
            } else if continuations == MAX_CONTINUATIONS {
                let reason = format!("it is unfinished after {MAX_CONTINUATIONS} continuations");
                reply.finish = Some(Finish::Stopped(reason));
                break;
            }
            continuations += 1;
            self.prompt.continuation = reply.continuation.take();
            let spent = reply.usage;
            reply = self.fetch(&reply.resumed(), &progress).await?;
            reply.usage = spent.into_iter().chain(reply.usage).reduce(Usage::plus);
        }
        self.deliver(reply);
        Ok(())
    }

    fn body(&self) -> Bytes {
        (self.settings.wire.encode)(&self.prompt).to_string().into()
    }

    /// Gives `begun` with the answer to the prompt added, from the first attempt that succeeds.
    async fn fetch(&mut self, begun: &Draft, progress: &Progress) -> Result<Draft, Error> {
        let settings = self.settings;
        let attempt = Attempt {
            settings,
            progress,
            emit: self.emit,
        };
        let mut body = self.body();
        let mut attempts = 1;
        loop {
            let request = settings.endpoint.post(self.http)?.body(body.clone());
            let mut reply = begun.clone();
            let ended = attempt.run(request, &mut reply).await;
            let may_retry = !reply.has_shown_text && attempts < settings.wire.retries.attempts;
            let (cause, asked_wait) = match (ended, &reply.mishap) {
                (Ok(()), Some(mishap)) if may_retry => {
                    let cause = format!(
                        "the reply from {} cannot be used ({mishap})",
                        settings.endpoint
                    );
                    (cause, None)
                }
                (Ok(()), _) => return Ok(reply),
                (Err(failure), _) => {
                    if failure.refuses_doubtful_member
                        && !reply.has_shown_text
                        && let Some(changed) = self.avoid_doubtful_member(&body)
                    {
                        body = changed;
                        continue;
                    }
                    let is_too_late = failure.asked_wait.is_some_and(|wait| wait > LONGEST_WAIT);
                    if !failure.may_pass || !may_retry || is_too_late {
                        return Err(failure.into_error(attempts));
                    }
                    (failure.cause, failure.asked_wait)
                }
            };
            progress
                .pause(self.announce_retry(&cause, asked_wait, attempts))
                .await;
            attempts += 1;
        }
    }

    /// The request without the member that the server refused, or None if `sent` did not have it.
    fn avoid_doubtful_member(&mut self, sent: &Bytes) -> Option<Bytes> {
        self.prompt.avoids_doubtful_member = true;
        let changed = Some(self.body()).filter(|body| body != sent)?;
        self.refused_member.get_or_init(|| ());
        Some(changed)
    }

    /// Tells the user of the attempt that follows `attempts` others, and gives the wait before it.
    fn announce_retry(&self, cause: &str, asked_wait: Option<Duration>, attempts: u32) -> Duration {
        let retries = &self.settings.wire.retries;
        let wait = asked_wait.unwrap_or_else(|| retries.wait_after(attempts));
        (self.emit)(ModelEvent::Notice(format!(
            "{cause}; trying again in {:.1} s (attempt {} of {})",
            wait.as_secs_f64(),
            attempts + 1,
            retries.attempts
        )));
        wait
    }

    fn used_every_token(&self, reply: &Draft) -> bool {
        (reply.usage.zip(self.settings.max_tokens))
            .is_some_and(|(usage, most)| usage.output_tokens >= most.into())
    }

    fn deliver(&self, reply: Draft) {
        let is_cut = self.settings.wire.hides_truncation && self.used_every_token(&reply);
        let excess = reply
            .excess()
            .map(|excess| Finish::Stopped(format!("it holds {excess}")));
        let finish = excess.or(reply.finish).map(|finish| match finish {
            Finish::Complete if is_cut => Finish::Truncated,
            Finish::Stopped(reason) => Finish::Stopped(self.settings.endpoint.quote(&reason)),
            finish => finish,
        });
        (reply.parts.into_iter().map(ModelEvent::Part))
            .chain(reply.usage.map(ModelEvent::Usage))
            .chain(finish.map(ModelEvent::Finish))
            .for_each(self.emit);
    }
}
