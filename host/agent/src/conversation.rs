//! A conversation: its messages, and what is left out of them when they are sent.
//!
//! A request that was left without a result gets one before anything else is added, so a provider
//! accepts the history even after a run was killed.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toolcell_core::{AllowedTools, Error, Fact, Flow, Tool};
use toolcell_policy::flow::vouched_by_prompt;

use crate::own_flow::OwnFlow;
use crate::reduction::{Made, Reduction, Window, unanswered_prompt};
use crate::session_file::{self, Document, Entry, Mark, SavedFlow};
use crate::tokens::Count;
use crate::{Message, Part, Role, results};

/// A history that only grows, with the tools that were offered at its start. It keeps every
/// message whole, and remembers what had to be left out of them for the model.
#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    system: Option<String>,
    tools: Vec<Tool>,
    messages: Vec<Message>,
    reductions: Vec<Made>,
    flow: OwnFlow,
    unsaved: Unsaved,
}

/// What one value knows of its file, its last request and the tools that a person has allowed. It is not saved, copied or compared.
#[derive(Debug, Default)]
struct Unsaved {
    file: Mutex<Option<(Mark, Length)>>,
    was_torn: bool,
    allowed: Arc<AllowedTools>,
    count: Option<Count>,
    /// Whether the history has been reduced since `count` was taken.
    is_reduced: bool,
}

impl Clone for Unsaved {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Unsaved {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// How far a conversation had grown.
#[derive(Clone, Copy, Debug, Default)]
struct Length {
    messages: usize,
    reductions: usize,
    facts: usize,
}

impl Conversation {
    /// An empty conversation in which `tools` are offered.
    pub fn new(system: Option<String>, tools: &[Tool]) -> Self {
        Self {
            system,
            tools: tools.to_vec(),
            messages: Vec::new(),
            reductions: Vec::new(),
            flow: OwnFlow::default(),
            unsaved: Unsaved::default(),
        }
    }

    /// The instructions that come before the first message.
    pub fn system(&self) -> Option<&str> {
        self.system.as_deref()
    }

    /// The tools that are offered.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// What the rule across calls knows of the conversation. It is saved with it.
    pub fn flow(&self) -> Arc<Flow> {
        self.flow.0.clone()
    }

    /// Adds the person's words. They vouch for the mail addresses, account numbers and URLs in them, so add any other
    /// text with [`Self::push`].
    pub fn say(&mut self, text: impl Into<String>) {
        let text = text.into();
        self.flow.add(vouched_by_prompt(&text));
        self.push(Message::new(Role::User, vec![Part::text(text)]));
    }

    /// Adds a message, after a result for any request that was left without one.
    pub fn push(&mut self, message: Message) {
        if !message
            .parts
            .iter()
            .any(|part| matches!(part, Part::ToolResult(_)))
        {
            self.close_open_requests();
        }
        if !message.parts.is_empty() {
            self.messages.push(message);
        }
    }

    /// Gives an "interrupted" result to each request in the last message. A run that was killed or
    /// dropped leaves such requests behind.
    pub(crate) fn close_open_requests(&mut self) {
        let open = self.messages.last().into_iter().flat_map(Message::requests);
        let results: Vec<_> = open
            .map(|request| Part::ToolResult(results::interrupted(request)))
            .collect();
        if !results.is_empty() {
            self.messages.push(Message::new(Role::User, results));
        }
    }

    /// Gives each request in `reply` an id that no other has.
    pub(crate) fn make_ids_unique(&self, reply: &mut Message) {
        let mut used: HashSet<_> = self
            .messages
            .iter()
            .flat_map(Message::requests)
            .map(|request| request.id.clone())
            .collect();
        for part in &mut reply.parts {
            let Part::ToolRequest(request) = part else {
                continue;
            };
            let mut number = used.len();
            while request.id.is_empty() || !used.insert(request.id.clone()) {
                number += 1;
                request.id = format!("call_{number}");
            }
        }
    }

    pub(crate) fn allowed(&self) -> Arc<AllowedTools> {
        self.unsaved.allowed.clone()
    }

    /// The history as the model is to see it.
    pub(crate) fn window(&self) -> Window {
        Window::of(&self.messages, &self.reductions)
    }

    pub(crate) fn unanswered_prompt(&self) -> Option<usize> {
        unanswered_prompt(&self.messages, &self.reductions)
    }

    /// Changes what is sent, from now on.
    pub(crate) fn reduce(&mut self, reduction: Reduction) {
        let at = self.messages.len();
        self.reductions.push(Made { at, reduction });
        self.unsaved.is_reduced = true;
    }

    /// How many reductions have been made.
    pub(crate) fn reductions(&self) -> usize {
        self.reductions.len()
    }

    /// Takes back the reductions after the first `count`. None of them may have been saved.
    pub(crate) fn keep_reductions(&mut self, count: usize) {
        self.reductions.truncate(count);
    }

