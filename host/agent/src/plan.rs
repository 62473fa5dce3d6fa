//! Chooses the next thing to leave out of a history. It does no I/O.
//!
//! Results that the model has already read go first, oldest first. Then older work is summarised.
//! The results that it has yet to read are cut only when they are most of the history.

use std::ops::Range;

use toolcell_core::text::counted;

use crate::reduction::{Reduction, Window, cut, images_in, text_in};
use crate::{Message, Part, Role, tokens};

/// Work of fewer tokens would take as many as a summary.
const MIN_SUMMARISED: usize = 200;
/// Past this many images in a request, Anthropic refuses large ones that it took before.
const MANY_IMAGES: usize = 20;

pub enum Step {
    /// A reduction, and what to tell the user of it.
    Reduce(Reduction, String),
    /// The model has to summarise the messages before this one.
    Summarise { before: usize },
}

/// The estimated tokens of one message, apart from the user's words.
struct Weight {
    total: usize,
    /// How many go if its results do.
    freeable: usize,
    /// How many results would go.
    results: usize,
}

impl Weight {
    fn of(message: &Message) -> Self {
        let mut weight = Self {
            total: 0,
            freeable: 0,
            results: 0,
        };
        for part in &message.parts {
            if message.role == Role::User && part.as_text().is_some() {
                continue;
            }
            let whole = tokens::of_part(part);
            weight.total += whole;
            if let Some(note) = after_cut(part, 0) {
                weight.freeable += whole.saturating_sub(tokens::of_part(&note));
                weight.results += 1;
            }
        }
        weight
    }
}

/// What a cut would leave of `part`, or None if it would change nothing.
fn after_cut(part: &Part, kept_bytes: usize) -> Option<Part> {
    let Part::ToolResult(result) = part else {
        return None;
    };
    let mut result = result.clone();
    cut(&mut result, kept_bytes).then_some(Part::ToolResult(result))
}

fn has_results(message: &Message) -> bool {
    (message.parts.iter()).any(|part| matches!(part, Part::ToolResult(_)))
}

/// A window, weighed. A place is an index into its messages.
pub struct Plan {
    pub window: Window,
    weights: Vec<Weight>,
    /// The tokens that are always sent: the instructions, the tools and the user's words.
    pub fixed: usize,
    /// The tokens of everything else.
    pub work: usize,
}

impl Plan {
    /// Weighs `window`, which follows `preamble` tokens of instructions and tools.
    pub fn new(window: Window, preamble: usize) -> Self {
        let weights: Vec<_> = window.messages.iter().map(Weight::of).collect();
        let words = (window.messages.iter())
            .filter(|message| message.role == Role::User)
            .flat_map(|message| &message.parts)
            .chain(&window.earlier_words)
            .filter(|part| part.as_text().is_some());
        let summary = window.summary.as_deref().map_or(0, tokens::of_text);
        Self {
            fixed: preamble + words.map(tokens::of_part).sum::<usize>(),
            work: summary + weights.iter().map(|it| it.total).sum::<usize>(),
            window,
            weights,
        }
    }

    /// The next step toward `kept` tokens of work. One summary covers about `max_summarised` tokens
    /// at most. Every step shortens the window, so there comes a time when there is none.
    pub fn make_room(&self, kept: usize, max_summarised: usize) -> Option<Step> {
        let excess = self.work.saturating_sub(kept);
        let unread = self.unread();
        let (old, old_results) = self.weigh(0..unread.start);
        let (new, new_results) = self.weigh(unread.clone());
        // Freeing only a sliver would bring the next turn here again, and spoil the provider's cache.
        if old_results > 0 && old_results >= old / 5 {
            return self.drop_results(unread.start, excess);
        }
        let covered = excess.min(max_summarised);
        let summarise_old = || self.summarise(unread.start, covered);
        let summarise_all = || self.summarise(unread.end, covered);
        let cut_new = || self.cut_results(unread.clone(), new_results, excess);
        let step = if old >= new / 2 {
            summarise_old()
        } else if new_results >= new / 2 {
            cut_new()
        } else {
            None
        };
        step.or_else(|| self.drop_results(unread.start, excess))
            .or_else(summarise_old)
            .or_else(cut_new)
            .or_else(summarise_all)
    }

