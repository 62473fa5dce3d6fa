//! An HTTP rule: which requests it matches, and whether it is within another rule.
//!
//! Hosts are compared in one canonical spelling, and paths on whole segments. Below a rule's path, a
//! segment in which a server might find `..` never matches.

mod bound;
mod parse;

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::address::{is_public_host, looks_private};

/// Ends a bound that allows nothing below its path.
const EXACT_END: &str = "/{$}";

/// A rule that is written `[METHODS ]scheme://host[:port][/path]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpRule {
    /// The allowed methods. An empty list allows all but TRACE and CONNECT.
    methods: Vec<String>,
    /// The scheme, which is None only for the bare `*`.
    scheme: Option<String>,
    host: Hosts,
    /// The port, or None for the scheme's default port.
    port: Option<u16>,
    /// The segments of the path, percent-encoded.
    path: Vec<String>,
    /// Whether nothing below the path is allowed. Only a bound can say so, by ending in `/{$}`.
    is_exact: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    /// Every host below this domain, which is kept with its leading dot.
    Below(String),
    One(String),
}

/// A URL's host in the one spelling that rules compare.
pub(crate) fn canonical_host(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    host.strip_suffix('.').unwrap_or(host)
}

/// Parses a URL whose scheme may be left out, and is then `https`.
pub(crate) fn url_or_host(text: &str) -> Result<Url, url::ParseError> {
    if text.contains("://") {
        return text.parse();
    }
    format!("https://{text}").parse()
}

fn same_segment(a: &str, b: &str) -> bool {
    percent_decode_str(a).eq(percent_decode_str(b))
}

/// Whether a server might read this segment as a way out of the path before it, where we did not. An encoded slash
/// between plain names is none: whether or not the server decodes it, the request stays below that path.
fn is_ambiguous(segment: &str) -> bool {
    let decoded = percent_decode_str(segment)
        .decode_utf8_lossy()
        .to_ascii_lowercase();
    let has_slash = decoded.contains('/');
    let is_no_name = |part: &str| match part.split(';').next().unwrap_or(part).trim() {
        ".." => true,
        "" | "." => has_slash,
        _ => false,
    };
    ["\\", "\0", "%2f", "%5c", "%2e", "%25"]
        .iter()
        .any(|mark| decoded.contains(mark))
        || decoded.split('/').any(is_no_name)
}

impl HttpRule {
    pub fn matches(&self, method: &str, url: &Url) -> bool {
        self.allows_method(method)
            && self
                .scheme
                .as_deref()
                .map_or(matches!(url.scheme(), "http" | "https"), |scheme| {
                    scheme == url.scheme()
                })
            && self.port == url.port()
            && self.allows_host(canonical_host(url))
            && self.allows_path(url.path_segments().into_iter().flatten())
    }

    pub fn allows_method(&self, method: &str) -> bool {
        // TRACE echoes credentials, and CONNECT is a raw socket.
        let ordinary = || {
            !["TRACE", "CONNECT"]
                .iter()
                .any(|odd| odd.eq_ignore_ascii_case(method))
        };
        if self.methods.is_empty() {
            ordinary()
        } else {
            self.methods.iter().any(|listed| listed == method)
        }
    }

    fn allows_host(&self, host: &str) -> bool {
        match &self.host {
            Hosts::Any => true,
            Hosts::Below(parent) => host.ends_with(parent),
            Hosts::One(named) => named == host,
        }
    }

