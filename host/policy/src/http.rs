//! Decides which requests a call may send.
//!
//! A request has to match a granted rule and every bound on the call. No wildcard matches a private
//! host, and a URL that holds a user or a password is always refused.

use std::collections::HashSet;
use std::sync::Arc;

use ipnet::IpNet;
use toolcell_core::Cause;
use url::Url;

use crate::address::is_public_host;
use crate::http_rule::canonical_host;
use crate::{HttpRule, Network, Origins};

const MAX_REDIRECTS: usize = 2048;

/// The operator's HTTP grant for one plugin.
#[derive(Clone, Debug, Default)]
pub struct HttpGrant {
    pub rules: Vec<HttpRule>,
    pub private_networks: Vec<IpNet>,
    /// Rules that wait for approval.
    pub untrusted: Vec<HttpRule>,
    pub network: Arc<Network>,
    pub origins: Origins,
}

/// A request as records show it: no user and no query, since those can hold secrets.
pub fn request_line(method: &str, url: &Url) -> String {
    format!(
        "{method} {}{}",
        url.origin().ascii_serialization(),
        url.path()
    )
}

/// Requests to which a call is confined, within its grant.
#[derive(Clone, Debug, Default)]
pub struct HttpScope {
    pub rules: Vec<HttpRule>,
    /// URLs that arguments name, with no fragment. Each allows GET and HEAD.
    pub urls: Vec<Url>,
}

impl HttpScope {
    fn allows(&self, method: &str, url: &Url, redirects: &Redirects) -> bool {
        self.rules.iter().any(|rule| rule.bounds(method, url))
            || (matches!(method, "GET" | "HEAD")
                && (self.urls.contains(url)
                    || redirects
                        .origins(url)
                        .any(|origin| self.urls.contains(origin))))
    }
}

/// The redirects that the host has seen in one call: the bound URL that began each chain, and a target in it.
#[derive(Debug, Default)]
pub struct Redirects(Vec<(Url, Url)>);

impl Redirects {
    fn origins<'a>(&'a self, url: &'a Url) -> impl Iterator<Item = &'a Url> {
        self.0
            .iter()
            .filter(move |(_, target)| target == url)
            .map(|(origin, _)| origin)
    }
}

/// One call's authority over HTTP.
#[derive(Clone, Debug)]
pub struct HttpAuthority {
    grant: Arc<HttpGrant>,
    bounds: Vec<(Cause, HttpScope)>,
}

impl HttpAuthority {
    pub fn new(grant: Arc<HttpGrant>) -> Self {
        Self {
            grant,
            bounds: Vec::new(),
        }
    }

    /// Confines the call to `scope`. What that leaves out is refused with `cause`.
    pub fn confine(&mut self, cause: Cause, scope: HttpScope) {
        self.bounds.push((cause, scope));
    }

    pub fn private_networks(&self) -> &[IpNet] {
        &self.grant.private_networks
    }

    /// What is left of the grant. A bound URL shows as a rule for its path.
    pub fn reach(&self) -> Vec<HttpRule> {
        self.bounds
            .iter()
            .fold(self.grant.rules.clone(), |left, (_, scope)| {
                let bounds = scope
                    .rules
                    .iter()
                    .cloned()
                    .chain(scope.urls.iter().map(HttpRule::for_reading));
                let mut seen = HashSet::new();
                let narrowed =
                    bounds.flat_map(|bound| left.iter().filter_map(move |rule| bound.narrow(rule)));
                narrowed
                    .filter(|rule| seen.insert(rule.to_string()))
                    .collect()
            })
    }

    /// Whether the request is allowed. It is decided from the URL alone, before any lookup.
    pub fn check(&self, method: &str, url: &Url, redirects: &Redirects) -> Result<(), Cause> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Cause::Protected);
        }
        // A bound comes before a missing grant, since granting more would not help.
        if let Some((cause, _)) = self
            .bounds
            .iter()
            .find(|(_, scope)| !scope.allows(method, url, redirects))
        {
            return Err(*cause);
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

    /// Notes that the answer to `url` redirected to `location`.
    pub fn note_redirect(&self, url: &Url, location: &str, redirects: &mut Redirects) {
        let Ok(mut target) = url.join(location) else {
            return;
        };
        target.set_fragment(None);
        let is_bound = self
            .bounds
            .iter()
            .any(|(_, scope)| scope.urls.contains(url));
        let origins: Vec<Url> = redirects
            .origins(url)
            .chain(is_bound.then_some(url))
            .cloned()
            .collect();
        for hop in origins.into_iter().map(|origin| (origin, target.clone())) {
            if redirects.0.len() < MAX_REDIRECTS && !redirects.0.contains(&hop) {
                redirects.0.push(hop);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(rule: &str, networks: &[&str], url: &str) -> Result<(), Cause> {
        let private_networks = networks
            .iter()
            .map(|range| range.parse().unwrap())
            .collect();
        let grant = HttpGrant {
            rules: vec![rule.parse().unwrap()],
            private_networks,
            ..HttpGrant::default()
        };
        HttpAuthority::new(Arc::new(grant)).check(
            "GET",
            &url.parse().unwrap(),
            &Redirects::default(),
        )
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
        assert_eq!(
            check("*", &[], "https://a@example.com/"),
            Err(Cause::Protected)
        );
        assert_eq!(check("*", &[], "https://example.com/"), Ok(()));
    }
}
