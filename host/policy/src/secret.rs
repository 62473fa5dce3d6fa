//! Values that the host adds to requests, and that no guest is handed.

use std::fmt;

use toolcell_core::{Capability, Cause, Denial, Error};
use url::{Host, Url};

use crate::http_rule::url_or_host;
use crate::{Approvable, Delivery};

/// What a guest finds in a secret's `placeholder-env`.
pub const PLACEHOLDER: &str = "toolcell-placeholder";
/// Headers that may not carry a secret. They frame a request, or are echoed into places that are
/// not scrubbed.
const RESERVED_HEADERS: [&str; 7] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "te",
    "transfer-encoding",
    "upgrade",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Header(String),
    Query(String),
}

/// A complete, checked [`Delivery`].
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub origin: url::Origin,
    pub place: Place,
    format: String,
}

impl Route {
    /// Combines the two deliveries. What the `operator` wrote wins over what the `author` declared.
    pub fn new(operator: &Delivery, author: Option<&Delivery>) -> Result<Self, Error> {
        let author = author.unwrap_or(operator);
        let send_to = operator.send_to.as_ref().or(author.send_to.as_ref());
        let send_to = send_to
            .ok_or_else(|| Error::new("needs `send-to`, such as \"https://api.example.com\""))?;
        let placed = if operator.header.is_some() || operator.query.is_some() {
            operator
        } else {
            author
        };
        let place = match (&placed.header, &placed.query) {
            (Some(name), None) => Place::Header(header_name(name)?),
            (None, Some(key)) => Place::Query(query_key(key)?),
            _ => {
                return Err(Error::new(
                    "needs either `header` or `query`, such as `header = \"Authorization\"`",
                ));
            }
        };
        let format = operator
            .format
            .as_deref()
            .or(placed.format.as_deref())
            .unwrap_or("{}");
        Ok(Self {
            origin: origin(send_to)?.origin(),
            place,
            format: value_format(format)?,
        })
    }

    pub fn formatted(&self, value: &str) -> String {
        self.format.replacen("{}", value, 1)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match &self.place {
            Place::Header(name) => ("header", name),
            Place::Query(key) => ("query", key),
        };
        write!(
            f,
            "to {} in {kind} {name} as {:?}",
            self.origin.ascii_serialization(),
            self.format
        )
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Whether nobody on the way can read a request to `url`.
pub fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

pub fn origin(send_to: &str) -> Result<Url, Error> {
    let is_origin = |url: &Url| {
        url.as_str() == format!("{}/", url.origin().ascii_serialization()) && !send_to.contains('*')
    };
    let url = url_or_host(send_to).ok().filter(is_origin).ok_or_else(|| {
        Error::new(format!(
            "{send_to:?} is not one exact origin, such as \"https://api.example.com\""
        ))
    })?;
    if is_confidential(&url) {
        return Ok(url);
    }
    Err(Error::new(format!(
        "{send_to:?} would send the secret in the clear: use https, or a loopback address"
    )))
}

pub fn header_name(name: &str) -> Result<String, Error> {
    let is_token = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_token
        || RESERVED_HEADERS
            .iter()
            .any(|reserved| reserved.eq_ignore_ascii_case(name))
    {
        return Err(Error::new(format!(
            "{name:?} is not a header that can carry a secret, such as \"Authorization\""
        )));
    }
    Ok(name.to_owned())
}

pub fn query_key(key: &str) -> Result<String, Error> {
    if key.is_empty()
        || !key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.[]".contains(c))
    {
        return Err(Error::new(format!(
            "{key:?} is not the name of a query parameter, such as \"key\""
        )));
    }
    Ok(key.to_owned())
}

pub fn value_format(format: &str) -> Result<String, Error> {
    if format.matches("{}").count() != 1 || format.contains(char::is_control) {
        return Err(Error::new(format!(
            "{format:?} must hold `{{}}` once, for the value, as \"Bearer {{}}\" does"
        )));
    }
    Ok(format.to_owned())
}

/// Why a secret has no value.
#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    Untrusted,
    /// The value could not be read. The text says what to set.
    Unset(String),
}

#[derive(Clone)]
pub struct Secret {
    pub name: String,
    pub route: Route,
    pub placeholder_env: Option<String>,
    pub value: Result<String, Missing>,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "secret {} {}", self.name, self.route)
    }
}

impl Secret {
    pub fn goes_to(&self, url: &Url) -> bool {
        url.origin() == self.route.origin
    }

    /// What a person approves so that the secret may be sent. `source` says where the value comes
    /// from.
    pub fn approvable(name: &str, source: String, route: &Route) -> Approvable {
        Approvable::Secret {
            name: name.to_owned(),
            source,
            route: route.to_string(),
        }
    }

    /// The denial for a call that needs this secret, or None if the secret has a value.
    pub fn denial(&self, remedy: &crate::Remedy) -> Option<Denial> {
        Some(match self.value.as_ref().err()? {
            Missing::Unset(why) => Denial::new(
                Capability::Secret,
                format!("{} ({why})", self.name),
                Cause::NotGranted,
            ),
            Missing::Untrusted => Denial::new(Capability::Secret, &self.name, Cause::Untrusted)
                .with_fix(remedy.fix(Cause::Untrusted, "", None)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_to_one_origin_and_never_in_the_clear() {
        for good in [
            "api.example.com",
            "https://api.example.com:8443/",
            "http://127.0.0.1:1",
            "http://localhost",
            "http://[::1]",
        ] {
            assert!(origin(good).is_ok(), "{good}");
        }
        for bad in ["http://example.com", "http://10.0.0.1", "ftp://a"] {
            let error = origin(bad).unwrap_err().to_string();
            assert!(error.contains("in the clear"), "{error}");
        }
        for bad in [
            "https://a.com/v1",
            "*.a.com",
            "https://u@a.com",
            "a.com?q",
            "",
        ] {
            let error = origin(bad).unwrap_err().to_string();
            assert!(error.contains("is not one exact origin"), "{error}");
        }
    }
}
