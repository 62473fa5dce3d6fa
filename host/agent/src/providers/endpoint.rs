//! Where requests go, and whether the key goes with them.

use std::fmt;
use std::time::Duration;

use reqwest::header::HeaderValue;
use toolcell_core::{Error, text};
use url::{Host, Position, Url};

use super::wire::Wire;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Anything shorter is a placeholder such as `x`, and removing it would garble messages.
const SHORTEST_REAL_KEY: usize = 6;

#[derive(Clone)]
pub struct Endpoint {
    wire: &'static Wire,
    url: Url,
    key: Option<String>,
    /// Whether it is the provider's own service.
    pub is_hosted: bool,
}

impl Endpoint {
    pub fn new(wire: &'static Wire, model: &str, base: Option<&str>) -> Result<Self, Error> {
        let unusable = || {
            Error::new("the base URL is not an http:// or https:// URL; write it like http://localhost:8080")
        };
        let mut url = Url::parse(base.unwrap_or(wire.hosted_url)).map_err(|_| unusable())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(unusable());
        } else if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::new(format!(
                "the base URL holds a user name or password; put the key in {} instead",
                wire.key_variables[0]
            )));
        }
        let is_hosted = url.origin().ascii_serialization() == wire.hosted_url;
        let (given, path) = (url.path().trim_end_matches('/').to_owned(), (wire.path)(model));
        url.set_path(&given);
        if !given.ends_with(&format!("/{path}")) {
            let searched = if wire.version_is_last { 1 } else { usize::MAX };
            let version = (!given.rsplit('/').take(searched).any(is_version)).then_some(wire.version);
            let mut segments = url.path_segments_mut().map_err(|()| unusable())?;
            segments.pop_if_empty().extend(version).extend(path.split('/'));
        }
        if !wire.query.is_empty() {
            url.query_pairs_mut().extend_pairs(wire.query);
        }
        Ok(Self { wire, url, key: None, is_hosted })
    }

    pub fn set_key(&mut self, key: &str) {
        let key = key.trim_start_matches('\u{feff}').trim();
        self.key = (!key.is_empty()).then(|| key.into());
    }

    pub fn with_key_of(self, other: Self) -> Self {
        Self { key: other.key, ..self }
    }

    /// Servers with one API do not take each other's reasoning, so each host counts as a provider.
    pub fn provider(&self) -> String {
        match self.url.host_str() {
            _ if self.is_hosted => self.wire.provider.into(),
            Some(host) if !self.is_loopback() => format!("{}@{host}", self.wire.provider),
            _ => format!("{}@localhost", self.wire.provider),
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.is_hosted && self.key.is_none() {
            return Err(Error::new(format!(
                "{} needs an API key: set {}, or give the --base-url of a server that needs none",
                self.wire.provider, self.wire.key_variables[0]
            )));
        }
        self.key_header().map(drop)
    }

    fn is_loopback(&self) -> bool {
        match self.url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    fn key_to_send(&self) -> Option<&str> {
        self.key.as_deref().filter(|_| self.url.scheme() == "https" || self.is_loopback())
    }

    fn key_header(&self) -> Result<Option<HeaderValue>, Error> {
        let Some(key) = self.key_to_send() else { return Ok(None) };
        let header = HeaderValue::try_from(format!("{}{key}", self.wire.key_header.1));
        let mut header = header.ok().filter(|_| key.is_ascii()).ok_or_else(|| {
            Error::new(format!(
                "the API key holds a line break or a character that is not ASCII; check {}",
                self.wire.key_variables[0]
            ))
        })?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    /// What to do when the server wants a key, or another one.
    pub fn key_advice(&self) -> String {
        let variable = self.wire.key_variables[0];
        match (&self.key, self.key_to_send()) {
            (None, _) => format!("no key was sent; set {variable}"),
            (_, None) => "a key is not sent to another machine without TLS; use an https:// base URL".into(),
            _ => format!("check the key in {variable}, and that it may use this model"),
        }
    }

    pub fn connector(&self, idle_timeout: Duration) -> Result<reqwest::Client, Error> {
        // An embedder may have chosen a provider already.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(idle_timeout);
        if self.is_loopback() {
            // A proxy would see the key, and reach its own machine.
            builder = builder.no_proxy();
            if self.url.scheme() == "http" {
                // A local server works on a machine that has no root certificates.
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build().map_err(|error| {
            Error::new(format!("cannot set up an HTTP client: {}", super::failure::root_cause(&error)))
        })
    }

    pub fn post(&self, http: &reqwest::Client) -> Result<reqwest::RequestBuilder, Error> {
        let mut request = http.post(self.url.clone());
        let common = [("content-type", "application/json"), ("accept", "text/event-stream")];
        for (name, value) in common.iter().chain(self.wire.headers) {
            request = request.header(*name, *value);
        }
        Ok(match self.key_header()? {
            Some(key) => request.header(self.wire.key_header.0, key),
            None => request,
        })
    }

    /// The server's words, fit for a message: without the key, short, and on one line.
    pub fn quote(&self, words: &str) -> String {
        let key = self.key.as_deref().filter(|key| key.len() >= SHORTEST_REAL_KEY);
        let words = key.map_or_else(|| words.into(), |key| words.replace(key, "[key]"));
        let words = words.split_whitespace().take(600).collect::<Vec<_>>().join(" ");
        text::one_line(&text::shorten(&words, 600)).into_owned()
    }
}

fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The URL without its query, which may hold a key.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.quote(&self.url[..Position::AfterPath]))
    }
}

#[cfg(test)]
mod tests {
    use super::super::anthropic::WIRE;
    use super::*;

    fn at(base: &str) -> Endpoint {
        Endpoint::new(&WIRE, "m", Some(base)).unwrap()
    }

    #[test]
    fn a_key_goes_only_over_tls_or_to_this_machine() {
        for (base, is_sent) in [
            ("https://models.example", true),
            ("http://localhost:8080", true),
            ("http://127.0.0.1", true),
            ("http://[::1]", true),
            ("http://models.example", false),
            ("http://localhost.example", false),
            ("http://192.0.2.1", false),
        ] {
            let mut endpoint = at(base);
            endpoint.set_key("key-of-the-test");
            assert_eq!(endpoint.key_header().unwrap().is_some(), is_sent, "{base}");
            assert_eq!(endpoint.key_advice().contains("without TLS"), !is_sent, "{base}");
        }
    }

    #[test]
    fn only_the_hosted_service_needs_a_key() {
        assert!(at("http://127.0.0.1").check().is_ok());
        let mut hosted = Endpoint { is_hosted: true, ..at("http://127.0.0.1") };
        assert!(hosted.check().unwrap_err().to_string().contains("set ANTHROPIC_API_KEY"));
        hosted.set_key("key-of-the-test");
        assert!(hosted.check().is_ok());
    }

    #[test]
    fn each_host_is_a_provider_of_its_own() {
        assert_eq!(at("http://localhost:8080").provider(), at("http://127.0.0.1:8081").provider());
        assert_ne!(at("https://a.example").provider(), at("https://b.example").provider());
    }
}
