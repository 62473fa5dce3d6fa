//! The globs that `find_files` and `search_files` take.

use std::borrow::Cow;

use toolcell_sdk::prelude::*;

use crate::accents::joined;

/// Each takes two of the 128 bytes that are not ASCII, and one more is needed: see [`narrow`].
const MAX_WIDE_CHARACTERS: usize = 63;
const MAX_READINGS: usize = 100;

/// A glob, in each way that it may have been meant.
pub struct Glob {
    readings: Vec<Reading>,
    /// What to say if nothing matches.
    pub advice: Option<&'static str>,
}

impl Glob {
    pub fn new(typed: &str) -> Result<Self> {
        let mut texts = vec![typed.to_owned()];
        // A second reading of a negation would let in what the first leaves out.
        if !typed.starts_with('!') {
            texts.extend(listed(typed).map(String::from));
            let with_brackets = texts.iter().filter(|text| text.contains('['));
            texts.extend(Vec::from_iter(
                with_brackets.flat_map(|text| literal_brackets(text)),
            ));
        }
        if texts.len() > MAX_READINGS {
            bail!("the glob lists too many patterns; write them in braces, as in *.{{js,ts}}");
        }
        let mut readings = Vec::from_iter(texts.iter().filter_map(|text| Reading::new(text).ok()));
        if readings.is_empty() {
            readings.push(Reading::new(typed)?);
        }
        let is_foreign = typed.contains(['|', '(', '\\', ' ', ';', '^', '$', '+'])
            || (typed.starts_with('.') && !typed.contains('/'));
        let advice = "\n[No name matches the glob, which is not a regular expression. Write it like *.js, *.{js,ts} or src/**/*.js.]";
        Ok(Self {
            readings,
            advice: is_foreign.then_some(advice),
        })
    }

    pub fn matches(&self, path: &str, name: &str, is_directory: bool) -> bool {
        (self.readings.iter()).any(|reading| reading.matches(path, name, is_directory))
    }

    pub fn may_match_below(&self, directory: &str) -> bool {
        (self.readings.iter()).any(|reading| reading.may_match_below(directory))
    }
}

/// The globs of a list such as `*.js, *.ts`. One glob alone is no list.
fn listed(typed: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let parts = typed.split(move |character| {
        depth += i32::from("{[".contains(character)) - i32::from("}]".contains(character));
        character == ',' && depth == 0
    });
    parts.filter(move |part| *part != typed).map(str::trim)
}

/// The glob with brackets as part of a name, as in `routes/[slug]`: everywhere, and only in its directories.
fn literal_brackets(text: &str) -> [String; 2] {
    let escape = |part: &str| part.replace('[', "\\[").replace(']', "\\]");
    let (directories, name) = text.split_at(text.rfind('/').unwrap_or(0));
    [escape(text), escape(directories) + name]
}

struct Reading {
    pattern: Vec<u8>,
    /// If the pattern has `?` or `[…]`, its distinct characters that are not ASCII.
    wide: Option<Vec<char>>,
    whole_path: bool,
    only_directories: bool,
    /// The start that every match shares.
    literal: String,
}

impl Reading {
    fn new(typed: &str) -> Result<Self> {
        if typed.is_empty() {
            bail!("the glob is empty; `*` matches everything");
        }
        if typed.starts_with('/') || typed.starts_with("../") {
            bail!(
                "a glob is matched below `path`, so it cannot start with / or ../; put that part in `path`"
            );
        }
        if let Err(error) = fast_glob::validate(typed) {
            bail!("the glob is not valid: {error}");
        }
        let trimmed = typed.trim_end_matches('/');
        let pattern = joined(trimmed.trim_start_matches("./")).into_owned();
        let whole_path = trimmed.contains('/');
        let literal = pattern
            .split(['*', '?', '[', '{', '!', '\\'])
            .next()
            .filter(|_| whole_path);
        let literal = literal.unwrap_or("").to_owned();
        let wide = pattern.contains(['?', '[']).then(|| {
            let firsts = pattern
                .char_indices()
                .filter(|(at, wide)| !wide.is_ascii() && !pattern[..*at].contains(*wide));
            firsts.map(|(_, wide)| wide).collect::<Vec<_>>()
        });
        if wide
            .as_ref()
            .is_some_and(|wide| wide.len() > MAX_WIDE_CHARACTERS)
        {
            bail!(
                "a glob with ? or [ may have {MAX_WIDE_CHARACTERS} different characters that are not ASCII; use * for some"
            );
        }
        Ok(Self {
            pattern: narrow(&pattern, wide.as_deref()).into_owned(),
            wide,
            whole_path,
            only_directories: trimmed != typed,
            literal,
        })
    }

    fn matches(&self, path: &str, name: &str, is_directory: bool) -> bool {
        let subject = joined(if self.whole_path { path } else { name });
        (is_directory || !self.only_directories)
            && fast_glob::glob_match(&self.pattern, narrow(&subject, self.wide.as_deref()))
    }

    fn may_match_below(&self, directory: &str) -> bool {
        let directory = joined(directory);
        directory.starts_with(&self.literal) || self.literal.starts_with(&*directory)
    }
}

/// `fast_glob` takes `?` and `[…]` for one byte, so this gives each character one. Those of `wide` get odd
/// bytes in their order, and any other the even byte between its neighbours, which keeps ranges true.
fn narrow<'a>(text: &'a str, wide: Option<&[char]>) -> Cow<'a, [u8]> {
    let Some(wide) = wide.filter(|_| !text.is_ascii()) else {
        return text.as_bytes().into();
    };
    let byte = |character: char| {
        if character.is_ascii() {
            return character as u8;
        }
        let lower = wide.iter().filter(|other| **other < character).count() as u8;
        0x80 + 2 * lower + u8::from(wide.contains(&character))
    };
    text.chars().map(byte).collect()
}
