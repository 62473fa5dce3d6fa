//! Carries a question from a call that has nobody to ask to the page, in another process, and its answer back.
//!
//! Each open page and each waiting call keeps a file locked, in a directory that only this user can enter. So what a
//! dead process has left counts for nothing.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toolcell_core::changes::Excerpt;
use toolcell_core::{Approval, ApprovalRequest, Error, Sandbox};

use crate::files::{self, cannot};
use crate::{Home, uses};

const PAGE: &str = "page-";
const QUESTION: &str = "question-";
const ANSWER: &str = "answer";
const POLL: Duration = Duration::from_millis(50);
const MAX_CHANGES: usize = 500;
const MAX_DIFF_BYTES: usize = 512 << 10;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The answers that a page can give, as they are written.
const ANSWERS: [(Approval, &str); 3] = [
    (Approval::Granted, "allow"),
    (Approval::GrantedForConversation, "always"),
    (Approval::Refused, "refuse"),
];

/// What the page shows of a call that waits.
#[derive(Serialize, Deserialize)]
pub struct Question {
    /// The name under which it is answered.
    #[serde(skip)]
    pub name: String,
    pub asked: SystemTime,
    pub client: Option<String>,
    pub tool: String,
    pub plugin: String,
    pub sandbox: Sandbox,
    pub arguments: Vec<String>,
    pub reach: Vec<String>,
    /// None if the tool has yet to run.
    pub changes: Option<Excerpt>,
    pub has_conversation: bool,
    /// Why the rule across calls asks.
    pub reason: Option<String>,
    /// What a yes for the conversation allows.
    pub lasting_subject: String,
}

/// One project's open questions.
pub struct Questions {
    directory: PathBuf,
}

/// A file that shows that its owner is there. Dropping this removes it.
pub struct Presence(NamedTempFile);

impl Questions {
    pub fn new(home: &Home, root: &Path) -> Self {
        Self {
            directory: home.of_project("questions", root),
        }
    }

    fn announce(&self, prefix: &str, contents: &[u8]) -> Result<Presence, Error> {
        files::create_private_dir(&self.directory)?;
        let mut names = tempfile::Builder::new();
        let created = names
            .prefix(prefix)
            .rand_bytes(16)
            .tempfile_in(&self.directory);
        let announced = created.and_then(|mut file| {
            file.write_all(contents)?;
            file.as_file().lock()?;
            Ok(Presence(file))
        });
        announced.map_err(cannot("write in", &self.directory))
    }

    /// The names with this prefix whose owners are there. What has had no owner for a while is removed.
    fn present(&self, prefix: &str) -> Vec<String> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten()
        {
            // The lock is a shared one, so that two who look at once do not take each other for the owner.
            if File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_err()) {
                names.extend(
                    entry
                        .file_name()
                        .into_string()
                        .ok()
                        .filter(|it| it.starts_with(prefix)),
                );
            } else if uses::age(&entry.path()).is_some_and(|age| age > Duration::from_secs(60)) {
                let _ = fs::remove_file(entry.path());
            }
        }
        names.sort();
        names
    }

    /// Says that a person is looking at the page, until the result is dropped.
    pub fn watch(&self) -> Result<Presence, Error> {
        self.announce(PAGE, b"")
    }

    pub fn is_watched(&self) -> bool {
        !self.present(PAGE).is_empty()
    }

    /// Puts `request` on the page, and waits for as long as that is open.
    pub async fn ask(&self, request: ApprovalRequest, client: Option<String>) -> Approval {
        let question = Question {
            name: String::new(),
            asked: SystemTime::now(),
            client,
            arguments: request.argument_lines(),
            changes: (!request.changes.is_empty())
                .then(|| Excerpt::new(&request.changes, MAX_CHANGES, MAX_DIFF_BYTES)),
            lasting_subject: request.lasting_subject(),
            reason: request.reason,
            tool: request.tool,
            plugin: request.plugin,
            sandbox: request.sandbox,
            reach: request.authority,
            has_conversation: request.has_conversation,
        };
        let json = serde_json::to_vec(&question).unwrap_or_default();
        let posted = self.announce(QUESTION, &json);
        let Ok(Presence(file)) = posted.inspect_err(|error| tracing::error!("{error}")) else {
            return Approval::Unavailable;
        };
        let answer = file.path().with_extension(ANSWER);
        loop {
            let is_watched = self.is_watched();
            if let Ok(given) = fs::read_to_string(&answer) {
                let _ = fs::remove_file(&answer);
                let known = ANSWERS.iter().find(|(_, written)| *written == given);
                return known.map_or(Approval::Refused, |(approval, _)| *approval);
            }
            if !is_watched {
                return Approval::Unavailable;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// The names of the questions that wait for an answer.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.present(QUESTION);
        names.retain(|name| !self.directory.join(name).with_extension(ANSWER).exists());
        names
    }

    /// Those questions, oldest first.
    pub fn open(&self) -> Vec<Question> {
        let read = |name: String| {
            let json = files::read_at_most(&self.directory.join(&name), MAX_FILE_BYTES).ok()?;
            Some(Question {
                name,
                ..serde_json::from_slice(&json).ok()?
            })
        };
        let mut questions = Vec::from_iter(self.names().into_iter().filter_map(read));
        questions.sort_by_key(|question| question.asked);
        questions
    }

    /// Answers `allow`, `always` or `refuse`. Gives false if the question no longer waits.
    pub fn answer(&self, name: &str, answer: &str) -> Result<bool, Error> {
        if !self.names().iter().any(|open| open == name) {
            return Ok(false);
        }
        let file = self.directory.join(name).with_extension(ANSWER);
        files::write_atomically(&file, answer.as_bytes()).map(|()| true)
    }
}
