//! Decides whether and when a failed request is tried again, by the rules of the providers' own
//! SDKs.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::json::{list, string};

/// The longest wait before a retry. If a server asks for more, the request fails.
pub const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub struct Retries {
    pub attempts: u32,
    first_wait: Duration,
    statuses: fn(u16) -> bool,
}

impl Retries {
    pub const ANTHROPIC_AND_OPENAI: Self = Self {
        attempts: 3,
        first_wait: Duration::from_millis(500),
        statuses: |status| matches!(status, 408 | 409 | 429 | 500..),
    };

    pub const GEMINI: Self = Self {
        attempts: 5,
        first_wait: Duration::from_secs(1),
        statuses: |status| matches!(status, 408 | 429 | 500 | 502..=504 | 529),
    };

    /// Whether an answer with this status is worth another attempt. The server's `x-should-retry`
    /// header overrules the status.
    pub fn applies_to(&self, status: u16, headers: &HeaderMap) -> bool {
        let told = header(headers, "x-should-retry").and_then(|told| told.parse().ok());
        told.unwrap_or_else(|| (self.statuses)(status))
    }

    /// The wait after a failed attempt. It doubles each time, less a random part of up to a quarter
    /// so that clients do not all return at once.
    pub fn wait_after(&self, attempt: u32) -> Duration {
        let chance = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
        (self.first_wait * 2_u32.pow(attempt - 1)).mul_f64(1.0 - chance / 4.0)
    }
}

/// The wait that a server asked for, in its headers, in Gemini's error details or in its `words`.
pub fn asked_wait(headers: &HeaderMap, error: &Value, words: &str) -> Option<Duration> {
    let milliseconds = header(headers, "retry-after-ms")
        .and_then(seconds)
        .map(|wait| wait / 1000);
    milliseconds
        .or_else(|| {
            header(headers, "retry-after").and_then(|after| seconds(after).or_else(|| until(after)))
        })
        .or_else(|| {
            let mut details = list(&error["details"]).iter();
            details.find_map(|detail| seconds(string(&detail["retryDelay"]).strip_suffix('s')?))
        })
        .or_else(|| wait_in(words))
}

/// The wait in words like `Please try again in 1m2.5s.` or `Retry after 35 seconds.`
fn wait_in(words: &str) -> Option<Duration> {
    let words = words.to_lowercase();
    let mut phrases = ["again in ", "again after ", "retry in ", "retry after "].into_iter();
    let (_, rest) = phrases.find_map(|phrase| words.split_once(phrase))?;
    // The length of a real wait's words also keeps the parser's sums from overflowing.
    let rest: Vec<_> = rest
        .split(' ')
        .take(4)
        .take_while(|word| word.len() <= 16)
        .collect();
    (1..=rest.len()).rev().find_map(|count| {
        let wait = rest[..count].join(" ");
        humantime::parse_duration(wait.trim_end_matches(|c: char| c.is_ascii_punctuation())).ok()
    })
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse().ok()?).ok()
}

/// The time left until a date like `Sun, 06 Nov 1994 08:49:37 GMT`.
fn until(date: &str) -> Option<Duration> {
    let [_, day, month, year, time, "GMT"] = date.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut months = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(' ');
    let month = months.position(|name| name == month)? + 1;
    let then = humantime::parse_rfc3339(&format!("{year}-{month:02}-{day}T{time}Z")).ok()?;
    then.duration_since(SystemTime::now()).ok()
}
