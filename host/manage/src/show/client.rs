//! One client of the server, as `policy:show` has it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use toolcell_core::{Denial, Error, Tool, text};
use toolcell_policy::{
    Ask, Authority, ClientConfig, Credential, DEFAULT_CLIENT, ProjectApprovable, SUBJECT,
    static_segment,
};
use toolcell_project::{Project, Snapshot};

/// A client's table. A list that is None narrows nothing.
#[derive(Serialize)]
pub struct ClientSummary {
    pub name: String,
    /// Who the client is and what it may do, in one line.
    pub summary: String,
    pub only: Option<Vec<String>>,
    pub read: Option<Vec<String>>,
    pub write: Option<Vec<String>>,
    pub http: Option<Vec<String>>,
    pub rate: Option<String>,
    pub concurrency: usize,
}

impl ClientSummary {
    pub(super) fn of(client: &ClientConfig) -> Self {
        Self {
            name: client.name.clone(),
            summary: client.to_string(),
            only: client.only.clone(),
            read: client.read.clone(),
            write: client.write.clone(),
            http: client.http.clone(),
            rate: (client.rate).map(|(count, period)| {
                format!("{count} in {}", humantime::format_duration(period))
            }),
            concurrency: client.concurrency,
        }
    }
}

/// The approved client of this name.
pub fn find_client(project: &Project, name: &str) -> Result<ClientConfig, Error> {
    let snapshot = project.last_snapshot();
    let clients = &snapshot.clients.server.clients;
    let default = (name == DEFAULT_CLIENT).then(ClientConfig::default);
    if let Some(client) = clients
        .iter()
        .find(|it| it.name == name)
        .cloned()
        .or(default)
    {
        return Ok(client);
    }
    let waits = |it: &ProjectApprovable| matches!(it, ProjectApprovable::Client(client) if client.name == name);
    let name = text::one_line(name);
    Err(Error::new(
        match snapshot.waiting_for_server.iter().any(waits) {
            true => format!(
                "client `{name}` can do nothing until it is approved; run `toolcell policy:trust`, or add --trust to see what it would get"
            ),
            false => {
                let known = clients
                    .iter()
                    .map(|it| it.name.as_str())
                    .chain([DEFAULT_CLIENT]);
                format!(
                    "there is no client `{name}`; {}",
                    text::suggestion(&name, known)
                )
            }
        },
    ))
}

/// For each tool that `client` sees: the most that a call could do, and what keeps every call from starting.
pub(super) fn reach<'a>(
    project: &Project,
    snapshot: &'a Snapshot,
    client: Option<&ClientConfig>,
) -> HashMap<&'a str, (Arc<Authority>, Vec<Denial>)> {
    let sees = client.and_then(ClientConfig::tool_filter);
    let scope = client.and_then(|client| {
        let segment = match client.credential {
            Credential::Claims(_) => SUBJECT.to_owned(),
            _ => static_segment(&client.name),
        };
        Some(Arc::new(
            snapshot
                .clients
                .bounds_of(&client.name)?
                .as_ref()?
                .for_subject(&segment),
        ))
    });
    let of = |tool: &'a Tool| {
        let entry = snapshot.entry(&tool.name)?;
        let Some(scope) = scope.clone() else {
            return Some((&*tool.name, (entry.widest.clone(), entry.lacking.clone())));
        };
        let locate = |path: &str, access| project.host.location.locate(path, access);
        let (mut widest, lacking) = entry.policy.for_client(scope).widest(&locate).ok()?;
        if entry.ask == Ask::Changes {
            widest.preview();
        }
        Some((&*tool.name, (Arc::new(widest), lacking)))
    };
    let is_seen = |tool: &&Tool| sees.as_ref().is_none_or(|sees| sees(&tool.name));
    snapshot
        .tools
        .iter()
        .filter(is_seen)
        .filter_map(of)
        .collect()
}
