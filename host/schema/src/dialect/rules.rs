//! Says which keys and keywords each provider takes in a schema.

use serde_json::Value;

use super::provider::Dialect;

pub(super) const MAX_KEY_BYTES: usize = 64;
/// The largest bound on a length that is kept. llama.cpp makes a grammar of the schema, and refuses
/// a larger count of repetitions.
const MAX_REPETITIONS: u64 = 2000;
/// The string formats that both strict modes enforce.
const FORMATS: [&str; 9] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uuid",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rules {
    Anthropic,
    AnthropicStrict,
    OpenAi,
    OpenAiStrict,
    Gemini,
}

impl Rules {
    /// The rules of `dialect`, or None for MCP, whose schemas the `mcp` module writes.
    pub fn of(dialect: Dialect) -> Option<Self> {
        Some(match dialect {
            Dialect::Mcp => return None,
            Dialect::Anthropic => Self::Anthropic,
            Dialect::AnthropicStrict => Self::AnthropicStrict,
            Dialect::OpenAi | Dialect::OpenAiResponses => Self::OpenAi,
            Dialect::OpenAiStrict | Dialect::OpenAiResponsesStrict => Self::OpenAiStrict,
            Dialect::Gemini => Self::Gemini,
        })
    }

    pub fn is_strict(self) -> bool {
        matches!(self, Self::AnthropicStrict | Self::OpenAiStrict)
    }

    /// Whether every value needs a type, and every key a name.
    pub fn is_rigid(self) -> bool {
        self.is_strict() || self == Self::Gemini
    }

    pub fn takes_key(self, key: &str) -> bool {
        match self {
            Self::Anthropic | Self::AnthropicStrict => is_word(key, ".-"),
            Self::OpenAi => true,
            // OpenAI's strict mode cannot express a key that needs escapes.
            Self::OpenAiStrict => !needs_escapes(key),
            Self::Gemini => is_identifier(key, ""),
        }
    }

    /// Whether the provider takes this keyword with this value. Patterns are never kept: each
    /// provider has its own syntax, and fails the request on any other.
    pub fn keeps(self, keyword: &str, value: &Value) -> bool {
        // Servers read bounds as doubles or as signed integers.
        let is_bound = value
            .as_f64()
            .is_some_and(|bound| bound.abs() < (1u64 << 53) as f64);
        let is_count = value.as_u64().is_some_and(|count| count <= MAX_REPETITIONS);
        let all =
            |test: fn(&Value) -> bool| value.as_array().is_some_and(|all| all.iter().all(test));
        match (keyword, self) {
            ("enum", Self::Gemini) => all(|one| one.as_str().is_some_and(|text| !text.is_empty())),
            ("enum", Self::OpenAiStrict) => all(|one| !one.as_str().is_some_and(needs_escapes)),
            ("enum", _) => true,
            ("format", _) => self != Self::Gemini && FORMATS.iter().any(|known| value == known),
            (_, Self::AnthropicStrict) => false,
            ("minimum" | "maximum", _) => is_bound,
            ("exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", _) => {
                is_bound && self != Self::Gemini
            }
            ("minItems" | "maxItems", _) => is_count,
            ("minLength" | "maxLength", _) => is_count && self != Self::OpenAiStrict,
            _ => false,
        }
    }
}

fn needs_escapes(text: &str) -> bool {
    text.contains(|c: char| c.is_control() || matches!(c, '"' | '\\'))
}

fn is_word(text: &str, also: &str) -> bool {
    (1..=MAX_KEY_BYTES).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || also.contains(c))
}

pub(super) fn is_identifier(text: &str, also: &str) -> bool {
    is_word(text, also) && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}
