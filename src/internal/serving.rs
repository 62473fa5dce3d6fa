use std::sync::Arc;

use toolcell_core::TicketStore;
use toolcell_core::config::server::ServerConfig;

use crate::{Error, Toolcell};

/// The server's settings as they are now, and where replicas keep their open questions.
pub async fn serving(
    toolcell: &Toolcell,
) -> Result<(Arc<ServerConfig>, Option<Arc<dyn TicketStore>>), Error> {
    let registry = toolcell.current(|_, _| false).await;
    registry.broken.clone().map_or(Ok(()), Err)?;
    let tickets = registry.plugins.iter().find_map(|plugin| plugin.state_server.clone());
    Ok((registry.server.clone(), tickets.map(|server| server as _)))
}

/// All that the operator should hear of at the start.
pub fn problems(toolcell: &Toolcell) -> Vec<String> {
    let registry = toolcell.registry();
    let unknown = registry.server.clients.iter().flat_map(|client| {
        let unknown = client.only.iter().flatten().filter(|name| registry.find(name).is_err());
        unknown.map(|name| format!("`only` of client `{}` names `{name}`, which is no tool", client.name))
    });
    let waiting = registry.problems().into_iter().filter(|problem| !registry.warnings.contains(problem));
    let for_server = registry.waiting_for_server.iter();
    let for_server = for_server.map(|reach| format!("`{reach}` waits for: toolcell policy:trust"));
    toolcell.warnings().into_iter().chain(waiting).chain(for_server).chain(unknown).collect()
}
