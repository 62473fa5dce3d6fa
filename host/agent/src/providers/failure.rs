//! Why an attempt failed, and what to do about it.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::wire::string;
use super::{ModelClient, retry};

/// The types and codes of errors inside a stream that pass by themselves.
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
    pub asked_wait: Option<Duration>,
}

impl Failure {
    pub fn lasting(cause: String, fix: impl Into<String>) -> Self {
        Self { cause, fix: fix.into(), may_pass: false, asked_wait: None }
    }

    pub fn unanswered(client: &ModelClient, error: &reqwest::Error) -> Self {
        let endpoint = &client.endpoint;
        let failure = if error.is_timeout() && !error.is_connect() {
            Self::idle(client)
        } else {
            let fix = if endpoint.is_hosted {
                "check the network, and HTTPS_PROXY if you need a proxy".into()
            } else {
                format!("check that the server is running, and that {} is its address", endpoint.url_setting)
            };
            Self::lasting(format!("cannot reach {endpoint}: {}", endpoint.quote(&root_cause(error))), fix)
        };
        Self { may_pass: true, ..failure }
    }

    pub fn idle(client: &ModelClient) -> Self {
        let timeout = humantime::format_duration(client.idle_timeout);
        Self::lasting(
            format!("{} sent nothing for {timeout}", client.endpoint),
            "try again, or give a slow server a shorter prompt",
        )
    }

    pub fn broke_off(client: &ModelClient) -> Self {
        Self::lasting(
            format!("the reply from {} broke off, and nothing of it was run", client.endpoint),
            "try again",
        )
    }

    /// An answer that is not a stream of events, whatever its status.
    pub fn refused(client: &ModelClient, status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let endpoint = &client.endpoint;
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini may wrap its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let words = message_of(error).unwrap_or(body);
        let header = |name| endpoint.quote(headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or("?"));
        let mut what = format!("{} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        let setting = endpoint.url_setting;
        let fix = match status.as_u16() {
            200..300 => {
                what = format!("with {}, not a stream of events", header("content-type"));
                format!("check that {setting} is the address of the API, and that the server can stream")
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
            404 | 405 => format!("check the model's name and {setting}; most servers take openai-chat/NAME"),
            429 => "wait and try again, or check the account's quota".into(),
            413 => SHORTEN.into(),
            _ if is_too_long(words) => SHORTEN.into(),
            408 | 409 | 500.. => "try again later".into(),
            _ if client.wire.provider == "openai-chat" && words.contains("/v1/responses") => {
                "name the model as openai/NAME, which uses that API".into()
            }
            _ => String::new(),
        };
        let may_pass = client.wire.retries.cover(status.as_u16(), headers) && fix != SHORTEN;
        let separator = if words.trim().is_empty() { "" } else { ": " };
        Self {
            cause: format!("{endpoint} answered {}{separator}{}", what.trim_end(), endpoint.quote(words)),
            fix,
            may_pass,
            asked_wait: retry::asked_wait(headers, error),
        }
    }

    /// The error that an event reports, if it is one.
    pub fn within(client: &ModelClient, event: &Value) -> Option<Self> {
        let nested = [&event["error"], &event["response"]["error"]].into_iter().find(|it| !it.is_null());
        let error = nested.or((event["type"] == "error").then_some(event))?;
        let words = message_of(error).map_or_else(|| error.to_string(), String::from);
        let is_passing = ["type", "code", "status"].iter().any(|key| PASSING.contains(&string(&error[key])))
            || matches!(error["code"].as_u64(), Some(429 | 500..600));
        Some(Self {
            cause: format!("{} failed during its reply: {}", client.endpoint, client.endpoint.quote(&words)),
            fix: if is_too_long(&words) { SHORTEN } else { "nothing of it was run, so try again" }.into(),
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

/// reqwest's own message has the URL with its query, and not the reason.
pub fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    causes.last().map_or_else(|| "the connection failed".into(), ToString::to_string)
}
