//! Which requests may this call send?

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use ipnet::IpNet;
use url::Url;

use super::http_rule::canonical_host;
use super::{HttpRule, is_reachable};
use crate::Cause;

/// The operator's HTTP grant for one plugin.
#[derive(Clone, Debug, Default)]
pub struct HttpGrant {
    pub rules: Vec<HttpRule>,
    pub private_networks: Vec<IpNet>,
    /// Rules that wait for approval.
    pub untrusted: Vec<HttpRule>,
}

/// False for `localhost` and for a private address. Any other name is checked when it is resolved.
pub(super) fn is_public_host(host: &str, private_networks: &[IpNet]) -> bool {
    let literal = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let address = literal.or((host == "localhost").then_some(Ipv4Addr::LOCALHOST.into()));
    address.is_none_or(|address| is_reachable(address, private_networks))
}

/// A request as records show it: no user and no query, since those can hold secrets.
pub fn request_line(method: &str, url: &Url) -> String {
    format!("{method} {}{}", url.origin().ascii_serialization(), url.path())
}

/// One call's authority over HTTP.
#[derive(Clone, Debug)]
pub struct HttpAuthority {
    grant: Arc<HttpGrant>,
}

impl HttpAuthority {
    pub fn new(grant: Arc<HttpGrant>) -> Self {
        Self { grant }
    }

    pub fn private_networks(&self) -> &[IpNet] {
        &self.grant.private_networks
    }

    /// What is left of the grant.
    pub fn reach(&self) -> Vec<HttpRule> {
        self.grant.rules.clone()
    }

    /// Decides from the URL alone, before any lookup.
    pub fn check(&self, method: &str, url: &Url) -> Result<(), Cause> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Cause::Protected);
        }
        let public = is_public_host(canonical_host(url), self.private_networks());
        let opens = |rule: &HttpRule| rule.matches(method, url) && (public || rule.names_host());
        if self.grant.rules.iter().any(opens) {
            Ok(())
        } else if self.grant.untrusted.iter().any(opens) {
            Err(Cause::Untrusted)
        } else {
            Err(Cause::NotGranted)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(rule: &str, networks: &[&str], url: &str) -> Result<(), Cause> {
        let private_networks = networks.iter().map(|range| range.parse().unwrap()).collect();
        let grant = HttpGrant { rules: vec![rule.parse().unwrap()], private_networks, untrusted: vec![] };
        HttpAuthority::new(Arc::new(grant)).check("GET", &url.parse().unwrap())
    }

    #[test]
    fn a_private_host_must_be_named() {
        for host in [
            "127.0.0.1",
            "2130706433",
            "0x7f.1",
            "0177.0.0.1",
            "[::ffff:127.0.0.1]",
            "[::1]",
            "LOCALHOST.",
            "10.0.0.1",
        ] {
            let url = format!("http://{host}/");
            assert_eq!(check("*", &[], &url), Err(Cause::NotGranted), "{host}");
            assert_eq!(check(&url, &[], &url), Ok(()), "{host}");
        }
        assert_eq!(check("*", &["10.0.0.0/8"], "http://10.0.0.1/"), Ok(()));
    }

    #[test]
    fn a_user_in_the_url_is_refused() {
        assert_eq!(check("*", &[], "https://a@example.com/"), Err(Cause::Protected));
        assert_eq!(check("*", &[], "https://example.com/"), Ok(()));
    }
}
