//! An HTTP rule as a bound on a grant, which is how a tool's needs and its table use one.
//!
//! There `*` means whatever is granted, and a segment may be `{argument}`. An argument's value
//! fills only its own place, so it cannot lead to another path.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use toolcell_core::Error;
use url::Url;

use super::{Hosts, HttpRule, canonical_host, is_ambiguous, segments};

const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What an argument's value may be.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// `{name}`
    Segment,
    /// `{name/}`: one segment, in which a slash is sent as `%2F`.
    WithSlashes,
    /// `{name...}`: all the segments that are left.
    Rest,
}

/// The name and the shape in a segment that was written in braces.
fn argument(segment: &str) -> Option<(&str, Shape)> {
    let inside = segment.strip_prefix("%7B")?.strip_suffix("%7D")?;
    let with = |mark, shape| Some((inside.strip_suffix(mark)?, shape));
    let found = with("%2F", Shape::WithSlashes).or(with("...", Shape::Rest));
    Some(found.unwrap_or((inside, Shape::Segment))).filter(|(name, _)| !name.contains("%7"))
}

/// The segments that `value` makes in a place of this `shape`. None if a server could read them as another path.
fn filling(value: &str, shape: Shape) -> Option<Vec<String>> {
    // The opening brace is escaped in lower case, so that a value in braces is not taken for the next argument.
    let encode = |part| utf8_percent_encode(part, NOT_UNRESERVED).to_string();
    let parts = Vec::from_iter(value.split('/').map(|it| encode(it).replace("%7B", "%7b")));
    if (parts.iter()).any(|part| matches!(&**part, "" | ".") || is_ambiguous(part)) {
        return None;
    }
    match shape {
        Shape::Segment => Some(parts).filter(|parts| parts.len() == 1),
        Shape::WithSlashes => Some(vec![parts.join("%2F")]),
        Shape::Rest => Some(parts),
    }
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
            .map(|(name, _)| percent_decode_str(name).decode_utf8_lossy().into_owned())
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

    /// Puts `value` in place of `{name}`, unless it does not fit there.
    pub(crate) fn with_argument(&self, name: &str, value: &str) -> Option<Self> {
        let mut path = Vec::new();
        for segment in &self.path {
            match argument(segment) {
                Some((found, shape)) if percent_decode_str(found).eq(name.bytes()) => {
                    path.extend(filling(value, shape)?);
                }
                _ => path.push(segment.clone()),
            }
        }
        Some(Self {
            path,
            ..self.clone()
        })
    }

    pub(crate) fn template(rule: &str) -> Result<Self, Error> {
        let parsed = Self::parse(&rule.replace("/}", "%2F}"))?;
        let mut before_last = parsed.path.iter().rev().skip(1);
        if before_last.any(|segment| matches!(argument(segment), Some((_, Shape::Rest)))) {
            return Err(Error::new(format!(
                "{rule:?} is not an HTTP rule: `{{argument...}}` must end its path"
            )));
        }
        if rule.matches(['{', '}']).count() != 2 * parsed.arguments().len() {
            return Err(Error::new(format!(
                "{rule:?} is not an HTTP rule: `{{argument}}` must be one whole segment of its path"
            )));
        }
        Ok(parsed)
    }
}
