//! Puts `[network]` into force for the plugins that send requests.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use toolcell_core::scrub::Scrubber;
use toolcell_core::{Error, ProblemKind};
use toolcell_policy::{Approvable, Grant, Network, NetworkConfig, Proxy};
use toolcell_store::Digest;

use crate::location::absolute_from;
use crate::secrets;
use crate::text_file::read_text;

/// The way out for guests' requests.
#[derive(Clone, Default)]
pub struct Outbound {
    pub network: Arc<Network>,
    /// What a person has to approve before this is used, or None if it needs no approval.
    approvable: Option<Approvable>,
}

impl Outbound {
    /// The `[network]` of a ceiling, which applies with no approval.
    pub fn imposed(network: Arc<Network>) -> Self {
        Self {
            network,
            approvable: None,
        }
    }

    /// The `[network]` of a project, which needs approval unless it is empty.
    pub fn requested(config: &NetworkConfig, root: &Path) -> Result<Self, Error> {
        let network = read(config, root)?;
        let approvable = Approvable::Network {
            proxy: network.proxy.as_ref().map(Proxy::to_string),
            authorities: network
                .authorities
                .as_ref()
                .map(|pem| Digest::of(pem).to_string()),
        };
        Ok(Self {
            network,
            approvable: (*config != NetworkConfig::default()).then_some(approvable),
        })
    }

    /// Makes `grant` send its requests this way. Until the network is approved, all of the grant's
    /// HTTP rules wait too, so that nothing is sent another way.
    pub fn apply(
        &self,
        grant: &mut Grant,
        is_approved: impl Fn(&Approvable) -> bool,
    ) -> Result<(), Error> {
        if grant.http.rules.is_empty() && grant.http.untrusted.is_empty() {
            return Ok(());
        }
        if let Some(proxy) = &self.network.proxy {
            let in_clear = |origin: &url::Origin| origin.ascii_serialization().starts_with("http:");
            if let Some(secret) = grant
                .secrets
                .iter()
                .find(|secret| in_clear(&secret.route.origin))
            {
                return Err(Error::new(format!(
                    "`secrets.{}` would pass through the proxy in the clear; give it an https `send-to`",
                    secret.name
                )));
            }
            // The proxy's credentials are scrubbed too, since its error page may quote the request
            // that it got.
            if let Some(credentials) = proxy.credentials() {
                grant.scrubber =
                    Scrubber::new(secrets::values(grant).chain([credentials.as_str()]))?;
            }
        }
        let http = Arc::make_mut(&mut grant.http);
        http.network = self.network.clone();
        if let Some(approvable) = self
            .approvable
            .as_ref()
            .filter(|approvable| !is_approved(approvable))
        {
            http.untrusted.append(&mut http.rules);
            grant.pending.push(approvable.clone());
        }
        Ok(())
    }
}

/// The table `config`, whose paths start at `base`, with its certificates read.
pub fn read(config: &NetworkConfig, base: &Path) -> Result<Arc<Network>, Error> {
    let authorities = ca_file(config, base)
        .map(|file| authorities(&file))
        .transpose();
    let authorities = authorities.map_err(|error| error.context("`network.ca-file`"))?;
    Ok(Arc::new(Network {
        proxy: config.proxy.clone(),
        authorities,
    }))
}

/// As [`read`], for comparing with a ceiling's. A file that cannot be read counts as empty, and so
/// differs from the ceiling's.
pub fn as_asked(config: &NetworkConfig, base: &Path) -> Network {
    let authorities = ca_file(config, base).map(|file| read_text(&file).unwrap_or_default());
    Network {
        proxy: config.proxy.clone(),
        authorities,
    }
}

pub fn ca_file(config: &NetworkConfig, base: &Path) -> Option<PathBuf> {
    config
        .ca_file
        .as_deref()
        .map(|path| absolute_from(base, path))
}

fn authorities(file: &Path) -> Result<String, Error> {
    let pem = read_text(file)?;
    let mut roots = rustls::RootCertStore::empty();
    let all_are_valid = CertificateDer::pem_slice_iter(pem.as_bytes())
        .all(|certificate| certificate.is_ok_and(|certificate| roots.add(certificate).is_ok()));
    if !all_are_valid || roots.is_empty() {
        return Err(Error::of_kind(
            ProblemKind::Configuration,
            format!(
                "{} must hold whole certificates in PEM, each from `-----BEGIN CERTIFICATE-----`",
                file.display()
            ),
        ));
    }
    Ok(pem)
}
