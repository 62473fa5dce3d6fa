//! `edit_file` and `edit_files`. Text is matched whatever its line endings, and every edit is tried before any file
//! is written.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use common::show::{self, Attempt};
use toolcell_sdk::prelude::*;

use crate::diff::Diffs;
use crate::disk::Handle;
use crate::form::{BOM, Named};
use crate::text_file::{Plain, TextFile, ends_lines_in_cr, with_lf, with_only_lf};
use crate::{accents, lines};

const MOST_QUOTED_CHARACTERS: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileEdit {
    path: PathBuf,
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

pub fn edit(path: &Path, edits: &[Edit], encoding: Named, dry_run: bool) -> Result<String> {
    apply_all(
        &mut edits.iter().map(|edit| (path, edit)),
        encoding,
        dry_run,
    )
}

pub fn edit_many(edits: Vec<FileEdit>, dry_run: bool) -> Result<String> {
    let split = |FileEdit {
                     path,
                     old_text,
                     new_text,
                     replace_all,
                 }| {
        (
            path,
            Edit {
                old_text,
                new_text,
                replace_all,
            },
        )
    };
    let edits = Vec::from_iter(edits.into_iter().map(split));
    apply_all(
        &mut edits.iter().map(|(path, edit)| (&**path, edit)),
        None,
        dry_run,
    )
}

/// A file, and its text after the edits so far.
struct Edited<'a> {
    path: &'a Path,
    before: TextFile,
    after: String,
}

fn apply_all(
    edits: &mut dyn Iterator<Item = (&Path, &Edit)>,
    encoding: Named,
    dry_run: bool,
) -> Result<String> {
    let mut files: Vec<Edited> = Vec::new();
    // Two paths may lead to one file, through a link.
    let mut positions = HashMap::new();
    for (number, (path, edit)) in (1..).zip(edits) {
        let file = Handle::open(path).attempt("edit", path)?;
        let at = *(positions.entry(file.identity().attempt("edit", path)?)).or_insert(files.len());
        if at == files.len() {
            let before = TextFile::load(&file, encoding).attempt("edit", path)?;
            files.push(Edited {
                path,
                after: before.text.clone(),
                before,
            });
        }
        match edit.apply(&files[at].after) {
            Ok(edited) => files[at].after = edited,
            Err(reason) => bail!(
                "nothing was changed, since edit {number} failed in {}: {reason}",
                show::path(path)
            ),
        }
    }
    if files.is_empty() {
        bail!("edits is empty; give at least one");
    }
    files.retain(|file| file.after != file.before.text);
    if files.is_empty() {
        return Ok("Nothing was changed: the new text is the same as the old.".into());
    }
    let mut diffs = Diffs::default();
    let mut contents = Vec::new();
    for Edited {
        path,
        before,
        after,
    } in files
    {
        contents.push((path, before.form.encode(&after).attempt("write", path)?));
        diffs.add(&before.text, &after, &show::path(path));
    }
    if dry_run {
        return Ok(diffs.finish() + "[Dry run: nothing was written.]");
    }
    for (path, bytes) in contents {
        fs::write(path, bytes).attempt("write", path)?;
    }
    Ok(diffs.finish())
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
        let [old, new] = typed.map(if ends_lines_in_cr(text) {
            with_only_lf
        } else {
            with_lf
        });
        let plain = Plain::of(text);
        self.check(&plain.text, &old)?;
        let found = plain.text.match_indices(&old);
        plain.splice(found.map(|(start, _)| (start..start + old.len(), &new)))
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
