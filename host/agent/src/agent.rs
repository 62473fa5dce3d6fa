//! The agent loop: stream a reply, run the tools that it asks for, and stream again.
//!
//! A run takes a bounded number of turns, and its last event is always `Done` or `Error`.

use std::path::PathBuf;
use std::sync::Arc;

use toolcell_core::trace::Span;
use toolcell_core::{
    Approval, ApprovalRequest, Approver, CancellationToken, Error, ErrorKind, ProblemKind,
    ShownFiles, Tool, ToolError, Toolbox, new_id,
};

use crate::ask::Asker;
use crate::reply::Reply;
use crate::turn::Turn;
use crate::{Conversation, Event, Finish, Message, Model, Role, Stop};

/// Added to the conversation when the user cancels a reply. It is saved with the conversation.
const STOPPED: &str =
    "[The user stopped the reply to this. Do not go on with it unless asked again.]";

/// Lets a model use a toolbox.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    model: Arc<dyn Model>,
    toolbox: Arc<dyn Toolbox>,
    max_result_bytes: usize,
    on_event: Arc<dyn Fn(Event) + Send + Sync>,
    approver: Option<Approver>,
    max_turns: usize,
    context_tokens: Option<usize>,
    recover_text_calls: bool,
    session: Option<PathBuf>,
    /// It lasts from run to run, since a person edits files between the turns of a chat.
    shown: Arc<ShownFiles>,
}

impl Agent {
    /// An agent that takes at most 5 tool turns in a run, and shows a model 128 KiB of each result.
    pub fn new(model: Arc<dyn Model>, toolbox: Arc<dyn Toolbox>) -> Self {
        Self {
            model,
            toolbox,
            max_result_bytes: 128 << 10,
            on_event: Arc::new(drop),
            approver: None,
            max_turns: 5,
            context_tokens: None,
            recover_text_calls: false,
            session: None,
            shown: Arc::default(),
        }
    }

