//! Reads what a provider's error object says, and what it is about.

use serde_json::Value;
use toolcell_core::ProblemKind;
use toolcell_core::json::{self, MAX_VALUES};

use super::json::string;

/// The types and codes by which an error inside a stream shows that it is temporary.
const PASSING: [&str; 8] = [
    "overloaded_error",
    "api_error",
    "rate_limit_error",
    "server_error",
    "server_is_overloaded",
    "rate_limit_exceeded",
    "UNAVAILABLE",
    "RESOURCE_EXHAUSTED",
];

const TOO_LONG_CODES: [&str; 3] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
];

/// Most providers have no code for a prompt that is too long, so it is known by their words.
const TOO_LONG_WORDS: [&str; 12] = [
    "context length",
    "context limit",
    "context size",
    "context window",
    "input is too long",
    "input token count",
    "maximum model length",
    "maximum prompt length",
    "model token limit",
    "prompt exceeds max length",
    "prompt is too long",
    "reduce the length of the messages",
];

/// The same for an image. OpenAI alone has codes for that, all of which have `image` in them.
const BAD_IMAGE_WORDS: [&str; 17] = [
    "image data",
    "image dimensions",
    "image exceeds",
    "image input",
    "image is not valid",
    "image(s) may be provided",
    "image.source",
    "image_url",
    "input image",
    "invalid image",
    "load image",
    "many-image requests",
    "not a multimodal model",
    "not support image",
    "process image",
    "unsupported image",
    "unsupported mime type: image/",
];

/// The words in which servers refuse a member of a request that they do not take.
const UNKNOWN_MEMBER_WORDS: [&str; 6] = [
    "not permitted",
    "not supported",
    "unexpected",
    "unknown",
    "unrecognized",
    "unsupported",
];

/// A provider's error, together with the upstream error that a gateway has wrapped in it.
pub struct Complaint {
    pub words: String,
    /// The error's `type`, `code` and `status`, where they are text.
    codes: Vec<String>,
    /// The error's `code`, where that is an HTTP status.
    status: Option<u64>,
    /// The member of the request that the error is about, if it names one.
    parameter: String,
}

impl Complaint {
    /// Reads `error`. Its words are `otherwise` if it has no message.
    pub fn new(error: &Value, otherwise: &str) -> Self {
        let mut words = message_of(error).unwrap_or(otherwise).to_owned();
        // OpenRouter's own message is only "Provider returned error".
        let raw = &error["metadata"]["raw"];
        let parsed = raw.as_str().map(parse);
        let upstream = error_in(parsed.as_ref().unwrap_or(raw));
        if let Some(cause) = message_of(upstream).or(raw.as_str()) {
            words = format!("{words}: {cause}");
        }
        let codes = [error, upstream]
            .into_iter()
            .flat_map(|error| ["type", "code", "status"].map(|key| string(&error[key]).to_owned()));
        Self {
            words,
            codes: codes.collect(),
            status: error["code"].as_u64(),
            parameter: [error, upstream]
                .map(|error| string(&error["param"]))
                .concat(),
        }
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
    }

    pub fn is_passing(&self) -> bool {
        self.has_code(&PASSING) || matches!(self.status, Some(429 | 500..600))
    }

    /// Whether the server does not take the request's `member`, whatever its value.
    pub fn refuses(&self, member: &str) -> bool {
        (self.parameter == member || self.words.contains(member))
            && (self.has_code(&["unsupported_parameter"]) || self.says(&UNKNOWN_MEMBER_WORDS))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let words = self.words.to_lowercase();
        phrases.iter().any(|phrase| words.contains(phrase))
    }

    pub fn kind(&self) -> ProblemKind {
        // A rate limit may speak of tokens or images too, but waiting cures it.
        if self.status == Some(429) || self.has_code(&["rate_limit_error", "rate_limit_exceeded"]) {
            ProblemKind::Model
        } else if self.has_code(&TOO_LONG_CODES) || self.says(&TOO_LONG_WORDS) {
            ProblemKind::ContextFull
        } else if self.codes.iter().any(|code| code.contains("image"))
            || self.says(&BAD_IMAGE_WORDS)
        {
            ProblemKind::ImageRefused
        } else {
            ProblemKind::Model
        }
    }
}

/// The JSON of an error's body, or null if it is not JSON.
pub fn parse(body: &str) -> Value {
    json::parse(body.as_bytes(), MAX_VALUES).unwrap_or_default()
}

/// The error object in a body. Gemini may wrap it in an array.
pub fn error_in(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").unwrap_or(body)
}

fn message_of(error: &Value) -> Option<&str> {
    error["message"].as_str().or(error.as_str())
}
