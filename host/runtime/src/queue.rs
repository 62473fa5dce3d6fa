//! Bounds how many guests run at once, so that the pool of instances never runs out.

use tokio::sync::{Semaphore, SemaphorePermit};
use toolcell_core::{ErrorKind, ToolError};

use crate::capacity::MAX_RUNNING;

const MAX_WAITING: usize = 1024;

/// Admits calls in order, and refuses them once too many wait.
pub struct Queue {
    running: Semaphore,
    waiting: Semaphore,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            running: Semaphore::new(MAX_RUNNING),
            waiting: Semaphore::new(MAX_WAITING),
        }
    }

    /// Waits for a slot, which the call holds until the permit is dropped.
    pub async fn admit(&self) -> Result<SemaphorePermit<'_>, ToolError> {
        if let Ok(slot) = self.running.try_acquire() {
            return Ok(slot);
        }
        let _place = self.waiting.try_acquire().map_err(|_| {
            ToolError::new(
                ErrorKind::Overloaded,
                format!("{MAX_RUNNING} calls are running and {MAX_WAITING} are waiting"),
            )
            .with_hint("nothing was run; try again shortly")
        })?;
        self.running.acquire().await.map_err(ToolError::failed)
    }
}
