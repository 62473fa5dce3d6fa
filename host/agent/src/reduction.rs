//! What is left out of a history when it is sent.
//!
//! A conversation keeps every message, and beside them the reductions that were made. Applying
//! those gives the same history each time. That matters, because providers bind a model's reasoning
//! to all that came before it: for the same reason, the notes below must keep their words.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use toolcell_core::Content;

use crate::{Message, Part, Reasoning, Role, ToolResult};

const RESULT_LEFT_OUT: &str = "[This result was left out to make room in the context.]";
const RESULT_CUT: &str =
    "\n[The rest of this result was left out to make room in the context. Ask for less at once.]";
const IMAGE_LEFT_OUT: &str =
    "[An image was left out: the provider refused it, or another that was sent with it.]";
const PROMPT_LEFT_OUT: &str = "[A prompt that was too long to be answered was left out.]";
const AFTER_SUMMARY: &str = "[That was your summary of the work on the messages above, which no \
                             longer fitted in the context. Go on from there.]";
/// A result is cut only if that saves more than this, which is more than any note takes.
const MIN_SAVED_BYTES: usize = 200;

/// One change to what is sent. Messages are numbered from 0, through the whole conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Reduction {
    /// The results in these messages keep only the start of their text.
    Results {
        messages: Range<usize>,
        kept_bytes: usize,
    },
    /// Notes take the place of the images in these messages.
    Images { messages: Range<usize> },
    /// The user's words and `text` take the place of the messages before this one.
    Summary { before: usize, text: String },
    /// A note takes the place of this prompt, which got no answer and was followed by another.
    Prompt { message: usize },
}

impl Reduction {
    /// Whether the reduction names only messages among the first `count`.
    pub fn is_within(&self, count: usize) -> bool {
        match self {
            Self::Results { messages, .. } | Self::Images { messages } => {
                messages.start <= messages.end && messages.end <= count
            }
            Self::Summary { before, .. } => *before <= count,
            Self::Prompt { message } => *message < count,
        }
    }
}

/// A reduction, and how many messages the conversation had when it was made.
#[derive(Clone, Debug, PartialEq)]
pub struct Made {
    pub at: usize,
    pub reduction: Reduction,
}

/// A history with its reductions applied.
pub struct Window {
    /// The number of the first message that no summary covers.
    pub start: usize,
    /// The summary of the messages before `start`.
    pub summary: Option<String>,
    /// What the user said before `start`.
    pub earlier_words: Vec<Part>,
    /// The messages from `start` on.
    pub messages: Vec<Message>,
}

impl Window {
    /// Applies `reductions`, each of which [is within](Reduction::is_within) its own `at`.
    pub fn of(whole: &[Message], reductions: &[Made]) -> Self {
        let summary = reductions.iter().rev().find_map(|it| match &it.reduction {
            Reduction::Summary { before, text } => Some((*before, text.clone())),
            _ => None,
        });
        let (start, summary) = summary.unzip();
        let start = start.unwrap_or(0);
        let earlier_words = (whole[..start].iter().enumerate())
            .filter(|(number, message)| {
                message.role == Role::User && !is_left_out(*number, reductions)
            })
            .flat_map(|(_, message)| &message.parts)
            .filter(|part| part.as_text().is_some());
        let mut window = Self {
            start,
            summary,
            earlier_words: earlier_words.cloned().collect(),
            messages: whole[start..].to_vec(),
        };
        reductions.iter().for_each(|made| window.apply(made));
        window
    }

    fn apply(&mut self, made: &Made) {
        let first_changed = match &made.reduction {
            Reduction::Results {
                messages,
                kept_bytes,
            } => {
                for part in self.parts_in(messages.clone()) {
                    if let Part::ToolResult(result) = part {
                        cut(result, *kept_bytes);
                    }
                }
                messages.start
            }
            Reduction::Images { messages } => {
                self.parts_in(messages.clone()).for_each(replace_images);
                messages.start
            }
            Reduction::Summary { .. } => 0,
            Reduction::Prompt { message } => {
                for prompt in self.messages_in(*message..message + 1) {
                    prompt.parts = vec![Part::text(PROMPT_LEFT_OUT)];
                }
                *message
            }
        };
        // Reasoning that followed the change was bound to what is no longer sent.
        for message in self.messages_in(first_changed..made.at) {
            message.parts.retain(|part| match part {
                Part::Reasoning(reasoning) => signs_a_call(reasoning),
                _ => true,
            });
        }
    }

