//! Fetches plugins from a web server or an OCI registry, and checks their signatures.
//!
//! Start with [`Remote::fetch`]. It uses the stored copy of a pinned plugin only if `provenance`
//! shows that this machine had those bytes from that source, and otherwise downloads it. Every
//! request goes through `web`. `artifact`, `registry`, `login`, `docker` and `challenge` speak to
//! registries, and `verifier` and `cosign` check signatures.

#[cfg(feature = "oci")]
mod artifact;
#[cfg(feature = "oci")]
mod challenge;
mod cosign;
#[cfg(feature = "oci")]
mod docker;
mod fetch;
#[cfg(feature = "oci")]
mod login;
mod provenance;
#[cfg(feature = "oci")]
mod registry;
mod verifier;
mod web;

use std::fmt;

use toolcell_config::values;
use toolcell_core::Error;
use toolcell_policy::Source;
use url::Url;

#[cfg(feature = "oci")]
pub use artifact::push;
pub use fetch::{CheckRedirect, Fetch};
pub use verifier::Verifier;
pub use web::Progress;

use self::fetch::Trail;
use self::provenance::Provenance;
use self::web::Redirects;
use crate::{Digest, Home, MAX_PLUGIN_BYTES, Pin, PluginStore};

const OCI: &str = "oci://";

/// A source that is reached over the network.
pub enum Remote {
    Web(Url),
    /// What follows `oci://`.
    Registry(String),
}

impl Remote {
    /// None for a path. No error quotes `source`, since a malformed one may hold a password.
    pub fn parse(source: &Source) -> Result<Option<Self>, Error> {
        if !source.is_downloaded() {
            return Ok(None);
        }
        let written = source.to_string();
        values::source(&written)?;
        if let Source::Registry(reference) = source {
            let host = reference.split_once('/').map_or("", |(host, _)| host);
            let has_host = host == "localhost" || host.contains(['.', ':']);
            if !has_host
                || reference
                    .split_once('@')
                    .is_some_and(|(_, rest)| rest.parse::<Digest>().is_err())
            {
                return Err(Error::new(
                    "a registry's source is oci://HOST/NAME:TAG, or oci://HOST/NAME@sha256: and 64 hexadecimal digits",
                ));
            }
            return Ok(Some(Self::Registry(reference.to_owned())));
        }
        let url = Url::parse(&written)
            .map_err(|error| Error::new(format!("the source is not a URL: {error}")))?;
        if !web::is_confidential(&url) {
            return Err(Error::new(
                "a source is a path, an https:// URL or an oci:// reference; plain http:// is only for loopback",
            ));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::new("the source holds credentials; take them out"));
        }
        Ok(Some(Self::Web(url)))
    }

    /// The source without its tag, digest or query, which stays the same from one version of a
    /// plugin to the next.
    pub fn identity(&self) -> String {
        match self {
            Self::Web(_) => self.to_string(),
            Self::Registry(reference) => {
                let (host, rest) = reference.split_once('/').unwrap_or_default();
                format!(
                    "{OCI}{host}/{}",
                    rest.split([':', '@']).next().unwrap_or_default()
                )
            }
        }
    }

    /// Brings the component into the store. Returns its digest and, from a registry, that of its
    /// manifest.
    pub async fn fetch(&self, fetch: Fetch<'_>) -> Result<(Digest, Option<Digest>), Error> {
        let fetched = async {
            let Some(pin) = fetch
                .pinned
                .filter(|pin| self.admits(pin) && fetch.store.holds(pin.digest))
            else {
                return Box::pin(self.download(&fetch)).await;
            };
            if fetch.is_vouched_for && !self.has_supplied(fetch.home, fetch.store, pin) {
                Provenance::default().save(fetch.home, &self.place(pin.manifest), pin.digest)?;
            }
            let Some(provenance) =
                Provenance::load(fetch.home, &self.place(pin.manifest), pin.digest)
            else {
                let unproven = "the stored copy is not known to be from this source, which has to confirm it once";
                return Box::pin(self.download(&fetch))
                    .await
                    .map_err(|error| error.context(unproven));
            };
            provenance
                .redirects
                .iter()
                .try_for_each(|source| (fetch.check_redirect)(source))?;
            match (
                self,
                fetch
                    .verifier
                    .filter(|verifier| !verifier.remembers(pin.digest)),
            ) {
                (_, None) => {}
                (Self::Web(url), Some(verifier)) => {
                    fetch.before_requests().await?;
                    let client = web::client(url)?;
                    let bytes = fetch.store.read(pin.digest)?;
                    Box::pin(verifier.check_download(&client, url, &bytes)).await?;
                }
                (Self::Registry(_), Some(_)) => return Box::pin(self.download(&fetch)).await,
            }
            Ok((pin.digest, pin.manifest))
        };
        fetched.await.map_err(|error| error.context(self))
    }

    /// Whether the store holds the component of `pin`, and had it from this source.
    pub fn has_supplied(&self, home: &Home, store: &PluginStore, pin: &Pin) -> bool {
        self.admits(pin)
            && store.holds(pin.digest)
            && Provenance::load(home, &self.place(pin.manifest), pin.digest).is_some()
    }

    /// Asks the source, and records what it gave.
    async fn download(&self, fetch: &Fetch<'_>) -> Result<(Digest, Option<Digest>), Error> {
        fetch.before_requests().await?;
        let trail = Trail::new(fetch.check_redirect);
        let (component, manifest) = match self {
            Self::Web(url) => from_web(url, fetch, &trail)
                .await
                .map(|digest| (digest, None)),
            #[cfg(feature = "oci")]
            Self::Registry(reference) => artifact::pull(reference, fetch, &trail).await,
            #[cfg(not(feature = "oci"))]
            Self::Registry(_) => Err(no_registries()),
        }?;
        let provenance = Provenance {
            redirects: trail.into_redirects(),
        };
        provenance.save(fetch.home, &self.place(manifest), component)?;
        Ok((component, manifest))
    }

    /// The name under which a download's provenance is kept. A URL's query can choose the file, so it is
    /// part of the name. A tag is not, since a pin is fetched by its manifest.
    fn place(&self, manifest: Option<Digest>) -> String {
        match (self, manifest) {
            (Self::Web(url), _) => url.to_string(),
            (Self::Registry(_), Some(manifest)) => format!("{}@{manifest}", self.identity()),
            (Self::Registry(_), None) => self.identity(),
        }
    }

    /// Whether `pin` can be for this source. If the source itself names a digest, the pin must have
    /// the same one.
    fn admits(&self, pin: &Pin) -> bool {
        let Self::Registry(reference) = self else {
            return true;
        };
        reference
            .split_once('@')
            .is_none_or(|(_, digest)| digest.parse().ok() == pin.manifest)
    }
}

