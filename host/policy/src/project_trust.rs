//! What a project's file asks for apart from a plugin's grant, and which a person has to approve too.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::terms::is_subset;
use crate::{ClientConfig, OauthConfig, ServerConfig, ToolPattern};

/// One request of a project's file that is not a plugin's grant. Approvals are stored in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProjectApprovable {
    /// Using a `toolcell.toml` that was found by searching, and that belongs to the user with this id.
    Owner(u32),
    /// Sending requests to a plugin's source: a URL, or a registry's repository with any tag.
    Source {
        plugin: String,
        place: String,
    },
    AllowedHost(String),
    AllowedOrigin(String),
    Oauth(OauthConfig),
    Client(ClientConfig),
}

impl ProjectApprovable {
    pub fn is_for_server(&self) -> bool {
        matches!(
            self,
            Self::AllowedHost(_) | Self::AllowedOrigin(_) | Self::Oauth(_) | Self::Client(_)
        )
    }

    /// All that `server` asks for.
    pub fn of_server(server: &ServerConfig) -> Vec<Self> {
        (server.allowed_hosts.iter().cloned().map(Self::AllowedHost))
            .chain(
                server
                    .allowed_origins
                    .iter()
                    .cloned()
                    .map(Self::AllowedOrigin),
            )
            .chain(server.oauth.clone().map(Self::Oauth))
            .chain(server.clients.iter().cloned().map(Self::Client))
            .collect()
    }
}

fn client_covers(then: &ClientConfig, now: &ClientConfig) -> bool {
    let ClientConfig {
        name,
        credential,
        only,
        rate,
        concurrency,
        read: _,
        write: _,
        http,
    } = then;
    let sees_no_more = |wider: &String, now: &String| {
        wider == now || wider.parse::<ToolPattern>().is_ok_and(|it| it.matches(now))
    };
    let is_no_faster = match (now.rate, *rate) {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some((calls, period)), Some((most, in_time))) => {
            calls <= most
                && u128::from(calls) * in_time.as_nanos() <= u128::from(most) * period.as_nanos()
        }
    };
    now.name == *name
        && now.credential == *credential
        && is_subset(&now.only, only, sees_no_more)
        // Entries are compared as they are written, since a longer path could lead elsewhere through a link.
        && is_subset(&now.paths(), &then.paths(), |wider, now| wider.0 >= now.0 && wider.1 == now.1)
        && is_subset(&now.http, http, PartialEq::eq)
        && is_no_faster
        && now.concurrency <= *concurrency
}

/// The part of `asked` that is approved, and what waits. No variable of a client that waits is ever read.
pub fn approved_server(
    asked: &ServerConfig,
    approved: &[ProjectApprovable],
) -> (ServerConfig, Vec<ProjectApprovable>) {
    let (mut server, mut waiting) = (asked.clone(), Vec::new());
    let mut is_approved = |wanted: ProjectApprovable| {
        let is_approved = approved.contains(&wanted);
        waiting.extend((!is_approved).then_some(wanted));
        is_approved
    };
    (server.allowed_hosts).retain(|host| is_approved(ProjectApprovable::AllowedHost(host.clone())));
    (server.allowed_origins)
        .retain(|origin| is_approved(ProjectApprovable::AllowedOrigin(origin.clone())));
    server.oauth = (server.oauth).filter(|it| is_approved(ProjectApprovable::Oauth(it.clone())));

    let approved_clients = approved.iter().filter_map(|approvable| match approvable {
        ProjectApprovable::Client(client) => Some(client),
        _ => None,
    });
    let by_name: HashMap<_, _> = approved_clients.clone().map(|it| (&it.name, it)).collect();
    // Whoever no longer matches one client's claims falls through to the next. So those clients are approved in
    // their order, and once one of them differs, all that follow it wait too.
    let mut by_claims = approved_clients.clone().filter(|it| it.claims().is_some());
    let (mut is_in_order, mut table_waits) = (true, false);
    server.clients.retain(|client| {
        let then = match client.claims() {
            Some(_) => by_claims.next().filter(|_| is_in_order),
            None => by_name.get(&client.name).copied(),
        };
        let is_approved = then.is_some_and(|then| client_covers(then, client));
        if !is_approved {
            is_in_order &= client.claims().is_none();
            table_waits |= client.has_main_token();
            waiting.push(ProjectApprovable::Client(client.clone()));
        }
        is_approved
    });

    // With no table of its own, `TOOLCELL_TOKEN` has every tool. A table that waits, or that was approved and
    // then deleted, must not leave it so.
    let is_free = !server.clients.iter().any(ClientConfig::has_main_token);
    if is_free && (table_waits || approved_clients.clone().any(ClientConfig::has_main_token)) {
        server.clients.push(ClientConfig {
            only: Some(Vec::new()),
            ..ClientConfig::default()
        });
        waiting.extend((!table_waits).then(|| ProjectApprovable::Client(ClientConfig::default())));
    }
    (server, waiting)
}

impl fmt::Display for ProjectApprovable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner(user) => {
                write!(
                    f,
                    "use this toolcell.toml, which belongs to another user (id {user})"
                )
            }
            Self::Source { place, .. } => write!(f, "fetch {place}"),
            Self::AllowedHost(host) => write!(f, "allowed-hosts {host}"),
            Self::AllowedOrigin(origin) => write!(f, "allowed-origins {origin}"),
            Self::Oauth(OauthConfig {
                issuer,
                audience,
                resource,
                ..
            }) => write!(
                f,
                "sign-in at {resource}: accept the tokens that {issuer} issues for {audience}"
            ),
            Self::Client(client) => client.fmt(f),
        }
    }
}
