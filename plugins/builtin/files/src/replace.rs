//! `replace_in_files`. Every file's new text is worked out before any is written.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::{fs, io};

use common::show::{self, Attempt};
use regex_automata::PatternID;
use regex_automata::util::interpolate;
use toolcell_sdk::prelude::*;

use crate::accents;
use crate::diff::Diffs;
use crate::disk::Handle;
use crate::form::Named;
use crate::page::Page;
use crate::pattern::Pattern;
use crate::text_file::{Plain, TextFile, with_lf};
use crate::walk::{self, Filter};

/// The most files that the result names. It counts the others.
const MOST_NAMED_FILES: usize = 100;

pub struct Replacement {
    pattern: Pattern,
    /// The new text, in which `$` refers to a group.
    template: String,
}

/// A file that has matches, and its new contents.
struct Replaced {
    path: PathBuf,
    matches: usize,
    bytes: Vec<u8>,
}

/// A replacement with each `\\` as one backslash. An escape that some tools expand and others keep is refused.
fn unescaped(replacement: &str) -> Result<String> {
    let parts = Vec::from_iter(replacement.split(r"\\"));
    let is_unclear =
        |rest: &str| rest.starts_with(|next: char| next.is_ascii_digit() || "nrt".contains(next));
    if parts
        .iter()
        .any(|part| part.split('\\').skip(1).any(is_unclear))
    {
        bail!(
            r"the replacement has an escape such as \n or \1; write a group as ${{1}}, a line break or tab as itself, and a backslash as \\"
        );
    }
    Ok(parts.join(r"\"))
}

impl Replacement {
    pub fn new(pattern: &str, replacement: &str, is_literal: bool) -> Result<Self> {
        if pattern.is_empty() {
            bail!("the pattern is empty");
        }
        let pattern = Pattern::new(pattern, is_literal)?;
        let template = if is_literal {
            with_lf(replacement).replace('$', "$$")
        } else {
            unescaped(&with_lf(replacement))?
        };
        // The library puts nothing for a group that does not exist, which would lose `$name` in silence.
        let groups = pattern.regex.group_info();
        let group_count = groups.group_len(PatternID::ZERO);
        let mut highest = 0;
        let index_of = |name: &str| groups.to_index(PatternID::ZERO, name).or(Some(usize::MAX));
        let note = |index: usize, _: &mut String| highest = index.max(highest);
        interpolate::string(&template, note, index_of, &mut String::new());
        if highest >= group_count {
            bail!(
                "the replacement names a group that the pattern does not have; write a group as ${{1}}, and a $ as $$"
            );
        }
        Ok(Self { pattern, template })
    }

    pub fn run(
        &self,
        path: &Path,
        filter: &Filter,
        encoding: Named,
        dry_run: bool,
    ) -> Result<String> {
        let mut page = Page::new(None, u32::MAX, None)?;
        let mut diffs = Diffs::default();
        let mut files = Vec::new();
        let mut failure = None;
        let mut replace = |file: &Handle, path: &Path, shown: &str, _: &mut Page| {
            let before = TextFile::load(file, encoding)?;
            match self.apply(&before.text) {
                Ok((_, after)) if after == before.text => {}
                Ok((matches, after)) => {
                    if dry_run {
                        diffs.add(&before.text, &after, shown);
                    }
                    let (path, bytes) = (path.to_owned(), before.form.encode(&after)?);
                    files.push(Replaced {
                        path,
                        matches,
                        bytes,
                    });
                }
                Err(reason) => {
                    failure = Some(format!("nothing was changed, since in {shown} {reason}"));
                    return io::Result::Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        let if_none =
            walk::each_file(path, filter, &mut page, &mut replace).attempt("search", path)?;
        if let Some(failure) = failure {
            bail!("{failure}");
        }
        if files.is_empty() {
            return page.finish(&if_none.replacen("No matches.", "Nothing to replace.", 1));
        }
        let matches = show::count(
            files.iter().map(|file| file.matches as u64).sum(),
            "match",
            "matches",
        );
        let in_all = format!(
            "{matches} in {}",
            show::count(files.len() as u64, "file", "files")
        );
        if dry_run {
            return page.finish(&format!(
                "{}[Dry run: nothing was written. It would replace {in_all}.]",
                diffs.finish()
            ));
        }
        let mut text = format!("Replaced {in_all}.");
        for (
            number,
            Replaced {
                path,
                matches,
                bytes,
            },
        ) in files.iter().enumerate()
        {
            fs::write(path, bytes).attempt("write", path)?;
            match number {
                ..MOST_NAMED_FILES => text += &format!("\n{}: {matches}", show::path(path)),
                MOST_NAMED_FILES => text += &format!("\n[And {} more.]", files.len() - number),
                _ => {}
            }
        }
        page.finish(&text)
    }

    /// The number of matches in `saved`, and the text with each replaced.
    fn apply(&self, saved: &str) -> std::result::Result<(usize, String), String> {
        let plain = Plain::of(saved);
        let mut matches = 0;
        let found =
            (self.haystacks(&plain.text)).flat_map(|(start, text)| self.replacements(start, text));
        let after = plain.splice(found.inspect(|_| matches += 1))?;
        Ok((matches, after))
    }

    /// Each match in `text`, which begins at `start`, with what takes its place.
    fn replacements<'a>(
        &'a self,
        start: usize,
        text: &'a str,
    ) -> Box<dyn Iterator<Item = (Range<usize>, String)> + 'a> {
        match accents::joined(text) {
            Cow::Owned(joined) if self.pattern.regex.is_match(&joined) => {
                let mut original = accents::original_positions(text);
                let found = self.matches(&joined).map(|(old, new)| {
                    (start + original(old.start)..start + original(old.end), new)
                });
                Box::new(Vec::from_iter(found).into_iter())
            }
            _ => Box::new(
                self.matches(text)
                    .map(move |(old, new)| (start + old.start..start + old.end, new)),
            ),
        }
    }

    fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (Range<usize>, String)> + 'a {
        let found = self.pattern.regex.captures_iter(text);
        found.filter_map(move |groups| {
            Some((
                groups.get_match()?.range(),
                groups.interpolate_string(text, &self.template),
            ))
        })
    }

    /// The parts of `text` that are matched one by one, as a search does, and where each starts.
    fn haystacks<'a>(&self, text: &'a str) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
        let is_by_line = !self.pattern.spans_lines;
        let mut end = 0;
        text.split_inclusive(move |character| is_by_line && character == '\n')
            .map(move |part| {
                end += part.len();
                (
                    end - part.len(),
                    part.strip_suffix('\n')
                        .filter(|_| is_by_line)
                        .unwrap_or(part),
                )
            })
    }
}
