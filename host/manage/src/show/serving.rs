//! What the HTTP server needs to know of a project, beyond its tools.

use std::sync::Arc;

use toolcell_core::{Error, TicketStore};
use toolcell_policy::{Access, ClientConfig, Roster, SUBJECT, ToolPattern};
use toolcell_project::{Project, Snapshot};

/// The server's settings as they are now, and where replicas keep their open questions.
pub async fn serving(
    project: &Project,
) -> Result<(Arc<Roster>, Option<Arc<dyn TicketStore>>), Error> {
    let snapshot = project.snapshot_for_listing().await;
    snapshot.check_loaded()?;
    let tickets = snapshot
        .shared_place()
        .and_then(|place| place.server.clone());
    Ok((
        snapshot.clients.roster(&project.host.location),
        tickets.map(|server| server as _),
    ))
}

/// All that the operator should hear of at the start.
pub fn problems(project: &Project) -> Vec<String> {
    let snapshot = project.last_snapshot();
    let server = &snapshot.clients.server;
    let mut problems = [project.warnings(), snapshot.waiting()].concat();
    let waiting = snapshot.waiting_for_server.iter();
    problems.extend(waiting.map(|setting| format!("`{setting}` waits for: toolcell policy:trust")));
    for client in &server.clients {
        problems.extend(unknown_tools(&snapshot, client));
        problems.extend(futile_paths(project, &snapshot, client));
        problems.extend(missing_paths(project, client));
    }
    problems.extend(shadowed(&server.clients));
    let has_claims = server.clients.iter().any(|it| it.claims().is_some());
    if server.oauth.is_some() && !has_claims && snapshot.waiting_for_server.is_empty() {
        problems.push("no client has `claims`, so [server.oauth] admits nobody".into());
    }
    problems
}

fn unknown_tools(snapshot: &Snapshot, client: &ClientConfig) -> Vec<String> {
    let is_known = |entry: &String| {
        let matches =
            |pattern: ToolPattern| snapshot.tools.iter().any(|it| pattern.matches(&it.name));
        snapshot.entry(entry).is_some() || entry.parse().is_ok_and(matches)
    };
    (client
        .only
        .iter()
        .flatten()
        .filter(|entry| !is_known(entry)))
    .map(|entry| {
        format!(
            "`only` of client `{}` names `{entry}`, which is no tool",
            client.name
        )
    })
    .collect()
}

/// A client's entries only narrow, so one that no plugin's grant meets does nothing, and is most likely a slip.
fn futile_paths(project: &Project, snapshot: &Snapshot, client: &ClientConfig) -> Vec<String> {
    let is_granted = |(access, path): &(Access, &str)| {
        let real = project
            .host
            .location
            .resolve(path.split(SUBJECT).next().unwrap_or_default())
            .real;
        snapshot.plugins.iter().any(|plugin| {
            let paths = &plugin.grant.files.paths;
            paths
                .above(&real)
                .chain(paths.below(&real))
                .any(|it| it.access >= *access)
        })
    };
    let problem = |(access, path)| {
        let (key, name) = (toolcell_core::Capability::from(access), &client.name);
        format!(
            "`{key}` of client `{name}` names {path:?}, which no plugin may {key}; a client only narrows, so grant it to one"
        )
    };
    (client.paths().into_iter().flatten())
        .filter(|entry| !is_granted(entry))
        .map(problem)
        .collect()
}

/// What a client may only read has to be there, as a plugin's has.
fn missing_paths(project: &Project, client: &ClientConfig) -> Vec<String> {
    let is_missing = |path: &&String| {
        !path.contains(SUBJECT) && project.host.location.resolve(path).kind.is_none()
    };
    let name = &client.name;
    (client.read.iter().flatten().filter(is_missing))
        .map(|path| format!("`read` of client `{name}` names {path:?}, which does not exist"))
        .collect()
}

/// A caller is the first client whose claims they have, so nobody is one that asks for more than an earlier one.
fn shadowed(clients: &[ClientConfig]) -> Vec<String> {
    let with_claims = Vec::from_iter(
        clients
            .iter()
            .filter_map(|it| Some((&it.name, it.claims()?))),
    );
    let mut problems = Vec::new();
    for (at, (name, claims)) in with_claims.iter().enumerate() {
        let earlier = with_claims[..at].iter().find(|(_, fewer)| {
            (fewer.iter()).all(|(claim, value)| claims.get(claim) == Some(value))
        });
        problems.extend(earlier.map(|(first, _)| {
            format!("nobody can be client `{name}`, since `{first}` comes first and matches them too; put `{name}` before it")
        }));
    }
    problems
}
