//! The callers that the server holds something for.
//!
//! Any number of people may sign in, so only the latest are kept. Forgetting an idle one loses nothing that matters:
//! their state and their rate are the project's, and a question that they come back to is asked again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hashlink::LinkedHashMap;
use toolcell_core::{Share, TicketStore};
use toolcell_policy::{DEFAULT_CLIENT, ServerConfig};

use super::admission::Identity;
use super::client::{Client, Common, ToolView};

const MAX_IDLE: usize = 256;
/// How many of the oldest are looked at for each newcomer. It is more than one, so that the table shrinks after a rush.
const LOOKS: usize = 4;

#[derive(Default)]
pub struct Clients {
    /// By the id of each one's share, with the one that called last at the back.
    known: LinkedHashMap<String, Arc<Client>>,
    /// By `only`. Callers who see the same tools share one list of them.
    views: HashMap<Option<Vec<String>>, Arc<ToolView>>,
}

impl Clients {
    /// What is held for this caller. It is made anew, with fresh limits, when their client's table has changed.
    pub fn of(
        &mut self,
        identity: Identity,
        tickets: Option<Arc<dyn TicketStore>>,
        common: &Common,
    ) -> Arc<Client> {
        let id = Share::id_of(&identity.client.name, identity.subject.as_ref());
        let former = self.known.to_back(&id);
        if let Some(client) = former
            .as_deref()
            .filter(|it| it.is_made_of(&identity.client, &tickets))
        {
            return client.clone();
        }
        let notices = former.map(|former| former.notices()).unwrap_or_default();
        let view = self
            .views
            .entry(identity.client.only.clone())
            .or_default()
            .clone();
        let client = Arc::new(Client::new(identity, tickets, notices, view, common));
        self.known.insert(id, client.clone());
        self.forget_idle();
        client
    }

    fn forget_idle(&mut self) {
        for _ in 0..LOOKS.min(self.known.len().saturating_sub(MAX_IDLE)) {
            if let Some((id, oldest)) = self.known.pop_front()
                && (Arc::strong_count(&oldest) > 1 || !oldest.is_idle())
            {
                self.known.insert(id, oldest);
            }
        }
    }

    /// Forgets the callers of each client that is gone from `config`, which ends their subscriptions.
    pub fn keep_only(&mut self, config: &ServerConfig) {
        let names: HashSet<&str> = config.clients.iter().map(|it| it.name.as_str()).collect();
        (self.known)
            .retain(|_, client| client.name() == DEFAULT_CLIENT || names.contains(client.name()));
        self.views.retain(|_, view| Arc::strong_count(view) > 1);
    }
}
