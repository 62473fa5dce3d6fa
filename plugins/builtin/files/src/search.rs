//! `search_files`. Files are read in pieces, unless the pattern spans lines.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use common::is_for_program;
use common::show::Attempt;
use toolcell_sdk::ByCaller;
use toolcell_sdk::prelude::*;

use crate::disk::Handle;
use crate::form::{BOM, Named};
use crate::lines;
use crate::page::Page;
use crate::pattern::Pattern;
use crate::read::require_text;
use crate::skim::Skimmer;
use crate::text_file::{MAX_FILE_BYTES, with_only_lf};
use crate::walk::{self, Filter};

const MAX_CONTEXT_LINES: u32 = 20;
/// The most lines that are shown of one match.
const MAX_MATCH_LINES: u64 = 20;
const MAX_LINE_BYTES: u64 = 16 << 20;
const EXCERPT_BYTES: usize = 300;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    Lines,
    Files,
    Counts,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Found {
    Line {
        path: String,
        line: u64,
        text: String,
        /// False for a line of context
        matches: bool,
    },
    /// With output "files"
    File(String),
    /// With output "counts"
    Count { path: String, count: u64 },
}

pub struct Search {
    pattern: Pattern,
    output: Output,
    context: usize,
    encoding: Named,
    page: Page,
    found: Vec<Found>,
}

/// What is known about the lines before the current one.
#[derive(Default)]
struct Progress {
    /// For a pattern that spans lines, its matches that have not begun yet.
    spans: VecDeque<Range<u64>>,
    /// The lines that are shown of the last such match.
    current: Range<u64>,
    context_before: VecDeque<(u64, String)>,
    context_after: usize,
    matches: u64,
}

impl Search {
    pub fn new(
        pattern: Pattern,
        output: Output,
        context: u32,
        encoding: Named,
        mut page: Page,
    ) -> Result<Self> {
        if context > MAX_CONTEXT_LINES {
            bail!("context is at most {MAX_CONTEXT_LINES}; read_file gives longer ranges");
        }
        let context = context as usize;
        let match_lines = if pattern.spans_lines {
            MAX_MATCH_LINES as usize
        } else {
            1
        };
        page.leave_room((2 * context + match_lines) * (EXCERPT_BYTES + 100));
        Ok(Self {
            pattern,
            output,
            context,
            encoding,
            page,
            found: Vec::new(),
        })
    }

    pub fn run(mut self, path: &Path, filter: &Filter) -> Result<ByCaller<Vec<Found>>> {
        let mut page = std::mem::take(&mut self.page);
        let mut search =
            |file: &Handle, _: &Path, shown: &str, page: &mut Page| self.file(file, shown, page);
        let if_none = walk::each_file(path, filter, &mut page, &mut search);
        page.finish_list(self.found, &if_none.attempt("search", path)?)
    }

