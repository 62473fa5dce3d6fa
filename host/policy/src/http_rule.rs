use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use toolcell_core::Error;
use url::Url;

use crate::address::is_public_host;

pub(crate) const NOT_UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The methods that a rule may name: HTTP's and WebDAV's, except CONNECT.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS QUERY TRACE COPY LOCK MKCOL MOVE PROPFIND PROPPATCH REPORT UNLOCK";

/// `[METHODS ]scheme://host[:port][/path]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpRule {
    /// Empty for any ordinary method.
    methods: Vec<String>,
    /// None only for the bare `*`.
    scheme: Option<String>,
    host: Hosts,
    /// None for the scheme's own.
    port: Option<u16>,
    /// Percent-encoded segments.
    path: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    /// The parent domain, with its leading dot.
    Below(String),
    One(String),
}

/// A URL's host in the one spelling that rules compare.
pub(crate) fn canonical_host(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    host.strip_suffix('.').unwrap_or(host)
}

fn same_segment(a: &str, b: &str) -> bool {
    percent_decode_str(a).eq(percent_decode_str(b))
}

/// Whether a server might read this segment as a separator or as `..`, where we did not.
fn is_ambiguous(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy().to_ascii_lowercase();
    ["/", "\\", "\0", "%2f", "%5c", "%2e", "%25"].iter().any(|mark| decoded.contains(mark))
        || decoded.split(';').next().is_some_and(|name| name.trim() == "..")
}

impl HttpRule {
    pub fn matches(&self, method: &str, url: &Url) -> bool {
        self.allows_method(method)
            && self
                .scheme
                .as_deref()
                .map_or(matches!(url.scheme(), "http" | "https"), |scheme| scheme == url.scheme())
            && self.port == url.port()
            && self.allows_host(canonical_host(url))
            && self.allows_path(url.path_segments().into_iter().flatten())
    }

    pub fn allows_method(&self, method: &str) -> bool {
        // TRACE echoes credentials, and CONNECT is a raw socket.
        let ordinary = || !["TRACE", "CONNECT"].iter().any(|odd| odd.eq_ignore_ascii_case(method));
        if self.methods.is_empty() { ordinary() } else { self.methods.iter().any(|listed| listed == method) }
    }

    fn allows_host(&self, host: &str) -> bool {
        match &self.host {
            Hosts::Any => true,
            Hosts::Below(parent) => host.ends_with(parent),
            Hosts::One(named) => named == host,
        }
    }

    fn allows_path<'a>(&self, mut segments: impl Iterator<Item = &'a str>) -> bool {
        self.path.is_empty()
            || (self
                .path
                .iter()
                .all(|wanted| segments.next().is_some_and(|segment| same_segment(wanted, segment)))
                && !segments.any(is_ambiguous))
    }

    /// Whether `url` holds a segment that no rule with a shorter path allows.
    pub(crate) fn is_ambiguous(url: &Url) -> bool {
        url.path_segments().into_iter().flatten().any(is_ambiguous)
    }

    /// Whether the rule spells out one host, which lets that be `localhost` or a private address.
    pub fn names_host(&self) -> bool {
        matches!(self.host, Hosts::One(_))
    }

    pub fn is_any_host(&self) -> bool {
        self.host == Hosts::Any
    }

    /// Whether it allows nothing but GET and HEAD.
    pub fn is_read_only(&self) -> bool {
        !self.methods.is_empty() && self.methods.iter().all(|method| method == "GET" || method == "HEAD")
    }

    /// The rule that matches just what both match.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let (listed, second) = if self.methods.is_empty() { (other, self) } else { (self, other) };
        let methods: Vec<String> =
            listed.methods.iter().filter(|method| second.allows_method(method)).cloned().collect();
        let inside = |inner: &Self, outer: &Self| match &inner.host {
            Hosts::Any => outer.is_any_host(),
            Hosts::Below(host) | Hosts::One(host) => outer.allows_host(host),
        };
        let host =
            if inside(self, other) { &self.host } else { inside(other, self).then_some(&other.host)? };
        let (long, short) = if self.path.len() >= other.path.len() { (self, other) } else { (other, self) };
        let overlaps = (listed.methods.is_empty() || !methods.is_empty())
            && self.port == other.port
            && (self.scheme.is_none() || other.scheme.is_none() || self.scheme == other.scheme)
            && short.allows_path(long.path.iter().map(String::as_str));
        let scheme = self.scheme.clone().or_else(|| other.scheme.clone());
        overlaps.then(|| Self {
            methods,
            scheme,
            host: host.clone(),
            port: self.port,
            path: long.path.clone(),
        })
    }

    /// Whether one of `rules` allows all that this one does.
    pub fn is_covered_by(&self, rules: &[Self]) -> bool {
        rules.iter().any(|wider| wider.covers(self))
    }

    /// Whether this rule allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        // Naming a private host admits it, and no wildcard does.
        let admits_more =
            matches!(&other.host, Hosts::One(host) if !self.names_host() && !is_public_host(host, &[]));
        !admits_more && other.intersection(self).as_ref() == Some(other)
    }
}

/// The name in a segment that was written `{name}`.
fn argument(segment: &str) -> Option<&str> {
    segment.strip_prefix("%7B")?.strip_suffix("%7D").filter(|name| !name.contains("%7"))
}

/// A rule as a bound on a grant, in which `*` means whatever is granted and a segment may be `{argument}`.
impl HttpRule {
    pub(crate) fn bounds(&self, method: &str, url: &Url) -> bool {
        if self.scheme.is_none() { self.allows_method(method) } else { self.matches(method, url) }
    }

