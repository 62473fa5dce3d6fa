//! What a tool says while it runs: its progress, its log, and what it prints. A flood of any of them is cut.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolcell_core::{CallEvent, LogLevel, Observer, text};

const MAX_LOG_LINES: usize = 1000;
/// After this many reports, progress is passed on only once in each `PROGRESS_INTERVAL`.
const FREE_PROGRESS_REPORTS: usize = 100;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);
const MAX_MESSAGE_BYTES: usize = 4 << 10;
const MAX_KEPT_BYTES: usize = 64 << 10;
const LAST_WORDS_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Default)]
pub struct Reports {
    observer: Option<Observer>,
    counts: Mutex<Counts>,
    printed: Mutex<Printed>,
}

#[derive(Default)]
struct Counts {
    log_lines: usize,
    progress_reports: usize,
    last_progress: Option<Instant>,
}

impl Reports {
    pub fn new(observer: Option<Observer>) -> Self {
        Self {
            observer,
            ..Self::default()
        }
    }

    /// The reports for another run of the same call, which go on from these.
    pub fn hand_over(&self) -> Self {
        Self {
            observer: self.observer.clone(),
            counts: Mutex::new(std::mem::take(&mut self.counts.lock())),
            printed: Mutex::new(std::mem::take(&mut self.printed.lock())),
        }
    }

    pub fn progress(&self, done: f64, total: Option<f64>, message: Option<String>) {
        let Some(observer) = self.observer.as_ref().filter(|_| done.is_finite()) else {
            return;
        };
        let mut counts = self.counts.lock();
        let is_too_soon = counts
            .last_progress
            .is_some_and(|last| last.elapsed() < PROGRESS_INTERVAL);
        if counts.progress_reports >= FREE_PROGRESS_REPORTS && is_too_soon {
            return;
        }
        counts.progress_reports += 1;
        counts.last_progress = Some(Instant::now());
        drop(counts);
        let total = total.filter(|total| total.is_finite());
        observer(CallEvent::progress(done, total, message.map(short)));
    }

    pub fn log(&self, level: LogLevel, message: String) {
        let Some(observer) = &self.observer else {
            return;
        };
        let mut counts = self.counts.lock();
        let earlier_lines = counts.log_lines;
        counts.log_lines += 1;
        drop(counts);
        if earlier_lines < MAX_LOG_LINES {
            observer(CallEvent::log(level, short(message)));
        } else if earlier_lines == MAX_LOG_LINES {
            observer(CallEvent::log(
                LogLevel::Warn,
                format!("[truncated: a call may log {MAX_LOG_LINES} lines]"),
            ));
        }
    }

    pub fn print(&self, stream: Stream, bytes: &[u8]) {
        self.printed.lock().push(bytes, stream);
    }

    /// The end of what the tool wrote to stderr, where a panic's message is.
    pub fn last_words(&self) -> String {
        self.printed.lock().last_words()
    }

    /// What the tool printed, if anything.
    pub fn take_printed(&self) -> Option<String> {
        self.printed.lock().take()
    }
}

fn short(message: String) -> String {
    text::shorten(&message, MAX_MESSAGE_BYTES).into_owned()
}

#[derive(Default)]
struct Printed {
    kept: Vec<u8>,
    dropped: u64,
    /// The end of stderr, where a panic's message is even after a flood.
    last_words: VecDeque<u8>,
}

impl Printed {
    fn push(&mut self, bytes: &[u8], stream: Stream) {
        let (kept, dropped) = bytes.split_at(bytes.len().min(MAX_KEPT_BYTES - self.kept.len()));
        self.kept.extend_from_slice(kept);
        self.dropped += dropped.len() as u64;
        if stream == Stream::Stderr {
            self.last_words
                .extend(&bytes[bytes.len().saturating_sub(LAST_WORDS_BYTES)..]);
            self.last_words
                .drain(..self.last_words.len().saturating_sub(LAST_WORDS_BYTES));
        }
    }

    fn last_words(&mut self) -> String {
        let text = String::from_utf8_lossy(self.last_words.make_contiguous());
        // Rust's advice to set this variable leads nowhere in a sandbox.
        let lines: Vec<&str> = text
            .lines()
            .filter(|line| !line.contains("RUST_BACKTRACE"))
            .collect();
        lines.join("\n").trim().to_owned()
    }

    fn take(&mut self) -> Option<String> {
        let mut text = String::from_utf8_lossy(&std::mem::take(&mut self.kept)).into_owned();
        if self.dropped > 0 {
            text += &format!(
                "\n[truncated: {} more bytes were printed]\n",
                std::mem::take(&mut self.dropped)
            );
        }
        (!text.is_empty()).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_call_that_runs_again_keeps_what_it_printed_and_its_cap_on_log_lines() {
        let seen = Arc::new(Mutex::new(0));
        let counted = seen.clone();
        let first = Reports::new(Some(Arc::new(move |_| *counted.lock() += 1)));
        let flood = |reports: &Reports| {
            (0..MAX_LOG_LINES).for_each(|_| reports.log(LogLevel::Info, "line".into()))
        };
        first.print(Stream::Stdout, b"first ");
        flood(&first);

        let second = first.hand_over();
        second.print(Stream::Stdout, b"second");
        flood(&second);
        assert_eq!(second.take_printed().as_deref(), Some("first second"));
        // The one more is the line that says that the rest was cut.
        assert_eq!(*seen.lock(), MAX_LOG_LINES + 1);
    }
}
