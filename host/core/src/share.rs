//! One client's share of a server: the tools that it sees, and how many calls it may make.
//!
//! A way in only attaches the share to a call. The path judges it, so a refusal is recorded like any other end.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Halt, HaltReason, ToolError};

/// How long a call waits for one of its client's places, which smooths a burst.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// After this many refusals in a row for its rate, a client's refusals are recorded only each time
/// that their number has doubled. A flood could otherwise rotate everyone's records out of the log.
const REFUSALS_IN_FULL: u64 = 16;

struct Allowance {
    /// How many calls the rate still allows.
    left: f64,
    worked_out: Instant,
    refusals_in_a_row: u64,
}

pub struct Share {
    client: String,
    /// The whole names of the tools that the client sees, or None for all.
    only: Option<Vec<String>>,
    /// The client may make so many calls in so long.
    rate: Option<(u32, Duration)>,
    allowance: Mutex<Allowance>,
    concurrency: usize,
    places: Semaphore,
}

impl Share {
    pub fn new(
        client: String,
        only: Option<Vec<String>>,
        rate: Option<(u32, Duration)>,
        concurrency: usize,
    ) -> Self {
        let allowance = Mutex::new(Allowance {
            left: f64::INFINITY,
            worked_out: Instant::now(),
            refusals_in_a_row: 0,
        });
        Self {
            client,
            only,
            rate,
            allowance,
            concurrency,
            places: Semaphore::new(concurrency),
        }
    }

    pub fn client(&self) -> &str {
        &self.client
    }

    pub fn sees_every_tool(&self) -> bool {
        self.only.is_none()
    }

    pub fn sees(&self, tool: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.iter().any(|name| name == tool))
    }

    /// Counts one call against the client's rate.
    pub fn spend_allowance(&self) -> Result<(), Halt> {
        let Some((count, period)) = self.rate else {
            return Ok(());
        };
        let mut allowance = self.allowance.lock();
        let earned = f64::from(count) * allowance.worked_out.elapsed().div_duration_f64(period);
        allowance.left = (allowance.left + earned).min(count.into());
        allowance.worked_out = Instant::now();
        if allowance.left >= 1.0 {
            allowance.left -= 1.0;
            allowance.refusals_in_a_row = 0;
            return Ok(());
        }
        allowance.refusals_in_a_row += 1;
        let reason = match allowance.refusals_in_a_row {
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
            tracing::warn!("client {} {limit}", self.client);
        }
        Halt::new(
            ToolError::overloaded(format!("this client {limit}")),
            reason,
        )
    }
}
