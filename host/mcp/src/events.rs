//! Passes a call's progress and log lines on to a client that asked for them, and writes the lines
//! to the server's own log.
//!
//! A slow client never holds up a running tool: events are dropped once too many are waiting,
//! or while the client has too much to read.
#![expect(
    deprecated,
    reason = "MCP has deprecated logging, which its older clients still use"
)]

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam, ProgressToken,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use tokio::sync::mpsc;
use toolcell_core::{Backlog, Call, CallEvent, LogLevel, Outcome, Toolbox, text};

use crate::approval::is_older;

/// Events past this many unsent ones are dropped.
const MAX_UNSENT: usize = 2048;

/// The level that an older client set for the whole connection.
#[derive(Default)]
pub(crate) struct LogThreshold(Mutex<Option<LoggingLevel>>);

impl LogThreshold {
    /// A threshold that starts at `info`, for HTTP. There the client's request to set a level may
    /// have gone to another replica.
    #[cfg(feature = "http")]
    pub(crate) fn info() -> Self {
        Self(Mutex::new(Some(LoggingLevel::Info)))
    }

    pub(crate) fn set(&self, level: LoggingLevel) {
        *self.0.lock() = Some(level);
    }

    fn get(&self) -> Option<LoggingLevel> {
        *self.0.lock()
    }
}

/// Runs `call`. Every notification about it leaves before its result.
pub(crate) async fn relayed(
    toolbox: &dyn Toolbox,
    call: Call,
    context: &RequestContext<RoleServer>,
    threshold: &LogThreshold,
) -> Outcome {
    let token = context.meta.get_progress_token();
    let threshold = context
        .meta
        .log_level()
        .or_else(|| threshold.get().filter(|_| is_older(context)));
    let tool = call.tool.clone();
    if token.is_none() && threshold.is_none() {
        return toolbox
            .call(call.observe(move |event| log(&tool, &event)))
            .await;
    }
    let mut relay = Relay {
        peer: &context.peer,
        tool: tool.clone(),
        token,
        threshold,
        backlog: call.backlog.clone().unwrap_or_default(),
        done: f64::NEG_INFINITY,
    };
    let (sender, mut events) = mpsc::channel(MAX_UNSENT);
    let running = toolbox.call(call.observe(move |event| {
        log(&tool, &event);
        let _ = sender.try_send(event);
    }));
    let relaying = async {
        while let Some(event) = events.recv().await {
            relay.send(event).await;
        }
    };
    tokio::join!(running, relaying).0
}

struct Relay<'a> {
    peer: &'a Peer<RoleServer>,
    tool: String,
    token: Option<ProgressToken>,
    threshold: Option<LoggingLevel>,
    backlog: Arc<Backlog>,
    done: f64,
}

impl Relay<'_> {
    /// Sends one event, if the client wants it. Errors are ignored, because sending fails only when
    /// the session is ending.
    async fn send(&mut self, event: CallEvent) {
        if !self.backlog.has_room() {
            return;
        }
        match (event, &self.token, self.threshold) {
            // MCP wants progress to rise with each notification.
            (
                CallEvent::Progress {
                    done,
                    total,
                    message,
                    ..
                },
                Some(token),
                _,
            ) if done > self.done => {
                self.done = done;
                let mut progress = ProgressNotificationParam::new(token.clone(), done);
                progress.total = total;
                progress.message = message;
                let _ = self.peer.notify_progress(progress).await;
            }
            (CallEvent::Log { level, message, .. }, _, Some(threshold)) => {
                let level = match level {
                    LogLevel::Debug => LoggingLevel::Debug,
                    LogLevel::Info => LoggingLevel::Info,
                    LogLevel::Warn => LoggingLevel::Warning,
                    _ => LoggingLevel::Error,
                };
                if level as u8 >= threshold as u8 {
                    let line = LoggingMessageNotificationParam::new(level, message.into())
                        .with_logger(&self.tool);
                    let _ = self.peer.notify_logging_message(line).await;
                }
            }
            _ => {}
        }
    }
}

fn log(tool: &str, event: &CallEvent) {
    let tool = text::one_line(tool);
    match event {
        CallEvent::Printed(printed) => {
            tracing::info!("[{tool}] {}", text::one_line(printed.trim_end()))
        }
        CallEvent::Log { level, message, .. } if *level >= LogLevel::Info => {
            tracing::info!("[{tool}] {level}: {}", text::one_line(message));
        }
        _ => {}
    }
}
