//! Asking a person about one call: the question, its answer, and where open questions are kept.
//!
//! The question's text is escaped and bounded, so that a model's arguments cannot hide or imitate
//! any part of it.

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::changes::Excerpt;
use crate::{Change, Error, Sandbox, text};

/// How long a question stays open.
pub const APPROVAL_LIFETIME: Duration = Duration::from_secs(300);
/// How much of each argument is shown, so that a long one cannot push another out of sight.
const MAX_SHOWN_BYTES: usize = 4096;
const MAX_UNSUMMED_LINES: usize = 20;
const MAX_NAMED_CHANGES: usize = 30;
const MAX_DIFF_BYTES: usize = 12 << 10;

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
    /// Whether the call is part of a conversation, so that [`Approval::GrantedForConversation`] can last.
    pub has_conversation: bool,
    /// Why the rule across calls asks, in one sentence. None for a question that `ask` has set.
    pub reason: Option<String>,
    /// The destinations that a yes for the conversation allows, as `known` would have them. With none, it allows the tool.
    pub destinations: Vec<String>,
    /// Whether [`Approval::GrantedAlways`] can add those destinations to `known`.
    pub can_be_known: bool,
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
    /// This call may run, and so may its conversation's later calls of the tool while the plugin and its grant
    /// stay the same. If the question has `destinations`, it is those that are allowed, for any tool.
    GrantedForConversation,
    /// This call may run, and its `destinations` are added to `known` in `toolcell.toml`.
    GrantedAlways,
}

/// What became of a question, as the audit log has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Answer {
    /// A person allowed this call.
    Granted,
    /// A person allowed this call, and the tool or its destinations for the rest of the conversation.
    GrantedForConversation,
    /// A person allowed this call, and had its destinations added to `known`.
    GrantedAlways,
    /// Nobody was asked, since a person had allowed the tool for the conversation.
    GrantedEarlier,
    /// A person said no.
    Refused,
    /// Nobody could be asked, or no answer came in time.
    Unanswered,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The tools that a person has allowed for the rest of one conversation, each with the revision of its plugin and grant.
#[derive(Debug, Default)]
pub struct AllowedTools(Mutex<HashMap<String, String>>);

impl AllowedTools {
    pub fn allow(&self, tool: &str, revision: String) {
        self.0.lock().insert(tool.to_owned(), revision);
    }

    pub fn allows(&self, tool: &str, revision: &str) -> bool {
        self.0.lock().get(tool).is_some_and(|then| then == revision)
    }
}

impl ApprovalRequest {
    /// The question for a person, escaped. Nothing in the arguments can start a line of its own.
    pub fn text(&self) -> String {
        let reason = (self.reason.as_deref()).map(|reason| format!("{}\n", text::one_line(reason)));
        // The reason comes last, where no long argument or diff can scroll it out of sight.
        self.describe_call() + &reason.unwrap_or_default()
    }

    /// What a yes for the conversation allows, escaped: the tool, or sending to the destinations.
    #[doc(hidden)]
    pub fn lasting_subject(&self) -> String {
        let in_words = |it: &String| {
            it.strip_prefix("GET ")
                .map_or(it.clone(), |url| format!("{url} by GET"))
        };
        let subject = match Vec::from_iter(self.destinations.iter().map(in_words)).join(", ") {
            none if none.is_empty() => self.tool.clone(),
            destinations => format!("sending to {destinations}"),
        };
        text::one_line(&subject).into_owned()
    }

    /// What [`Approval::GrantedAlways`] allows, escaped.
    #[doc(hidden)]
    pub fn known_subject(&self) -> String {
        let has_url = self.destinations.iter().any(|it| it.contains("://"));
        self.lasting_subject()
            + if has_url {
                ", and to every path below"
            } else {
                ""
            }
    }

    fn describe_call(&self) -> String {
        let [tool, plugin, digest] =
            [&self.tool, &self.plugin, &self.digest].map(|it| text::one_line(it));
        let (asker, sandbox) = (
            format!("The tool {tool} of the plugin {plugin}"),
            self.sandbox,
        );
        if !self.changes.is_empty() {
            let excerpt = Excerpt::new(&self.changes, MAX_NAMED_CHANGES, MAX_DIFF_BYTES);
            let (summary, listing) = (&excerpt.summary, listing(&excerpt));
            let mut shown = format!("{asker} asks to {summary}.\n  sandbox: {sandbox}\n{listing}");
            // A long diff scrolls the counts out of sight.
            if shown.lines().count() > MAX_UNSUMMED_LINES {
                let _ = writeln!(shown, "In all, it asks to {summary}.");
            }
            return shown;
        }
        let mut shown = format!(
            "{asker} asks to run.\n  digest: {digest}\n  sandbox: {sandbox}\n  arguments:\n"
        );
        for argument in self.argument_lines() {
            let _ = writeln!(shown, "    {argument}");
        }
        shown += if self.authority.is_empty() {
            "  it can reach nothing else\n"
        } else {
            "  it can:\n"
        };
        for entry in &self.authority {
            let _ = writeln!(shown, "    {}", text::one_line(entry));
        }
        shown
    }

    /// `name = value` for each argument, escaped and cut to length.
    #[doc(hidden)]
    pub fn argument_lines(&self) -> Vec<String> {
        let line = |(name, value): (&String, &Value)| {
            let whole = format!("{name} = {value}");
            let shown = text::one_line(&text::shorten(&whole, MAX_SHOWN_BYTES)).into_owned();
            match whole.len().checked_sub(MAX_SHOWN_BYTES) {
                Some(more @ 1..) => format!("{shown} [{more} more bytes are not shown]"),
                _ => shown,
            }
        };
        self.arguments
            .as_object()
            .into_iter()
            .flatten()
            .map(line)
            .collect()
    }
}

/// The names of all the changes that are shown, and then those that have a diff again, with it.
fn listing(Excerpt { changes, more, .. }: &Excerpt) -> String {
    if let [only] = &changes[..] {
        return only.to_string();
    }
    let name = |change: &Change| {
        format!(
            "  {}",
            Change {
                diff: None,
                ..change.clone()
            }
        )
    };
    let mut listing: String = changes.iter().map(name).collect();
    if *more > 0 {
        let _ = writeln!(listing, "  and {more} more, which are not shown");
    }
    let with_diff = changes.iter().filter(|change| change.diff.is_some());
    listing.extend(with_diff.map(Change::to_string));
    listing
}
