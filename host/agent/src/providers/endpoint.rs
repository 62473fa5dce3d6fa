//! Decides where requests go, and whether the API key goes with them.
//!
//! A key is sent only to the server that it was given for, and only over TLS or to this machine.
//! Redirects are never followed. A server's words are quoted with the key taken out.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use reqwest::header::HeaderValue;
use toolcell_core::{Error, ProblemKind, text};
use url::{Host, Position, Url};

use super::key::Key;
use super::wire::Wire;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The length from which a key is masked in messages. A shorter key is a placeholder such as `x`,
/// and masking it would garble them.
const SHORTEST_REAL_KEY: usize = 6;
const NAME_A_KEY: &str = "put this server's key in a variable, and name that with --api-key-env";

#[derive(Clone)]
pub struct Endpoint {
    wire: &'static Wire,
    url: Url,
    /// The flag or variable that gave the URL, for messages.
    pub url_setting: &'static str,
    pub key: Key,
    /// Whether the URL is that of the provider's own service.
    pub is_hosted: bool,
}

impl Endpoint {
    /// The server that the environment names, or else the provider's own, with the usual key bound to it.
    pub fn from_env(
        wire: &'static Wire,
        model: &str,
        lookup: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, Error> {
        let first_set = |variables: &[&'static str]| {
            variables.iter().find_map(|&variable| {
                let value = lookup(variable)?.to_string_lossy().into_owned();
                (!value.trim().is_empty()).then_some((variable, value))
            })
        };
        let mut endpoint = match first_set(wire.url_variables) {
            Some((variable, base)) => {
                let endpoint =
                    Self::new(wire, model, &base).map_err(|error| error.context(variable))?;
                Self {
                    url_setting: variable,
                    ..endpoint
                }
            }
            None => Self::new(wire, model, wire.hosted_url)?,
        };
        let (variable, value) =
            first_set(wire.key_variables).unwrap_or((wire.key_variables[0], String::new()));
        endpoint.key = Key::usual(&value, variable, endpoint.url.origin());
        Ok(endpoint)
    }

    /// The same API at another URL. The key is carried along, and [`Key::for_url`] decides whether
    /// it is sent there.
    pub fn moved_to(&self, model: &str, base: &str) -> Result<Self, Error> {
        Ok(Self {
            key: self.key.clone(),
            ..Self::new(self.wire, model, base)?
        })
    }

    fn new(wire: &'static Wire, model: &str, base: &str) -> Result<Self, Error> {
        let unusable = || {
            Error::of_kind(
                ProblemKind::Model,
                "the base URL is not an http:// or https:// URL; write it like http://localhost:8080",
            )
        };
        let mut url = Url::parse(base).map_err(|_| unusable())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(unusable());
        } else if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::of_kind(
                ProblemKind::Model,
                format!("the base URL holds a user name or password; {NAME_A_KEY}"),
            ));
        }
        let is_hosted = url.origin().ascii_serialization() == wire.hosted_url;
        let given = url.path().trim_end_matches('/').to_owned();
        let path = (wire.path)(model);
        url.set_path(&given);
        if !given.ends_with(&format!("/{path}")) {
            let searched = if wire.version_is_last { 1 } else { usize::MAX };
            let version =
                (!given.rsplit('/').take(searched).any(is_version)).then_some(wire.version);
            let mut segments = url.path_segments_mut().map_err(|()| unusable())?;
            segments
                .pop_if_empty()
                .extend(version)
                .extend(path.split('/'));
        }
        if !wire.query.is_empty() {
            url.query_pairs_mut().extend_pairs(wire.query);
        }
        Ok(Self {
            wire,
            url,
            url_setting: "--base-url",
            key: Key::default(),
            is_hosted,
        })
    }

    /// The name that reasoning from this server is kept under. Servers that share an API do not
    /// take each other's reasoning, so the name includes the host.
    pub fn provider(&self) -> String {
        if self.is_hosted {
            return self.wire.provider.into();
        }
        match self.url.host_str() {
            Some(host) if !self.is_loopback() => format!("{}@{host}", self.wire.provider),
            _ => format!("{}@localhost", self.wire.provider),
        }
    }

    pub fn host(&self) -> Option<&str> {
        self.url.host_str()
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.is_hosted && self.key_to_send().is_none() {
            let fix = self.other_servers_key().unwrap_or_else(|| {
                format!(
                    "set {}, or give the --base-url of a server that needs none",
                    self.wire.key_variables[0]
                )
            });
            return Err(Error::of_kind(
                ProblemKind::Model,
                format!("{} needs an API key: {fix}", self.wire.provider),
            ));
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
        self.key
            .for_url(&self.url)
            .filter(|_| self.url.scheme() == "https" || self.is_loopback())
    }

    fn key_header(&self) -> Result<Option<HeaderValue>, Error> {
        let Some(key) = self.key_to_send() else {
            return Ok(None);
        };
        let header = HeaderValue::try_from(format!("{}{key}", self.wire.key_header.1));
        let mut header = header.ok().filter(|_| key.is_ascii()).ok_or_else(|| {
            Error::of_kind(
                ProblemKind::Model,
                format!(
                    "the API key holds a line break or a character that is not ASCII; check {}",
                    self.key
                ),
            )
        })?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    /// The advice to give when the server refuses a request for its key, or for the lack of one.
    pub fn key_advice(&self) -> String {
        if let Some(advice) = self.other_servers_key() {
            return format!("no key was sent: {advice}");
        }
        match (self.key.value(), self.key_to_send()) {
            (None, _) => format!("no key was sent; set {}", self.key),
            (_, None) => {
                "a key is not sent to another machine without TLS; use an https:// base URL".into()
            }
            _ => format!("check {}, and that it may use this model", self.key),
        }
    }

    /// The advice to give if the key in the provider's usual variable belongs to another server.
    fn other_servers_key(&self) -> Option<String> {
        let owner = self.key.other_owner(&self.url)?;
        Some(format!(
            "{} goes only to {}; {NAME_A_KEY}",
            self.key,
            owner.ascii_serialization()
        ))
    }

    pub fn connector(&self, idle_timeout: Duration) -> Result<reqwest::Client, Error> {
        // This fails, harmlessly, if an embedder has already installed a cryptography provider.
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
            // A proxy would see the key, and would take the loopback address for its own.
            builder = builder.no_proxy();
            if self.url.scheme() == "http" {
                // Loading no root certificates lets a local server work on a machine that has none.
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build().map_err(|error| {
            let message = format!("cannot set up an HTTP client: {}", root_cause(&error));
            Error::of_kind(ProblemKind::Model, message).with_source(error.without_url())
        })
    }

    pub fn post(&self, http: &reqwest::Client) -> Result<reqwest::RequestBuilder, Error> {
        let mut request = http.post(self.url.clone());
        let common = [
            ("content-type", "application/json"),
            ("accept", "text/event-stream"),
        ];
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
        let key = self
            .key
            .value()
            .filter(|key| key.len() >= SHORTEST_REAL_KEY);
        let words = key.map_or_else(|| words.into(), |key| words.replace(key, "[key]"));
        let words = words
            .split_whitespace()
            .take(600)
            .collect::<Vec<_>>()
            .join(" ");
        text::one_line(&text::shorten(&words, 600)).into_owned()
    }
}

/// The innermost cause of `error`. reqwest's own message leaves out the cause, and shows the URL
/// with its query, which may hold a key.
pub fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    causes
        .last()
        .map_or_else(|| "the connection failed".into(), ToString::to_string)
}

fn is_version(segment: &str) -> bool {
    segment
        .strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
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
        Endpoint::new(&WIRE, "m", base).unwrap()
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
            endpoint.key = Key::named("key-of-the-test", None);
            assert_eq!(endpoint.key_header().unwrap().is_some(), is_sent, "{base}");
            assert_eq!(
                endpoint.key_advice().contains("without TLS"),
                !is_sent,
                "{base}"
            );
        }
    }

    #[test]
    fn only_the_hosted_service_needs_a_key() {
        assert!(at("http://127.0.0.1").check().is_ok());
        let mut hosted = Endpoint {
            is_hosted: true,
            ..at("http://127.0.0.1")
        };
        assert!(
            hosted
                .check()
                .unwrap_err()
                .to_string()
                .contains("set ANTHROPIC_API_KEY")
        );
        hosted.key = Key::named("key-of-the-test", None);
        assert!(hosted.check().is_ok());
    }

    fn under(wire: &'static Wire, variables: &[(&str, &str)]) -> Endpoint {
        let lookup = |wanted: &str| {
            variables
                .iter()
                .find(|(name, _)| *name == wanted)
                .map(|(_, value)| value.into())
        };
        Endpoint::from_env(wire, "m", lookup).unwrap()
    }

    #[test]
    fn the_usual_key_goes_only_to_its_providers_origin() {
        for wire in super::super::WIRES {
            for variable in wire.key_variables {
                let hosted = under(
                    wire,
                    &[(variable, "key-of-the-test"), (wire.url_variables[0], " ")],
                );
                assert!(hosted.is_hosted);
                assert_eq!(hosted.key_to_send(), Some("key-of-the-test"));
                let own = wire.hosted_url;
                for (base, is_sent) in [
                    (format!("{own}:443/v1/"), true),
                    (format!("{own}:8443"), false),
                    (format!("{own}.example"), false),
                    (own.replace("https://", "https://eu."), false),
                    (own.replace("https://", "http://"), false),
                    ("http://localhost".into(), false),
                ] {
                    assert_eq!(
                        hosted.moved_to("m", &base).unwrap().key_to_send().is_some(),
                        is_sent,
                        "{base}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_gateways_key_does_not_go_to_the_provider() {
        for wire in super::super::WIRES {
            for variable in wire.url_variables {
                let gateway = under(
                    wire,
                    &[
                        (wire.key_variables[0], "key-of-the-test"),
                        (variable, "https://gateway.example"),
                    ],
                );
                assert_eq!(gateway.url.host_str(), Some("gateway.example"));
                assert_eq!(gateway.key_to_send(), Some("key-of-the-test"));
                let hosted = gateway.moved_to("m", wire.hosted_url).unwrap();
                assert_eq!(hosted.key_to_send(), None);
                assert!(
                    hosted
                        .check()
                        .unwrap_err()
                        .to_string()
                        .contains("goes only to https://gateway.example")
                );
            }
        }
    }

    #[test]
    fn each_host_is_a_provider_of_its_own() {
        assert_eq!(
            at("http://localhost:8080").provider(),
            at("http://127.0.0.1:8081").provider()
        );
        assert_ne!(
            at("https://a.example").provider(),
            at("https://b.example").provider()
        );
    }
}
