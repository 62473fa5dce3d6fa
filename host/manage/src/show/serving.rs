//! What the HTTP server needs to know of a project, beyond its tools.

use std::sync::Arc;

use toolcell_core::{Error, TicketStore};
use toolcell_policy::ServerConfig;
use toolcell_project::Project;

/// The server's settings as they are now, and where replicas keep their open questions.
pub async fn serving(
    project: &Project,
) -> Result<(Arc<ServerConfig>, Option<Arc<dyn TicketStore>>), Error> {
    let snapshot = project.snapshot_for_listing().await;
    snapshot.check_loaded()?;
    let tickets = snapshot
        .plugins
        .iter()
        .find_map(|plugin| plugin.state.server.clone());
    Ok((snapshot.server.clone(), tickets.map(|server| server as _)))
}

/// All that the operator should hear of at the start.
pub fn problems(project: &Project) -> Vec<String> {
    let snapshot = project.last_snapshot();
    let mut problems = [project.warnings(), snapshot.waiting()].concat();
    let waiting = snapshot.waiting_for_server.iter();
    problems.extend(waiting.map(|setting| format!("`{setting}` waits for: toolcell policy:trust")));
    for client in &snapshot.server.clients {
        let unknown = client
            .only
            .iter()
            .flatten()
            .filter(|name| snapshot.find(name).is_err());
        problems.extend(unknown.map(|name| {
            format!(
                "`only` of client `{}` names `{name}`, which is no tool",
                client.name
            )
        }));
    }
    problems
}