    fn messages_in(&mut self, numbers: Range<usize>) -> &mut [Message] {
        let places =
            numbers.start.saturating_sub(self.start)..numbers.end.saturating_sub(self.start);
        self.messages.get_mut(places).unwrap_or_default()
    }

    fn parts_in(&mut self, numbers: Range<usize>) -> impl Iterator<Item = &mut Part> {
        self.messages_in(numbers)
            .iter_mut()
            .flat_map(|message| &mut message.parts)
    }

    /// The history to send. The summary is the model's own message, so that nothing that a tool
    /// returned can come back with the user's authority.
    pub fn into_history(mut self) -> Vec<Message> {
        // Providers want the user to speak first, even one who only showed an image.
        if self.earlier_words.is_empty() {
            self.earlier_words.push(Part::text("[no words]"));
        }
        let opening = self.summary.map(|summary| {
            [
                Message::new(Role::User, self.earlier_words),
                Message::new(Role::Assistant, vec![Part::text(summary)]),
                Message::new(Role::User, vec![Part::text(AFTER_SUMMARY)]),
            ]
        });
        opening.into_iter().flatten().chain(self.messages).collect()
    }
}

fn is_left_out(message: usize, reductions: &[Made]) -> bool {
    (reductions.iter()).any(|made| made.reduction == Reduction::Prompt { message })
}

/// The longest prompt that is still sent, though it got no answer and the user has since given another.
pub fn unanswered_prompt(whole: &[Message], reductions: &[Made]) -> Option<usize> {
    let is_prompt = |it: &Message| {
        it.role == Role::User && it.parts.iter().all(|part| part.as_text().is_some())
    };
    let pairs = whole.windows(2).enumerate();
    let unanswered = pairs
        .filter(|(number, pair)| pair.iter().all(is_prompt) && !is_left_out(*number, reductions));
    let (bytes, number) = unanswered
        .map(|(number, pair)| (pair[0].text().len(), number))
        .max()?;
    (bytes > MIN_SAVED_BYTES).then_some(number)
}

/// Whether this is the signature that Gemini puts on a call in Chat Completions. It is bound to that
/// call alone, which is refused without it.
fn signs_a_call(reasoning: &Reasoning) -> bool {
    reasoning.data.get("call").is_some()
}

/// A result's text, with its parts on lines of their own.
pub fn text_in(result: &ToolResult) -> String {
    let texts = result.content.iter().filter_map(|content| match content {
        Content::Text { text } => Some(&**text),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// Leaves `result` with its first `kept_bytes` and a note, if that makes it shorter. Says whether it did.
pub fn cut(result: &mut ToolResult, kept_bytes: usize) -> bool {
    let mut text = text_in(result);
    let has_image = result.content.iter().any(is_image);
    if !has_image && text.len().saturating_sub(kept_bytes) <= MIN_SAVED_BYTES {
        return false;
    }
    text.truncate(text.floor_char_boundary(kept_bytes));
    text += if text.is_empty() {
        RESULT_LEFT_OUT
    } else {
        RESULT_CUT
    };
    result.content = vec![Content::Text { text }];
    true
}

fn is_image(content: &Content) -> bool {
    matches!(content, Content::Image { .. })
}

pub fn images_in(part: &Part) -> usize {
    match part {
        Part::Image { .. } => 1,
        Part::ToolResult(result) => result.content.iter().filter(|it| is_image(it)).count(),
        _ => 0,
    }
}

fn replace_images(part: &mut Part) {
    match part {
        Part::Image { .. } => *part = Part::text(IMAGE_LEFT_OUT),
        Part::ToolResult(result) => {
            for content in result.content.iter_mut().filter(|it| is_image(it)) {
                *content = Content::Text {
                    text: IMAGE_LEFT_OUT.into(),
                };
            }
        }
        _ => {}
    }
}