    /// What this bound leaves of `granted`.
    pub(crate) fn narrow(&self, granted: &Self) -> Option<Self> {
        match self.scheme {
            None => Self { methods: self.methods.clone(), ..granted.clone() }.intersection(granted),
            Some(_) => self.intersection(granted),
        }
    }

    /// GET and HEAD of whatever is granted.
    pub(crate) fn any_reading() -> Self {
        Self {
            methods: vec!["GET".into(), "HEAD".into()],
            scheme: None,
            host: Hosts::Any,
            port: None,
            path: Vec::new(),
        }
    }

    /// GET and HEAD of `url`'s path, and of all below it.
    pub(crate) fn for_reading(url: &Url) -> Self {
        Self {
            methods: Self::any_reading().methods,
            scheme: Some(url.scheme().to_owned()),
            host: Hosts::One(canonical_host(url).to_owned()),
            port: url.port(),
            path: segments(url),
        }
    }

    pub(crate) fn arguments(&self) -> Vec<String> {
        let names = self.path.iter().filter_map(|segment| argument(segment));
        names.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()).collect()
    }

    /// The rule that covers every way to fill this one in.
    pub(crate) fn before_arguments(mut self) -> Self {
        self.path.truncate(self.path.iter().take_while(|segment| argument(segment).is_none()).count());
        self
    }

    /// Puts `value` in place of `{name}`, unless a server could read it as more or less than one segment.
    pub(crate) fn with_argument(&self, name: &str, value: &str) -> Option<Self> {
        // Lower-case escapes, so that a value in braces is not taken for the next argument.
        let literal = utf8_percent_encode(value, NOT_UNRESERVED).to_string().replace("%7B", "%7b");
        if value == "." || is_ambiguous(&literal) {
            return None;
        }
        let fill = |segment: &String| match argument(segment) {
            Some(found) if percent_decode_str(found).eq(name.bytes()) => literal.clone(),
            _ => segment.clone(),
        };
        Some(Self { path: self.path.iter().map(fill).collect(), ..self.clone() })
    }

    pub(crate) fn template(rule: &str) -> Result<Self, Error> {
        let parsed = Self::parse(rule)?;
        if rule.matches(['{', '}']).count() != 2 * parsed.arguments().len() {
            return Err(Error::new(format!(
                "{rule:?} is not an HTTP rule: `{{argument}}` must be one whole segment of its path"
            )));
        }
        Ok(parsed)
    }
}

impl FromStr for HttpRule {
    type Err = Error;

    fn from_str(rule: &str) -> Result<Self, Error> {
        if rule.contains(['{', '}']) {
            return Err(Error::new(format!("{rule:?} names an argument, which only a tool's table can do")));
        }
        Self::parse(rule)
    }
}

fn segments(url: &Url) -> Vec<String> {
    url.path().strip_suffix('/').unwrap_or(url.path()).split('/').skip(1).map(str::to_owned).collect()
}

impl HttpRule {
    fn parse(rule: &str) -> Result<Self, Error> {
        let invalid = |problem: &str| {
            Error::new(format!(
                "{rule:?} is not an HTTP rule: {problem}. Write one such as \"GET https://api.example.com/v1/\""
            ))
        };
        let (methods, target) = rule.trim().rsplit_once(char::is_whitespace).unwrap_or(("", rule.trim()));
        let words = methods.split([',', ' ', '\t']).filter(|word| !word.is_empty());
        let mut methods: Vec<String> = words.map(str::to_ascii_uppercase).collect();
        methods.sort();
        methods.dedup();
        if let Some(unknown) = methods.iter().find(|method| !METHODS.split(' ').any(|known| known == *method))
        {
            return Err(invalid(&format!("{unknown:?} is not one of the methods {METHODS}")));
        }
        if target == "*" {
            return Ok(Self { methods, scheme: None, host: Hosts::Any, port: None, path: Vec::new() });
        }
        let full = if target.contains("://") { target.to_owned() } else { format!("https://{target}") };
        let url = Url::parse(&full).map_err(|error| invalid(&error.to_string()))?;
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
        if named.strip_prefix("*.").unwrap_or(named).contains(['*', ',', '{']) && named != "*" {
            return Err(invalid("it takes one host, in which `*` can only be the whole first label"));
        }
        if url.path().contains('*') {
            return Err(invalid("a path takes no `*`, and already covers all below it"));
        }
        let host = match named.strip_prefix('*') {
            Some("") => Hosts::Any,
            Some(parent) => Hosts::Below(parent.to_owned()),
            None => Hosts::One(named.to_owned()),
        };
        let path = segments(&url);
        Ok(Self { methods, scheme: Some(url.scheme().to_owned()), host, port: url.port(), path })
    }
}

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
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        self.path.iter().try_for_each(|segment| write!(f, "/{segment}"))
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
        assert!(matches("bücher.example", "GET https://xn--bcher-kva.example/"));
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
        for path in ["/api", "/api/", "/%61pi/x?q=../", "/x/../api/y"] {
            assert!(
                matches("get, post example.com/api/", &format!("POST https://example.com{path}")),
                "{path}"
            );
        }
        for path in [
            "/api-other",
            "/api/../x",
            "/api/%2e%2e/x",
            "/api/..%2fx",
            "/api\\..\\x",
            "/api/..;/x",
            "/api/%252e%252e/x",
        ] {
            assert!(!matches("example.com/api/", &format!("GET https://example.com{path}")), "{path}");
        }
    }

    #[test]
    fn a_wildcard_does_not_cover_a_private_host() {
        assert!(rule("*").covers(&rule("GET example.com/a")));
        assert!(!rule("*").covers(&rule("http://127.0.0.1")));
        assert!(!rule("GET example.com/a").covers(&rule("example.com/a")));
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
            assert!(text.parse::<HttpRule>().is_err(), "{text}");
        }
    }
}
