//! Parses an HTTP rule. Text that could be mistaken for a narrower rule than it is, such as a query
//! or a `*` in a path, is refused.

use std::str::FromStr;

use toolcell_core::Error;

use super::{Hosts, HttpRule, canonical_host, segments, url_or_host};

/// The methods that a rule may name: HTTP's and WebDAV's, except CONNECT.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS QUERY TRACE COPY LOCK MKCOL MOVE PROPFIND PROPPATCH REPORT UNLOCK";

impl FromStr for HttpRule {
    type Err = Error;

    fn from_str(rule: &str) -> Result<Self, Error> {
        if rule.contains(['{', '}']) {
            return Err(Error::new(format!(
                "{rule:?} names an argument, which only a tool's table can do"
            )));
        }
        Self::parse(rule)
    }
}

impl HttpRule {
    /// Unlike `from_str`, this lets a segment hold `{argument}`.
    pub(super) fn parse(rule: &str) -> Result<Self, Error> {
        let invalid = |problem: &str| {
            Error::new(format!(
                "{rule:?} is not an HTTP rule: {problem}. Write one such as \"GET https://api.example.com/v1/\""
            ))
        };
        let (methods, target) = rule
            .trim()
            .rsplit_once(char::is_whitespace)
            .unwrap_or(("", rule.trim()));
        let words = methods
            .split([',', ' ', '\t'])
            .filter(|word| !word.is_empty());
        let mut methods: Vec<String> = words.map(str::to_ascii_uppercase).collect();
        methods.sort();
        methods.dedup();
        if let Some(unknown) = methods
            .iter()
            .find(|method| !METHODS.split(' ').any(|known| known == *method))
        {
            return Err(invalid(&format!(
                "{unknown:?} is not one of the methods {METHODS}"
            )));
        }
        if target == "*" {
            return Ok(Self {
                methods,
                scheme: None,
                host: Hosts::Any,
                port: None,
                path: Vec::new(),
                is_exact: false,
            });
        }
        let url = url_or_host(target).map_err(|error| invalid(&error.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("the scheme must be http or https"));
        }
        if !url.username().is_empty()
            || url.password().is_some()
            || url.query().is_some()
            || url.fragment().is_some()
        {
            return Err(invalid("it cannot hold a user, a query or a fragment"));
        }
        let named = canonical_host(&url);
        if named
            .strip_prefix("*.")
            .unwrap_or(named)
            .contains(['*', ',', '{'])
            && named != "*"
        {
            return Err(invalid(
                "it takes one host, in which `*` can only be the whole first label",
            ));
        }
        if url.path().contains('*') {
            return Err(invalid(
                "a path takes no `*`, and already covers all below it",
            ));
        }
        let host = match named.strip_prefix('*') {
            Some("") => Hosts::Any,
            Some(parent) => Hosts::Below(parent.to_owned()),
            None => Hosts::One(named.to_owned()),
        };
        let path = segments(&url);
        Ok(Self {
            methods,
            scheme: Some(url.scheme().to_owned()),
            host,
            port: url.port(),
            path,
            is_exact: false,
        })
    }
}
