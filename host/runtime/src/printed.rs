//! The guest's stdout and stderr, kept in memory up to a limit.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::Record;

const MAX_KEPT_BYTES: usize = 64 << 10;
const LAST_WORDS_BYTES: usize = 2 << 10;

#[derive(Default)]
pub struct Printed {
    kept: Vec<u8>,
    dropped: u64,
    /// The end of stderr, where a panic's message is even after a flood.
    last_words: VecDeque<u8>,
}

impl Printed {
    fn push(&mut self, bytes: &[u8], is_stderr: bool) {
        let (kept, dropped) = bytes.split_at(bytes.len().min(MAX_KEPT_BYTES - self.kept.len()));
        self.kept.extend_from_slice(kept);
        self.dropped += dropped.len() as u64;
        if is_stderr {
            self.last_words.extend(&bytes[bytes.len().saturating_sub(LAST_WORDS_BYTES)..]);
            self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS_BYTES));
        }
    }

    pub fn last_words(&mut self) -> String {
        let text = String::from_utf8_lossy(self.last_words.make_contiguous());
        // Rust's advice to set this variable leads nowhere in a sandbox.
        let lines: Vec<&str> = text.lines().filter(|line| !line.contains("RUST_BACKTRACE")).collect();
        lines.join("\n").trim().to_owned()
    }

    pub fn take(&mut self) -> Option<String> {
        let mut text = String::from_utf8_lossy(&std::mem::take(&mut self.kept)).into_owned();
        if self.dropped > 0 {
            text +=
                &format!("\n[truncated: {} more bytes were printed]\n", std::mem::take(&mut self.dropped));
        }
        (!text.is_empty()).then_some(text)
    }
}

#[derive(Clone)]
pub struct GuestStream {
    record: Arc<Record>,
    is_stderr: bool,
}

impl GuestStream {
    pub fn stdout(record: Arc<Record>) -> Self {
        Self { record, is_stderr: false }
    }

    pub fn stderr(record: Arc<Record>) -> Self {
        Self { record, is_stderr: true }
    }
}

impl IsTerminal for GuestStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestStream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for GuestStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.record.printed().push(&bytes, self.is_stderr);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_KEPT_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for GuestStream {
    async fn ready(&mut self) {}
}
