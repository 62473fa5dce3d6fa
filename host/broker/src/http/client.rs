//! The HTTP clients: reqwest, with every default that could get around the gate turned off.
//!
//! A client follows no redirect, retries nothing, decompresses nothing and ignores the
//! environment's proxy. Unless the operator names a proxy, it dials only addresses that policy
//! allows.

use std::collections::{HashMap, HashSet};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Semaphore;
use toolcell_policy::{HttpGrant, Network, Proxy, is_reachable};
use url::{Origin, Url};

use super::error::RequestError;

/// reqwest bounds idle connections only for each origin, so all clients are dropped once they have
/// been used for this many. Requests that are under way go on.
const MAX_ORIGINS: usize = 128;
/// An attempt to connect can outlive the call that began it, so it needs a deadline of its own.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(120);
/// A lookup cannot be cancelled, and holds one of the threads that commits need too.
static LOOKUPS: Semaphore = Semaphore::const_new(64);

/// What two requests must have in common to share a client: the allowed private networks, the proxy
/// and certificate authorities, and whether TLS is used.
type Key = (Vec<IpNet>, Arc<Network>, bool);

/// The clients that all calls share. Each `Key` has its own, since a pooled connection skips the
/// address check and the TLS handshake.
#[derive(Default)]
pub struct Clients(Mutex<Pools>);

#[derive(Default)]
struct Pools {
    clients: HashMap<Key, (reqwest::Client, HashSet<Origin>)>,
    /// How many origins the clients have been used for, all together.
    origins: usize,
}

impl Clients {
    pub(super) fn get(&self, grant: &HttpGrant, url: &Url) -> reqwest::Result<reqwest::Client> {
        let proxy = grant
            .network
            .proxy
            .as_ref()
            .map(Proxy::url_with_credentials);
        let uses_tls = proxy
            .into_iter()
            .chain([url])
            .any(|url| url.scheme() == "https");
        let key = (
            grant.private_networks.clone(),
            grant.network.clone(),
            uses_tls,
        );
        let mut pools = self.0.lock();
        if pools.origins >= MAX_ORIGINS {
            *pools = Pools::default();
        }
        let Pools { clients, origins } = &mut *pools;
        if let Some((client, used_for)) = clients.get_mut(&key) {
            *origins += usize::from(used_for.insert(url.origin()));
            return Ok(client.clone());
        }
        // An embedder may have chosen a provider already.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = reqwest::Client::builder().no_proxy();
        let builder = match proxy {
            // The only name that is resolved here is then the proxy's, which the operator chose.
            Some(proxy) => builder.proxy(reqwest::Proxy::all(proxy.clone())?),
            None => {
                builder.dns_resolver(Arc::new(CheckedResolver(grant.private_networks[..].into())))
            }
        };
        let builder = match &grant.network.authorities {
            // Loading the system's certificates fails on a machine that has none.
            _ if !uses_tls => builder.tls_certs_only([]),
            Some(pem) => {
                builder.tls_certs_merge(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?)
            }
            None => builder,
        };
        let client = builder
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(8)
            .build()?;
        clients.insert(key, (client.clone(), HashSet::from([url.origin()])));
        *origins += 1;
        Ok(client)
    }
}

/// Hands the connector only addresses that have been checked.
struct CheckedResolver(Arc<[IpNet]>);

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let private_networks = self.0.clone();
        Box::pin(async move {
            let found = look_up(name.as_str().to_owned())
                .await
                .ok_or(LookupError::NotFound)?;
            Ok(
                Box::new(allowed_addresses(name.as_str(), found, &private_networks)?.into_iter())
                    as Addrs,
            )
        })
    }
}

async fn look_up(name: String) -> Option<std::vec::IntoIter<SocketAddr>> {
    let place = LOOKUPS.acquire().await.ok()?;
    let looking = tokio::task::spawn_blocking(move || {
        let _place = place;
        (name, 0).to_socket_addrs().ok()
    });
    looking.await.ok()?
}