    /// The count of the last request that was answered.
    pub(crate) fn count(&self) -> Option<Count> {
        self.unsaved.count
    }

    /// Remembers a request's count. Gives that of the request before, if this one only added to it.
    pub(crate) fn note_count(&mut self, count: Option<Count>) -> Option<Count> {
        let is_reduced = std::mem::take(&mut self.unsaved.is_reduced);
        std::mem::replace(&mut self.unsaved.count, count).filter(|_| !is_reduced)
    }

    /// Whether it came from a file whose last save was unfinished. That is said only once.
    pub(crate) fn take_was_torn(&mut self) -> bool {
        std::mem::take(&mut self.unsaved.was_torn)
    }

    /// Reads a saved conversation. None if there is no such file, or it is empty. If a save was
    /// interrupted, all that was saved before it is read.
    pub fn load(path: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let path = path.as_ref();
        let Some(loaded) = session_file::load(path)? else {
            return Ok(None);
        };
        let mut conversation = Self::from_document(loaded.document)
            .map_err(|problem| session_file::unusable(path, &session_file::damaged(problem)))?;
        conversation.unsaved = Unsaved {
            file: Mutex::new(loaded.mark.map(|mark| (mark, conversation.length()))),
            was_torn: loaded.is_torn,
            ..Unsaved::default()
        };
        Ok(Some(conversation))
    }

    /// Saves the conversation, in a file that only its owner can read. If the file is as this value
    /// last loaded or saved it, only what is new is written. If not, it is replaced in one step.
    ///
    /// A conversation that [`Self::load`] would refuse is not saved, and the file stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let mut file = (self.unsaved.file.lock()).unwrap_or_else(PoisonError::into_inner);
        let length = self.length();
        let appended = file.take().and_then(|(mark, saved)| {
            let (mut entries, facts) = (
                self.entries_after(saved),
                self.flow.0.facts_after(saved.facts),
            );
            if !facts.is_empty() {
                entries.first_mut()?.flow = facts;
            }
            session_file::append(path, mark, &entries)
        });
        let mark = match appended {
            Some(mark) => mark,
            None => session_file::replace(path, self.document())?,
        };
        *file = Some((mark, length));
        Ok(())
    }

    fn length(&self) -> Length {
        Length {
            messages: self.messages.len(),
            reductions: self.reductions.len(),
            facts: self.flow.0.count_facts(),
        }
    }

    /// The messages and reductions that came after `earlier`, in the order in which they came.
    fn entries_after(&self, earlier: Length) -> Vec<Entry<'_>> {
        let mut reductions = self.reductions.iter().skip(earlier.reductions).peekable();
        let mut entries = Vec::new();
        for number in earlier.messages..=self.messages.len() {
            while let Some(made) = reductions.next_if(|made| made.at <= number) {
                entries.push(Entry {
                    role: Role::User,
                    parts: Cow::default(),
                    reduction: Some(Cow::Borrowed(&made.reduction)),
                    flow: Vec::new(),
                });
            }
            entries.extend(self.messages.get(number).map(|message| Entry {
                role: message.role,
                parts: Cow::Borrowed(&message.parts),
                reduction: None,
                flow: Vec::new(),
            }));
        }
        entries
    }

    fn document(&self) -> Document<'_> {
        Document {
            version: session_file::VERSION,
            system: self.system().map(Cow::Borrowed),
            flow: Some(SavedFlow {
                version: session_file::FLOW_VERSION,
                facts: self.flow.0.facts_after(0),
            }),
            tools: Cow::Borrowed(&self.tools),
            messages: self.entries_after(Length::default()),
        }
    }

    fn from_document(document: Document) -> Result<Self, &'static str> {
        let is_of_later_flow =
            (document.flow.as_ref()).is_some_and(|it| it.version != session_file::FLOW_VERSION);
        if document.version != session_file::VERSION || is_of_later_flow {
            return Err("it has a version that this toolcell does not read");
        }
        let mut conversation = Self::new(document.system.map(Cow::into_owned), &document.tools);
        // In an older file, the results before the first fact are those that the rule has not seen.
        let unseen = document.messages.iter().take_while(|it| it.flow.is_empty());
        let mut parts = unseen.flat_map(|entry| entry.parts.iter());
        conversation.flow.add(match document.flow {
            Some(saved) => saved.facts,
            None => Vec::from_iter(
                parts
                    .any(|it| matches!(it, Part::ToolResult(_)))
                    .then_some(Fact::Unseen),
            ),
        });
        for entry in document.messages {
            conversation.flow.add(entry.flow);
            let Some(reduction) = entry.reduction else {
                let message = Message::new(entry.role, entry.parts.into_owned());
                conversation.messages.push(message);
                continue;
            };
            if !entry.parts.is_empty() || !reduction.is_within(conversation.messages.len()) {
                return Err("a reduction does not fit the messages before it");
            }
            conversation.reduce(reduction.into_owned());
        }
        Ok(conversation)
    }
}

impl Serialize for Conversation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Conversation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_document(Document::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
