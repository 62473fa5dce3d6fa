//! A text file that is loaded whole, to be changed. What is not replaced keeps its bytes.

use std::io;
use std::ops::Range;

use crate::disk::Handle;
use crate::form::{BOM, Form, Named};
use crate::read::{require_text, utf8};

pub const MAX_FILE_BYTES: usize = 8 << 20;

pub struct TextFile {
    pub form: Form,
    /// Without the byte order mark.
    pub text: String,
}

impl TextFile {
    pub fn load(file: &Handle, named: Named) -> io::Result<Self> {
        let mut reader = file.text(named)?;
        require_text(reader.start()?)?;
        let form = reader.form;
        let mut text = utf8(reader.read_all(MAX_FILE_BYTES)?, 1, form)?;
        if form.encoding == encoding_rs::UTF_8 {
            text.drain(..if form.has_mark { BOM.len() } else { 0 });
        } else if form.encode(&text)? != file.read_all(4 * MAX_FILE_BYTES)? {
            // Some encodings have two ways to write one character.
            return Err(io::Error::other(format!(
                "saving it as {} again would change other bytes; write_file replaces all of it",
                form.encoding.name()
            )));
        }
        Ok(Self { form, text })
    }
}

pub fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

pub fn with_only_lf(text: &str) -> String {
    with_lf(text).replace('\r', "\n")
}

/// In a file that also has LF, a CR alone is more often data than a line ending, and is matched as it is.
pub fn ends_lines_in_cr(text: &str) -> bool {
    !text.contains('\n') && text.contains('\r')
}

/// A text with its lines ending in LF, which is what is matched, whatever they end in on the disk.
pub struct Plain<'a> {
    saved: &'a str,
    pub text: String,
}

impl<'a> Plain<'a> {
    pub fn of(saved: &'a str) -> Self {
        let text = if ends_lines_in_cr(saved) {
            with_only_lf(saved)
        } else {
            with_lf(saved)
        };
        Self { saved, text }
    }

    /// The saved text with each of these parts of the plain one replaced. They are in order, and do not overlap.
    pub fn splice(
        &self,
        parts: impl Iterator<Item = (Range<usize>, impl AsRef<str>)>,
    ) -> Result<String, String> {
        // The positions in the plain text of the newlines that lost a carriage return.
        let returns: Vec<_> = (self.saved.match_indices("\r\n").enumerate())
            .map(|(lost, (at, _))| at - lost)
            .collect();
        let in_saved = |position| position + returns.partition_point(|newline| *newline < position);
        let is_cr = ends_lines_in_cr(self.saved);

        let mut edited = String::with_capacity(self.saved.len());
        let mut copied = 0;
        let mut newlines = self.text.match_indices('\n').map(|(at, _)| at);
        let mut line_end = newlines.next();
        for (old, new) in parts {
            // New lines end as the line of the match does, or else as the last one that has an ending.
            while line_end.is_some_and(|end| end < old.start)
                && let Some(next) = newlines.next()
            {
                line_end = Some(next);
            }
            let ending = match line_end {
                _ if is_cr => "\r",
                Some(end) if returns.binary_search(&end).is_ok() => "\r\n",
                _ => "\n",
            };
            edited += &self.saved[copied..in_saved(old.start)];
            edited += &new.as_ref().replace('\n', ending);
            copied = in_saved(old.end);
            if edited.len() > 2 * MAX_FILE_BYTES {
                return Err(format!(
                    "the file would grow past {} bytes",
                    2 * MAX_FILE_BYTES
                ));
            }
        }
        Ok(edited + &self.saved[copied..])
    }
}