    /// The step after a provider refused an image. It does not say which, so the likeliest go: those
    /// that it has never accepted, unless their number has brought in a stricter limit.
    pub fn drop_images(&self) -> Option<Step> {
        let messages = &self.window.messages;
        let images = |place: usize| messages[place].parts.iter().map(images_in).sum::<usize>();
        let count = |places: &Range<usize>| places.clone().map(images).sum::<usize>();
        let split = self.last_reply().unwrap_or(0);
        let mut suspects = [split..messages.len(), 0..split];
        if suspects.iter().map(count).sum::<usize>() > MANY_IMAGES {
            suspects.reverse();
        }
        let places = suspects.into_iter().find(|places| count(places) > 0)?;
        let first = places.clone().find(|&place| images(place) > 0)?;
        Some(Step::Reduce(
            Reduction::Images {
                messages: self.numbers(first..places.end),
            },
            format!("{} left out", counted(count(&places), "image")),
        ))
    }

    fn last_reply(&self) -> Option<usize> {
        (self.window.messages.iter()).rposition(|message| message.role == Role::Assistant)
    }

    /// The places of the last reply and its results. With no such results, the empty range after it.
    fn unread(&self) -> Range<usize> {
        let Some(reply) = self.last_reply() else {
            return 0..0;
        };
        let after = &self.window.messages[reply + 1..];
        match after.iter().rposition(has_results) {
            Some(last) => reply..reply + last + 2,
            None => reply + 1..reply + 1,
        }
    }

    /// The tokens in `places`, and how many of them are results that can go.
    fn weigh(&self, places: Range<usize>) -> (usize, usize) {
        let weights = &self.weights[places];
        (
            weights.iter().map(|it| it.total).sum(),
            weights.iter().map(|it| it.freeable).sum(),
        )
    }

    fn numbers(&self, places: Range<usize>) -> Range<usize> {
        self.window.start + places.start..self.window.start + places.end
    }

    /// Leaves out the oldest results before `end`, until `excess` tokens are free.
    fn drop_results(&self, end: usize, excess: usize) -> Option<Step> {
        let first = self.weights[..end].iter().position(|it| it.results > 0)?;
        let mut places = first..first;
        let mut freed = 0;
        let mut results = 0;
        for weight in &self.weights[first..end] {
            places.end += 1;
            freed += weight.freeable;
            results += weight.results;
            if freed >= excess {
                break;
            }
        }
        Some(Step::Reduce(
            Reduction::Results {
                messages: self.numbers(places),
                kept_bytes: 0,
            },
            format!("{} left out", counted(results, "old tool result")),
        ))
    }

    /// Cuts the results in `places`, which have `freeable` tokens, by about `excess`.
    fn cut_results(&self, places: Range<usize>, freeable: usize, excess: usize) -> Option<Step> {
        let first = (places.clone()).find(|&place| self.weights[place].results > 0)?;
        let parts = || (self.window.messages[first..places.end].iter()).flat_map(|it| &it.parts);
        let lengths = parts().filter_map(|part| match part {
            Part::ToolResult(result) => Some(text_in(result).len()),
            _ => None,
        });
        let share = 1.0 - excess as f64 / freeable.max(1) as f64;
        let kept_bytes = (lengths.max()? as f64 * share.clamp(0.02, 0.75)) as usize;
        let results = parts().filter_map(|it| after_cut(it, kept_bytes)).count();
        (results > 0).then(|| {
            Step::Reduce(
                Reduction::Results {
                    messages: self.numbers(first..places.end),
                    kept_bytes,
                },
                format!(
                    "{} cut to {kept_bytes} bytes",
                    counted(results, "new tool result")
                ),
            )
        })
    }

    /// Summarises the oldest `wanted` tokens before `end`, and never parts a call from its result.
    fn summarise(&self, end: usize, wanted: usize) -> Option<Step> {
        let mut covered = 0;
        let mut before = 0;
        while before < end {
            covered += self.weights[before].total;
            before += 1;
            let parts_a_call = self.window.messages.get(before).is_some_and(has_results);
            if covered >= wanted.max(MIN_SUMMARISED) && !parts_a_call {
                break;
            }
        }
        (covered >= MIN_SUMMARISED).then_some(Step::Summarise {
            before: self.window.start + before,
        })
    }
}
