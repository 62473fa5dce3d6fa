//! What one conversation has been through, as far as the rule across calls needs to know.
//!
//! It is a list of facts that only grows, so a saved conversation has only the new ones to add.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Past these, a destination is not remembered, which can only lead to a further question.
const MAX_FACTS: usize = 20_000;
const MAX_DESTINATION_BYTES: usize = 4096;

/// The calls of one conversation share one of these. Once any of them has read strangers' text, a person approves each
/// later one that destroys something, or could send data to a destination that nobody has vouched for.
#[derive(Debug, Default)]
pub struct Flow(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    facts: IndexSet<Fact>,
    standing: Standing,
    /// What a person has allowed for the rest of the conversation. It is never saved.
    allowed: HashSet<String>,
    clearing: Clearing,
}

#[derive(Debug, Default)]
enum Clearing {
    #[default]
    Never,
    /// `flow:clear` clears it. This is the latest clearing that it knows of, once it has looked.
    ByCommand(Option<String>),
}

/// One thing that has happened in a conversation. This form is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    /// It has read strangers' text. This says how, as in "`fetch` got an answer from …".
    Exposed(String),
    Private,
    /// It is exposed and private from its start, and its prompts vouch for nothing.
    Distrusted,
    /// Some of its calls were not seen, so it is as exposed and as private as its tools could make it.
    Unseen,
    /// The person's prompt has this mail address or number.
    Named(String),
    /// The person's prompt has this URL.
    Linked(String),
    /// A call has read this URL.
    Read(String),
}

/// What the facts come to at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// How it was first exposed. None while it is clean.
    pub exposed_by: Option<Arc<str>>,
    pub is_private: bool,
    pub is_unseen: bool,
}

impl Flow {
    /// A conversation that has read nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the conversation to hold strangers' text and private data that toolcell has not seen arrive. Its prompts
    /// then vouch for nothing.
    pub fn expose(&self) {
        self.note(Fact::Distrusted);
    }

    /// Whether it is known to hold strangers' text.
    pub fn is_exposed(&self) -> bool {
        self.0.lock().standing.exposed_by.is_some()
    }

    /// The conversation of an MCP connection, which `flow:clear` starts afresh.
    #[doc(hidden)]
    pub fn of_connection() -> Self {
        Self(Mutex::new(State {
            clearing: Clearing::ByCommand(None),
            ..State::default()
        }))
    }

    /// Starts a connection's conversation afresh if the `latest` clearing is not the one that it last saw.
    #[doc(hidden)]
    pub fn catch_up(&self, latest: impl FnOnce() -> Option<String>) {
        let mut state = self.0.lock();
        let Clearing::ByCommand(seen) = &state.clearing else {
            return;
        };
        let Some(latest) = latest() else { return };
        if seen.as_ref().is_some_and(|seen| *seen != latest) {
            *state = State::default();
        }
        state.clearing = Clearing::ByCommand(Some(latest));
    }

    /// Says whether the fact is new. Only the first exposure is.
    #[doc(hidden)]
    pub fn note(&self, fact: Fact) -> bool {
        let State {
            facts, standing, ..
        } = &mut *self.0.lock();
        match &fact {
            Fact::Exposed(_) if standing.exposed_by.is_some() => return false,
            Fact::Exposed(how) => standing.exposed_by = Some(how.as_str().into()),
            Fact::Private if standing.is_private => return false,
            Fact::Private => standing.is_private = true,
            Fact::Distrusted => {
                (standing.exposed_by).get_or_insert_with(|| "it was started as exposed".into());
                standing.is_private = true;
            }
            Fact::Unseen => standing.is_unseen = true,
            Fact::Named(it) | Fact::Linked(it) | Fact::Read(it) => {
                if facts.len() >= MAX_FACTS || it.len() > MAX_DESTINATION_BYTES {
                    return false;
                }
            }
        }
        facts.insert(fact)
    }

    #[doc(hidden)]
    pub fn has(&self, fact: &Fact) -> bool {
        self.0.lock().facts.contains(fact)
    }

    /// The facts in the order in which they came, without the first `count`.
    #[doc(hidden)]
    pub fn facts_after(&self, count: usize) -> Vec<Fact> {
        self.0.lock().facts.iter().skip(count).cloned().collect()
    }

    #[doc(hidden)]
    pub fn count_facts(&self) -> usize {
        self.0.lock().facts.len()
    }

    #[doc(hidden)]
    pub fn standing(&self) -> Standing {
        self.0.lock().standing.clone()
    }

    #[doc(hidden)]
    pub fn allow(&self, subject: String) {
        self.0.lock().allowed.insert(subject);
    }

    #[doc(hidden)]
    pub fn allows(&self, subject: &str) -> bool {
        self.0.lock().allowed.contains(subject)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_still_takes_an_exposure() {
        let flow = Flow::new();
        (0..=MAX_FACTS).for_each(|number| _ = flow.note(Fact::Read(number.to_string())));
        assert_eq!(flow.facts_after(0).len(), MAX_FACTS);
        assert!(flow.note(Fact::Exposed("a page".into())) && flow.is_exposed());
    }

    #[test]
    fn only_a_connection_is_cleared_and_only_by_a_later_clearing() {
        for (flow, is_cleared) in [(Flow::of_connection(), true), (Flow::new(), false)] {
            flow.catch_up(|| Some("earlier".into()));
            flow.expose();
            flow.catch_up(|| Some("earlier".into()));
            flow.catch_up(|| None);
            assert!(flow.is_exposed());
            flow.catch_up(|| Some("later".into()));
            assert_eq!(flow.is_exposed(), !is_cleared);
        }
    }
}
