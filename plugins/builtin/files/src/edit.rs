//! `edit_file`. Text is matched whatever its line endings, and what is not replaced keeps its bytes.

use std::fs;
use std::path::Path;

use toolcell_sdk::prelude::*;

use crate::change::existing_unless_link;
use crate::disk::Handle;
use crate::read::{require_text, utf8};
use crate::show::{self, Attempt};
use crate::{accents, diff, lines};

const MAX_FILE_BYTES: usize = 8 << 20;
const MOST_QUOTED_CHARACTERS: usize = 500;
const BOM: &str = "\u{feff}";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// The exact text to replace, whitespace included. It has to occur once, unless `replace_all` is set.
    old_text: String,
    /// What takes its place.
    new_text: String,
    /// Replace every occurrence.
    replace_all: Option<bool>,
}

pub fn edit(path: &Path, edits: &[Edit], dry_run: bool) -> Result<String> {
    if edits.is_empty() {
        bail!("edits is empty; give at least one");
    }
    let original = load(path).attempt("edit", path)?;
    let (bom, before) = original.split_at(if original.starts_with(BOM) {
        BOM.len()
    } else {
        0
    });
    let mut after = before.to_owned();
    let shown = show::path(path);
    for (number, edit) in (1..).zip(edits) {
        match edit.apply(&after) {
            Ok(edited) => after = edited,
            Err(reason) => bail!("{shown} is unchanged, since edit {number} failed: {reason}"),
        }
    }
    if after == before {
        return Ok(format!(
            "{shown} is unchanged: the new text is the same as the old."
        ));
    }
    let diff = diff::unified(&with_only_lf(before), &with_only_lf(&after), &shown);
    if dry_run {
        return Ok(diff + "[Dry run: nothing was written.]");
    }
    after.insert_str(0, bom);
    fs::write(path, after).attempt("write", path)?;
    Ok(diff)
}

fn load(path: &Path) -> std::io::Result<String> {
    existing_unless_link(path)?;
    let bytes = Handle::open(path)?.read_all(MAX_FILE_BYTES)?;
    require_text(&bytes)?;
    utf8(bytes, 1)
}

fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn with_only_lf(text: &str) -> String {
    with_lf(text).replace('\r', "\n")
}

/// The part of `text` that differs from `old` only in how its accents are written, and where it starts.
fn look_alike<'a>(text: &'a str, old: &str) -> Option<(usize, &'a str)> {
    let old = accents::joined(old);
    let found = accents::joined(text).find(&*old)?;
    let [start, end] =
        [found, found + old.len()].map(|position| accents::original_position(text, position));
    Some((start, &text[start..end]))
}

/// Writes what is not plain ASCII as JSON's escapes, which show a difference that the eye cannot see.
fn escaped(text: &str) -> String {
    let quoted = Value::from(format!("{text:.MOST_QUOTED_CHARACTERS$}")).to_string();
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    quoted.encode_utf16().map(escape).collect()
}

impl Edit {
    fn apply(&self, text: &str) -> std::result::Result<String, String> {
        let typed = [&self.old_text, &self.new_text].map(|typed| typed.trim_start_matches(BOM));
        // In a file that also has LF, a CR alone is more often data than a line ending, and is matched as it is.
        if text.contains('\n') || !text.contains('\r') {
            return self.replace(text, typed.map(with_lf));
        }
        Ok(self
            .replace(&with_only_lf(text), typed.map(with_only_lf))?
            .replace('\n', "\r"))
    }

    fn replace(&self, text: &str, [old, new]: [String; 2]) -> std::result::Result<String, String> {
        let plain = with_lf(text);
        self.check(&plain, &old)?;
        let new_with_crlf = new.replace('\n', "\r\n");
        // The positions in `plain` of the newlines that lost a carriage return.
        let returns: Vec<_> = text
            .match_indices("\r\n")
            .enumerate()
            .map(|(lost, (at, _))| at - lost)
            .collect();
        let in_text = |position| position + returns.partition_point(|newline| *newline < position);

        let mut edited = String::with_capacity(text.len());
        let mut copied = 0;
        let mut newlines = plain.match_indices('\n').map(|(at, _)| at);
        let mut line_end = newlines.next();
        for (start, _) in plain.match_indices(&old) {
            // New lines end as the line of the match does, or else as the last one that has an ending.
            while line_end.is_some_and(|end| end < start)
                && let Some(next) = newlines.next()
            {
                line_end = Some(next);
            }
            let is_crlf = line_end.is_some_and(|end| returns.binary_search(&end).is_ok());
            edited += &text[copied..in_text(start)];
            edited += if is_crlf { &new_with_crlf } else { &new };
            copied = in_text(start + old.len());
            if edited.len() > 2 * MAX_FILE_BYTES {
                return Err(format!(
                    "the file would grow past {} bytes",
                    2 * MAX_FILE_BYTES
                ));
            }
        }
        Ok(edited + &text[copied..])
    }

    fn check(&self, text: &str, old: &str) -> std::result::Result<(), String> {
        let Some(first_character) = old.chars().next() else {
            return Err("old_text is empty; write_file replaces a whole file".into());
        };
        let line_of = |position| lines::count_ends(&text.as_bytes()[..position]) + 1;
        let Some(first) = text.find(old) else {
            if let Some((start, written)) = look_alike(text, old) {
                return Err(format!(
                    "old_text was not found. Line {} looks the same, but its accents are other characters: in JSON it is {}",
                    line_of(start),
                    escaped(written)
                ));
            }
            let opening = old.lines().map(str::trim).find(|line| !line.is_empty());
            return Err(match opening.and_then(|opening| text.find(opening)) {
                Some(near) => format!(
                    "old_text was not found. Its start is at line {}; check the whitespace and the lines after",
                    line_of(near)
                ),
                None => "old_text was not found; read the file and copy the text exactly".into(),
            });
        };
        // Occurrences that overlap are ambiguous too.
        let rest = first + first_character.len_utf8();
        match text[rest..].find(old) {
            Some(second) if self.replace_all != Some(true) => Err(format!(
                "old_text occurs more than once, first at lines {} and {}; add the text around it, or set replace_all",
                line_of(first),
                line_of(rest + second)
            )),
            _ => Ok(()),
        }
    }
}
