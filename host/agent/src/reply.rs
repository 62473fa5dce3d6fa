//! Gathers the stream of one reply into a message.
//!
//! A reply that broke off is an error, and the requests of a reply that ran out of tokens are
//! marked so that they never run.

use futures_util::StreamExt;
use toolcell_core::{Error, ProblemKind, Tool, text};

use crate::text_calls::{self, after_thinking};
use crate::{Event, Finish, Message, ModelEvent, ModelStream, Part, Role, Usage};

const NOT_NATIVE: &str = "this model or server is not making native tool calls";
const SERVER_ADVICE: &str = "turn on tool parsing in the server (llama.cpp: --jinja; vLLM: --enable-auto-tool-choice \
                             and --tool-call-parser), or use a model that supports tools";

pub struct Reply {
    pub message: Message,
    pub finish: Finish,
    pub usage: Option<Usage>,
}

impl Reply {
    pub async fn gather(
        mut stream: ModelStream<'_>,
        emit: &(dyn Fn(Event) + Send + Sync),
    ) -> Result<Self, Error> {
        let mut parts = Vec::new();
        let mut finish = None;
        let mut usage = None;
        while let Some(event) = stream.next().await {
            match event.map_err(|error| error.or_kind(ProblemKind::Model))? {
                ModelEvent::Text(text) => emit(Event::Text { text }),
                ModelEvent::Part(part) => parts.push(part),
                ModelEvent::Usage(so_far) => usage = Some(so_far),
                ModelEvent::Notice(message) => emit(Event::Notice { message }),
                ModelEvent::Finish(why) => finish = Some(why),
            }
        }
        if let Some(usage) = usage {
            emit(Event::Usage(usage));
        }
        let finish = finish.ok_or_else(|| {
            Error::of_kind(
                ProblemKind::Model,
                "the model's reply broke off, and nothing of it was run; try again",
            )
        })?;
        // A server may close the arguments of a call that it cut off, so that they look whole.
        let parts = parts.into_iter().map(|part| match part {
            Part::ToolRequest(request) if finish == Finish::Truncated => Part::ToolRequest(
                request.unusable("the reply was cut off at its token limit; ask for less at once"),
            ),
            part => part,
        });
        Ok(Self {
            message: Message::new(Role::Assistant, parts.collect()),
            finish,
            usage,
        })
    }

    /// Refuses a reply that is a call printed as text or, with `recover`, turns it into requests.
    pub fn check_for_text_calls(&mut self, tools: &[Tool], recover: bool) -> Result<(), Error> {
        if tools.is_empty() || self.message.requests().next().is_some() {
            return Ok(());
        }
        let is_offered = |name: &str| tools.iter().any(|tool| tool.name == name);
        let whole = self.message.text();
        let answer = after_thinking(&whole);
        if answer.trim().is_empty() {
            // Reasoning is where a model tries things out, so nothing in it is ever run.
            let reasoning = self.message.parts.iter().filter_map(|part| match part {
                Part::Reasoning(reasoning) => Some(&*reasoning.text),
                part => part.as_text(),
            });
            if text_calls::find(&reasoning.collect::<String>(), is_offered)
                .calls
                .is_empty()
            {
                return Ok(());
            }
            return Err(Error::of_kind(
                ProblemKind::Model,
                format!(
                    "the model put a tool call in its reasoning and gave no answer: {NOT_NATIVE}; {SERVER_ADVICE}"
                ),
            ));
        }
        let printed = text_calls::find(answer, is_offered);
        if printed.is_empty() {
            return Ok(());
        }
        let unknown = printed.calls.iter().find(|call| !is_offered(&call.name));
        let advice = match unknown {
            Some(call) => {
                format!(
                    ". It names `{}`, which is not an offered tool",
                    text::shorten(&call.name, 128)
                )
            }
            None if printed.is_doubtful || self.finish != Finish::Complete => {
                ". It is incomplete or quoted, so it cannot be recovered".into()
            }
            None if !recover => ", or pass --recover-text-calls to run such calls".into(),
            None => {
                let parts = &mut self.message.parts;
                parts.retain(|part| part.as_text().is_none());
                parts.extend((!printed.rest.trim().is_empty()).then(|| Part::text(printed.rest)));
                parts.extend(printed.calls.into_iter().map(Part::ToolRequest));
                return Ok(());
            }
        };
        Err(Error::of_kind(
            ProblemKind::Model,
            format!(
                "the model printed a tool call as text, and it was not run: {NOT_NATIVE}; {SERVER_ADVICE}{advice}"
            ),
        ))
    }
}