    /// How many replies of one run may have their tools run.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.max_turns = turns;
        self
    }

    /// The size of the model's context, for a server that cuts a long request in silence. The history
    /// is then shortened before it gets that long. Otherwise, it is shortened when it is refused.
    pub fn context_tokens(mut self, tokens: usize) -> Self {
        self.context_tokens = Some(tokens);
        self
    }

    /// How many bytes of a result's text the model is shown.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.max_result_bytes = bytes;
        self
    }

    /// Runs a call of an offered tool that the model printed as text, which is otherwise an error.
    pub fn recover_text_calls(mut self, recover: bool) -> Self {
        self.recover_text_calls = recover;
        self
    }

    /// Saves the conversation to `path` at the start of a run, and each time it grows.
    pub fn save_to(mut self, path: impl Into<PathBuf>) -> Self {
        self.session = Some(path.into());
        self
    }

    /// Passes each event to `report` as it happens. `report` must not block.
    pub fn on_event(mut self, report: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.on_event = Arc::new(report);
        self
    }

    /// Lets `approver` ask a person about each call that needs their yes.
    pub fn approve_with<F>(
        mut self,
        approver: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Approval> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |request| Box::pin(approver(request))));
        self
    }

    /// Continues `conversation`, whose last message must be the user's. A tool's failure goes to the model, so an
    /// error here is the provider's, the reply's or the session file's. `cancel` stops the reply and the tools.
    pub async fn run(
        &self,
        conversation: &mut Conversation,
        cancel: &CancellationToken,
    ) -> Result<Stop, Error> {
        let span = Span::of_agent_run();
        let ended = span.around(self.take_turns(conversation, cancel)).await;
        if let Err(error) = &ended {
            span.fail(format_args!("{:?}", error.kind()));
        }
        (self.on_event)(match &ended {
            Ok(stop) => Event::Done { stop: *stop },
            Err(error) => Event::Error {
                message: error.to_string(),
            },
        });
        ended
    }

    async fn take_turns(
        &self,
        conversation: &mut Conversation,
        cancel: &CancellationToken,
    ) -> Result<Stop, Error> {
        if conversation.take_was_torn() {
            (self.on_event)(Event::Notice {
                message: "the session's last save was cut short, so it goes on from the one before"
                    .into(),
            });
        }
        conversation.close_open_requests();
        if conversation
            .messages()
            .last()
            .is_none_or(|last| last.role != Role::User)
        {
            return Err(Error::of_kind(
                ProblemKind::Model,
                "the conversation has nothing to answer; give a prompt",
            ));
        }
        // Running a stopped conversation with no new prompt means that the user wants it to go on.
        if conversation
            .messages()
            .last()
            .is_some_and(|last| last.text() == STOPPED)
        {
            conversation.say("Continue.");
        }
        let offered = self.offered(conversation.tools())?;
        self.save(conversation)?;
        let (run, mut turns) = (new_id(), 0);
        let mut asker = Asker {
            model: &*self.model,
            offered: &offered,
            context_tokens: self.context_tokens,
            on_event: &*self.on_event,
            has_warned: false,
        };
        loop {
            let Some(reply) = cancel.run_until_cancelled(asker.reply(conversation)).await else {
                // Without this note, the model would take the stopped request for part of the next
                // one.
                conversation.say(STOPPED);
                return self.save(conversation).map(|()| Stop::Cancelled);
            };
            // Reductions are saved even if the reply failed, since a summary has been paid for.
            self.save(conversation)?;
            let mut reply = reply?;
            if let Finish::Stopped(reason) = &reply.finish {
                return Err(Error::of_kind(
                    ProblemKind::Model,
                    format!("the provider stopped the reply ({reason}), and nothing of it was run"),
                ));
            }
            reply.check_for_text_calls(&offered, self.recover_text_calls)?;
            conversation.make_ids_unique(&mut reply.message);
            let requests: Vec<_> = reply.message.requests().cloned().collect();
            if requests.is_empty() {
                return self.end_with(reply, conversation);
            }
            conversation.push(reply.message);
            self.save(conversation)?;

            let refusal = (turns == self.max_turns).then(|| {
                ToolError::new(
                    ErrorKind::Limit,
                    format!(
                        "the call was not run: the run reached its limit of {turns} tool turns"
                    ),
                )
                .with_hint("if the user continues, call it again")
            });
            let turn = Turn {
                toolbox: &*self.toolbox,
                dialect: self.model.dialect(),
                offered: &offered,
                approver: self.approver.as_ref(),
                on_event: &self.on_event,
                shown: &self.shown,
                run: &run,
                allowed: conversation.allowed(),
                flow: conversation.flow(),
                max_result_bytes: self.max_result_bytes,
                cancel,
                refusal,
            };
            conversation.push(Message::new(Role::User, turn.answer(&requests).await));
            self.save(conversation)?;
            if cancel.is_cancelled() {
                return Ok(Stop::Cancelled);
            }
            if turn.refusal.is_some() {
                return Ok(Stop::MaxTurns);
            }
            turns += 1;
        }
    }

    /// Ends the run with a reply that asks for no tool. A reply with no text stays out of the
    /// history, because providers refuse a history that holds one.
    fn end_with(&self, reply: Reply, conversation: &mut Conversation) -> Result<Stop, Error> {
        let has_text = !reply.message.text().trim().is_empty();
        if has_text {
            conversation.push(reply.message);
            self.save(conversation)?;
        }
        Ok(match reply.finish {
            Finish::Truncated => Stop::MaxTokens,
            _ if has_text => Stop::Answered,
            _ => Stop::NoAnswer,
        })
    }

    /// The tools that the model's dialect can express. Each of the others is reported in a notice.
    fn offered(&self, tools: &[Tool]) -> Result<Vec<Tool>, Error> {
        let mut offered = tools.to_vec();
        for withheld in self
            .model
            .dialect()
            .adapt(tools)
            .map_err(|error| error.or_kind(ProblemKind::Model))?
            .withheld
        {
            offered.retain(|tool| tool.name != withheld.name);
            (self.on_event)(Event::Notice {
                message: format!("withheld tool `{}`: {}", withheld.name, withheld.reason),
            });
        }
        Ok(offered)
    }

    fn save(&self, conversation: &Conversation) -> Result<(), Error> {
        self.session
            .as_ref()
            .map_or(Ok(()), |path| conversation.save(path))
    }
}
