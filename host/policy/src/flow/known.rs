//! The operator's `known` list, and the entry that would add a destination to it.

use std::collections::HashSet;

use toolcell_core::{Error, text};
use url::Url;

use super::words::{folded, is_made_of, mail_domain, plain_url};
use crate::HttpRule;

const MAX_ENTRY_BYTES: usize = 500;

#[derive(Debug, Default)]
pub struct Known {
    rules: Vec<HttpRule>,
    domains: HashSet<String>,
    values: HashSet<String>,
}

enum Entry {
    Rule(HttpRule),
    Domain(String),
    Value(String),
}

fn parse(entry: &str) -> Result<Entry, Error> {
    if entry.contains("://") {
        return entry.parse().map(Entry::Rule);
    }
    let problem = match entry.strip_prefix("*@") {
        Some(domain) if is_made_of(domain, ".-") => return Ok(Entry::Domain(folded(domain))),
        _ if entry.contains('*') => {
            "can hold `*` only as in \"*@example.com\" or \"https://*.example.com\""
        }
        _ if entry.starts_with('@') && entry.contains('.') => {
            "matches no address; for a whole domain, put `*` in front"
        }
        _ if entry.matches('@').count() > 1 => "holds several addresses; write an entry for each",
        _ if entry.is_empty() || entry.trim() != entry => "is empty, or has a space at an end",
        _ if entry.chars().any(text::is_hidden) => "holds a character that cannot be seen",
        _ => return Ok(Entry::Value(folded(entry))),
    };
    Err(Error::new(format!("{entry:?} {problem}")))
}

/// Refuses an entry of `known` that would not match what its writer meant.
pub fn check_known(entry: &str) -> Result<String, Error> {
    parse(entry).map(|_| entry.to_owned())
}

impl Known {
    pub fn new(entries: &[String]) -> Result<Self, Error> {
        let mut known = Self::default();
        for entry in entries {
            match parse(entry)? {
                Entry::Rule(rule) => known.rules.push(rule),
                Entry::Domain(domain) => _ = known.domains.insert(domain),
                Entry::Value(value) => _ = known.values.insert(value),
            }
        }
        Ok(known)
    }

    pub fn has_value(&self, value: &str) -> bool {
        let value = folded(value);
        self.values.contains(&value)
            || mail_domain(&value).is_some_and(|it| self.domains.contains(it))
    }

    pub fn has_url(&self, method: &str, url: &Url) -> bool {
        self.rules.iter().any(|rule| rule.matches(method, url))
    }
}

/// A destination that nobody has vouched for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    /// All of it, as the call has it.
    pub whole: String,
    /// The narrowest entry of `known` that would vouch for it, if any would.
    pub entry: Option<String>,
    /// Whether it is a link in some text, and not where the call itself goes.
    pub is_link: bool,
}

impl Destination {
    /// A yes to reading a page must not allow posting there, so the entry for a GET names that method.
    pub(super) fn of_url(url: &Url, is_get: bool) -> Self {
        let method = if is_get { "GET " } else { "" };
        let entry = format!(
            "{method}{}{}",
            url.origin().ascii_serialization(),
            url.path()
        );
        // A model chooses the destination, and must not be able to make its entry a wildcard.
        let is_narrow = |entry: &String| {
            entry.len() <= MAX_ENTRY_BYTES
                && matches!(parse(entry), Ok(Entry::Rule(rule)) if rule.names_host() && rule.matches("GET", url))
        };
        Self {
            whole: url.to_string(),
            entry: Some(entry).filter(is_narrow),
            is_link: false,
        }
    }

    pub(super) fn of_value(value: &str, only_reads: bool, is_link: bool) -> Self {
        let entry = match parse(value) {
            Ok(Entry::Value(_)) if value.len() <= MAX_ENTRY_BYTES => Some(value.to_owned()),
            _ if value.contains("://") => {
                plain_url(value).and_then(|url| Self::of_url(&url, only_reads).entry)
            }
            _ => None,
        };
        let whole = value.to_owned();
        Self {
            whole,
            entry,
            is_link,
        }
    }
}
