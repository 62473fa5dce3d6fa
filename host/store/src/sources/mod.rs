//! Plugins that come from a web server or a registry, and their signatures.

#[cfg(feature = "oci")]
mod artifact;
#[cfg(feature = "oci")]
mod challenge;
mod cosign;
#[cfg(feature = "oci")]
mod login;
mod provenance;
#[cfg(feature = "oci")]
mod registry;
mod verifier;
mod web;

use std::fmt;
use std::sync::{Mutex, PoisonError};

use toolcell_core::Error;
use toolcell_core::config::values;
use url::Url;

#[cfg(feature = "oci")]
pub use artifact::push;
pub use verifier::Verifier;

use self::provenance::Provenance;
use self::web::Redirects;
use crate::{Digest, Home, MAX_PLUGIN_BYTES, Pin, PluginStore};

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
    pub home: &'a Home,
    pub store: &'a PluginStore,
    pub pinned: Option<&'a Pin>,
    /// Asked before the first request. What is already at hand is used without asking.
    pub may_request: &'a (dyn Fn() -> Result<(), Error> + Sync),
    /// Whether a person approved the pinned bytes in a release that kept no record of where bytes came from.
    pub is_vouched_for: bool,
    pub verifier: Option<&'a Verifier>,
    /// Passes the bytes before they are stored.
    pub check: fn(&[u8]) -> Result<(), Error>,
    pub check_redirect: CheckRedirect<'a>,
    pub progress: Progress<'a>,
}

/// Passes each place that a source sends its download on to, written as a source.
pub type CheckRedirect<'a> = &'a (dyn Fn(&str) -> Result<(), Error> + Sync);

/// The redirects of one download, each of which has passed the caller's check.
struct Trail<'a> {
    check: CheckRedirect<'a>,
    provenance: Mutex<Provenance>,
}

impl Trail<'_> {
    fn add(&self, source: String) -> Result<(), Error> {
        (self.check)(&source)?;
        self.provenance.lock().unwrap_or_else(PoisonError::into_inner).redirects.push(source);
        Ok(())
    }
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
        let fetched = async {
            let Some(pin) = fetch.pinned.filter(|pin| self.admits(pin) && fetch.store.holds(pin.digest))
            else {
                return Box::pin(self.download(&fetch)).await;
            };
            if fetch.is_vouched_for && !self.has_supplied(fetch.home, fetch.store, pin) {
                Provenance::default().save(fetch.home, self, pin.digest, pin.manifest)?;
            }
            let Some(provenance) = Provenance::load(fetch.home, self, pin.digest, pin.manifest) else {
                let unproven =
                    "the stored copy is not known to be from this source, which has to confirm it once";
                return Box::pin(self.download(&fetch)).await.map_err(|error| error.context(unproven));
            };
            provenance.redirects.iter().try_for_each(|source| (fetch.check_redirect)(source))?;
            match (self, fetch.verifier.filter(|verifier| !verifier.remembers(pin.digest))) {
                (_, None) => {}
                (Self::Web(url), Some(verifier)) => {
                    (fetch.may_request)()?;
                    let (client, bytes) = (web::client(url)?, fetch.store.read(pin.digest)?);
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
            && Provenance::load(home, self, pin.digest, pin.manifest).is_some()
    }

    /// Asks the source, and records what it gave.
    async fn download(&self, fetch: &Fetch<'_>) -> Result<(Digest, Option<Digest>), Error> {
        (fetch.may_request)()?;
        let trail = Trail { check: fetch.check_redirect, provenance: Mutex::default() };
        let (component, manifest) = match self {
            Self::Web(url) => from_web(url, fetch, &trail).await.map(|digest| (digest, None)),
            #[cfg(feature = "oci")]
            Self::Registry(reference) => artifact::pull(reference, fetch, &trail).await,
            #[cfg(not(feature = "oci"))]
            Self::Registry(_) => Err(no_registries()),
        }?;
        let provenance = trail.provenance.into_inner().unwrap_or_else(PoisonError::into_inner);
        provenance.save(fetch.home, self, component, manifest)?;
        Ok((component, manifest))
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

async fn from_web(url: &Url, fetch: &Fetch<'_>, trail: &Trail<'_>) -> Result<Digest, Error> {
    let client = web::client(url)?;
    (fetch.progress)(0, None);
    let check = |hop: &Url| trail.add(web::without_secrets(hop));
    let response =
        web::send(client.get(url.clone()), Redirects { check: Some(&check), ..Redirects::default() }).await?;
    let status = response.status();
    let fix = match status.as_u16() {
        200 => None,
        401 | 403 => Some("toolcell logs in only to registries, so download the file and give its path"),
        404 | 410 => Some("check the URL"),
        _ => Some("try again later"),
    };
    if let Some(fix) = fix {
        return Err(Error::new(format!("the server answered {status}; {fix}")));
    }
    let bytes = web::read(response, MAX_PLUGIN_BYTES, fetch.progress).await?;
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