/// Leaves out a URL's query, which may hold a token.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web(url) => f.write_str(&url[..url::Position::AfterPath]),
            Self::Registry(reference) => write!(f, "{OCI}{reference}"),
        }
    }
}

async fn from_web(url: &Url, fetch: &Fetch<'_>, trail: &Trail<'_>) -> Result<Digest, Error> {
    let client = web::client(url)?;
    (fetch.progress)(0, None);
    let check = |hop: &Url| trail.add(web::without_secrets(hop));
    let response = web::send(
        client.get(url.clone()),
        Redirects {
            check: Some(&check),
            ..Redirects::default()
        },
    )
    .await?;
    let status = response.status();
    let fix = match status.as_u16() {
        200 => None,
        401 | 403 => {
            Some("toolcell logs in only to registries, so download the file and give its path")
        }
        404 | 410 => Some("check the URL"),
        400 | 405 | 406 => Some("if this is an MCP server, put `mcp:` in front of its URL"),
        _ => Some("try again later"),
    };
    if let Some(fix) = fix {
        return Err(Error::new(format!("the server answered {status}; {fix}")));
    }
    let bytes = web::read(response, MAX_PLUGIN_BYTES, fetch.progress).await?;
    if web::is_page(&bytes) {
        return Err(Error::new(
            "this is an HTML page, not a component; give the URL of the raw .wasm file",
        ));
    }
    if let Some(verifier) = fetch.verifier {
        verifier.check_download(&client, url, &bytes).await?;
    }
    fetch.store.add_bytes(&bytes, fetch.check)
}

#[cfg(not(feature = "oci"))]
fn no_registries() -> Error {
    Error::new("this toolcell was built without registries; build it with the Cargo feature `oci`")
}

#[cfg(not(feature = "oci"))]
pub async fn push(_: &str, _: &[u8], _: &[String], _: &[String]) -> Result<Digest, Error> {
    Err(no_registries())
}
