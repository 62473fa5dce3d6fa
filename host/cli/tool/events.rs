//! Shows what a running tool reports.

use serde_json::json;
use toolcell::{CallEvent, LogLevel};

use crate::print;

/// Which events are shown, and where.
#[derive(Clone, Copy, PartialEq)]
pub enum Showing {
    /// What the tool prints, its warnings and its errors, on stderr.
    Problems,
    /// Everything, on stderr.
    Text,
    /// Progress and logs as JSON Lines on stdout.
    Json,
}

pub fn show(tool: &str, event: CallEvent, showing: Showing) {
    match (event, showing) {
        (CallEvent::Printed(printed), _) => print::guest_output(tool, &printed),
        (
            CallEvent::Progress {
                done,
                total,
                message,
                ..
            },
            Showing::Json,
        ) => {
            print::json_line(
                &json!({"event": "progress", "done": done, "total": total, "message": message}),
            );
        }
        (CallEvent::Log { level, message, .. }, Showing::Json) => {
            print::json_line(&json!({"event": "log", "level": level, "message": message}));
        }
        (
            CallEvent::Progress {
                done,
                total,
                message,
                ..
            },
            Showing::Text,
        ) => {
            let total = total.map(|total| format!("/{total}")).unwrap_or_default();
            print::guest_output(
                tool,
                format!("{done}{total} {}", message.unwrap_or_default()).trim_end(),
            );
        }
        (CallEvent::Log { level, message, .. }, _)
            if showing == Showing::Text || level >= LogLevel::Warn =>
        {
            print::guest_output(tool, &format!("{level}: {message}"));
        }
        _ => {}
    }
}
