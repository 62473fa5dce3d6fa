//! Says whose a server's memory is, so that no client and no conversation sees another's.

use std::sync::{Arc, Weak};

use crate::{Caller, ShownFiles};

/// One conversation of one client.
#[derive(Default)]
pub struct Owner {
    client: Option<String>,
    /// A conversation is known by its record of files. Calls that belong to none have the same owner.
    conversation: Option<Weak<ShownFiles>>,
}

impl Owner {
    pub fn of(caller: Option<&Caller>) -> Self {
        caller.map_or_else(Self::default, |caller| Self {
            client: caller.client.clone(),
            conversation: caller.shown.as_ref().map(Arc::downgrade),
        })
    }

    /// Whether the conversation has ended.
    pub fn is_gone(&self) -> bool {
        (self.conversation.as_ref()).is_some_and(|it| it.strong_count() == 0)
    }
}

impl PartialEq for Owner {
    fn eq(&self, other: &Self) -> bool {
        let conversation = |owner: &Self| owner.conversation.as_ref().map(Weak::as_ptr);
        self.client == other.client && conversation(self) == conversation(other)
    }
}
