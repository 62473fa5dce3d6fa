//! Explains why a request to a provider failed, says what to do about it, and judges whether to try
//! again.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use toolcell_core::json::MAX_VALUES;

use super::endpoint::root_cause;
use super::json::string;
use super::retry;
use super::settings::Settings;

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

/// Providers share no code for a prompt that is too long, so it is known by their words.
const TOO_LONG: [&str; 6] = [
    "context length",
    "context window",
    "context size",
    "prompt is too long",
    "input token count",
    "maximum model length",
];
const SHORTEN: &str = "the conversation is too long for this model; start a new one, offer fewer tools with \
                       `only`, or give the server a larger context";

pub struct Failure {
    pub cause: String,
    pub fix: String,
    /// Whether the same request may succeed later.
    pub may_pass: bool,
    /// How long the server asked us to wait before trying again.
    pub asked_wait: Option<Duration>,
}

impl Failure {
    /// A failure that trying again would not cure.
    pub fn lasting(cause: String, fix: impl Into<String>) -> Self {
        Self {
            cause,
            fix: fix.into(),
            may_pass: false,
            asked_wait: None,
        }
    }

    pub fn unanswered(settings: &Settings, error: &reqwest::Error) -> Self {
        let endpoint = &settings.endpoint;
        let failure = if error.is_timeout() && !error.is_connect() {
            Self::idle(settings)
        } else {
            let fix = if endpoint.is_hosted {
                "check the network, and HTTPS_PROXY if you need a proxy".into()
            } else {
                format!(
                    "check that the server is running, and that {} is its address",
                    endpoint.url_setting
                )
            };
            Self::lasting(
                format!(
                    "cannot reach {endpoint}: {}",
                    endpoint.quote(&root_cause(error))
                ),
                fix,
            )
        };
        Self {
            may_pass: true,
            ..failure
        }
    }

    pub fn idle(settings: &Settings) -> Self {
        let timeout = humantime::format_duration(settings.idle_timeout);
        Self::lasting(
            format!("{} sent nothing for {timeout}", settings.endpoint),
            "try again, or give a slow server a shorter prompt",
        )
    }

    pub fn stalled(settings: &Settings, patience: Duration) -> Self {
        let patience = humantime::format_duration(patience);
        Self::lasting(
            format!(
                "{} sent nothing from the model for {patience}",
                settings.endpoint
            ),
            "try again, or give a slow server a shorter prompt",
        )
    }

    pub fn broke_off(settings: &Settings) -> Self {
        Self::lasting(
            format!(
                "the reply from {} broke off, and nothing of it was run",
                settings.endpoint
            ),
            "try again",
        )
    }

    /// The failure for an answer that is not a stream of events, whatever its status.
    pub fn refused(
        settings: &Settings,
        status: StatusCode,
        headers: &HeaderMap,
        body: &str,
    ) -> Self {
        let endpoint = &settings.endpoint;
        let json: Value =
            toolcell_core::json::parse(body.as_bytes(), MAX_VALUES).unwrap_or_default();
        // Gemini may wrap its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let words = message_of(error).unwrap_or(body);
        let header = |name| {
            endpoint.quote(
                headers
                    .get(name)
                    .and_then(|it| it.to_str().ok())
                    .unwrap_or("?"),
            )
        };
        let mut what = format!(
            "{} {}",
            status.as_u16(),
            status.canonical_reason().unwrap_or_default()
        );
        let setting = endpoint.url_setting;
        let mut needs_shorter_prompt = false;
        let fix = match status.as_u16() {
            200..300 => {
                what = format!("with {}, not a stream of events", header("content-type"));
                format!(
                    "check that {setting} is the address of the API, and that the server can stream"
                )
            }
            300..400 => {
                format!(
                    "redirects are not followed; if you trust {}, make it the {setting}",
                    header("location")
                )
            }
            401 | 403 => endpoint.key_advice(),
            400 if body.contains("API_KEY_INVALID") => endpoint.key_advice(),
            404 | 405 if endpoint.is_hosted => "check the model's name".into(),
            404 | 405 => {
                format!("check the model's name and {setting}; most servers take openai-chat/NAME")
            }
            429 => "wait and try again, or check the account's quota".into(),
            code if code == 413 || is_too_long(words) => {
                needs_shorter_prompt = true;
                SHORTEN.into()
            }
            408 | 409 | 500.. => "try again later".into(),
            _ if settings.wire.provider == "openai-chat" && words.contains("/v1/responses") => {
                "name the model as openai/NAME, which uses that API".into()
            }
            _ => String::new(),
        };
        let may_pass =
            settings.wire.retries.applies_to(status.as_u16(), headers) && !needs_shorter_prompt;
        let separator = if words.trim().is_empty() { "" } else { ": " };
        Self {
            cause: format!(
                "{endpoint} answered {}{separator}{}",
                what.trim_end(),
                endpoint.quote(words)
            ),
            fix,
            may_pass,
            asked_wait: retry::asked_wait(headers, error),
        }
    }

    /// The error that an event reports, if it is one.
    pub fn within(settings: &Settings, event: &Value) -> Option<Self> {
        let nested = [&event["error"], &event["response"]["error"]]
            .into_iter()
            .find(|it| !it.is_null());
        let error = nested.or((event["type"] == "error").then_some(event))?;
        let words = message_of(error).map_or_else(|| error.to_string(), String::from);
        let is_passing = ["type", "code", "status"]
            .iter()
            .any(|key| PASSING.contains(&string(&error[key])))
            || matches!(error["code"].as_u64(), Some(429 | 500..600));
        Some(Self {
            cause: format!(
                "{} failed during its reply: {}",
                settings.endpoint,
                settings.endpoint.quote(&words)
            ),
            fix: if is_too_long(&words) {
                SHORTEN
            } else {
                "nothing of it was run, so try again"
            }
            .into(),
            may_pass: is_passing && !is_too_long(&words),
            asked_wait: retry::asked_wait(&HeaderMap::new(), error),
        })
    }
}

fn message_of(error: &Value) -> Option<&str> {
    error["message"].as_str().or(error.as_str())
}

fn is_too_long(words: &str) -> bool {
    let words = words.to_lowercase();
    TOO_LONG.iter().any(|phrase| words.contains(phrase))
}
