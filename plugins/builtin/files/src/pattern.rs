//! What `search_files` and `replace_in_files` look for.

use std::borrow::Cow;
use std::ops::Range;

use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_automata::util::syntax;
use toolcell_sdk::prelude::*;

use crate::accents;
use crate::text_file::with_lf;

pub struct Pattern {
    pub regex: Regex,
    cache: Cache,
    /// Whether it asks for a line break. Any other is matched within each line.
    pub spans_lines: bool,
    pub is_ascii: bool,
    pub anchors: Anchors,
}

/// Which anchors a pattern has. They say whether it finds in a block of lines all that it finds in each.
#[derive(PartialEq)]
pub enum Anchors {
    None,
    /// `^` or `$`
    OfLines,
    /// `\A` or `\z`, which here mean the ends of each line.
    OfText,
}

impl Anchors {
    fn of(pattern: &str, syntax: &syntax::Config) -> Self {
        match syntax::parse_with(pattern, syntax).map(|parsed| parsed.properties().look_set()) {
            Ok(looks) if !looks.contains_anchor() => Self::None,
            Ok(looks) if !looks.contains_anchor_haystack() => Self::OfLines,
            _ => Self::OfText,
        }
    }
}

impl Pattern {
    pub fn new(typed: &str, is_literal: bool) -> Result<Self> {
        let pattern = if is_literal {
            regex_syntax::escape(&with_lf(typed))
        } else {
            with_lf(typed)
        };
        let harmless = [r"\\", r"[^\n", r"[^\r\n"];
        let rest = (harmless.iter()).fold(pattern.clone(), |rest, part| rest.replace(part, " "));
        let spans_lines = ["\n", r"\n", "(?s", "(?is", "(?ms", r"[\s\S]"]
            .iter()
            .any(|mark| rest.contains(mark));
        let mut builder = Regex::builder();
        let syntax = syntax::Config::new().multi_line(true);
        builder.syntax(syntax);
        // Joining can spoil a pattern, as it does `\w` before an accent. That one is then used only as typed.
        let with_joined = match accents::joined(&pattern) {
            Cow::Owned(joined) => builder.build_many(&[&*pattern, &joined][..]).ok(),
            Cow::Borrowed(_) => None,
        };
        match with_joined.map_or_else(|| builder.build_many(&[&*pattern][..]), Ok) {
            Ok(regex) => Ok(Self {
                cache: regex.create_cache(),
                regex,
                spans_lines,
                is_ascii: typed.is_ascii(),
                anchors: Anchors::of(&pattern, &syntax),
            }),
            Err(error) => match error.syntax_error() {
                Some(error) => bail!("{error}\nTo look for this very text, pass literal=true."),
                None => {
                    bail!("the regular expression is too large; use fewer or smaller repetitions")
                }
            },
        }
    }

    /// Where the first match in `line` starts.
    pub fn find(&mut self, line: &str) -> Option<usize> {
        let mut start_in = |text: &str| {
            let found = self.regex.search_with(&mut self.cache, &Input::new(text));
            Some(found?.start())
        };
        start_in(line).or_else(|| match accents::joined(line) {
            Cow::Owned(joined) => Some(accents::original_position(line, start_in(&joined)?)),
            Cow::Borrowed(_) => None,
        })
    }

    /// Where the first match in `block` lies, which may run over several of its lines.
    pub fn first_in(&mut self, block: &[u8]) -> Option<Range<usize>> {
        let found = self.regex.search_with(&mut self.cache, &Input::new(block));
        Some(found?.range())
    }

    /// The lines, counting from 1, that each match in `text` covers. Its lines end in LF.
    pub fn line_spans(&self, text: &str) -> Vec<Range<u64>> {
        let text = accents::joined(text);
        let (mut position, mut line) = (0, 1);
        let mut line_at = |later: usize| {
            line += crate::lines::count_ends(&text.as_bytes()[position..later]);
            position = later;
            line
        };
        let mut spans: Vec<Range<u64>> = Vec::new();
        for found in self.regex.find_iter(&*text) {
            let first = line_at(found.start());
            let end = line_at(found.end().saturating_sub(1).max(found.start())) + 1;
            match spans.last_mut() {
                // Matches that begin on one line are one result, as they are within a line.
                Some(last) if last.start == first => last.end = end,
                _ => spans.push(first..end),
            }
        }
        spans
    }
}