    fn allows_path<'a>(&self, mut segments: impl Iterator<Item = &'a str>) -> bool {
        let begins_alike = self.path.iter().all(|wanted| {
            segments
                .next()
                .is_some_and(|segment| same_segment(wanted, segment))
        });
        if self.is_exact {
            // A slash at the end makes one more segment, which is empty.
            return begins_alike
                && matches!([segments.next(), segments.next()], [None | Some(""), None]);
        }
        begins_alike && (self.path.is_empty() || !segments.any(is_ambiguous))
    }

    /// Whether `url` holds a segment that no rule with a shorter path allows.
    pub(crate) fn is_ambiguous(url: &Url) -> bool {
        url.path_segments().into_iter().flatten().any(is_ambiguous)
    }

    /// Whether the rule spells out one host, which lets that be `localhost` or a private address.
    pub fn names_host(&self) -> bool {
        matches!(self.host, Hosts::One(_))
    }

    /// Whether the rule names this machine or a private address, so that granting it calls for care.
    pub fn looks_private(&self) -> bool {
        matches!(&self.host, Hosts::One(host) if looks_private(host))
    }

    pub fn is_any_host(&self) -> bool {
        self.host == Hosts::Any
    }

    /// Whether the rule allows nothing but GET and HEAD.
    pub fn is_read_only(&self) -> bool {
        !self.methods.is_empty()
            && self
                .methods
                .iter()
                .all(|method| method == "GET" || method == "HEAD")
    }

    /// The rule that matches just what both match.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let (listed, second) = if self.methods.is_empty() {
            (other, self)
        } else {
            (self, other)
        };
        let methods: Vec<String> = listed
            .methods
            .iter()
            .filter(|method| second.allows_method(method))
            .cloned()
            .collect();
        let inside = |inner: &Self, outer: &Self| match &inner.host {
            Hosts::Any => outer.is_any_host(),
            // One host may be spelled `.example.com`, as the wildcard's domain is kept.
            Hosts::Below(parent) => !outer.names_host() && outer.allows_host(parent),
            Hosts::One(host) => outer.allows_host(host),
        };
        let host = if inside(self, other) {
            &self.host
        } else {
            inside(other, self).then_some(&other.host)?
        };
        let (long, short) = if self.path.len() >= other.path.len() {
            (self, other)
        } else {
            (other, self)
        };
        let overlaps = (listed.methods.is_empty() || !methods.is_empty())
            && self.port == other.port
            && (self.scheme.is_none() || other.scheme.is_none() || self.scheme == other.scheme)
            && (!short.is_exact || short.path.len() == long.path.len())
            && short.allows_path(long.path.iter().map(String::as_str));
        let scheme = self.scheme.clone().or_else(|| other.scheme.clone());
        overlaps.then(|| Self {
            methods,
            scheme,
            host: host.clone(),
            port: self.port,
            path: long.path.clone(),
            is_exact: self.is_exact || other.is_exact,
        })
    }

    /// The rule for this one's requests to the origin `written`, once they go below `real`. None if it allows none.
    pub(crate) fn moved(&self, written: &Url, real: &Url) -> Option<Self> {
        let is_for_it = self.scheme.as_deref() == Some(written.scheme())
            && self.port == written.port()
            && self.allows_host(canonical_host(written));
        is_for_it.then(|| Self {
            methods: self.methods.clone(),
            path: [segments(real), self.path.clone()].concat(),
            is_exact: self.is_exact,
            ..Self::for_reading(real)
        })
    }

    /// Whether one of `rules` allows all that this one does.
    pub fn is_covered_by(&self, rules: &[Self]) -> bool {
        rules.iter().any(|wider| wider.covers(self))
    }

    /// Whether this rule allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        // A rule that names a private host admits it. No wildcard does, so none covers such a rule.
        let admits_more = matches!(&other.host, Hosts::One(host) if !self.names_host() && !is_public_host(host, &[]));
        !admits_more && other.intersection(self).as_ref() == Some(other)
    }
}

fn segments(url: &Url) -> Vec<String> {
    url.path()
        .strip_suffix('/')
        .unwrap_or(url.path())
        .split('/')
        .skip(1)
        .map(str::to_owned)
        .collect()
}

