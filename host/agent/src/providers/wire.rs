//! [`Wire`], the description of one provider's API, and the values that its encoder and decoder
//! work on.

use serde_json::Value;
use toolcell_core::json;
use toolcell_schema::dialect::Dialect;

use super::retry::Retries;
use crate::{Finish, Message, Part, Reasoning, ToolRequest, Usage};

pub const MAX_CALLS: usize = 1000;
/// How many JSON values may be kept of one reply's events, all together.
const MAX_KEPT_VALUES: usize = 4 * json::MAX_VALUES;

pub struct Wire {
    /// What comes before the slash in a model's name.
    pub provider: &'static str,
    pub dialect: Dialect,
    pub hosted_url: &'static str,
    /// The segment that is added to a base URL that lacks one.
    pub version: &'static str,
    /// Whether the version has to be a base URL's last segment.
    pub version_is_last: bool,
    /// Gives the part of the URL's path that follows the version, from the model's name.
    pub path: fn(&str) -> String,
    pub query: &'static [(&'static str, &'static str)],
    pub headers: &'static [(&'static str, &'static str)],
    /// The variables that name another server in place of `hosted_url`. The key in `key_variables` is then that server's.
    pub url_variables: &'static [&'static str],
    pub key_variables: &'static [&'static str],
    /// The name of the header that carries the key, and the text that comes before the key in it.
    pub key_header: (&'static str, &'static str),
    pub retries: Retries,
    /// Whether some servers with this API call a reply complete when it ran out of tokens.
    pub hides_truncation: bool,
    /// A member of the request that some servers refuse, and that `encode` can do without.
    pub doubtful_member: Option<&'static str>,
    /// Whether the API accepts this id for a tool call.
    pub takes_id: fn(&str) -> bool,
    pub encode: fn(&Prompt) -> Value,
    pub decoder: fn() -> Box<dyn Decoder>,
}

pub struct Prompt<'a> {
    pub model: &'a str,
    pub system: Option<&'a str>,
    /// The messages, as [`super::history::replay`] has prepared them.
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
    pub max_tokens: Option<u32>,
    pub is_hosted: bool,
    /// Whether the server has refused the wire's `doubtful_member`.
    pub avoids_doubtful_member: bool,
    /// The token with which the server left its reply to this prompt unfinished.
    pub continuation: Option<String>,
}

/// Reads the events of one reply.
pub trait Decoder: Send {
    fn read(&mut self, event: &Value, reply: &mut Draft);

    /// Adds the parts that were still growing when the reply ended.
    fn close(self: Box<Self>, reply: &mut Draft);
}

/// The part of a reply that has been read so far.
#[derive(Clone, Default)]
pub struct Draft {
    /// The provider's name, which is recorded on each piece of reasoning.
    pub provider: String,
    /// Text that has yet to be shown.
    pub unshown: String,
    pub parts: Vec<Part>,
    pub usage: Option<Usage>,
    pub finish: Option<Finish>,
    /// Whether the last event has come.
    pub is_over: bool,
    /// Whether the stream ended in `[DONE]`.
    pub is_marked_done: bool,
    /// Whether any text but white space has been shown from the latest stream.
    pub has_shown_text: bool,
    /// What went wrong with the reply by chance, so that another attempt may do better.
    pub mishap: Option<String>,
    /// The token with which to ask for the rest of the reply.
    pub continuation: Option<String>,
    /// The size of the reply's streams so far.
    pub received_bytes: usize,
    calls: usize,
    kept_values: usize,
}

impl Draft {
    pub fn new(provider: String) -> Self {
        Self {
            provider,
            ..Self::default()
        }
    }

    /// The draft to which the stream that continues this reply adds.
    pub fn resumed(self) -> Self {
        Self {
            parts: self.parts,
            received_bytes: self.received_bytes,
            calls: self.calls,
            kept_values: self.kept_values,
            ..Self::new(self.provider)
        }
    }

    /// Whether the reply has neither a call nor any text but white space.
    pub fn is_blank(&self) -> bool {
        self.parts.iter().all(|part| match part {
            Part::Text { text } => text.trim().is_empty(),
            part => matches!(part, Part::Reasoning(_)),
        })
    }

    /// The limit that the reply has passed, if any. Nothing more is kept of it then.
    pub fn excess(&self) -> Option<String> {
        if self.calls > MAX_CALLS {
            return Some(format!("more than {MAX_CALLS} calls"));
        }
        (self.kept_values > MAX_KEPT_VALUES)
            .then(|| format!("more than the limit of {MAX_KEPT_VALUES} JSON values"))
    }

    /// Counts a value that is to outlast its event, and says whether it may.
    pub fn may_keep(&mut self, value: &Value) -> bool {
        self.kept_values += json::values_in(value);
        self.excess().is_none()
    }

    pub fn keep_text(&mut self, text: String) {
        self.parts
            .extend((!text.is_empty()).then(|| Part::text(text)));
    }

    pub fn keep_reasoning(&mut self, text: &str, data: Value) {
        if self.may_keep(&data) {
            self.parts
                .push(Part::Reasoning(Reasoning::new(&self.provider, text, data)));
        }
    }

    pub fn keep_request(&mut self, request: ToolRequest) {
        self.keep_signed_request(request, None);
    }

    /// Keeps a request after the reasoning data that signs it. A server may send one call several
    /// times under its id, and that has to run only once.
    pub fn keep_signed_request(&mut self, request: ToolRequest, signature: Option<Value>) {
        self.calls += 1;
        let is_same = |part: &Part| matches!(part, Part::ToolRequest(kept) if *kept == request);
        if !self.may_keep(&request.arguments)
            || (!request.id.is_empty() && self.parts.iter().any(is_same))
        {
            return;
        }
        if let Some(signature) = signature {
            self.keep_reasoning("", signature);
        }
        self.parts.push(Part::ToolRequest(request));
    }
}
