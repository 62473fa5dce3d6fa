//! The way out for tools' requests: `[network]` as values. No proxy's password is ever printed.

use std::fmt;

use percent_encoding::percent_decode_str;
use toolcell_core::Error;
use url::Url;

/// A `[network]` table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkConfig {
    pub proxy: Option<Proxy>,
    pub ca_file: Option<String>,
}

impl NetworkConfig {
    pub fn has_password(&self) -> bool {
        self.proxy
            .as_ref()
            .is_some_and(|proxy| proxy.credentials().is_some())
    }
}

/// A `[network]` table with its file read. The default is direct, with the system's authorities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Network {
    pub proxy: Option<Proxy>,
    /// More certificate authorities, in PEM. They are trusted beside the system's.
    pub authorities: Option<String>,
}

/// A proxy's URL, which prints without its credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proxy(Url);

impl Proxy {
    /// Parses a proxy's URL. The error does not quote `url`, since it may hold a password.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let is_origin = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.path(), url.query(), url.fragment()) == ("/", None, None)
        };
        Url::parse(url.trim()).ok().filter(is_origin).map(Self).ok_or_else(|| {
            Error::new(
                "expected an http or https URL with no path, such as \"http://proxy.example.com:3128\"; percent-encode a user and password",
            )
        })
    }

    pub fn url_with_credentials(&self) -> &Url {
        &self.0
    }

    /// `user:password`, as it is sent.
    pub fn credentials(&self) -> Option<String> {
        let pair = format!(
            "{}:{}",
            self.0.username(),
            self.0.password().unwrap_or_default()
        );
        (pair != ":").then(|| percent_decode_str(&pair).decode_utf8_lossy().into_owned())
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// `text` with the user and password of each URL in it masked.
pub fn mask_credentials(text: &str) -> String {
    let mask = |rest: &str| match rest
        .split(['/', '\n'])
        .next()
        .and_then(|authority| authority.rfind('@'))
    {
        Some(at) => format!("***{}", &rest[at..]),
        None => rest.to_owned(),
    };
    let mut parts = text.split("://");
    let first = parts.next().map(str::to_owned);
    first
        .into_iter()
        .chain(parts.map(mask))
        .collect::<Vec<_>>()
        .join("://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_prints_without_its_credentials() {
        let proxy = Proxy::parse("http://me:p%40ss@proxy.example:3128").unwrap();
        assert_eq!(
            format!("{proxy} {proxy:?}"),
            "http://proxy.example:3128 http://proxy.example:3128"
        );
        assert_eq!(proxy.credentials().unwrap(), "me:p@ss");
        assert_eq!(
            mask_credentials("a@b 'http://me:p@ss@h'\noci://h/n@1"),
            "a@b 'http://***@h'\noci://h/n@1"
        );
    }
}
