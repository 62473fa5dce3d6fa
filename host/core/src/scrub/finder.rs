//! Finds values in a text, as they are or in base64, whichever of their characters are escaped.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};

use super::escapes::{OPENERS, readings};

/// The shortest piece of base64 that is searched for. A shorter one would match all over any text.
const MIN_BASE64_BYTES: usize = 4;
/// How much of a form has to be there before the slower comparison is worth making.
const OPENING_BYTES: usize = 4;
/// How many times longer than a value its spelling may be. `&DiacriticalGrave;` has 18 bytes for one.
const MAX_GROWTH: usize = 20;

#[derive(Debug)]
pub(super) struct Finder {
    forms: Vec<Vec<u8>>,
    /// Finds where a form may start: at its first bytes, or at fewer of them and then an escape.
    openings: AhoCorasick,
    /// The most bytes that one match can have.
    pub longest_match: usize,
}

/// One way in which a text has matched the start of a form so far.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Attempt {
    text_read: usize,
    form: usize,
    form_matched: usize,
}

fn forms(value: &str) -> Vec<Vec<u8>> {
    let mut forms = vec![value.into()];
    // Inside a longer text the value starts at any of three alignments, and shares a letter with each neighbour.
    for (offset, shared) in [(0, 0), (1, 2), (2, 3)] {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        let end = encoded.len() - usize::from(!(offset + value.len()).is_multiple_of(3));
        if let Some(own) = encoded
            .get(shared..end)
            .filter(|own| own.len() >= MIN_BASE64_BYTES)
        {
            forms.extend([own.into(), own.replace('+', "-").replace('/', "_").into()]);
        }
    }
    forms
}

fn openings(form: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let plain = &form[..form.len().min(OPENING_BYTES)];
    let escaped = (0..plain.len())
        .flat_map(|kept| OPENERS.map(|opener| [&plain[..kept], &[opener]].concat()));
    escaped.chain([plain.to_vec()])
}

fn distinct(items: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

impl Finder {
    /// Builds a finder for `values`, none of which may be empty.
    pub fn new(values: &[&str]) -> Result<Self, BuildError> {
        let forms = distinct(values.iter().copied().flat_map(forms));
        let openings = distinct(forms.iter().flat_map(|form| openings(form)));
        // Escapes come in either case, and a header's name is lowered.
        let openings = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .build(openings)?;
        let longest_value = values.iter().map(|value| value.len()).max().unwrap_or(1);
        Ok(Self {
            forms,
            openings,
            longest_match: MAX_GROWTH * longest_value,
        })
    }

    /// The longest match at each place before `starts_before`. Matches may overlap.
    pub fn matches(&self, text: &[u8], starts_before: usize) -> impl Iterator<Item = Range<usize>> {
        let searched = &text[..text.len().min(starts_before + OPENING_BYTES)];
        let starts = self
            .openings
            .find_overlapping_iter(searched)
            .map(|opening| opening.start());
        let mut attempts = Vec::new();
        starts
            .filter(move |start| *start < starts_before)
            .filter_map(move |start| {
                let window = &text[start..text.len().min(start + self.longest_match)];
                Some(start..start + self.match_length(window, &mut attempts)?)
            })
    }

    /// The length of the longest form that `text` starts with. `attempts` is empty, and saves an allocation.
    fn match_length(&self, text: &[u8], attempts: &mut Vec<Attempt>) -> Option<usize> {
        let mut longest = None;
        attempts.extend((0..self.forms.len()).map(|form| Attempt {
            text_read: 0,
            form,
            form_matched: 0,
        }));
        // The attempts that have read the least move on together. Those that meet again become one, so that a
        // run of backslashes, which has very many readings, does not multiply them.
        while let Some(&Attempt { text_read, .. }) = attempts.first() {
            let readings = readings(&text[text_read..]);
            let moving = attempts.partition_point(|attempt| attempt.text_read == text_read);
            for index in 0..moving {
                let Attempt {
                    form, form_matched, ..
                } = attempts[index];
                let wanted = &self.forms[form][form_matched..];
                if wanted.is_empty() {
                    longest = Some(text_read);
                }
                for (meaning, length) in readings.iter().flatten() {
                    attempts.extend(meaning.lengths_in(wanted).into_iter().flatten().map(
                        |matched| Attempt {
                            text_read: text_read + length,
                            form,
                            form_matched: form_matched + matched,
                        },
                    ));
                }
            }
            attempts.drain(..moving);
            attempts.sort_unstable();
            attempts.dedup();
        }
        longest
    }
}
