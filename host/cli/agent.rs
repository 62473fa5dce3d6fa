//! `agent:run` and `agent:chat`, in which a model answers prompts by calling the project's tools.

mod chat;
mod files;
mod input;
mod options;
mod screen;
mod session;
mod talk;
mod undo;

use std::process::ExitCode;

use clap::Args;
use toolcell::Error;
use toolcell::agent::Role;

pub use self::chat::Chat;
use self::options::Options;
use self::screen::Showing;
use self::talk::Ending;
use crate::print;
use crate::project_flags::ProjectFlags;

const NO_PROMPT: &str = "there is no prompt: give one, or - to read it from stdin, or a --session that has something to continue";

#[derive(Args)]
pub struct Run {
    /// What to ask, or - to read it from stdin; with none, --session is continued
    prompt: Option<String>,
    /// Print the model's text as it comes
    #[arg(long)]
    stream: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

impl Run {
    pub async fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let prompt = self.prompt.map(input::prompt).transpose()?;
        let is_saved = self.options.session.is_some();
        if prompt.is_none() && !is_saved {
            return Err(Error::new(NO_PROMPT));
        }
        let showing = match (self.json, self.stream) {
            (true, _) => Showing::Json,
            (false, true) => Showing::Stream,
            (false, false) => Showing::Answer,
        };
        let mut talk = self.options.start(flags, showing).await?;
        match (prompt, talk.conversation.messages().last()) {
            (Some(prompt), _) => talk.conversation.say(prompt),
            (None, None) => return Err(Error::new(NO_PROMPT)),
            // Not every provider continues from a reply of its own, so the model is asked to.
            (None, Some(last))
                if last.role == Role::Assistant && last.requests().next().is_none() =>
            {
                talk.conversation.say("Continue.");
            }
            (None, Some(_)) => {}
        }

        let ending = talk.take_turn().await?;
        let hint = match (&ending, is_saved) {
            (Ending::Answered, _) => return Ok(ExitCode::SUCCESS),
            (Ending::Failed, _) | (Ending::Cancelled, false) => return Ok(ExitCode::FAILURE),
            (Ending::Cancelled, true) => "to continue, run this again without a PROMPT".into(),
            (Ending::Limit { flag }, true) => {
                format!("to continue, run this again without a PROMPT; {flag} raises the limit")
            }
            (Ending::Limit { flag }, false) => {
                format!("raise {flag}, or pass --session FILE so that a run can be continued")
            }
        };
        print::message("hint", hint);
        Ok(ExitCode::FAILURE)
    }
}
