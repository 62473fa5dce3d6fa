//! Queues outgoing messages, and writes each as one whole line.
//!
//! Messages that are queued while a write is under way leave together in the next write.

use std::sync::Arc;
use std::{io, mem};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use toolcell_core::{Backlog, Unread};

use super::streams::Writer;

const KEPT_CAPACITY: usize = 256 << 10;

pub(super) struct Outbox {
    state: Mutex<State>,
    filled: Notify,
    backlog: Arc<Backlog>,
}

struct State {
    unsent: Vec<u8>,
    /// Counts `unsent` in the backlog.
    unread: Unread,
    closed: bool,
}

impl Outbox {
    pub(super) fn new(backlog: Arc<Backlog>) -> Self {
        Self {
            state: Mutex::new(State {
                unsent: Vec::new(),
                unread: backlog.hold(0),
                closed: false,
            }),
            filled: Notify::new(),
            backlog,
        }
    }

    pub(super) fn push(&self, message: &impl Serialize) -> io::Result<()> {
        let mut state = self.state.lock();
        let start = state.unsent.len();
        serde_json::to_writer(&mut state.unsent, message)
            .inspect_err(|_| state.unsent.truncate(start))?;
        state.unsent.push(b'\n');
        let added = state.unsent.len() - start;
        state.unread.add(added);
        drop(state);
        self.filled.notify_one();
        Ok(())
    }

    pub(super) async fn wait_for_room(&self) {
        self.backlog.wait_for_room().await;
    }

    /// Lets [`Self::write_to`] end once it has written everything.
    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.filled.notify_one();
    }

    pub(super) async fn write_to(self: Arc<Self>, mut writer: Writer) -> io::Result<()> {
        let mut batch = Vec::new();
        loop {
            self.filled.notified().await;
            let (_unread, closed) = {
                let mut state = self.state.lock();
                mem::swap(&mut state.unsent, &mut batch);
                let unread = mem::replace(&mut state.unread, self.backlog.hold(0));
                (unread, state.closed)
            };
            writer.write_all(&batch).await?;
            writer.flush().await?;
            if closed {
                return Ok(());
            }
            batch.clear();
            batch.shrink_to(KEPT_CAPACITY);
        }
    }
}
