//! One client's share of a server: the tools that it sees, and how many calls it may make.
//!
//! A way in only attaches the share to a call. The path judges it, so a refusal is recorded like any other end.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{ErrorKind, ToolError};

/// How long a call waits for one of its client's places, which smooths a burst.
const MAX_WAIT: Duration = Duration::from_secs(1);

pub struct Share {
    client: String,
    /// The whole names of the tools that the client sees, or None for all.
    only: Option<Vec<String>>,
    /// The client may make so many calls in so long.
    rate: Option<(u32, Duration)>,
    /// How many calls the rate still allows, and when that was worked out.
    allowance: Mutex<(f64, Instant)>,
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
        let allowance = Mutex::new((f64::INFINITY, Instant::now()));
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
    pub fn spend_allowance(&self) -> Result<(), ToolError> {
        let Some((count, period)) = self.rate else {
            return Ok(());
        };
        let mut allowance = self.allowance.lock();
        let (left, since) = *allowance;
        let left =
            (left + f64::from(count) * since.elapsed().div_duration_f64(period)).min(count.into());
        if left < 1.0 {
            *allowance = (left, Instant::now());
            return Err(self.overloaded(&format!("{count} calls in {period:?}")));
        }
        *allowance = (left - 1.0, Instant::now());
        Ok(())
    }

    /// One of the client's places, which is free again when it is dropped.
    pub async fn take_place(&self) -> Result<SemaphorePermit<'_>, ToolError> {
        let place = tokio::time::timeout(MAX_WAIT, self.places.acquire()).await;
        place
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| self.overloaded(&format!("{} calls at once", self.concurrency)))
    }

    fn overloaded(&self, limit: &str) -> ToolError {
        tracing::warn!("client {} is at its limit of {limit}", self.client);
        ToolError::new(
            ErrorKind::Overloaded,
            format!("this client is at its limit of {limit}"),
        )
        .with_hint("nothing was run; try again shortly")
    }
}
