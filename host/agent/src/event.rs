//! What a run reports while it works, and why it ended. The JSON form of these types is documented
//! output.

use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::Value;
use toolcell_core::{CallEvent, Outcome};

use crate::Usage;

/// Something that happened in a run. It serializes as `agent:run --json` prints it, and its text is unescaped.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// More of the model's text.
    #[non_exhaustive]
    Text {
        /// The new piece.
        text: String,
    },
    /// The loop has begun to answer a request for a tool.
    #[non_exhaustive]
    ToolStart {
        /// The request's id.
        id: String,
        /// The name that the model gave.
        name: String,
        /// The arguments that the model gave.
        arguments: Value,
    },
    /// A running tool reported something.
    #[non_exhaustive]
    ToolReport {
        /// The request's id.
        id: String,
        /// The tool's name.
        name: String,
        /// What the tool reported.
        report: CallEvent,
    },
    /// A request has its result.
    #[non_exhaustive]
    ToolEnd {
        /// The request's id.
        id: String,
        /// The name that the model gave.
        name: String,
        /// How the call ended, before its result was shortened for the model.
        outcome: Outcome,
        /// How long the call took.
        #[serde(rename = "duration_ms", serialize_with = "milliseconds")]
        duration: Duration,
    },
    /// What one reply cost.
    Usage(Usage),
    /// Something that the person should know, such as a retry, or that history was left out.
    #[non_exhaustive]
    Notice {
        /// The notice's text.
        message: String,
    },
    /// The run is over. This or [`Event::Error`] is its last event.
    #[non_exhaustive]
    Done {
        /// Why the run ended.
        stop: Stop,
    },
    /// The run failed. The conversation is whole, and can be continued.
    #[non_exhaustive]
    Error {
        /// The cause and the fix.
        message: String,
    },
}

fn milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1000.0)
}

/// Why a run ended. After any of these, the conversation can be continued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    /// The model gave its answer.
    Answered,
    /// The model still wanted tools after the last turn that it was allowed.
    MaxTurns,
    /// The model's answer was cut off at its token limit.
    MaxTokens,
    /// The model ended its reply with no text and no request.
    NoAnswer,
    /// The run was cancelled.
    Cancelled,
}
