//! `builtin:memory`. The notes are the plugin's state, so they belong to the project and no file holds them.

use std::time::SystemTime;

use common::{ListPage, limit_or, ranking};
use toolcell_sdk::ByCaller;
use toolcell_sdk::prelude::*;

const MAX_TEXT_BYTES: usize = 7_000;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Note {
    id: u64,
    /// The day on which it was made, in UTC.
    date: String,
    text: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    /// The oldest is first.
    notes: Vec<Note>,
    /// No id is used twice, so that `forget` with an old one cannot take another note.
    last_id: u64,
}

#[derive(Serialize, JsonSchema)]
struct Remembered {
    id: u64,
}

#[agent_tools]
impl Memory {
    /// Keep a fact for later conversations. Write it so that it can be understood alone.
    fn remember(&mut self, text: String) -> Result<Remembered> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_TEXT_BYTES {
            let problem =
                format!("text must have 1 to {MAX_TEXT_BYTES} bytes; keep one fact in each note");
            return Err(Error::invalid_arguments(problem));
        }
        if let Some(same) = self.notes.iter().find(|note| note.text == text) {
            return Ok(Remembered { id: same.id });
        }
        self.last_id += 1;
        self.notes.push(Note {
            id: self.last_id,
            date: format!(
                "{:.10}",
                humantime::format_rfc3339(SystemTime::now()).to_string()
            ),
            text: text.into(),
        });
        Ok(Remembered { id: self.last_id })
    }

    /// Find remembered notes by their words, the best first. With no query, list the newest first.
    fn recall(
        &self,
        query: Option<String>,
        /// Notes to skip
        offset: Option<u32>,
        /// Default 20
        limit: Option<u32>,
        digest: Option<String>,
    ) -> Result<ByCaller<Vec<Note>>> {
        let mut page = ListPage::new(offset, limit_or(limit, 20), digest)?;
        let (order, if_none) = match query.filter(|query| !query.trim().is_empty()) {
            Some(query) => (
                ranking::best_first(self.notes.iter().map(|note| &*note.text), &query),
                "No note has those words. With no query, recall lists them all.",
            ),
            None => (
                (0..self.notes.len()).rev().collect(),
                "Nothing is remembered.",
            ),
        };
        for note in order.into_iter().map(|at| &self.notes[at]) {
            // As JSON, a note stays on one line, and so cannot pass for several.
            page.push(json!(note).to_string(), note.clone())?;
            if page.is_full() {
                break;
            }
        }
        page.finish(if_none)
    }

    /// Delete a note, by the id that recall gives.
    fn forget(&mut self, id: u64) -> Result<String> {
        let at = self.notes.iter().position(|note| note.id == id);
        let at = at.ok_or_else(|| Error::invalid_arguments(format!("no note has the id {id}")))?;
        Ok(format!("Forgot: {}", self.notes.remove(at).text))
    }
}
