//! An HTTP rule as a bound on a grant, which is how a tool's needs and its table use one.
//!
//! There `*` means whatever is granted, and a segment may hold `{argument}`. An argument's value
//! fills only its own place, so it cannot lead to another path.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use toolcell_core::Error;
use url::Url;

use super::{EXACT_END, Hosts, HttpRule, canonical_host, is_ambiguous, segments};

const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What an argument's value may be.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// `{name}`: one segment, or a part of one.
    Segment,
    /// `{name/}`: the same, in which a slash is sent as `%2F`.
    WithSlashes,
    /// `{name,}`: the same, from a list whose items are joined by commas.
    List,
    /// `{name...}`: all the segments that are left.
    Rest,
}

/// A place in a segment that was written in braces.
struct Place<'a> {
    /// The braces and all between them, percent-encoded as the segment is.
    written: &'a str,
    name: String,
    shape: Shape,
}

fn places(segment: &str) -> impl Iterator<Item = Place<'_>> {
    segment.match_indices("%7B").filter_map(|(start, open)| {
        let (inside, _) = segment[start + open.len()..].split_once("%7D")?;
        let with = |mark, shape| Some((inside.strip_suffix(mark)?, shape));
        let marked = with("%2F", Shape::WithSlashes)
            .or(with(",", Shape::List))
            .or(with("...", Shape::Rest));
        let (name, shape) = marked.unwrap_or((inside, Shape::Segment));
        (!name.contains(open)).then(|| Place {
            written: &segment[start..start + inside.len() + 2 * open.len()],
            name: percent_decode_str(name).decode_utf8_lossy().into_owned(),
            shape,
        })
    })
}

/// What `value` becomes in a place of this `shape`. None if a server could read it as another path.
fn filling(value: &str, shape: Shape) -> Option<String> {
    // The opening brace is escaped in lower case, so that a value in braces is not taken for the next argument.
    let encode = |part| utf8_percent_encode(part, NOT_UNRESERVED).to_string();
    let parts = Vec::from_iter(value.split('/').map(|it| encode(it).replace("%7B", "%7b")));
    if (parts.iter()).any(|part| matches!(&**part, "" | ".") || is_ambiguous(part)) {
        return None;
    }
    match shape {
        Shape::Segment | Shape::List => (parts.len() == 1).then(|| parts.concat()),
        Shape::WithSlashes => Some(parts.join("%2F")),
        Shape::Rest => Some(parts.join("/")),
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
            is_exact: false,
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
            is_exact: false,
        }
    }

    fn places(&self) -> impl Iterator<Item = Place<'_>> {
        self.path.iter().flat_map(|segment| places(segment))
    }

    pub(crate) fn arguments(&self) -> Vec<String> {
        self.places().map(|place| place.name).collect()
    }

    /// Whether a list in the argument `name` fills one place, and does not make a rule for each item.
    pub(crate) fn joins(&self, name: &str) -> bool {
        (self.places()).any(|place| place.name == name && place.shape == Shape::List)
    }

    /// The rule without its final `{name...}`, for an argument that is empty. Only an exact rule that only reads has one,
    /// since any other would then reach, or could change, more than any value names.
    pub(crate) fn without_rest(&self, name: &str) -> Option<Self> {
        let (last, before) = self.path.split_last()?;
        let is_rest = places(last).any(|place| place.name == name && place.shape == Shape::Rest);
        (is_rest && self.is_exact && self.is_read_only()).then(|| Self {
            path: before.to_vec(),
            ..self.clone()
        })
    }

    /// The narrowest rule that a grant can have, and that covers every way to fill this one in.
    pub fn before_arguments(mut self) -> Self {
        let is_fixed = |segment: &&String| places(segment).next().is_none();
        self.path
            .truncate(self.path.iter().take_while(is_fixed).count());
        self.is_exact = false;
        self
    }

    /// Puts `value` in place of `{name}`, unless it does not fit there.
    pub(crate) fn with_argument(&self, name: &str, value: &str) -> Option<Self> {
        let mut path = Vec::new();
        for segment in &self.path {
            let mut filled = segment.clone();
            for place in places(segment).filter(|place| place.name == name) {
                filled = filled.replace(place.written, &filling(value, place.shape)?);
            }
            // A value that is harmless alone may not be so with the text around it.
            if filled != *segment
                && places(&filled).next().is_none()
                && filled.split('/').any(is_ambiguous)
            {
                return None;
            }
            path.extend(filled.split('/').map(String::from));
        }
        Some(Self {
            path,
            ..self.clone()
        })
    }

    /// Parses a rule of a need, or of a tool's table.
    pub fn template(rule: &str) -> Result<Self, Error> {
        let invalid = |problem| {
            Err(Error::new(format!(
                "{rule:?} is not an HTTP rule: {problem}"
            )))
        };
        let exact = rule.trim_end().strip_suffix(EXACT_END);
        let text = exact.unwrap_or(rule);
        let parsed = Self {
            is_exact: exact.is_some(),
            ..Self::parse(&text.replace("/}", "%2F}"))?
        };
        let is_misplaced = |place: Place<'_>| {
            place.shape == Shape::Rest
                && parsed.path.last().is_none_or(|last| last != place.written)
        };
        if parsed.places().any(is_misplaced) {
            return invalid("`{argument...}` must end its path");
        }
        if text.contains("{$}") || (parsed.is_exact && parsed.scheme.is_none()) {
            return invalid("`/{$}` must end a path");
        }
        if text.matches(['{', '}']).count() != 2 * parsed.places().count() {
            return invalid("`{argument}` must lie within one segment of its path");
        }
        Ok(parsed)
    }
}
