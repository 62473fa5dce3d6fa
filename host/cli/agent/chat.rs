//! `agent:chat`, which takes one prompt after another from a terminal or from the lines of stdin.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use parking_lot::Mutex;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio::signal::unix::{SignalKind, signal};
use toolcell::Error;

use super::options::Options;
use super::screen::Showing;
use super::talk::{Ending, Talk};
use super::{files, input};
use crate::project_flags::ProjectFlags;
use crate::signals::StopSignals;
use crate::{print, prompt};

const HISTORY_ENTRIES: usize = 1000;
const END_BRACKETED_PASTE: &str = "\x1b[?2004l";

#[derive(Args)]
pub struct Chat {
    #[command(flatten)]
    options: Options,
}

impl Chat {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let talk = self.options.start(flags, Showing::Stream).await?;
        if prompt::is_possible() {
            with_a_person(talk).await
        } else {
            with_a_script(talk).await
        }
    }
}

async fn with_a_person(mut talk: Talk) -> Result<ExitCode, Error> {
    let editor = Arc::new(Mutex::new(Editor::open(files::chat_history(&talk.home)?)?));
    let mut terminate = signal(SignalKind::terminate()).map_err(unusable)?;
    let modes = tcgetattr(io::stdin()).map_err(unusable)?;
    let tools = talk.conversation.tools().len();
    let messages = talk.conversation.messages().len();
    let earlier = if messages > 0 {
        format!(" Earlier messages: {messages}.")
    } else {
        String::new()
    };
    print::notes([format!(
        "Tools: {tools}.{earlier} Ctrl-C ends a turn, and Ctrl-D the chat. /undo takes a turn back."
    )]);
    loop {
        let editor = editor.clone();
        let line = tokio::select! {
            biased;
            _ = terminate.recv() => {
                // The editor is still reading, so it cannot put the terminal back itself.
                let _ = tcsetattr(io::stdin(), OptionalActions::Now, &modes);
                print::stderr(&format!("{END_BRACKETED_PASTE}\n"));
                return Ok(ExitCode::FAILURE);
            }
            line = read(move || editor.lock().line()) => line?,
        };
        let Some(line) = line else {
            return Ok(ExitCode::SUCCESS);
        };
        if !line.trim().is_empty() {
            answer(&mut talk, line).await?;
            print::stderr("\n");
        }
    }
}

/// Takes prompts from stdin. With nobody there to take the next turn, a signal ends the whole chat.
async fn with_a_script(mut talk: Talk) -> Result<ExitCode, Error> {
    let mut signals = StopSignals::catch()?;
    let mut status = ExitCode::SUCCESS;
    loop {
        let line = tokio::select! {
            biased;
            () = signals.next() => return Ok(ExitCode::FAILURE),
            line = read(input::line) => line?,
        };
        let Some(line) = line else { return Ok(status) };
        if print::stdout_is_closed() {
            return Ok(ExitCode::FAILURE);
        }
        if !line.trim().is_empty() && answer(&mut talk, line).await? != Ending::Answered {
            status = ExitCode::FAILURE;
        }
    }
}

async fn answer(talk: &mut Talk, line: String) -> Result<Ending, Error> {
    if line.trim().starts_with("/undo ") {
        print::notes(["/undo takes no argument. Each one goes a turn further back."]);
        return Ok(Ending::Failed);
    }
    if line.trim() == "/undo" {
        let is_undone =
            tokio::task::block_in_place(|| talk.turns.undo_last(&mut talk.conversation))?;
        return Ok(if is_undone {
            Ending::Answered
        } else {
            Ending::Failed
        });
    }
    talk.conversation.say(line);
    let ending = talk.take_turn().await?;
    if let Ending::Limit { flag } = ending {
        print::message(
            "hint",
            format_args!("tell it to continue; {flag} raises the limit"),
        );
    }
    Ok(ending)
}

/// Runs a `blocking` read on a thread of its own. On one of Tokio's threads, it would hold up the
/// exit.
async fn read(
    blocking: impl FnOnce() -> Result<Option<String>, Error> + Send + 'static,
) -> Result<Option<String>, Error> {
    let (sender, line) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .spawn(move || _ = sender.send(blocking()))
        .map_err(unusable)?;
    line.await.map_err(unusable)?
}

fn unusable(error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read the next prompt: {error}"))
}

struct Editor {
    lines: DefaultEditor,
    history: PathBuf,
}

impl Editor {
    fn open(history: PathBuf) -> Result<Self, Error> {
        // The terminal itself is used, so that stdout holds only the model's text.
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .history_ignore_space(true);
        let config = config
            .max_history_size(HISTORY_ENTRIES)
            .map_err(unusable)?
            .build();
        let mut lines = DefaultEditor::with_config(config).map_err(unusable)?;
        if history.exists()
            && let Err(error) = lines.load_history(&history)
        {
            print::warning(format_args!("cannot read {}: {error}", history.display()));
        }
        Ok(Self { lines, history })
    }

    /// The next line, or None for Ctrl-D. Ctrl-C gives an empty line.
    fn line(&mut self) -> Result<Option<String>, Error> {
        let line = match self.lines.readline("> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => String::new(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(unusable(error)),
        };
        let kept = self
            .lines
            .add_history_entry(&line)
            .and_then(|_| self.lines.append_history(&self.history));
        if let Err(error) = kept {
            print::warning(format_args!(
                "cannot write {}: {error}",
                self.history.display()
            ));
        }
        Ok(Some(line))
    }
}
