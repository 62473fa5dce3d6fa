//! Tells a reply that is growing from a connection that is only being kept alive.
//!
//! A server may send pings, comments or empty fragments for ever, and each of them puts off the
//! deadline for silence. Only what the model has written puts off this one.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

/// How many times longer a model may write nothing than its server may be silent. A model whose
/// reasoning is hidden can think for many minutes with only pings to show for it.
const PATIENCE: u32 = 6;

/// The keys under which the providers' events carry what a model writes.
const CONTENT_KEYS: [&str; 14] = [
    "arguments",
    "content",
    "delta",
    "encrypted_content",
    "name",
    "partial_json",
    "reasoning",
    "reasoning_content",
    "refusal",
    "signature",
    "summary",
    "text",
    "thinking",
    "thoughtSignature",
];

/// The progress of one request, over all of its attempts.
pub struct Progress {
    last: watch::Sender<Instant>,
    pub patience: Duration,
}

impl Progress {
    pub fn new(idle_timeout: Duration) -> Self {
        Self {
            last: watch::Sender::new(Instant::now()),
            patience: idle_timeout.saturating_mul(PATIENCE),
        }
    }

    pub fn note(&self, event: &Value) {
        if has_content(event) {
            self.last.send_replace(Instant::now());
        }
    }

    /// Waits before another attempt. That time does not count against the server.
    pub async fn pause(&self, wait: Duration) {
        tokio::time::sleep(wait).await;
        self.last.send_modify(|last| *last += wait);
    }

    /// Ends once the model has written nothing for too long.
    pub async fn stalls(&self) {
        loop {
            let left = self.patience.saturating_sub(self.last.borrow().elapsed());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }
}

fn has_content(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_content),
        Value::Object(members) => members.iter().any(|(key, member)| match member {
            Value::String(text) => !text.is_empty() && CONTENT_KEYS.contains(&key.as_str()),
            other => has_content(other),
        }),
        _ => false,
    }
}
