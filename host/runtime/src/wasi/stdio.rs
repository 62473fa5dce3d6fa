//! The guest's stdout and stderr, which never go to the host's own. A command's are its result, and any other
//! guest's go to the broker.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use toolcell_broker::{Broker, Stream};
use toolcell_core::ToolError;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

const MAX_WRITE_BYTES: usize = 64 << 10;

/// One run of a command: what it is given, and what it prints.
pub struct Console {
    /// Its command line, beginning with its name.
    pub words: Vec<String>,
    pub stdin: Bytes,
    limit: u64,
    /// None once it has printed more than `limit` bytes.
    printed: Mutex<Option<Printed>>,
}

#[derive(Default)]
pub struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Console {
    pub fn new(words: Vec<String>, stdin: String, limit: u64) -> Self {
        Self {
            words,
            stdin: stdin.into(),
            limit,
            printed: Mutex::new(Some(Printed::default())),
        }
    }

    fn print(&self, stream: Stream, bytes: &[u8]) -> Result<(), ToolError> {
        let mut printed = self.printed.lock();
        printed.take_if(|it| (it.stdout.len() + it.stderr.len() + bytes.len()) as u64 > self.limit);
        let printed = printed.as_mut().ok_or_else(|| self.past_limit())?;
        match stream {
            Stream::Stdout => printed.stdout.extend(bytes),
            Stream::Stderr => printed.stderr.extend(bytes),
        }
        Ok(())
    }

    pub fn take_printed(&self) -> Result<Printed, ToolError> {
        self.printed.lock().take().ok_or_else(|| self.past_limit())
    }

    fn past_limit(&self) -> ToolError {
        ToolError::past_limit("the command printed more", "output", self.limit)
    }
}

#[derive(Clone)]
pub struct GuestStream {
    pub broker: Arc<Broker>,
    pub console: Option<Arc<Console>>,
    pub stream: Stream,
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

    /// Only WASI 0.3 asks for this stream, and that version is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for GuestStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let Some(console) = &self.console else {
            self.broker.reports().print(self.stream, &bytes);
            return Ok(());
        };
        (console.print(self.stream, &bytes)).map_err(|limit| StreamError::Trap(limit.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for GuestStream {
    async fn ready(&mut self) {}
}
