//! Counts the results that a client has not read yet.
//!
//! A result's size is not known until its tool has run. So the only way to bound what a client that
//! stops reading costs is to start none of its calls while too much is waiting for it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

pub const MAX_BACKLOG_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Backlog {
    bytes: AtomicUsize,
    shrunk: Notify,
}

/// Bytes that count towards a backlog until this is dropped.
pub struct Unread {
    backlog: Arc<Backlog>,
    bytes: usize,
}

impl Backlog {
    /// Counts bytes that exist already, so it never refuses.
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Unread {
        let mut unread = Unread {
            backlog: self.clone(),
            bytes: 0,
        };
        unread.add(bytes);
        unread
    }

    pub fn has_room(&self) -> bool {
        self.bytes.load(SeqCst) <= MAX_BACKLOG_BYTES
    }

    pub async fn wait_for_room(&self) {
        while !self.has_room() {
            // The second look comes after the future is made, so that no wake-up is missed.
            let shrunk = self.shrunk.notified();
            if !self.has_room() {
                shrunk.await;
            }
        }
    }
}

impl Unread {
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.backlog.bytes.fetch_add(bytes, SeqCst);
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let before = self.backlog.bytes.fetch_sub(self.bytes, SeqCst);
        if before > MAX_BACKLOG_BYTES && before - self.bytes <= MAX_BACKLOG_BYTES {
            self.backlog.shrunk.notify_waiters();
        }
    }
}
