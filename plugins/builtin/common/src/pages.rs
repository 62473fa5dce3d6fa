//! Cuts one page from a long result. Each page makes the result anew, up to its own end.
//!
//! A program would take a page for the whole. So it gets all that it asks for, with no notes, or the call fails.

use std::sync::LazyLock;

use toolcell_sdk::prelude::*;
use toolcell_sdk::{ByCaller, Caller, result_too_large};

use crate::digest::Digest;

/// With its notes a page stays within 36,000 bytes. Codex and Gemini CLI cut a result at about 40,000.
pub const PAGE_BYTES: usize = 35_000;
/// A longer line counts as several, so that any line can be read to its end.
const LINE_BYTES: usize = 8_000;

/// Each call has an instance of its own, so the host is asked once.
static CALLER: LazyLock<Caller> = LazyLock::new(toolcell_sdk::caller);

pub fn is_for_program() -> bool {
    *CALLER != Caller::Model
}

/// How many bytes this call's result may have: a page, or all that a program can be given.
pub fn result_bytes() -> usize {
    match *CALLER {
        Caller::Model => PAGE_BYTES,
        Caller::Program { most_bytes } => most_bytes.min(i32::MAX as u64) as usize,
    }
}

/// The `limit` that was asked for. With none, a model gets `usual` and a program gets everything.
pub fn limit_or(limit: Option<u32>, usual: u32) -> u32 {
    limit.unwrap_or(if is_for_program() { u32::MAX } else { usual })
}

/// Decides which of a result's items are on the page that was asked for.
pub struct Pager {
    offset: u64,
    limit: u64,
    /// The items so far, skipped or shown.
    passed: u64,
    shown_bytes: usize,
    has_more: bool,
    digest: Digest,
    /// What the digest has to be once `offset` items have passed. It is taken when it is checked.
    expected_digest: Option<String>,
}

impl Pager {
    pub fn new(offset: Option<u32>, limit: Option<u32>, digest: Option<String>) -> Result<Self> {
        if limit == Some(0) {
            return Err(Error::invalid_arguments("limit must be at least 1"));
        }
        Ok(Self {
            offset: offset.unwrap_or(0).into(),
            limit: limit.unwrap_or(u32::MAX).into(),
            passed: 0,
            shown_bytes: 0,
            has_more: false,
            digest: Digest::default(),
            expected_digest: digest,
        })
    }

    /// Counts one more item, and tells whether it is on the page.
    pub fn admit(&mut self, item: &str) -> Result<bool> {
        if self.passed >= self.offset {
            self.digest
                .require(self.expected_digest.take().as_deref())?;
            let shown = self.passed - self.offset;
            let is_too_large = shown > 0 && self.shown_bytes + item.len() > result_bytes();
            self.has_more |= shown == self.limit;
            if is_too_large && !self.has_more && is_for_program() {
                return Err(result_too_large());
            }
            self.has_more |= is_too_large;
            if self.has_more {
                return Ok(false);
            }
            self.shown_bytes += item.len();
        }
        self.digest.add(item.as_bytes());
        self.passed += 1;
        Ok(self.passed > self.offset)
    }

    /// Whether the page has ended, so that no more items have to be made.
    pub fn is_full(&self) -> bool {
        self.has_more
    }

    /// A note on how to get the next page, if there is one.
    pub fn finish(self) -> Result<Option<String>> {
        let note = |(offset, digest)| {
            format!("There is more. Continue with offset={offset}, digest={digest}.")
        };
        Ok(self.next_page()?.map(note))
    }

    /// The offset and the digest of the next page, if there is one.
    fn next_page(self) -> Result<Option<(u64, String)>> {
        let Self { offset, passed, .. } = self;
        self.digest.require(self.expected_digest.as_deref())?;
        if offset > 0 && passed <= offset {
            bail!("there is nothing at offset {offset}: the total is {passed}");
        }
        Ok((self.has_more && !is_for_program()).then(|| (passed, self.digest.text())))
    }
}

/// A page of text, whose items are lines.
pub struct TextPage {
    pager: Pager,
    text: String,
}

impl TextPage {
    pub fn new(offset: Option<u32>, limit: Option<u32>, digest: Option<String>) -> Result<Self> {
        Ok(Self {
            pager: Pager::new(offset, limit, digest)?,
            text: String::new(),
        })
    }

    /// Adds any number of lines, as they are.
    pub fn push(&mut self, text: &str) -> Result<()> {
        let line_bytes = if is_for_program() {
            usize::MAX
        } else {
            LINE_BYTES
        };
        for mut line in text.split_inclusive('\n') {
            while !line.is_empty() {
                let (piece, rest) = line.split_at(line.floor_char_boundary(line_bytes));
                if self.pager.admit(piece)? {
                    self.text += piece;
                } else if self.is_full() {
                    return Ok(());
                }
                line = rest;
            }
        }
        Ok(())
    }

    pub fn push_line(&mut self, line: impl Into<String>) -> Result<()> {
        self.push(&(line.into() + "\n"))
    }

    pub fn is_full(&self) -> bool {
        self.pager.is_full()
    }

    pub fn finish(self, if_empty: &str) -> Result<String> {
        let text = self.text;
        Ok(match self.pager.finish()? {
            Some(note) if text.ends_with('\n') => format!("{text}[{note}]"),
            Some(note) => format!("{text}\n[This line is cut. {note}]"),
            None if text.is_empty() && !is_for_program() => if_empty.into(),
            None => text,
        })
    }

    /// The text alone, and the offset and the digest of the next page if there is one.
    pub fn into_parts(self) -> Result<(String, Option<(u64, String)>)> {
        Ok((self.text, self.pager.next_page()?))
    }
}

/// A page of a list, which is lines of text for a model and an array for a program.
pub struct ListPage<T> {
    lines: TextPage,
    items: Vec<T>,
}

impl<T> ListPage<T> {
    pub fn new(offset: Option<u32>, limit: u32, digest: Option<String>) -> Result<Self> {
        Ok(Self {
            lines: TextPage::new(offset, Some(limit), digest)?,
            items: Vec::new(),
        })
    }

    /// Adds an item, with the line that stands for it.
    pub fn push(&mut self, line: String, item: T) -> Result<()> {
        if !is_for_program() {
            return self.lines.push_line(line);
        }
        if self.lines.pager.admit(&line)? {
            self.items.push(item);
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.lines.is_full()
    }

    pub fn finish(self, if_empty: &str) -> Result<ByCaller<Vec<T>>> {
        if is_for_program() {
            return Ok(ByCaller::Program(self.items));
        }
        self.lines.finish(if_empty).map(ByCaller::Model)
    }
}
