//! Runs the loop for one prompt, until it ends or the person stops it.

use std::fs::File;
use std::sync::Arc;

use toolcell::agent::{Agent, Conversation, Role, Stop};
use toolcell::{CancellationToken, Error};
use toolcell_store::Home;

use super::screen::Screen;
use super::undo::Turns;
use crate::print;
use crate::signals::StopSignals;
use crate::spinner::Spinner;

/// A conversation, and all that it takes to continue it.
pub struct Talk {
    pub conversation: Conversation,
    pub home: Home,
    pub agent: Agent,
    pub screen: Arc<Screen>,
    pub turns: Arc<Turns>,
    pub spinner: Spinner,
    pub max_turns: usize,
    pub _session_lock: Option<File>,
}

/// How the work on one prompt ended. The person has been told the cause.
#[derive(PartialEq)]
pub enum Ending {
    Answered,
    Limit { flag: &'static str },
    Cancelled,
    Failed,
}

impl Talk {
    pub async fn take_turn(&mut self) -> Result<Ending, Error> {
        let signals = StopSignals::catch_while_printing()?;
        let ended = self
            .spinner
            .clone()
            .during(self.run_until_stopped(signals))
            .await;
        let last = self.conversation.messages().last();
        let answer = last
            .filter(|last| last.role == Role::Assistant)
            .map(|last| last.text());
        if let (Ok(Stop::Answered | Stop::MaxTokens), Some(answer)) = (&ended, &answer) {
            self.screen.answer(answer);
        }
        let (ending, cause) = match ended {
            _ if !self.screen.finish() => return Ok(Ending::Failed),
            Ok(Stop::Answered) if answer.is_some() => return Ok(Ending::Answered),
            Ok(Stop::MaxTurns) => (
                Ending::Limit {
                    flag: "--max-turns",
                },
                format!(
                    "the model wants more tool turns than the limit of {}",
                    self.max_turns
                ),
            ),
            Ok(Stop::MaxTokens) => (
                Ending::Limit {
                    flag: "--max-tokens",
                },
                "the reply was cut off at its token limit".into(),
            ),
            Ok(Stop::Cancelled) => (Ending::Cancelled, "cancelled".into()),
            Ok(_) => (Ending::Failed, "the model gave no answer".into()),
            Err(error) => (Ending::Failed, error.to_string()),
        };
        print::message(
            if ending == Ending::Failed {
                "error"
            } else {
                "stopped"
            },
            cause,
        );
        Ok(ending)
    }

    async fn run_until_stopped(&mut self, mut signals: StopSignals) -> Result<Stop, Error> {
        let cancel = CancellationToken::new();
        let mut running = Box::pin(self.agent.run(&mut self.conversation, &cancel));
        tokio::select! {
            biased;
            () = print::stdout_closes() => {}
            () = signals.next() => self.screen.interrupt(),
            ended = &mut running => return ended,
        }
        cancel.cancel();
        // The tools report their own ends, since it may have been too late to stop them.
        tokio::select! {
            ended = running => ended,
            () = signals.next() => {
                self.screen.abandon();
                Ok(Stop::Cancelled)
            }
        }
    }
}