/// The text reads back as the same rule, which matters since an approval is stored as that text.
impl fmt::Display for HttpRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.methods.is_empty() {
            write!(f, "{} ", self.methods.join(","))?;
        }
        if let Some(scheme) = &self.scheme {
            write!(f, "{scheme}://")?;
        }
        match &self.host {
            Hosts::Any => f.write_str("*")?,
            Hosts::Below(parent) => write!(f, "*{parent}")?,
            Hosts::One(host) => f.write_str(host)?,
        }
        // Parsing drops one dot from the end of a host, and one slash from the end of a path.
        if matches!(&self.host, Hosts::Below(host) | Hosts::One(host) if host.is_empty() || host.ends_with('.'))
        {
            f.write_str(".")?;
        }
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        let empty_end = self.path.last().filter(|last| last.is_empty());
        (self.path.iter().chain(empty_end)).try_for_each(|segment| write!(f, "/{segment}"))?;
        f.write_str(if self.is_exact { EXACT_END } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> HttpRule {
        text.parse().unwrap()
    }

    fn matches(text: &str, request: &str) -> bool {
        let (method, url) = request.split_once(' ').unwrap();
        rule(text).matches(method, &url.parse().unwrap())
    }

    #[test]
    fn hosts_match_in_canonical_form() {
        assert!(matches("Example.com", "GET https://EXAMPLE.com.:443/x"));
        assert!(matches(
            "bücher.example",
            "GET https://xn--bcher-kva.example/"
        ));
        assert!(matches("*.example.com", "PUT https://a.b.example.com/"));
        assert!(matches("*", "GET http://example.com/"));
        for refused in [
            "GET http://example.com/",
            "GET https://example.com:8443/",
            "GET https://notexample.com/",
            "TRACE https://example.com/",
        ] {
            assert!(!matches("example.com", refused), "{refused}");
        }
        assert!(!matches("*.example.com", "GET https://example.com/"));
    }

    #[test]
    fn paths_match_on_whole_unambiguous_segments() {
        for path in [
            "/api",
            "/api/",
            "/%61pi/x?q=../",
            "/x/../api/y",
            "/api/a%2Fb",
        ] {
            assert!(
                matches(
                    "get, post example.com/api/",
                    &format!("POST https://example.com{path}")
                ),
                "{path}"
            );
        }
        for path in [
            "/api-other",
            "/api/../x",
            "/api/%2e%2e/x",
            "/api/..%2fx",
            "/api/x%2f..%2f..",
            "/api/x%2f..;%2fy",
            "/api/%2fx",
            "/api%2fx",
            "/api\\..\\x",
            "/api/..;/x",
            "/api/%252e%252e/x",
        ] {
            assert!(
                !matches(
                    "example.com/api/",
                    &format!("GET https://example.com{path}")
                ),
                "{path}"
            );
        }
    }

    #[test]
    fn a_rule_never_prints_as_another() {
        for text in [
            "a.com//",
            "http://[::1]:8080/a/http://",
            "a.com/a///",
            "a.com..",
            "*.a.com..:1",
            "*..",
            ".",
        ] {
            assert_eq!(rule(&rule(text).to_string()), rule(text), "{text}");
        }
        assert_eq!(rule("a.com./a/").to_string(), "https://a.com/a");
    }

    #[test]
    fn a_host_with_a_leading_dot_does_not_cover_a_wildcard() {
        let (one, below) = (rule("GET .example.com/api"), rule("GET *.example.com/api"));
        assert!(!one.covers(&below) && rule("*.com").covers(&below));
        assert_eq!(below.intersection(&one), Some(one));
    }

    #[test]
    fn a_wildcard_does_not_cover_a_private_host() {
        assert!(rule("*").covers(&rule("GET example.com/a")));
        assert!(!rule("*").covers(&rule("http://127.0.0.1")));
        assert!(!rule("GET example.com/a").covers(&rule("example.com/a")));
    }

    #[test]
    fn a_rule_for_this_machine_or_a_private_address_looks_private() {
        for text in [
            "localhost",
            "GET http://app.localhost.:8080",
            "10.0.0.1",
            "http://[::1]/a",
        ] {
            assert!(rule(text).looks_private(), "{text}");
        }
        for text in [
            "*",
            "localhost.example.com",
            "notlocalhost",
            "93.184.216.34",
        ] {
            assert!(!rule(text).looks_private(), "{text}");
        }
    }

    #[test]
    fn malformed_rules_are_refused() {
        for text in [
            "",
            "ftp://a",
            "a.com/*",
            "a*.com",
            "u@a.com",
            "a.com?q",
            "CONNECT a.com",
            "a.com b.com",
            "a.com,b.com",
        ] {
            let error = text.parse::<HttpRule>().unwrap_err().to_string();
            assert!(
                error.starts_with(&format!("{text:?} is not an HTTP rule: ")),
                "{error}"
            );
        }
    }
}
