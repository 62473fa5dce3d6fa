//! One page of a list of results.

use std::io;
use std::ops::ControlFlow;

use toolcell_sdk::prelude::*;

use crate::show;

/// About what one result should take of a model's context.
pub const PAGE_BYTES: usize = 100_000;
const MOST_NAMED_FAILURES: usize = 5;

#[derive(Default)]
pub struct Page {
    text: String,
    offset: u64,
    limit: u64,
    /// The results so far, skipped or shown.
    passed: u64,
    has_more: bool,
    failures: usize,
    failure_notes: String,
}

impl Page {
    pub fn new(offset: Option<u32>, limit: u32) -> Result<Self> {
        if limit == 0 {
            bail!("limit must be at least 1");
        }
        Ok(Self { offset: offset.unwrap_or(0).into(), limit: limit.into(), ..Self::default() })
    }

    /// Counts one more result. Tells whether to show it, or that the page is full.
    pub fn admit(&mut self) -> ControlFlow<(), bool> {
        self.has_more = self.passed == self.offset + self.limit || self.text.len() >= PAGE_BYTES;
        if self.has_more {
            return ControlFlow::Break(());
        }
        self.passed += 1;
        ControlFlow::Continue(self.passed > self.offset)
    }

    pub fn push_line(&mut self, parts: &[&str]) {
        self.text.extend(parts.iter().copied());
        self.text.push('\n');
    }

    pub fn note_failure(&mut self, path: &str, error: &io::Error) {
        self.failures += 1;
        if self.failures <= MOST_NAMED_FAILURES {
            self.failure_notes += &format!("[Skipped {}: {}.]\n", show::one_line(path), show::reason(error));
        }
    }

    pub fn finish(self, if_none: &str) -> String {
        let Self { mut text, offset, passed, .. } = self;
        if passed == 0 {
            text = format!("{if_none}\n");
        } else if passed <= offset {
            text = format!("Nothing at offset {offset}: the total is {passed}.\n");
        }
        text += &self.failure_notes;
        if self.failures > MOST_NAMED_FAILURES {
            text += &format!("[Skipped {} more.]\n", self.failures - MOST_NAMED_FAILURES);
        }
        if self.has_more {
            text += &format!("[There are more. Continue with offset={passed}.]\n");
        }
        text.pop();
        text
    }
}
