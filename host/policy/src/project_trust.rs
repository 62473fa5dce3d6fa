//! What a project's file asks for apart from a plugin's grant, and which a person has to approve too.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::terms::is_subset;
use crate::{ClientConfig, ServerConfig, TOKEN_VARIABLE};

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
    Client(ClientConfig),
}

impl ProjectApprovable {
    pub fn is_covered_by(&self, approved: &[Self]) -> bool {
        approved.iter().any(|approved| match (approved, self) {
            (Self::Client(then), Self::Client(now)) => client_covers(then, now),
            _ => approved == self,
        })
    }

    pub fn is_for_server(&self) -> bool {
        matches!(
            self,
            Self::AllowedHost(_) | Self::AllowedOrigin(_) | Self::Client(_)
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
            .chain(server.clients.iter().cloned().map(Self::Client))
            .collect()
    }
}

fn client_covers(then: &ClientConfig, now: &ClientConfig) -> bool {
    let ClientConfig {
        name,
        token_env,
        only,
        rate,
        concurrency,
    } = then;
    let is_no_faster = match (now.rate, *rate) {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some((calls, period)), Some((most, in_time))) => {
            calls <= most
                && u128::from(calls) * in_time.as_nanos() <= u128::from(most) * period.as_nanos()
        }
    };
    now.name == *name
        && now.token_env == *token_env
        && is_subset(&now.only, only, PartialEq::eq)
        && is_no_faster
        && now.concurrency <= *concurrency
}

/// The part of `asked` that is approved, and what waits. No variable of a client that waits is ever read.
pub fn approved_server(
    asked: &ServerConfig,
    approved: &[ProjectApprovable],
) -> (ServerConfig, Vec<ProjectApprovable>) {
    let mut waiting = ProjectApprovable::of_server(asked);
    waiting.retain(|approvable| !approvable.is_covered_by(approved));
    let mut server = asked.clone();
    server
        .allowed_hosts
        .retain(|host| !waiting.contains(&ProjectApprovable::AllowedHost(host.clone())));
    server
        .allowed_origins
        .retain(|origin| !waiting.contains(&ProjectApprovable::AllowedOrigin(origin.clone())));
    server
        .clients
        .retain(|client| !waiting.contains(&ProjectApprovable::Client(client.clone())));

    // With no table of its own, `TOOLCELL_TOKEN` has every tool. A table that waits, or that was approved and
    // then deleted, must not leave it so.
    let has_main_token = |approvable: &ProjectApprovable| matches!(approvable, ProjectApprovable::Client(client) if client.token_env == TOKEN_VARIABLE);
    let is_free = server
        .clients
        .iter()
        .all(|client| client.token_env != TOKEN_VARIABLE);
    let table_waits = waiting.iter().any(has_main_token);
    if is_free && (table_waits || approved.iter().any(has_main_token)) {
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
            Self::Client(ClientConfig {
                name,
                token_env,
                only,
                ..
            }) => {
                write!(
                    f,
                    "client {name}: whoever has the value of {token_env} may call "
                )?;
                match only.as_deref() {
                    None => f.write_str("every tool"),
                    Some([]) => f.write_str("no tool"),
                    Some(tools) => f.write_str(&tools.join(", ")),
                }
            }
        }
    }
}
