//! How many tokens a request takes, judged with no tokenizer.
//!
//! The estimate decides when to make room. The count of words is a floor: every tokenizer gives a
//! word at least one token, so a server that reports fewer has not read all that it was sent.

use toolcell_core::Tool;

use crate::reduction::{images_in, text_in};
use crate::text_calls::after_thinking;
use crate::{Message, Part, Role};

/// About what providers count for an image of full size.
const IMAGE: usize = 1600;
/// About what a chat template puts around a part.
const FRAMING: usize = 6;
/// A smaller count is taken for the placeholder of a server that does not count.
const MIN_CREDIBLE: usize = 64;

/// Four letters make a token. Digits, punctuation and other scripts take more.
pub fn of_text(text: &str) -> usize {
    let quarters = |byte: u8| 2 - usize::from(byte.is_ascii_alphabetic() || byte == b' ');
    text.bytes().map(quarters).sum::<usize>().div_ceil(4)
}

pub fn of_part(part: &Part) -> usize {
    let text = match part {
        Part::Text { text } => of_text(text),
        Part::ToolRequest(request) => {
            of_text(&request.name) + of_text(&request.arguments.to_string())
        }
        Part::ToolResult(result) => of_text(&text_in(result)),
        Part::Reasoning(reasoning) => of_text(&reasoning.text),
        Part::Image { .. } => 0,
    };
    FRAMING + text + IMAGE * images_in(part)
}

/// The tokens of what comes before the first message.
pub fn of_preamble(system: Option<&str>, tools: &[Tool]) -> usize {
    let of_tool = |tool: &Tool| {
        let schema = tool.input_schema.to_string();
        FRAMING + of_text(&tool.name) + of_text(&tool.description) + of_text(&schema)
    };
    system.map_or(0, of_text) + tools.iter().map(of_tool).sum::<usize>()
}

/// The runs of letters and digits or, in scripts with no spaces, one for every four letters.
fn words(text: &str) -> usize {
    let runs = text.split(|c: char| !c.is_alphanumeric() && c != '\'');
    let others = text.chars().filter(|c| !c.is_ascii() && c.is_alphabetic());
    let plain = runs.filter(|run| run.bytes().any(|byte| byte != b'\''));
    plain.count().max(others.count() / 4)
}

/// The words that every server shows its model. Many leave reasoning out, and rewrite arguments.
fn words_in(message: &Message) -> usize {
    let of_part = |part: &Part| match part {
        Part::Text { text } if message.role == Role::User => words(text),
        Part::Text { text } => words(after_thinking(text)),
        Part::ToolResult(result) => words(&text_in(result)),
        _ => 0,
    };
    message.parts.iter().map(of_part).sum()
}

/// One request, as we measure it and as its server did.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub reported: usize,
    estimated: usize,
    words: usize,
    prompts: usize,
    has_reasoning: bool,
}

impl Count {
    /// None if the server's count says nothing.
    pub fn new(
        reported: u64,
        system: Option<&str>,
        history: &[Message],
        tools: &[Tool],
    ) -> Option<Self> {
        let reported = usize::try_from(reported).ok()?;
        let parts = || history.iter().flat_map(|message| &message.parts);
        let preamble = tools.iter().map(|tool| &*tool.description).chain(system);
        let is_prompt = |it: &&Message| it.role == Role::User && !it.text().is_empty();
        (reported >= MIN_CREDIBLE).then(|| Self {
            reported,
            estimated: of_preamble(system, tools) + parts().map(of_part).sum::<usize>(),
            words: (preamble.map(words).chain(history.iter().map(words_in))).sum(),
            prompts: history.iter().filter(is_prompt).count(),
            has_reasoning: parts().any(|part| match part {
                Part::Text { text } => after_thinking(text).len() < text.len(),
                part => matches!(part, Part::Reasoning(_)),
            }),
        })
    }

    /// Whether the server dropped some of the request. `earlier` is a request that this one extends.
    pub fn shows_a_loss(&self, earlier: Option<Self>) -> bool {
        // At a new prompt servers stop counting old reasoning, so the count may rightly fall.
        let earlier = earlier.filter(|it| it.prompts == self.prompts || !it.has_reasoning);
        let has_stopped_growing = earlier.is_some_and(|earlier| {
            let added = self.words.saturating_sub(earlier.words);
            added > 0 && self.reported <= earlier.reported.saturating_add(added / 2)
        });
        has_stopped_growing || self.reported < self.words / 4 * 3
    }

    /// A context's size in estimated tokens, which is less if this request was denser than estimated.
    pub fn corrected(&self, context: usize) -> usize {
        // In a small request, the template's own tokens would pass for density.
        if self.estimated < context / 4 {
            return context;
        }
        let density = (self.reported as f64 / self.estimated as f64).clamp(1.0, 3.0);
        (context as f64 / density) as usize
    }
}
