//! Plugins that come from a web server or a registry, and their signatures.

#[cfg(feature = "oci")]
mod artifact;
mod cosign;
#[cfg(feature = "oci")]
mod login;
#[cfg(feature = "oci")]
mod registry;
mod verifier;
mod web;

use std::fmt;

use toolcell_core::Error;
use toolcell_core::config::values;
use url::Url;

#[cfg(feature = "oci")]
pub use artifact::push;
pub use verifier::Verifier;

use crate::{Digest, MAX_PLUGIN_BYTES, Pin, PluginStore};

const OCI: &str = "oci://";

/// Hears how many bytes of a component have come, and of how many.
pub type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) + Sync);

/// A source that is reached over the network.
pub enum Remote {
    Web(Url),
    /// What follows `oci://`.
    Registry(String),
}

/// How a remote component is brought into the store.
pub struct Fetch<'a> {
    pub store: &'a PluginStore,
    pub pinned: Option<&'a Pin>,
    pub verifier: Option<&'a Verifier>,
    /// Passes the bytes before they are stored.
    pub check: fn(&[u8]) -> Result<(), Error>,
    pub progress: Progress<'a>,
}

impl Remote {
    /// None for a path. No error quotes `source`, since a malformed one may hold a password.
    pub fn parse(source: &str) -> Result<Option<Self>, Error> {
        if !source.contains("://") {
            return Ok(None);
        }
        values::source(source)?;
        if let Some(reference) = source.strip_prefix(OCI) {
            let host = reference.split_once('/').map_or("", |(host, _)| host);
            let has_host = host == "localhost" || host.contains(['.', ':']);
            if !has_host || reference.split_once('@').is_some_and(|(_, rest)| rest.parse::<Digest>().is_err())
            {
                return Err(Error::new(
                    "a registry's source is oci://HOST/NAME:TAG, or oci://HOST/NAME@sha256: and 64 hexadecimal digits",
                ));
            }
            return Ok(Some(Self::Registry(reference.to_owned())));
        }
        let url =
            Url::parse(source).map_err(|error| Error::new(format!("the source is not a URL: {error}")))?;
        if !web::is_protected(&url) {
            return Err(Error::new(
                "a source is a path, an https:// URL or an oci:// reference; plain http:// is only for loopback",
            ));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::new("the source holds credentials; take them out"));
        }
        Ok(Some(Self::Web(url)))
    }

    /// What stays the same from one version to the next: no tag, digest or query.
    pub fn identity(&self) -> String {
        match self {
            Self::Web(_) => self.to_string(),
            Self::Registry(reference) => {
                let (host, rest) = reference.split_once('/').unwrap_or_default();
                format!("{OCI}{host}/{}", rest.split([':', '@']).next().unwrap_or_default())
            }
        }
    }

    /// The digests of the stored component and, from a registry, of its manifest.
    pub async fn fetch(&self, fetch: Fetch<'_>) -> Result<(Digest, Option<Digest>), Error> {
        let is_verified = |pin: &Pin| fetch.verifier.is_none_or(|verifier| verifier.remembers(pin.digest));
        if let Some(pin) = fetch.pinned
            && self.admits(pin)
            && fetch.store.holds(pin.digest)
            && is_verified(pin)
        {
            return Ok((pin.digest, pin.manifest));
        }
        let fetched = match self {
            Self::Web(url) => Box::pin(from_web(url, &fetch)).await.map(|digest| (digest, None)),
            #[cfg(feature = "oci")]
            Self::Registry(reference) => Box::pin(artifact::pull(reference, &fetch)).await,
            #[cfg(not(feature = "oci"))]
            Self::Registry(_) => Err(no_registries()),
        };
        fetched.map_err(|error| error.context(self))
    }

    /// A digest in the source itself outranks the lock file's.
    fn admits(&self, pin: &Pin) -> bool {
        let Self::Registry(reference) = self else { return true };
        reference.split_once('@').is_none_or(|(_, digest)| digest.parse().ok() == pin.manifest)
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

async fn from_web(url: &Url, fetch: &Fetch<'_>) -> Result<Digest, Error> {
    let client = web::client(url)?;
    let bytes = match fetch.pinned.filter(|pin| fetch.store.holds(pin.digest)) {
        Some(pin) => fetch.store.read(pin.digest)?,
        None => {
            (fetch.progress)(0, None);
            let response = web::send(client.get(url.clone()), 0).await?;
            let status = response.status();
            let fix = match status.as_u16() {
                200 => None,
                401 | 403 => {
                    Some("toolcell logs in only to registries, so download the file and give its path")
                }
                404 | 410 => Some("check the URL"),
                _ => Some("try again later"),
            };
            if let Some(fix) = fix {
                return Err(Error::new(format!("the server answered {status}; {fix}")));
            }
            web::read(response, MAX_PLUGIN_BYTES, fetch.progress).await?
        }
    };
    if web::is_page(&bytes) {
        return Err(Error::new("this is an HTML page, not a component; give the URL of the raw .wasm file"));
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
