//! Reads a stream of events from the server, within the limits of the errand that opened it.
//!
//! Progress and log lines go straight to that errand's call, so no call sees another's, and they come in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde::Deserialize;
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use toolcell_broker::Reports;
use toolcell_broker::http::Body;
use toolcell_core::LogLevel;

use crate::errand::{Errand, Failure};

/// How many other messages one stream may have. rmcp starts a task for each.
const MAX_MESSAGES: usize = 1000;

pub type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// What tells a notification or a request from an answer.
#[derive(Deserialize)]
struct Heading {
    method: Option<String>,
    #[serde(default)]
    params: Value,
}

struct Reader {
    errand: Arc<Errand>,
    messages: usize,
    has_answer: bool,
}

pub fn read(errand: Arc<Errand>, body: Body) -> Events {
    let bytes_of_event = Arc::new(AtomicUsize::new(0));
    let (counted, counting) = (bytes_of_event.clone(), errand.clone());
    let body = body.map(move |chunk| {
        let chunk = chunk.map_err(Failure::from).and_then(|chunk| {
            let before = counted.fetch_add(chunk.len(), Ordering::Relaxed);
            counting.check_size(before + chunk.len()).map(|()| chunk)
        });
        chunk.inspect_err(|failure| counting.note(failure.clone()))
    });
    let mut reader = Reader {
        errand,
        messages: 0,
        has_answer: false,
    };
    let events = SseStream::from_bytes_stream(body).map(Some);
    let events = events.chain(stream::iter([None])).filter_map(move |event| {
        bytes_of_event.store(0, Ordering::Relaxed);
        let event = match event {
            Some(event) => Some(event.map_err(Failure::junk).and_then(|it| reader.take(it))),
            None if reader.has_answer => None,
            // rmcp resumes such a stream if the server allows that, so this counts only if the call then fails.
            None => {
                let cause = "the server's reply ended before its result";
                reader.errand.note(Failure::Broken(cause.into()));
                None
            }
        };
        std::future::ready(event.map(|event| {
            event.map_err(|failure| {
                reader.errand.note(failure.clone());
                sse_stream::Error::Body(Box::new(failure))
            })
        }))
    });
    events.boxed()
}

impl Reader {
    /// Gives what rmcp is to see of `event`. Its id always stays, for resuming the stream.
    fn take(&mut self, mut event: Sse) -> Result<Sse, Failure> {
        let is_message = event.event.as_deref().is_none_or(|kind| kind == "message");
        let Some(data) = (event.data.take()).filter(|it| is_message && !it.trim().is_empty())
        else {
            return Ok(event);
        };
        let data = self.errand.accept(data.into_bytes())?;
        let heading: Heading = serde_json::from_slice(&data).map_err(Failure::junk)?;
        let reports = self.errand.broker.reports();
        match heading.method.as_deref() {
            Some("notifications/progress") => progress(&heading.params, reports),
            Some("notifications/message") => log(&heading.params, reports),
            _ if self.messages == MAX_MESSAGES => {
                return Err(Failure::Broken(format!(
                    "the server sent more than the limit of {MAX_MESSAGES} messages in one reply"
                )));
            }
            method => {
                self.messages += 1;
                self.has_answer |= method.is_none();
                event.data = Some(String::from_utf8(data).map_err(Failure::junk)?);
            }
        }
        Ok(event)
    }
}

fn progress(params: &Value, reports: &Reports) {
    if let Some(done) = params["progress"].as_f64() {
        let message = params["message"].as_str().map(str::to_owned);
        reports.progress(done, params["total"].as_f64(), message);
    }
}

fn log(params: &Value, reports: &Reports) {
    let level = match params["level"].as_str() {
        Some("debug") => LogLevel::Debug,
        Some("info" | "notice") | None => LogLevel::Info,
        Some("warning") => LogLevel::Warn,
        Some(_) => LogLevel::Error,
    };
    match &params["data"] {
        Value::String(line) => reports.log(level, line.clone()),
        other => reports.log(level, other.to_string()),
    }
}
