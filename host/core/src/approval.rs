//! Asking a person about one call: the question, its answer, and where open questions are kept.
//!
//! The question's text is escaped and bounded, so that a model's arguments cannot hide or imitate
//! any part of it.

use std::fmt::Write as _;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::{Change, Error, Sandbox, text};

/// How long a question stays open.
pub const APPROVAL_LIFETIME: Duration = Duration::from_secs(300);
/// How much of each argument is shown, so that a long one cannot push another out of sight.
const MAX_SHOWN_BYTES: usize = 4096;
const MAX_UNSUMMED_LINES: usize = 20;

/// Asks a person about one call.
pub type Approver =
    Arc<dyn Fn(ApprovalRequest) -> Pin<Box<dyn Future<Output = Approval> + Send>> + Send + Sync>;

/// Where replicas leave things for each other: open questions, answers and cancellations. Both methods block.
pub trait TicketStore: Send + Sync {
    /// Keeps `value` for `lifetime`, which is whole seconds.
    fn put(&self, ticket: &str, value: &[u8], lifetime: Duration) -> Result<(), Error>;
    /// Removes and returns the value of `ticket`. Only one caller ever gets it.
    fn take(&self, ticket: &str) -> Result<Option<Vec<u8>>, Error>;
}

/// A call that waits for a person. Its arguments are a model's, and unescaped.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The tool's name.
    pub tool: String,
    /// The tool's plugin.
    pub plugin: String,
    /// The digest of the plugin that would run.
    pub digest: String,
    /// What would confine it.
    pub sandbox: Sandbox,
    /// The arguments as the tool would get them, with real paths.
    pub arguments: Value,
    /// All that the call could reach, such as `read /home/me/notes.txt`.
    pub authority: Vec<String>,
    /// Under `ask = "changes"`, the tool has run, and these are what a yes applies.
    pub changes: Vec<Change>,
}

/// The answer to an [`ApprovalRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// This one call may run.
    Granted,
    /// The call may not run.
    Refused,
    /// The call ends without running, and the caller will repeat it once there is an answer.
    Deferred,
    /// The question could not be put to anyone, so the call does not run.
    Unavailable,
}

impl ApprovalRequest {
    /// The question for a person, escaped. Nothing in the arguments can start a line of its own.
    pub fn text(&self) -> String {
        let line = |text: &str| text::one_line(text).into_owned();
        let sandbox = self.sandbox;
        if !self.changes.is_empty() {
            let changes: String = self.changes.iter().map(Change::to_string).collect();
            let tool = line(&self.tool);
            let plugin = line(&self.plugin);
            // A long diff scrolls its first files out of sight, so their names are repeated at the
            // end.
            let headings = self
                .changes
                .iter()
                .filter(|_| changes.lines().count() > MAX_UNSUMMED_LINES);
            let summary: String = headings
                .map(|change| {
                    format!(
                        "in all: {}",
                        Change {
                            diff: None,
                            ..change.clone()
                        }
                    )
                })
                .collect();
            return format!(
                "The tool {tool} of the plugin {plugin} asks to make these changes.\n  sandbox: {sandbox}\n{changes}{summary}"
            );
        }
        let mut shown = format!(
            "The tool {} of the plugin {} asks to run.\n",
            line(&self.tool),
            line(&self.plugin)
        );
        let _ = writeln!(
            shown,
            "  digest: {}\n  sandbox: {sandbox}\n  arguments:",
            line(&self.digest)
        );
        for (name, value) in self.arguments.as_object().into_iter().flatten() {
            let whole = format!("{name} = {value}");
            let _ = write!(
                shown,
                "    {}",
                line(&text::shorten(&whole, MAX_SHOWN_BYTES))
            );
            let _ = match whole.len().checked_sub(MAX_SHOWN_BYTES) {
                Some(more @ 1..) => writeln!(shown, " [{more} more bytes are not shown]"),
                _ => writeln!(shown),
            };
        }
        shown += if self.authority.is_empty() {
            "  it can reach nothing else\n"
        } else {
            "  it can:\n"
        };
        self.authority
            .iter()
            .for_each(|entry| _ = writeln!(shown, "    {}", line(entry)));
        shown
    }
}
