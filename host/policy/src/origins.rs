//! `origins`, which moves a tool that was written for one service to the user's own.
//!
//! A tool's requests, and what it declares, are translated before anything judges them. So the operator's grant always
//! names the real place, and an entry here opens nothing by itself.

use std::fmt;

use toolcell_core::Error;
use url::{Position, Url};

use crate::http_rule::{canonical_host, url_or_host};
use crate::{Delivery, HttpRule};

/// One entry: requests for the origin `written` go to the same path below `real`.
#[derive(Clone, Debug, PartialEq)]
pub struct MovedOrigin {
    written: Url,
    real: Url,
}

fn base_url(text: &str) -> Result<Url, Error> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == url.origin().ascii_serialization() + url.path()
            && !text.contains(['*', '{', '}'])
    };
    Url::parse(text).ok().filter(is_base).ok_or_else(|| {
        Error::new(format!(
            "{text:?} is not a URL such as \"https://git.example.com/api\", with no user, query or wildcard"
        ))
    })
}

impl MovedOrigin {
    pub fn new(written: &str, real: &str) -> Result<Self, Error> {
        let (written, real) = (base_url(written)?, base_url(real)?);
        if written.path() != "/" {
            return Err(Error::new(format!(
                "a key is an origin, with no path: write \"{}\"",
                written.origin().ascii_serialization()
            )));
        }
        Ok(Self { written, real })
    }

    fn is_for(&self, url: &Url) -> bool {
        let written = &self.written;
        (url.scheme(), canonical_host(url), url.port())
            == (written.scheme(), canonical_host(written), written.port())
    }

    fn real_base(&self) -> &str {
        self.real.as_str().trim_end_matches('/')
    }
}

impl fmt::Display for MovedOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.written.origin().ascii_serialization();
        write!(f, "{written} is at {}", self.real_base())
    }
}

/// A plugin's entries. A translation is made once, so one entry never leads to another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origins(pub Vec<MovedOrigin>);

impl Origins {
    pub fn new(entries: Vec<MovedOrigin>) -> Result<Self, Error> {
        for (index, entry) in entries.iter().enumerate() {
            if entries[..index].iter().any(|it| it.is_for(&entry.written)) {
                let origin = entry.written.origin().ascii_serialization();
                return Err(Error::new(format!("has {origin} twice; keep one")));
            }
        }
        Ok(Self(entries))
    }

    /// Where a request for `url` goes, or None if that is where it says.
    pub fn url(&self, url: &Url) -> Option<Url> {
        let moved = self.0.iter().find(|moved| moved.is_for(url))?;
        // A URL with a user is refused, and must not lose its user here.
        let has_user = !url.username().is_empty() || url.password().is_some();
        let real = format!("{}{}", moved.real_base(), &url[Position::BeforePath..]);
        real.parse().ok().filter(|_| !has_user)
    }

    /// The rules for where the requests that match `rule` go. A wildcard stays too, as the first.
    pub fn rules(&self, rule: HttpRule) -> Vec<HttpRule> {
        let moved = (self.0.iter()).filter_map(|moved| rule.moved(&moved.written, &moved.real));
        let mut rules = Vec::from_iter(moved);
        if rules.is_empty() || !rule.names_host() {
            rules.insert(0, rule);
        }
        rules
    }

    /// The delivery of a secret, with the real origin in place of the one that its author wrote.
    pub fn delivery(&self, declared: &Delivery) -> Delivery {
        let written = declared
            .send_to
            .as_deref()
            .and_then(|it| url_or_host(it).ok());
        let real = written.and_then(|written| self.url(&written));
        let real = real.map(|real| real.origin().ascii_serialization());
        Delivery {
            send_to: real.or(declared.send_to.clone()),
            ..declared.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins() -> Origins {
        let entries = [
            ("https://api.vendor.example", "https://acme.example/v3/"),
            ("https://acme.example", "https://third.example"),
        ];
        let entries = entries.map(|(written, real)| MovedOrigin::new(written, real).unwrap());
        Origins::new(entries.into()).unwrap()
    }

    #[test]
    fn only_the_very_origin_is_translated_and_only_once() {
        let real = |url: &str| origins().url(&url.parse().unwrap()).map(String::from);
        assert_eq!(
            real("https://API.vendor.example.:443/../a%2Fb?q=1").unwrap(),
            "https://acme.example/v3/a%2Fb?q=1"
        );
        for other in [
            "http://api.vendor.example/",
            "https://api.vendor.example:8443/",
            "https://x.api.vendor.example/",
            "https://user@api.vendor.example/",
        ] {
            assert_eq!(real(other), None, "{other}");
        }
    }

    #[test]
    fn a_rule_keeps_its_methods_and_its_path() {
        let real = |rule: &str| {
            let rules = origins().rules(rule.parse().unwrap());
            Vec::from_iter(rules.iter().map(ToString::to_string)).join(" and ")
        };
        assert_eq!(
            real("GET api.vendor.example/a"),
            "GET https://acme.example/v3/a"
        );
        assert_eq!(real("other.example/a"), "https://other.example/a");
        assert_eq!(
            real("PUT *.vendor.example/a"),
            "PUT https://*.vendor.example/a and PUT https://acme.example/v3/a"
        );
    }

    #[test]
    fn an_entry_that_could_be_misread_is_refused() {
        for (written, real) in [
            ("a.example", "https://b.example"),
            ("https://a.example/v1", "https://b.example"),
            ("https://*.example", "https://b.example"),
            ("https://a.example", "https://b.example/?q"),
            ("https://a.example", "https://u:p@b.example"),
            ("https://a.example", "ftp://b.example"),
        ] {
            assert!(MovedOrigin::new(written, real).is_err(), "{written} {real}");
        }
        let entry = |written| MovedOrigin::new(written, "https://b.example").unwrap();
        let twice = vec![entry("https://a.example"), entry("https://A.example:443/")];
        assert!(Origins::new(twice).is_err());
    }
}
