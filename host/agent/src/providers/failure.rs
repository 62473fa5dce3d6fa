//! Explains why a request to a provider failed, says what to do about it, and judges whether to try
//! again.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use toolcell_core::{Error, ProblemKind};

use super::complaint::{self, Complaint};
use super::endpoint::root_cause;
use super::retry;
use super::settings::Settings;

const SHORTEN: &str = "the conversation is too long for this model; start a new one, offer fewer tools with \
                       `only`, or give the server a larger context";
const NO_IMAGE: &str =
    "the model cannot take an image in the conversation; use another image or model";

pub struct Failure {
    pub kind: ProblemKind,
    pub cause: String,
    pub fix: String,
    /// Whether the same request may succeed later.
    pub may_pass: bool,
    /// How long the server asked us to wait before trying again.
    pub asked_wait: Option<Duration>,
    /// Whether the server refused the wire's `doubtful_member`.
    pub refuses_doubtful_member: bool,
    source: Option<reqwest::Error>,
}

impl Failure {
    /// A failure that trying again would not cure.
    pub fn lasting(cause: String, fix: impl Into<String>) -> Self {
        Self {
            kind: ProblemKind::Model,
            cause,
            fix: fix.into(),
            may_pass: false,
            asked_wait: None,
            refuses_doubtful_member: false,
            source: None,
        }
    }

    /// A failure that the same request may not meet again.
    pub fn passing(cause: String, fix: &str) -> Self {
        Self {
            may_pass: true,
            ..Self::lasting(cause, fix)
        }
    }

    /// The error with which the request ends, after `attempts` attempts.
    pub fn into_error(self, attempts: u32) -> Error {
        let mut message = self.cause;
        if let Some(wait) = self.asked_wait.filter(|wait| *wait > retry::LONGEST_WAIT) {
            let wait = humantime::format_duration(Duration::from_secs(wait.as_secs()));
            message += &format!(" (it asks for a wait of {wait})");
        } else if attempts > 1 {
            message += &format!(" (after {attempts} attempts)");
        }
        if !self.fix.is_empty() {
            message += &format!("; {}", self.fix);
        }
        let error = Error::of_kind(self.kind, message);
        match self.source {
            Some(source) => error.with_source(source),
            None => error,
        }
    }

    pub fn unanswered(settings: &Settings, error: reqwest::Error) -> Self {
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
                    endpoint.quote(&root_cause(&error))
                ),
                fix,
            )
        };
        Self {
            may_pass: true,
            // The URL is left out because its query may hold a key.
            source: Some(error.without_url()),
            ..failure
        }
    }

    pub fn idle(settings: &Settings) -> Self {
        let timeout = humantime::format_duration(settings.idle_timeout);
        Self::passing(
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
        Self::passing(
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
        let json = complaint::parse(body);
        let error = complaint::error_in(&json);
        let complaint = Complaint::new(error, body);
        let words = &*complaint.words;
        let kind = match status.as_u16() {
            413 => ProblemKind::ContextFull,
            300..=399 | 401 | 403 | 429 => ProblemKind::Model,
            // A body that is no error may be a whole reply, in which the model could say anything.
            200..300 if json.get("error").is_none() => ProblemKind::Model,
            _ => complaint.kind(),
        };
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
        let fix = match status.as_u16() {
            _ if kind == ProblemKind::ContextFull => SHORTEN.into(),
            _ if kind == ProblemKind::ImageRefused => NO_IMAGE.into(),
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
            408 | 409 | 500.. => "try again later".into(),
            _ if settings.wire.provider == "openai-chat" && words.contains("/v1/responses") => {
                "name the model as openai/NAME, which uses that API".into()
            }
            _ => String::new(),
        };
        let may_pass = settings.wire.retries.applies_to(status.as_u16(), headers)
            && kind == ProblemKind::Model;
        let separator = if words.trim().is_empty() { "" } else { ": " };
        Self {
            kind,
            cause: format!(
                "{endpoint} answered {}{separator}{}",
                what.trim_end(),
                endpoint.quote(words)
            ),
            fix,
            may_pass,
            asked_wait: retry::asked_wait(headers, error, words),
            refuses_doubtful_member: refuses_doubtful_member(settings, &complaint),
            source: None,
        }
    }

    /// The error that an event reports, if it is one.
    pub fn within(settings: &Settings, event: &Value) -> Option<Self> {
        let nested = [&event["error"], &event["response"]["error"]]
            .into_iter()
            .find(|it| !it.is_null());
        let error = nested.or((event["type"] == "error").then_some(event))?;
        let complaint = Complaint::new(error, &error.to_string());
        let kind = complaint.kind();
        Some(Self {
            kind,
            cause: format!(
                "{} failed during its reply: {}",
                settings.endpoint,
                settings.endpoint.quote(&complaint.words)
            ),
            fix: match kind {
                ProblemKind::ContextFull => SHORTEN,
                ProblemKind::ImageRefused => NO_IMAGE,
                _ => "nothing of it was run, so try again",
            }
            .into(),
            may_pass: complaint.is_passing() && kind == ProblemKind::Model,
            asked_wait: retry::asked_wait(&HeaderMap::new(), error, &complaint.words),
            refuses_doubtful_member: refuses_doubtful_member(settings, &complaint),
            source: None,
        })
    }
}

fn refuses_doubtful_member(settings: &Settings, complaint: &Complaint) -> bool {
    (settings.wire.doubtful_member).is_some_and(|member| complaint.refuses(member))
}
