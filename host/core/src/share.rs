//! One caller's share of a server: who they are, the tools that they see, and how many calls they may make.
//!
//! A way in only attaches the share to a call. The path judges it, so a refusal is recorded like any other end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Halt, HaltReason, ToolError};

/// How long a call waits for one of its client's places, which smooths a burst.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// After this many refusals in a row for its rate, a client's refusals are recorded only each time
/// that their number has doubled. A flood could otherwise rotate everyone's records out of the log.
const REFUSALS_IN_FULL: u64 = 16;

/// Says whether a client sees the tool of this name.
pub type ToolFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// A person or a program that has signed in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub issuer: String,
    /// The token's `sub`. It is the issuer's text, and unescaped.
    pub name: String,
}

/// Each subject of a client has a share of their own.
pub struct Share {
    client: String,
    subject: Option<Subject>,
    id: String,
    /// None if the client sees every tool.
    only: Option<ToolFilter>,
    /// The caller may make so many calls in so long.
    pub rate: Option<(u32, Duration)>,
    refusals_in_a_row: AtomicU64,
    concurrency: usize,
    places: Semaphore,
}

impl Share {
    pub fn new(
        client: String,
        subject: Option<Subject>,
        only: Option<ToolFilter>,
        rate: Option<(u32, Duration)>,
        concurrency: usize,
    ) -> Self {
        Self {
            id: Self::id_of(&client, subject.as_ref()),
            client,
            subject,
            only,
            rate,
            refusals_in_a_row: AtomicU64::new(0),
            concurrency,
            places: Semaphore::new(concurrency),
        }
    }

    /// A text that differs for any two callers, since neither a client's name nor an issuer holds a space.
    pub fn id_of(client: &str, subject: Option<&Subject>) -> String {
        match subject {
            Some(Subject { issuer, name }) => format!("{client} {issuer} {name}"),
            None => client.to_owned(),
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn client(&self) -> &str {
        &self.client
    }

    pub fn subject(&self) -> Option<&Subject> {
        self.subject.as_ref()
    }

    /// The name under which the caller's state is kept. A subject's leaves out the client, so that a person keeps
    /// their state when they move to another group.
    pub fn state_owner(&self) -> &str {
        self.id.split_once(' ').map_or(&self.id, |(_, rest)| rest)
    }

    pub fn sees_every_tool(&self) -> bool {
        self.only.is_none()
    }

    pub fn sees(&self, tool: &str) -> bool {
        self.only.as_ref().is_none_or(|sees| sees(tool))
    }

    /// Refuses a call that the rate has no room for.
    pub fn judge_rate(&self, has_room: bool) -> Result<(), Halt> {
        let Some((count, period)) = self.rate.filter(|_| !has_room) else {
            self.refusals_in_a_row.store(0, Ordering::Relaxed);
            return Ok(());
        };
        let reason = match self.refusals_in_a_row.fetch_add(1, Ordering::Relaxed) + 1 {
            ..=REFUSALS_IN_FULL => HaltReason::Failed,
            number if number.is_power_of_two() => HaltReason::SumsUpFlood(number / 2 - 1),
            _ => HaltReason::InFlood,
        };
        Err(self.overloaded(count as usize, &format!("in {period:?}"), reason))
    }

    /// One of the client's places, which is free again when it is dropped.
    pub async fn take_place(&self) -> Result<SemaphorePermit<'_>, Halt> {
        let place = tokio::time::timeout(MAX_WAIT, self.places.acquire()).await;
        place
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| self.overloaded(self.concurrency, "at once", HaltReason::Failed))
    }

    fn overloaded(&self, count: usize, when: &str, reason: HaltReason) -> Halt {
        let calls = if count == 1 { "call" } else { "calls" };
        let limit = format!("is at its limit of {count} {calls} {when}");
        if reason != HaltReason::InFlood {
            tracing::warn!("client {} {limit}", crate::text::one_line(&self.id));
        }
        Halt::new(
            ToolError::overloaded(format!("this client {limit}")),
            reason,
        )
    }
}
