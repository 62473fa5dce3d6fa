//! Queues outgoing messages, and writes each as one whole line.
//!
//! Messages that are queued while a write is under way leave together in the next write.

use std::sync::Arc;
use std::{io, mem};

use parking_lot::Mutex;
use rmcp::model::ServerJsonRpcMessage;
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;

use super::streams::Writer;

/// With this much unsent, no more requests are read until the client reads.
const MAX_UNSENT_BYTES: usize = 32 << 20;
const KEPT_CAPACITY: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<State>,
    filled: Notify,
    emptied: Notify,
}

#[derive(Default)]
struct State {
    unsent: Vec<u8>,
    closed: bool,
}

impl Outbox {
    pub(super) fn push(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let mut state = self.state.lock();
        let start = state.unsent.len();
        serde_json::to_writer(&mut state.unsent, message)
            .inspect_err(|_| state.unsent.truncate(start))?;
        state.unsent.push(b'\n');
        drop(state);
        self.filled.notify_one();
        Ok(())
    }

    pub(super) async fn wait_for_room(&self) {
        while self.state.lock().unsent.len() > MAX_UNSENT_BYTES {
            self.emptied.notified().await;
        }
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
            let closed = {
                let mut state = self.state.lock();
                mem::swap(&mut state.unsent, &mut batch);
                state.closed
            };
            self.emptied.notify_one();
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
