//! What the calls of one transaction have come to, which the outermost one needs in order to end.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use toolcell_core::{Activity, Denial, ErrorKind, Outcome, ToolError, text};

const MAX_INNER_CALLS: usize = 10_000;
/// How many irreversible effects an outcome names. The audit log has them all.
const MAX_NAMED_EFFECTS: usize = 50;
const MAX_EFFECT_BYTES: usize = 300;

#[derive(Default)]
pub struct Tally(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    calls: usize,
    /// Only its denials are used, for the bounds that it keeps on those.
    refused: Activity,
    /// Each effect that could not be held back, and how many times it has happened.
    irreversible: Vec<(String, usize)>,
    unnamed_effects: usize,
    /// The tools that have left changes.
    changers: BTreeSet<String>,
    asks_about_changes: bool,
    awaits_answer: bool,
}

impl Tally {
    pub fn count_calls(&self, more: usize) -> Result<(), ToolError> {
        let mut counts = self.0.lock();
        counts.calls += more;
        if counts.calls > MAX_INNER_CALLS {
            let limit = ToolError::fixed_limit(format!("{MAX_INNER_CALLS} calls of other tools"));
            return Err(limit.with_hint("split the job, or use a tool that does more in one call"));
        }
        Ok(())
    }

    pub fn note_denials(&self, denials: Vec<Denial>) {
        let refused = &mut self.0.lock().refused;
        denials.into_iter().for_each(|denial| refused.deny(denial));
    }

    pub fn note_irreversible(&self, effect: &str) {
        let (mut counts, effect) = (self.0.lock(), text::shorten(effect, MAX_EFFECT_BYTES));
        let has_room = counts.irreversible.len() < MAX_NAMED_EFFECTS;
        match counts.irreversible.iter_mut().find(|(it, _)| *it == effect) {
            Some((_, times)) => *times += 1,
            None if has_room => counts.irreversible.push((effect.into_owned(), 1)),
            None => counts.unnamed_effects += 1,
        }
    }

    pub fn has_acted(&self) -> bool {
        !self.0.lock().irreversible.is_empty()
    }

    /// Notes that a call of `tool` has left changes, and whether a person has to see them first.
    pub fn note_changes(&self, tool: &str, asks: bool) {
        let mut counts = self.0.lock();
        counts.changers.insert(tool.to_owned());
        counts.asks_about_changes |= asks;
    }

    pub fn changers(&self) -> BTreeSet<String> {
        self.0.lock().changers.clone()
    }

    pub fn asks_about_changes(&self) -> bool {
        self.0.lock().asks_about_changes
    }

    /// Notes that a question has gone to a client that answers by repeating the outermost call.
    pub fn note_deferred(&self) {
        self.0.lock().awaits_answer = true;
    }

    pub fn awaits_answer(&self) -> bool {
        self.0.lock().awaits_answer
    }

    /// Tells the outermost call's caller what was refused to the others and, after a failure, what stands.
    pub fn add_to(&self, outcome: &mut Outcome) {
        let counts = self.0.lock();
        outcome.denials.extend_from_slice(&counts.refused.denials);
        if outcome.result.is_ok() {
            return;
        }
        let named = counts
            .irreversible
            .iter()
            .map(|(effect, times)| match times {
                1 => effect.clone(),
                _ => format!("{effect} ({times} times)"),
            });
        let more = counts.unnamed_effects;
        let rest = (more > 0).then(|| format!("and {more} more, which the audit log has"));
        outcome.irreversible = named.chain(rest).collect();
        // A conflict's usual hint is to repeat the call.
        if let Err(error) = &mut outcome.result
            && error.kind == ErrorKind::Conflict
            && !outcome.irreversible.is_empty()
        {
            error.hint = Some(
                "its held-back changes were dropped; repeat only the steps that do not stand"
                    .into(),
            );
        }
    }
}