    fn file(&mut self, file: &Handle, shown: &str, page: &mut Page) -> io::Result<ControlFlow<()>> {
        let mut reader = file.text(self.encoding)?;
        require_text(reader.start()?)?;
        let mut progress = Progress::default();
        if self.pattern.spans_lines {
            let bytes = file.text(self.encoding)?.read_all(MAX_FILE_BYTES)?;
            let text = with_only_lf(&String::from_utf8_lossy(&bytes));
            progress.spans = self.pattern.line_spans(text.trim_start_matches(BOM)).into();
        }
        if reader.start()?.starts_with(BOM.as_bytes()) {
            reader.consume(BOM.len());
        }
        let mut buffer = Vec::new();
        let mut is_valid = true;
        let (mut skimmer, mut number) = (Skimmer::default(), 0);
        loop {
            if progress.context_after == 0 {
                let passed = skimmer.matchless(reader.start()?, &mut self.pattern, self.context);
                if reader.ends_after(passed) {
                    break;
                }
                number += lines::count_ends(&reader.start()?[..passed]);
                reader.consume(passed);
                skimmer.advance(passed);
            }
            number += 1;
            buffer.clear();
            match lines::next(&mut reader, MAX_LINE_BYTES, |piece| {
                buffer.extend_from_slice(piece)
            })? {
                0 => break,
                MAX_LINE_BYTES => {
                    return Err(io::Error::other(format!(
                        "line {number} is 16 MiB or longer"
                    )));
                }
                _ => skimmer.advance(buffer.len()),
            }
            let line = buffer.strip_suffix(b"\n").unwrap_or(&buffer);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            // `.` matches no stray byte, but does match what stands in for one.
            let text =
                str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
            // A gap fails a program's search, and a pattern in ASCII leaves none.
            let is_gap = || !(is_for_program() && self.pattern.is_ascii);
            if is_valid && matches!(text, Cow::Owned(_)) && is_gap() {
                is_valid = false;
                let name = reader.form.encoding.name();
                let reason = format!(
                    "line {number} is not {name}, so only ASCII is sure to be found in the file"
                );
                page.note_gap(shown, &io::Error::other(reason));
            }
            if self
                .line(&text, number, shown, &mut progress, page)
                .is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
            if self.output == Output::Files && progress.matches > 0 {
                break;
            }
        }
        if self.output == Output::Lines || progress.matches == 0 {
            return Ok(ControlFlow::Continue(()));
        }
        let admitted = page.admit(&[shown.as_bytes()]);
        let (path, count) = (shown.to_owned(), progress.matches);
        match (admitted, self.output) {
            (ControlFlow::Continue(true), Output::Counts) => {
                page.push_line(&[shown, &format!(":{count}")]);
                self.found.push(Found::Count { path, count });
            }
            (ControlFlow::Continue(true), _) => {
                page.push_line(&[shown]);
                self.found.push(Found::File(path));
            }
            _ => {}
        }
        Ok(admitted.map_continue(drop))
    }

    fn show(&mut self, page: &mut Page, path: &str, (line, text): (u64, String), matches: bool) {
        let mark = if matches { ':' } else { '-' };
        page.push_line(&[path, &format!("{mark}{line}{mark}"), &text]);
        self.found.push(Found::Line {
            path: path.to_owned(),
            line,
            text,
            matches,
        });
    }

    fn line(
        &mut self,
        text: &str,
        number: u64,
        shown: &str,
        progress: &mut Progress,
        page: &mut Page,
    ) -> ControlFlow<()> {
        let span = progress.spans.pop_front_if(|span| span.start == number);
        let start = if self.pattern.spans_lines {
            span.as_ref().map(|_| 0)
        } else {
            self.pattern.find(text)
        };
        progress.matches += u64::from(start.is_some());
        if self.output != Output::Lines {
            return ControlFlow::Continue(());
        }
        let line = text.as_bytes();
        if let Some(start) = start {
            if page.admit(&[shown.as_bytes(), line])? {
                for before in progress.context_before.drain(..) {
                    self.show(page, shown, before, false);
                }
                self.show(page, shown, (number, excerpt(line, start)), true);
                progress.current = span.unwrap_or_default();
                progress.context_after = self.context;
            }
            progress.context_before.clear();
        } else if progress.current.contains(&number) {
            match number - progress.current.start {
                earlier if earlier < MAX_MATCH_LINES || is_for_program() => {
                    self.show(page, shown, (number, excerpt(line, 0)), true)
                }
                MAX_MATCH_LINES => {
                    let last = progress.current.end - 1;
                    page.push_line(&[&format!("[This match goes on to line {last}.]")]);
                }
                _ => {}
            }
        } else if self.context > 0 {
            let line = (number, excerpt(line, 0));
            if progress.context_after > 0 {
                progress.context_after -= 1;
                self.show(page, shown, line, false);
            } else {
                if progress.context_before.len() == self.context {
                    progress.context_before.pop_front();
                }
                progress.context_before.push_back(line);
            }
        }
        ControlFlow::Continue(())
    }
}

/// The line. Of a long one, a model gets only the part around `position`.
fn excerpt(line: &[u8], position: usize) -> String {
    if is_for_program() {
        return String::from_utf8_lossy(line).into_owned();
    }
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
