//! Queues outgoing messages, and writes each as one whole line.
//!
//! Messages that are queued while a write is under way leave together in the next write.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};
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
    /// The writer lies here while no write is under way.
    idle_writer: Option<Writer>,
    closed: bool,
}

impl Outbox {
    pub(super) fn new(backlog: Arc<Backlog>) -> Self {
        Self {
            state: Mutex::new(State {
                unsent: Vec::new(),
                unread: backlog.hold(0),
                idle_writer: None,
                closed: false,
            }),
            filled: Notify::new(),
            backlog,
        }
    }

    pub(super) fn push(&self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message)?;
        self.filled.notify_one();
        Ok(())
    }

    /// Pushes a message that no other is about to follow. It is written at once if it can be, since the client is waiting,
    /// and the writer's task may first have to wake a thread.
    pub(super) fn push_last(&self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message)?;
        if !self.write_without_waiting() {
            self.filled.notify_one();
        }
        Ok(())
    }

    /// Gives true if nothing is left to write. An error is left for the writer's task to meet.
    fn write_without_waiting(&self) -> bool {
        let state = &mut *self.state.lock();
        let Some(writer) = &mut state.idle_writer else {
            return false;
        };
        let (mut writer, context) = (Pin::new(writer), &mut Context::from_waker(Waker::noop()));
        if let Poll::Ready(Ok(written)) = writer.as_mut().poll_write(context, &state.unsent) {
            state.unsent.drain(..written);
        }
        let is_done =
            state.unsent.is_empty() && matches!(writer.poll_flush(context), Poll::Ready(Ok(())));
        if is_done {
            state.unread = self.backlog.hold(0);
        }
        is_done
    }

    fn queue(&self, message: &impl Serialize) -> io::Result<()> {
        let mut state = self.state.lock();
        let start = state.unsent.len();
        serde_json::to_writer(&mut state.unsent, message)
            .inspect_err(|_| state.unsent.truncate(start))?;
        state.unsent.push(b'\n');
        let added = state.unsent.len() - start;
        state.unread.add(added);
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
            self.state.lock().idle_writer = Some(writer);
            self.filled.notified().await;
            let (_unread, closed) = {
                let mut state = self.state.lock();
                writer = (state.idle_writer.take()).ok_or(io::ErrorKind::NotConnected)?;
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
