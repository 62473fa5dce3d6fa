//! Log lines on stderr.
//!
//! A thread of its own writes them, because some MCP clients never read the server's stderr, and a
//! full pipe must not stop the calls.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::print;

/// Lines are dropped while this much is waiting to be written.
const MAX_WAITING_BYTES: usize = 4 << 20;
const FINISH_WITHIN: Duration = Duration::from_secs(1);

enum Entry {
    Line(String),
    Finish(Sender<()>),
}

#[derive(Clone)]
pub struct Log {
    entries: Sender<Entry>,
    waiting_bytes: Arc<AtomicUsize>,
}

pub fn start(as_json: bool) -> Log {
    let (entries, receiver) = mpsc::channel();
    let log = Log {
        entries,
        waiting_bytes: Arc::default(),
    };
    let writer = log.clone();
    let waiting_bytes = log.waiting_bytes.clone();
    if let Err(error) =
        std::thread::Builder::new().spawn(move || write_out(&receiver, &waiting_bytes))
    {
        print::warning(format_args!("there will be no log: {error}"));
    }
    let format = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(move || writer.clone());
    let format = if as_json {
        format.json().flatten_event(true).boxed()
    } else {
        format.boxed()
    };
    // A target matches by prefix, so `toolcell` covers the inner crates too.
    let levels = Targets::new()
        .with_target("toolcell", Level::INFO)
        // What goes wrong with a remote server is in its call's outcome.
        .with_target("rmcp::transport", LevelFilter::OFF)
        .with_default(Level::ERROR);
    tracing_subscriber::registry()
        .with(format)
        .with(levels)
        .init();
    log
}

fn write_out(entries: &Receiver<Entry>, waiting_bytes: &AtomicUsize) {
    for entry in entries {
        match entry {
            Entry::Line(line) => {
                print::stderr(&line);
                waiting_bytes.fetch_sub(line.len(), Ordering::Relaxed);
            }
            Entry::Finish(done) => _ = done.send(()),
        }
    }
}

impl Log {
    /// Waits, briefly, for what has been logged to be written.
    pub fn finish(self) {
        let (done, finished) = mpsc::channel();
        if self.entries.send(Entry::Finish(done)).is_ok() {
            let _ = finished.recv_timeout(FINISH_WITHIN);
        }
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.waiting_bytes.load(Ordering::Relaxed) < MAX_WAITING_BYTES {
            let line =
                toolcell_core::text::multi_line(&String::from_utf8_lossy(bytes)).into_owned();
            self.waiting_bytes.fetch_add(line.len(), Ordering::Relaxed);
            let _ = self.entries.send(Entry::Line(line));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
