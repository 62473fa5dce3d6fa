//! `/undo` in a chat, which takes back the last turn that did something, and tells the model.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use toolcell::agent::{Conversation, Event, Message, Part, Role};
use toolcell::{Error, Tool};
use toolcell_core::changes;
use toolcell_manage::changes::{Changes, Target};
use toolcell_project::Host;

use crate::{change, print};

/// The turns of this chat that may have changed something. Each turn is one run.
pub struct Turns {
    host: Arc<Host>,
    session: Option<PathBuf>,
    read_only: HashSet<String>,
    runs: Mutex<Vec<String>>,
}

impl Turns {
    pub fn new(host: Arc<Host>, session: Option<PathBuf>, tools: &[Tool]) -> Self {
        let read_only = tools.iter().filter(|tool| tool.read_only);
        Self {
            host,
            session,
            read_only: read_only.map(|tool| tool.name.clone()).collect(),
            runs: Mutex::default(),
        }
    }

    /// A turn counts even if nothing of it can be undone, or `/undo` would reach past it to one that the person did
    /// not mean.
    pub fn note(&self, event: &Event) {
        let Event::ToolEnd { name, outcome, .. } = event else {
            return;
        };
        let may_have_acted = !outcome.changes.is_empty() || !self.read_only.contains(name);
        let mut runs = self.runs.lock();
        if may_have_acted && !outcome.run.is_empty() && runs.last() != Some(&outcome.run) {
            runs.push(outcome.run.clone());
        }
    }

    /// Says whether it has undone anything. It blocks.
    pub fn undo_last(&self, conversation: &mut Conversation) -> Result<bool, Error> {
        let Some(run) = self.runs.lock().pop() else {
            print::notes([
                "This chat has no turn left to undo. `toolcell change:list` shows older changes.",
            ]);
            return Ok(false);
        };
        let undone = match Changes::of(&self.host).and_then(|it| it.undo(Target::Run(&run), false))
        {
            Ok(Ok(undone)) => undone,
            Ok(Err(error)) => {
                print::tool_failure(&error);
                self.runs.lock().push(run);
                return Ok(false);
            }
            Err(error) => {
                print::failure(error.context("the last turn has nothing to undo"));
                return Ok(false);
            }
        };
        let names = change::tell(&self.host.location.root, &undone).join("\n");
        let summary = changes::summary(&undone.changes);
        let stands: String = undone
            .stands
            .iter()
            .map(|line| format!("\nThis still stands: {line}"))
            .collect();
        // The names of files are not the person's words, and must vouch for nothing.
        let note = format!(
            "[The user has undone your latest turn whose changes still stood. The undo had to {summary}.\n{names}{stands}\n\
             Read those files again before you rely on them, and do not repeat the changes unless asked.]"
        );
        conversation.push(Message::new(Role::User, vec![Part::text(note)]));
        self.session
            .as_ref()
            .map_or(Ok(()), |path| conversation.save(path))?;
        Ok(true)
    }
}
