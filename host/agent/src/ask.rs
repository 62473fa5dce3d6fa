//! Gets the model's next reply, and sends less where the whole history cannot be taken.
//!
//! The user is told of every reduction. Those that led to no accepted request are taken back, so a
//! conversation loses nothing to a failure that they could not cure.

use toolcell_core::{Error, ProblemKind, Tool, text};
use toolcell_schema::dialect::Dialect;

use crate::plan::{Plan, Step};
use crate::reduction::{Reduction, Window};
use crate::reply::Reply;
use crate::text_calls::{self, after_thinking};
use crate::tokens::{self, Count};
use crate::{Conversation, Event, Finish, Message, Model, Part, Role, summary};

/// How often one request is made shorter and sent again. Each time halves its work.
const MAX_REFUSALS: usize = 12;
/// A request for a summary that is refused at this many tokens is not made shorter.
const MIN_TRANSCRIPT: usize = 400;
const FULL: &str = "the conversation has outgrown the model's context";

pub struct Asker<'a> {
    pub model: &'a dyn Model,
    pub offered: &'a [Tool],
    pub context_tokens: Option<usize>,
    pub on_event: &'a (dyn Fn(Event) + Send + Sync),
    /// Whether the user has been told, in this run, that the server drops history.
    pub has_warned: bool,
}

