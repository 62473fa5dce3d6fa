//! An HTTP rule as a bound on a grant, which is how a tool's needs and its table use one.
//!
//! There `*` means whatever is granted, and a segment may be `{argument}`. An argument's value always
//! fills exactly one segment, so it cannot lead to another path.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use toolcell_core::Error;
use url::Url;

use super::{Hosts, HttpRule, canonical_host, is_ambiguous, segments};

const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// The name in a segment that was written `{name}`.
fn argument(segment: &str) -> Option<&str> {
    segment
        .strip_prefix("%7B")?
        .strip_suffix("%7D")
        .filter(|name| !name.contains("%7"))
}

impl HttpRule {
    pub(crate) fn bounds(&self, method: &str, url: &Url) -> bool {
        if self.scheme.is_none() {
            self.allows_method(method)
        } else {
            self.matches(method, url)
        }
    }

    /// What this bound leaves of `granted`.
    pub(crate) fn narrow(&self, granted: &Self) -> Option<Self> {
        match self.scheme {
            None => Self {
                methods: self.methods.clone(),
                ..granted.clone()
            }
            .intersection(granted),
            Some(_) => self.intersection(granted),
        }
    }

    /// The bound that allows GET and HEAD of whatever is granted.
    pub(crate) fn any_reading() -> Self {
        Self {
            methods: vec!["GET".into(), "HEAD".into()],
            scheme: None,
            host: Hosts::Any,
            port: None,
            path: Vec::new(),
        }
    }

    /// The bound that allows GET and HEAD of `url`'s path, and of all below it.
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
        names
            .map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned())
            .collect()
    }

    /// The rule that covers every way to fill this one in.
    pub(crate) fn before_arguments(mut self) -> Self {
        self.path.truncate(
            self.path
                .iter()
                .take_while(|segment| argument(segment).is_none())
                .count(),
        );
        self
    }

    /// Puts `value` in place of `{name}`, unless a server could read it as more or less than one segment.
    pub(crate) fn with_argument(&self, name: &str, value: &str) -> Option<Self> {
        // The opening brace is escaped in lower case, so that a value in braces is not taken for
        // the next argument.
        let literal = utf8_percent_encode(value, NOT_UNRESERVED)
            .to_string()
            .replace("%7B", "%7b");
        if value == "." || is_ambiguous(&literal) {
            return None;
        }
        let fill = |segment: &String| match argument(segment) {
            Some(found) if percent_decode_str(found).eq(name.bytes()) => literal.clone(),
            _ => segment.clone(),
        };
        Some(Self {
            path: self.path.iter().map(fill).collect(),
            ..self.clone()
        })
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
