//! `search_files`. Files are read a line at a time.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::ops::ControlFlow;
use std::path::Path;

use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use toolcell_sdk::prelude::*;

use crate::disk::{Handle, Kind, Reader};
use crate::glob::Glob;
use crate::page::Page;
use crate::read::{is_utf16, require_text};
use crate::show::{self, Attempt};
use crate::walk::{Found, Walk};
use crate::{accents, lines};

const MAX_CONTEXT_LINES: u32 = 20;
const MAX_LINE_BYTES: u64 = 16 << 20;
const EXCERPT_BYTES: usize = 300;

pub struct Search {
    regex: Regex,
    cache: Cache,
    context: usize,
    page: Page,
}

impl Search {
    pub fn new(pattern: &str, context: u32, page: Page) -> Result<Self> {
        if context > MAX_CONTEXT_LINES {
            bail!("context is at most {MAX_CONTEXT_LINES}; read_file gives longer ranges");
        }
        // Joining can spoil a pattern, as it does `\w` before an accent. That one is then used only as typed.
        let with_joined = match accents::joined(pattern) {
            Cow::Owned(joined) => Regex::new_many(&[pattern, &joined][..]).ok(),
            Cow::Borrowed(_) => None,
        };
        match with_joined.map_or_else(|| Regex::new_many(&[pattern][..]), Ok) {
            Ok(regex) => Ok(Self {
                cache: regex.create_cache(),
                regex,
                context: context as usize,
                page,
            }),
            Err(error) => match error.syntax_error() {
                Some(error) => {
                    bail!(
                        "{error}\nA backslash before a character such as ( or [ makes it literal."
                    )
                }
                None => {
                    bail!("the regular expression is too large; use fewer or smaller repetitions")
                }
            },
        }
    }

    pub fn run(mut self, path: &Path, glob: &Glob, include_ignored: bool) -> Result<String> {
        let top = Handle::open(path).attempt("search", path)?;
        if !top.is_directory() {
            let mut reader = top.reader();
            reader
                .fill_buf()
                .and_then(require_text)
                .attempt("search", path)?;
            let _page_is_full = self
                .lines(&mut reader, &show::path(path))
                .attempt("search", path)?;
            return self.page.finish("No matches.");
        }
        let prefix = show::prefix(path);
        let walked = Walk::new(&top, path, glob, include_ignored).run(&mut |below, found| {
            let shown = [&prefix, below].concat();
            match found {
                Found::Match(Kind::RegularFile) => {
                    match top
                        .open_below(below)
                        .and_then(|file| self.unless_binary(&file, &show::one_line(&shown)))
                    {
                        Ok(flow) => return flow,
                        Err(error) => self.page.note_failure(&shown, &error),
                    }
                }
                Found::Match(_) => {}
                Found::Failure(error) => self.page.note_failure(&shown, &error),
                Found::Gap(error) => self.page.note_gap(&shown, &error),
            }
            ControlFlow::Continue(())
        });
        self.page
            .finish(&walked.attempt("search", path)?.no_matches())
    }

    /// Where the first match in `line` starts.
    fn find(&mut self, line: &str) -> Option<usize> {
        let mut start_in = |text: &str| {
            Some(
                self.regex
                    .search_with(&mut self.cache, &Input::new(text))?
                    .start(),
            )
        };
        start_in(line).or_else(|| match accents::joined(line) {
            Cow::Owned(joined) => Some(accents::original_position(line, start_in(&joined)?)),
            Cow::Borrowed(_) => None,
        })
    }

    fn unless_binary(&mut self, file: &Handle, shown: &str) -> io::Result<ControlFlow<()>> {
        let mut reader = file.reader();
        let start = reader.fill_buf()?;
        match require_text(start) {
            Ok(()) => self.lines(&mut reader, shown),
            Err(error) if is_utf16(start) => Err(error),
            Err(_) => {
                self.page.note_binary(shown);
                Ok(ControlFlow::Continue(()))
            }
        }
    }

    fn lines(&mut self, reader: &mut Reader, shown: &str) -> io::Result<ControlFlow<()>> {
        if reader.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
            reader.consume(3);
        }
        let mut buffer = Vec::new();
        let mut before = VecDeque::<String>::new();
        let mut after = 0;
        let mut is_utf8 = true;
        for number in 1_u64.. {
            buffer.clear();
            match lines::next(reader, MAX_LINE_BYTES, |piece| {
                buffer.extend_from_slice(piece)
            })? {
                0 => break,
                MAX_LINE_BYTES => {
                    return Err(io::Error::other(format!(
                        "line {number} is 16 MiB or longer"
                    )));
                }
                _ => {}
            }
            let line = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            // `.` matches no stray byte, but does match what stands in for one.
            let text =
                str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
            if is_utf8 && matches!(text, Cow::Owned(_)) {
                is_utf8 = false;
                let reason = format!(
                    "line {number} is not UTF-8, so only ASCII is sure to be found in the file"
                );
                self.page.note_gap(shown, &io::Error::other(reason));
            }
            let line = text.as_bytes();
            if let Some(start) = self.find(&text) {
                let ControlFlow::Continue(is_shown) = self.page.admit(&[shown.as_bytes(), line])
                else {
                    return Ok(ControlFlow::Break(()));
                };
                if is_shown {
                    before
                        .iter()
                        .for_each(|line| self.page.push_line(&[shown, line]));
                    self.page
                        .push_line(&[shown, &format!(":{number}:"), &excerpt(line, start)]);
                    after = self.context;
                }
                before.clear();
            } else if self.context > 0 {
                let line = format!("-{number}-{}", excerpt(line, 0));
                if after > 0 {
                    after -= 1;
                    self.page.push_line(&[shown, &line]);
                } else {
                    if before.len() == self.context {
                        before.pop_front();
                    }
                    before.push_back(line);
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// The line, or of a long one the part around `position`.
fn excerpt(line: &[u8], position: usize) -> String {
    let start = position
        .saturating_sub(EXCERPT_BYTES / 3)
        .min(line.len().saturating_sub(EXCERPT_BYTES));
    let end = line.len().min(start + EXCERPT_BYTES);
    let mut text = String::from_utf8_lossy(&line[start..end]).into_owned();
    // A cut may have split a character.
    if start > 0 {
        text = format!("…{}", text.trim_start_matches(char::REPLACEMENT_CHARACTER));
    }
    if end < line.len() {
        text = format!("{}…", text.trim_end_matches(char::REPLACEMENT_CHARACTER));
    }
    text
}