impl Asker<'_> {
    pub async fn reply(&mut self, conversation: &mut Conversation) -> Result<Reply, Error> {
        let earlier = conversation.reductions();
        let reply = self.ask_until_accepted(conversation).await;
        if reply.as_ref().is_err_and(is_curable) {
            conversation.keep_reductions(earlier);
        }
        reply
    }

    async fn ask_until_accepted(
        &mut self,
        conversation: &mut Conversation,
    ) -> Result<Reply, Error> {
        let mut refusals = 0;
        loop {
            self.keep_within_context(conversation).await?;
            let refusal = match self.ask(conversation).await {
                Err(error) if is_curable(&error) && refusals < MAX_REFUSALS => error,
                reply => return reply,
            };
            refusals += 1;
            let plan = self.plan(conversation);
            let is_reduced = if refusal.kind() == ProblemKind::ContextFull {
                self.make_room(conversation, &plan, plan.work / 2).await?
                    || self.drop_unanswered_prompt(conversation)
            } else if let Some(Step::Reduce(reduction, what)) = plan.drop_images() {
                self.reduce(
                    conversation,
                    reduction,
                    "the provider refused an image",
                    &what,
                );
                true
            } else {
                false
            };
            if !is_reduced {
                return Err(refusal);
            }
        }
    }

    async fn ask(&mut self, conversation: &mut Conversation) -> Result<Reply, Error> {
        let history = conversation.window().into_history();
        let system = conversation.system();
        let stream = self.model.stream(system, &history, self.offered);
        let reply = Reply::gather(stream, self.on_event).await?;
        // Gemini's usage may be the sum of several requests, so it is no measure of one. It refuses
        // what it cannot read.
        let count = (reply.usage)
            .filter(|_| !matches!(self.model.dialect(), Dialect::Gemini))
            .and_then(|usage| Count::new(usage.input_tokens, system, &history, self.offered));
        let earlier = conversation.note_count(count);
        if let Some(count) = count.filter(|count| count.shows_a_loss(earlier) && !self.has_warned) {
            self.has_warned = true;
            self.tell(format!(
                "the server's context seems too small: it read only {} tokens, so it has dropped part \
                 of the conversation, perhaps the task itself; give it a larger context (for Ollama, set \
                 OLLAMA_CONTEXT_LENGTH), and pass that size as --context-tokens",
                count.reported
            ));
        }
        Ok(reply)
    }

    fn plan(&self, conversation: &Conversation) -> Plan {
        let preamble = tokens::of_preamble(conversation.system(), self.offered);
        Plan::new(conversation.window(), preamble)
    }

    /// Makes room before a request is sent, if the context's size is known. Of the room that work
    /// can have, a quarter is left for the reply.
    async fn keep_within_context(&self, conversation: &mut Conversation) -> Result<(), Error> {
        let Some(given) = self.context_tokens else {
            return Ok(());
        };
        let context = conversation.count().map_or(given, |it| it.corrected(given));
        loop {
            let plan = self.plan(conversation);
            let room = context.saturating_sub(plan.fixed);
            if room > 0 && plan.work <= room - room / 4 {
                return Ok(());
            }
            if room > 0 && self.make_room(conversation, &plan, room / 2).await? {
                continue;
            }
            if plan.work < room {
                return Ok(());
            }
            if self.drop_unanswered_prompt(conversation) {
                continue;
            }
            let needed = (plan.fixed + plan.work).saturating_mul(given) / context.max(1);
            return Err(Error::of_kind(
                ProblemKind::ContextFull,
                format!(
                    "the conversation takes about {needed} tokens and cannot be made to fit a context of \
                     {given}, since the tools, the instructions and the prompts are always sent; raise \
                     the server's context and --context-tokens, offer fewer tools with `only`, or start \
                     a new conversation"
                ),
            ));
        }
    }

    /// Takes one step toward `kept` tokens of work. False if nothing more can go.
    async fn make_room(
        &self,
        conversation: &mut Conversation,
        plan: &Plan,
        kept: usize,
    ) -> Result<bool, Error> {
        // The request for a summary has no tools, so it can use some of their room.
        let mut max_transcript = kept + kept / 2 + plan.fixed / 2;
        let (reduction, what) = loop {
            let before = match plan.make_room(kept, max_transcript) {
                None => return Ok(false),
                Some(Step::Reduce(reduction, what)) => break (reduction, what),
                Some(Step::Summarise { before }) => before,
            };
            // These are the messages as they were, with the results that have since been left out.
            let work = &conversation.messages()[plan.window.start..before];
            let max_words = (kept / 4).clamp(40, 1500);
            match self
                .summarise(&plan.window, work, max_transcript, max_words)
                .await
            {
                Ok(text) => {
                    let what =
                        format!("the first {before} messages summarised, apart from the prompts");
                    break (Reduction::Summary { before, text }, what);
                }
                Err(error)
                    if error.kind() == ProblemKind::ContextFull
                        && max_transcript > MIN_TRANSCRIPT =>
                {
                    max_transcript /= 2;
                }
                Err(error) => return Err(error.context("cannot summarise the conversation")),
            }
        };
        self.reduce(conversation, reduction, FULL, &what);
        Ok(true)
    }

    /// The last resort, without which one prompt that was too long would make every later one fail.
    fn drop_unanswered_prompt(&self, conversation: &mut Conversation) -> bool {
        let Some(message) = conversation.unanswered_prompt() else {
            return false;
        };
        let what = "an earlier prompt left out, which got no answer";
        self.reduce(conversation, Reduction::Prompt { message }, FULL, what);
        true
    }

    async fn summarise(
        &self,
        window: &Window,
        work: &[Message],
        max_transcript: usize,
        max_words: usize,
    ) -> Result<String, Error> {
        let transcript = summary::transcript(window, work, max_transcript);
        let request = [Message::new(Role::User, vec![Part::text(transcript)])];
        let instructions = summary::instructions(max_words);
        // The summary is no part of the answer, so its text is not shown.
        let quietly = |event: Event| {
            if !matches!(event, Event::Text { .. }) {
                (self.on_event)(event);
            }
        };
        let stream = self.model.stream(Some(&instructions), &request, &[]);
        let reply = Reply::gather(stream, &quietly).await?;
        let whole = reply.message.text();
        let summary = after_thinking(&whole).trim();
        // A model may go on with the work instead. A real summary may quote a call, but is mostly other text.
        let printed = text_calls::find(summary, |_| true);
        let is_call = reply.message.requests().next().is_some()
            || (!printed.calls.is_empty() && printed.rest.len() < summary.len() / 2);
        if reply.finish == Finish::Truncated {
            self.tell(
                "the summary was cut off at the reply's token limit; raise --max-tokens".into(),
            );
        }
        if summary.is_empty() || is_call || matches!(reply.finish, Finish::Stopped(_)) {
            return Err(Error::of_kind(
                ProblemKind::Model,
                "the model gave no summary; try again, or use a model with a larger context",
            ));
        }
        Ok(text::shorten(summary, max_words * 8).into_owned())
    }

    fn reduce(&self, conversation: &mut Conversation, reduction: Reduction, why: &str, what: &str) {
        conversation.reduce(reduction);
        self.tell(format!("{why}, so the run goes on with {what}"));
    }

    fn tell(&self, message: String) {
        (self.on_event)(Event::Notice { message });
    }
}

/// Whether a request that failed so may be accepted with something left out.
fn is_curable(error: &Error) -> bool {
    matches!(
        error.kind(),
        ProblemKind::ContextFull | ProblemKind::ImageRefused
    )
}