/// Keeps the addresses of `name` that may be dialled, and fails if none is left.
fn allowed_addresses(
    name: &str,
    found: impl Iterator<Item = SocketAddr>,
    private_networks: &[IpNet],
) -> Result<Vec<SocketAddr>, LookupError> {
    // The gate lets the name `localhost` through only where a rule admits it.
    let is_localhost = name.strip_suffix('.').unwrap_or(name) == "localhost";
    let allowed = |address: &SocketAddr| {
        if is_localhost {
            address.ip().is_loopback()
        } else {
            is_reachable(address.ip(), private_networks)
        }
    };
    let left: Vec<_> = found.filter(allowed).collect();
    if left.is_empty() {
        Err(LookupError::Private)
    } else {
        Ok(left)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum LookupError {
    #[error("the name was not found")]
    NotFound,
    #[error("the name has only private addresses")]
    Private,
}

/// Sorts a reqwest error by its cause. The error itself is not passed on, since its URL may hold a
/// secret.
pub fn request_error(error: &reqwest::Error) -> RequestError {
    let mut cause: Option<&(dyn std::error::Error + 'static)> = Some(error);
    while let Some(current) = cause {
        match (current.downcast_ref(), current.downcast_ref()) {
            (Some(LookupError::Private), _) => return RequestError::PrivateAddress,
            (Some(LookupError::NotFound), _) => return RequestError::NameNotFound,
            (_, Some(rustls::Error::InvalidCertificate(_))) => return RequestError::Certificate,
            (_, Some(_)) => return RequestError::Tls,
            _ => {}
        }
        // An `io::Error` leaves what it wraps out of its chain of sources.
        let wrapped = current
            .downcast_ref::<std::io::Error>()
            .and_then(std::io::Error::get_ref);
        cause = wrapped
            .map(|wrapped| wrapped as _)
            .or_else(|| current.source());
    }
    if error.is_builder() {
        RequestError::Configuration
    } else if error.is_connect() {
        RequestError::ConnectionRefused
    } else {
        RequestError::ConnectionCut
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialled(name: &str, found: &[&str], networks: &[&str]) -> Result<Vec<String>, LookupError> {
        let found = found
            .iter()
            .map(|ip| SocketAddr::new(ip.parse().unwrap(), 0));
        let networks: Vec<IpNet> = networks
            .iter()
            .map(|range| range.parse().unwrap())
            .collect();
        Ok(allowed_addresses(name, found, &networks)?
            .iter()
            .map(|address| address.ip().to_string())
            .collect())
    }

    #[test]
    fn connections_are_kept_for_a_bounded_number_of_origins() {
        let (clients, grant) = (Clients::default(), HttpGrant::default());
        let origins_after = |port: usize| {
            let url = Url::parse(&format!("http://127.0.0.1:{port}")).unwrap();
            clients.get(&grant, &url).unwrap();
            clients.0.lock().origins
        };
        assert_eq!([1, 1, 2].map(origins_after), [1, 1, 2]);
        assert_eq!(
            (1..=3 * MAX_ORIGINS).map(origins_after).max(),
            Some(MAX_ORIGINS)
        );
    }

    #[test]
    fn only_checked_addresses_are_dialled() {
        assert_eq!(
            dialled("a.example", &["127.0.0.1", "10.0.0.1"], &[]),
            Err(LookupError::Private)
        );
        assert_eq!(
            dialled("a.example", &["10.0.0.1", "93.184.216.34"], &[]).unwrap(),
            ["93.184.216.34"]
        );
        assert_eq!(
            dialled("a.example", &["10.0.0.1"], &["10.0.0.0/8"]).unwrap(),
            ["10.0.0.1"]
        );
        assert_eq!(
            dialled("localhost", &["10.0.0.1", "::1"], &[]).unwrap(),
            ["::1"]
        );
        assert_eq!(
            dialled("a.localhost", &["::1"], &[]),
            Err(LookupError::Private)
        );
    }
}
