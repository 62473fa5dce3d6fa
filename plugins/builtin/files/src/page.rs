//! One page of a list of results. A program gets the whole list, or a failure.

use std::io;
use std::ops::ControlFlow;

use common::show;
use common::{Digest, is_for_program, result_bytes};
use toolcell_sdk::prelude::*;
use toolcell_sdk::{ByCaller, result_too_large};

const MOST_NAMED_FAILURES: usize = 5;

#[derive(Default)]
pub struct Page {
    text: String,
    /// What is kept free for the last result, which is not cut.
    room_for_last: usize,
    offset: u64,
    limit: u64,
    /// The results so far, skipped or shown.
    passed: u64,
    has_more: bool,
    /// The digest of the results so far.
    digest: Digest,
    /// What the digest has to be once `offset` results have passed. It is taken when it is checked.
    expected_digest: Option<String>,
    changed: Option<io::Error>,
    binaries: usize,
    binary_names: Vec<String>,
    failures: usize,
    failure_notes: String,
}

impl Page {
    pub fn new(offset: Option<u32>, limit: u32, expected_digest: Option<String>) -> Result<Self> {
        if limit == 0 {
            bail!("limit must be at least 1");
        }
        Ok(Self {
            offset: offset.unwrap_or(0).into(),
            limit: limit.into(),
            expected_digest,
            ..Self::default()
        })
    }

    pub fn leave_room(&mut self, for_last_result: usize) {
        self.room_for_last = if is_for_program() { 0 } else { for_last_result };
    }

    fn check_digest(&mut self) {
        if let Some(expected) = self.expected_digest.take() {
            self.changed = self.digest.require(Some(&expected)).err();
        }
    }

    /// Counts one more result, which `identity` tells from others. Tells whether to show it, or to stop.
    pub fn admit(&mut self, identity: &[&[u8]]) -> ControlFlow<(), bool> {
        if self.passed == self.offset {
            self.check_digest();
        }
        let size = self.text.len() + self.failure_notes.len() + self.room_for_last;
        let is_full = size >= result_bytes() && self.passed > self.offset;
        self.has_more = self.passed == self.offset + self.limit || is_full;
        if self.has_more || self.changed.is_some() {
            return ControlFlow::Break(());
        }
        for part in identity {
            self.digest.add(part);
            self.digest.add(b"\0");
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
            self.failure_notes += &format!(
                "[Skipped {}: {}.]\n",
                show::one_line(path),
                show::reason(error)
            );
        }
    }

    /// Notes that only some of a file or directory was looked at.
    pub fn note_gap(&mut self, path: &str, error: &io::Error) {
        self.note_failure(
            &format!("part of {}", if path.is_empty() { "./" } else { path }),
            error,
        );
    }

    /// Most trees hold many binary files, so they share one note.
    pub fn note_binary(&mut self, shown: &str) {
        self.binaries += 1;
        if self.binaries <= MOST_NAMED_FAILURES {
            self.binary_names.push(shown.into());
        }
    }

    /// The page for a model, and for a program the `items` that were shown on it.
    pub fn finish_list<T>(self, items: Vec<T>, if_none: &str) -> Result<ByCaller<Vec<T>>> {
        let text = self.finish(if_none)?;
        Ok(match is_for_program() {
            true => ByCaller::Program(items),
            false => ByCaller::Model(text),
        })
    }

    pub fn finish(mut self, if_none: &str) -> Result<String> {
        if is_for_program() && self.has_more && self.passed < self.offset + self.limit {
            return Err(result_too_large());
        }
        if is_for_program() && self.failures > 0 {
            bail!(
                "the result would not be whole:\n{}",
                self.failure_notes.trim_end()
            );
        }
        self.check_digest();
        if let Some(changed) = self.changed {
            bail!("{changed}");
        }
        let Self {
            mut text,
            offset,
            passed,
            ..
        } = self;
        if passed == 0 {
            text = format!("{if_none}\n");
        } else if passed <= offset {
            text = format!("Nothing at offset {offset}: the total is {passed}.\n");
        }
        text += &self.failure_notes;
        if self.failures > MOST_NAMED_FAILURES {
            text += &format!("[Skipped {} more.]\n", self.failures - MOST_NAMED_FAILURES);
        }
        if let Some(files) = show::counted(self.binaries, "binary file", "binary files") {
            let rest = if self.binaries > MOST_NAMED_FAILURES {
                ", …"
            } else {
                ""
            };
            text += &format!(
                "[Skipped {files}: {}{rest}.]\n",
                self.binary_names.join(", ")
            );
        }
        if self.has_more {
            let digest = self.digest.text();
            text += &format!("[There are more. Continue with offset={passed}, digest={digest}.]\n");
        }
        text.pop();
        Ok(text)
    }
}
