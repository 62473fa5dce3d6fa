//! Puts `[network]` into force for the plugins that send requests.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use toolcell_core::Error;
use toolcell_core::scrub::Scrubber;
use toolcell_policy::{Approvable, Grant, Network, NetworkConfig, Proxy};
use toolcell_store::Digest;

use crate::location::{absolute_from, read_text};
use crate::secrets;

/// The way out for guests' requests.
#[derive(Clone, Default)]
pub struct Outbound {
    pub network: Arc<Network>,
    /// What a person approves. None if nobody has to.
    reach: Option<Approvable>,
}

impl Outbound {
    /// A ceiling's. It applies with no approval.
    pub fn imposed(network: Arc<Network>) -> Self {
        Self { network, reach: None }
    }

    /// A project's.
    pub fn requested(config: &NetworkConfig, root: &Path) -> Result<Self, Error> {
        let network = read(config, root)?;
        let reach = Approvable::Network {
            proxy: network.proxy.as_ref().map(Proxy::to_string),
            authorities: network.authorities.as_ref().map(|pem| Digest::of(pem).to_string()),
        };
        Ok(Self { network, reach: (*config != NetworkConfig::default()).then_some(reach) })
    }

    /// Until it is approved, every rule waits with it, so that nothing is sent another way.
    pub fn apply(&self, grant: &mut Grant, is_approved: impl Fn(&Approvable) -> bool) -> Result<(), Error> {
        if grant.http.rules.is_empty() && grant.http.untrusted.is_empty() {
            return Ok(());
        }
        if let Some(proxy) = &self.network.proxy {
            let in_clear = |origin: &url::Origin| origin.ascii_serialization().starts_with("http:");
            if let Some(secret) = grant.secrets.iter().find(|secret| in_clear(&secret.route.origin)) {
                return Err(Error::new(format!(
                    "`secrets.{}` would pass through the proxy in the clear; give it an https `send-to`",
                    secret.name
                )));
            }
            // A proxy's error page may quote the request that it got.
            if let Some(credentials) = proxy.credentials() {
                grant.scrubber = Scrubber::new(secrets::values(grant).chain([credentials.as_str()]))?;
            }
        }
        let http = Arc::make_mut(&mut grant.http);
        http.network = self.network.clone();
        if let Some(reach) = self.reach.as_ref().filter(|reach| !is_approved(reach)) {
            http.untrusted.append(&mut http.rules);
            grant.pending.push(reach.clone());
        }
        Ok(())
    }
}

/// The table `config`, whose paths start at `base`, with its certificates read.
pub fn read(config: &NetworkConfig, base: &Path) -> Result<Arc<Network>, Error> {
    let authorities = ca_file(config, base).map(|file| authorities(&file)).transpose();
    let authorities = authorities.map_err(|error| error.context("`network.ca-file`"))?;
    Ok(Arc::new(Network { proxy: config.proxy.clone(), authorities }))
}

/// The same, for holding it against a ceiling's. A file that cannot be read counts as empty, and so as another.
pub fn as_asked(config: &NetworkConfig, base: &Path) -> Network {
    let authorities = ca_file(config, base).map(|file| read_text(&file).unwrap_or_default());
    Network { proxy: config.proxy.clone(), authorities }
}

pub fn ca_file(config: &NetworkConfig, base: &Path) -> Option<PathBuf> {
    config.ca_file.as_deref().map(|path| absolute_from(base, path))
}

fn authorities(file: &Path) -> Result<String, Error> {
    let (pem, mut roots) = (read_text(file)?, rustls::RootCertStore::empty());
    let all_are_valid = CertificateDer::pem_slice_iter(pem.as_bytes())
        .all(|certificate| certificate.is_ok_and(|certificate| roots.add(certificate).is_ok()));
    if !all_are_valid || roots.is_empty() {
        return Err(Error::new(format!(
            "{} must hold whole certificates in PEM, each from `-----BEGIN CERTIFICATE-----`",
            file.display()
        )));
    }
    Ok(pem)
}
