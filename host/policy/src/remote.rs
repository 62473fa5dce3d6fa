//! Decides what a remote MCP server's table may say, and where toolcell may send requests on its behalf.

use std::sync::Arc;

use toolcell_core::{Error, Limits, text};
use url::Url;

use crate::address::is_public_host;
use crate::http_rule::canonical_host;
use crate::secret::{is_confidential, is_loopback};
use crate::{Approvable, Ask, Delivery, Grant, HttpGrant, HttpRule, PluginConfig, Source};

/// The address of a remote MCP server.
#[derive(Clone, Debug)]
pub struct RemoteServer {
    pub url: Url,
    /// Allows the requests of MCP's Streamable HTTP to that URL.
    pub rule: HttpRule,
}

/// A rule for `methods` at one URL. A `*` in its host would make that a wildcard, so it is refused.
fn rule_for(methods: &str, url: &Url) -> Option<HttpRule> {
    let origin = url.origin().ascii_serialization();
    let rule: HttpRule = format!("{methods} {origin}{}", url.path()).parse().ok()?;
    rule.names_host().then_some(rule)
}

impl RemoteServer {
    /// None for a source of another kind.
    pub fn of(source: &Source) -> Result<Option<Self>, Error> {
        let Source::Server(written) = source else {
            return Ok(None);
        };
        let url = Url::parse(written)
            .ok()
            .filter(|it| it.fragment().is_none());
        let server = url.and_then(|url| {
            let rule = rule_for("GET POST DELETE", &url)?;
            Some(Self { url, rule })
        });
        server.map(Some).ok_or_else(|| {
            Error::new(
                "`mcp:` takes the whole URL of a server that speaks Streamable HTTP, as in \"mcp:https://mcp.example.com/mcp\"; toolcell starts no program",
            )
        })
    }

    /// What a person approves before anything is sent to it.
    pub fn approvable(&self) -> Approvable {
        Approvable::Server(self.url.to_string())
    }

    /// How a secret is sent to it, unless the secret's table says otherwise.
    pub fn usual_delivery(&self) -> Delivery {
        Delivery {
            send_to: Some(self.url.origin().ascii_serialization()),
            header: Some("Authorization".into()),
            query: None,
            format: Some("Bearer {}".into()),
        }
    }

    /// Whether a token can be sent to it with nobody on the way reading it.
    pub fn is_confidential(&self) -> bool {
        is_confidential(&self.url)
    }

    /// A grant, with no secrets, of one request to `url`, which the server or its issuer has named for signing in.
    ///
    /// Nobody has approved that URL, so it cannot lead to a private address outside the `private-networks` of `http`,
    /// nor to this machine unless the server is here too. A name is checked again when it is resolved.
    pub fn sign_in_grant(&self, http: &HttpGrant, url: &Url) -> Result<Grant, Error> {
        let refuse = |problem: &str| {
            let shown = text::shorten(url.as_str(), 300);
            Error::new(format!("signing in would use {shown}, which {problem}"))
        };
        if !is_confidential(url) {
            return Err(refuse("is neither HTTPS nor on loopback"));
        }
        let is_beside_server =
            url.origin() == self.url.origin() || (is_loopback(url) && is_loopback(&self.url));
        if !is_beside_server && !is_public_host(canonical_host(url), &http.private_networks) {
            return Err(refuse(
                "is a private address outside the plugin's `private-networks`",
            ));
        }
        let rule = rule_for("GET POST", url).ok_or_else(|| refuse("is not one plain URL"))?;
        Ok(Grant {
            http: Arc::new(HttpGrant {
                rules: vec![rule],
                ..http.clone()
            }),
            ..Grant::default()
        })
    }
}

/// Refuses a key of a remote server's `table` that only a sandbox could enforce. `defaults` are the project's limits.
pub fn check_remote_table(table: &PluginConfig, defaults: &Limits) -> Result<(), Error> {
    // Every key is named, so that a new one does not compile until it is either enforced or refused.
    let PluginConfig {
        name: _,
        place: _,
        source: _,
        prefix: _,
        only: _,
        unlisted: _,
        ask: _,
        private_networks: _,
        unpinned,
        verify_key,
        read,
        write,
        direct_writes,
        deny,
        http,
        origins,
        args,
        mounts,
        env,
        pass_env,
        state,
        calls,
        secrets,
        limits,
        tools,
    } = table;
    let mut all_limits = tools.iter().map(|tool| &tool.limits).chain([limits]);
    let keys = [
        ("`pin = false`", *unpinned),
        ("`verify-key`", verify_key.is_some()),
        ("`read`", !read.is_empty()),
        ("`write`", !write.is_empty()),
        ("`writes`", *direct_writes),
        ("`deny`", !deny.is_empty()),
        ("`http`", !http.is_empty()),
        ("`origins`", !origins.0.is_empty()),
        ("`args`", !args.is_empty()),
        ("`mounts`", !mounts.is_empty()),
        ("`env`", !env.is_empty()),
        ("`pass-env`", !pass_env.is_empty()),
        ("`state`", *state),
        ("`calls`", !calls.is_empty()),
        (
            "`placeholder-env`",
            secrets.iter().any(|it| it.placeholder_env.is_some()),
        ),
        (
            "a limit on `memory` or `disk`",
            all_limits.any(|it| (it.memory, it.disk) != (defaults.memory, defaults.disk)),
        ),
        (
            "a tool's `read`, `write` or `http`",
            (tools.iter()).any(|it| it.bounds.files.is_some() || it.bounds.http.is_some()),
        ),
        (
            "`ask = \"changes\"`",
            table.asks().any(|ask| ask == Ask::Changes),
        ),
    ];
    match keys.into_iter().find(|(_, is_set)| *is_set) {
        None => Ok(()),
        Some((key, _)) => Err(Error::new(format!(
            "{key} cannot be enforced for a remote server, which runs outside the sandbox; remove it. Only `only`, `ask = true`, labels and the limits on time and size restrict a server"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_sign_in_at(server: &str, url: &str, private_networks: &[&str]) -> bool {
        let server = RemoteServer::of(&Source::Server(server.into())).unwrap();
        let http = HttpGrant {
            private_networks: (private_networks.iter().map(|it| it.parse().unwrap())).collect(),
            ..HttpGrant::default()
        };
        let grant = server.unwrap().sign_in_grant(&http, &url.parse().unwrap());
        grant.is_ok()
    }

    #[test]
    fn a_servers_metadata_cannot_lead_to_a_private_address_or_into_the_clear() {
        let public = "https://mcp.example.com/mcp";
        assert!(may_sign_in_at(public, "https://login.example.org/t", &[]));
        for url in [
            "http://login.example.org/token",
            "http://127.0.0.1:9/token",
            "https://localhost/token",
            "https://[::1]/token",
            "https://10.0.0.7/token",
            "https://169.254.169.254/token",
            "https://*.example.org/token",
            "file:///etc/passwd",
            "javascript:alert(1)",
        ] {
            assert!(!may_sign_in_at(public, url, &[]), "{url}");
        }
        assert!(may_sign_in_at(
            public,
            "https://10.0.0.7/t",
            &["10.0.0.0/8"]
        ));
        let local = "http://127.0.0.1:1/mcp";
        assert!(may_sign_in_at(local, "http://localhost:2/token", &[]));
        assert!(!may_sign_in_at(local, "https://10.0.0.7/token", &[]));
    }
}
