//! A conversation, and the file that it is saved in.
//!
//! A request that was left without a result gets one before anything else is added, so a provider
//! accepts the history even after a run was killed.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use toolcell_core::{Error, ProblemKind, Tool, json, text};

use crate::{Message, Part, Role, results};

const VERSION: u64 = 1;
const MAX_FILE_BYTES: usize = 256 << 20;
/// A file may hold so many JSON values more than its length allows, since short messages are dense.
const SPARE_VALUES: usize = 1_000_000;

/// A history that only grows, with the tools that were offered at its start. Providers bind a model's
/// reasoning to all that came before it, so nothing in it can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    version: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    system: Option<String>,
    tools: Vec<Tool>,
    messages: Vec<Message>,
}

impl Conversation {
    /// An empty conversation in which `tools` are offered.
    pub fn new(system: Option<String>, tools: &[Tool]) -> Self {
        Self {
            version: VERSION,
            system,
            tools: tools.to_vec(),
            messages: Vec::new(),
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

    /// Adds the person's words.
    pub fn say(&mut self, text: impl Into<String>) {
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

    /// Reads a saved conversation. None if there is no such file, or it is empty.
    pub fn load(path: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let path = path.as_ref();
        let message =
            |problem: String| format!("{} {}", path.display(), text::shorten(&problem, 500));
        let unusable = |problem: String| Error::of_kind(ProblemKind::Model, message(problem));
        let unreadable =
            |error: io::Error| Error::io(message(format!("cannot be read: {error}")), error);
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Ok(found) if !found.is_file() || found.len() > MAX_FILE_BYTES as u64 => {
                return Err(unusable("is not a regular file of at most 256 MiB".into()));
            }
            Err(error) => return Err(unreadable(error)),
            Ok(_) => {}
        }
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        Self::decode(&bytes).map_err(unusable)
    }

    /// Reads a file's contents, or says what is wrong with the file.
    fn decode(bytes: &[u8]) -> Result<Option<Self>, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        if bytes.len() > MAX_FILE_BYTES {
            return Err(format!(
                "is larger than the limit of {} MiB; name another file to start a new conversation",
                MAX_FILE_BYTES >> 20
            ));
        }
        let text = text::without_bom(bytes).trim_ascii();
        if text.is_empty() {
            return Ok(None);
        }
        let damaged = |error| {
            format!("is not a saved conversation ({error}); name another file to start a new one")
        };
        let limit = json::values_within(text.len()) + SPARE_VALUES;
        match serde_json::from_slice::<Versioned>(text)
            .map_err(damaged)?
            .version
        {
            VERSION => json::parse(text, limit).map(Some).map_err(damaged),
            other => Err(format!(
                "has version {other}, and this toolcell reads {VERSION}; upgrade toolcell"
            )),
        }
    }

    /// Saves the conversation, replacing the file in one step. Only the file's owner can read it.
    ///
    /// A conversation that [`Self::load`] would refuse is not saved, and the file stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let cannot_save = |problem: &str| {
            format!(
                "cannot save the conversation to {}: {problem}",
                path.display()
            )
        };
        let unwritable =
            |error: io::Error| Error::io(cannot_save(&error.kind().to_string()), error);
        let bytes = serde_json::to_vec_pretty(self).map_err(|error| unwritable(error.into()))?;
        Self::decode(&bytes).map_err(|problem| {
            let problem = format!("the file stays as it was, since the new one {problem}");
            Error::of_kind(
                ProblemKind::Model,
                cannot_save(&text::shorten(&problem, 500)),
            )
        })?;
        let write = || -> io::Result<()> {
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.write_all(&bytes)?;
            file.as_file().sync_data()?;
            Ok(file.persist(path).map(drop)?)
        };
        write().map_err(unwritable)
    }
}
