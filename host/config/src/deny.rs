//! Refuses a `deny` pattern that would quietly deny less than its writer meant.

use ignore::gitignore::GitignoreBuilder;
use toolcell_core::{Error, text};

use crate::reader::Field;

/// One pattern is compiled as a whole, and the library refuses one that is several times this long.
const MAX_PATTERN_BYTES: usize = 16 << 10;

pub(crate) fn patterns(field: &Field<'_>) -> Result<Vec<String>, Error> {
    let patterns = field.list(pattern)?;
    match patterns.first().filter(|first| first.starts_with('!')) {
        Some(first) => Err(field.error(format!(
            "{first:?} lets back in what an earlier pattern denies, and there is none: to deny it, remove the `!`"
        ))),
        None => Ok(patterns),
    }
}

fn pattern(written: &str) -> Result<String, Error> {
    if written.len() > MAX_PATTERN_BYTES {
        return Err(Error::new(format!(
            "a pattern is longer than the limit of {} KiB: write it as several",
            MAX_PATTERN_BYTES >> 10
        )));
    }
    if let Some(problem) = slip(written.strip_prefix('!').unwrap_or(written)) {
        return Err(Error::new(format!("{written:?} {problem}")));
    }
    match GitignoreBuilder::new("")
        .allow_unclosed_class(false)
        .add_line(None, written)
    {
        Ok(_) => Ok(written.to_owned()),
        Err(error) => Err(Error::new(format!(
            "{error}; for a bracket in a name, write `[[]` and `[]]`"
        ))),
    }
}

/// What is wrong with `pattern`, and how to write what was probably meant.
fn slip(pattern: &str) -> Option<&'static str> {
    let bare = outside_classes(pattern);
    let mut names = bare.split('/');
    let first = names.clone().next().unwrap_or_default();
    let has_space_at_an_end = |name: &str| name.trim() != name;
    let is_user_home = first
        .strip_prefix('~')
        .is_some_and(|user| user.starts_with(char::is_alphabetic));
    let has_drive = first.len() == 2 && first.ends_with(':');
    let mut after_leading_dots = names
        .clone()
        .skip_while(|name| matches!(*name, "." | ".." | "~"));
    let slips = [
        // `.gitignore` reads these as a blank line and a comment.
        (
            matches!(pattern.trim(), "" | "/") || pattern.starts_with('#'),
            "matches nothing: write `[#]` for a leading `#`",
        ),
        (
            pattern.contains(char::is_control),
            "holds a control character, which a backslash makes in double quotes: separate directories with `/`",
        ),
        (
            pattern.contains(text::is_hidden),
            "holds an invisible character: type it again",
        ),
        (
            has_separating_backslash(pattern),
            "holds a backslash: separate directories with `/`, and write `[*]` for a `*` in a name",
        ),
        (
            names.any(has_space_at_an_end),
            "has a space at the start or the end of a name: remove it, or write `[ ]`",
        ),
        (
            has_several_patterns(&bare),
            "looks like several patterns: give each its own quotes, or put a `,`, `;` or `|` in a name in brackets",
        ),
        (
            bare.contains(" #"),
            "holds a comment: put that after the closing quote, or write `[#]`",
        ),
        (
            has_variable(&bare),
            "names a variable, and none is filled in: write `~/` for your home, or `[$]` for a `$` in a name",
        ),
        (
            (is_user_home || has_drive) && bare.contains('/'),
            "does not start at a directory that toolcell knows: begin with `~/`, `./` or `/`",
        ),
        (
            bare.contains("//") || after_leading_dots.any(|name| matches!(name, "." | "..")),
            "holds `//`, or a `.` or `..` after a name: write the path without them",
        ),
        (
            bare.starts_with(['"', '\'', '`', '\u{201c}', '\u{2018}']),
            "has quotes inside its quotes: remove the inner ones",
        ),
        (
            bare.starts_with('^'),
            "looks like a regular expression: write a pattern as in .gitignore",
        ),
    ];
    slips
        .into_iter()
        .find_map(|(is_found, problem)| is_found.then_some(problem))
}

/// `pattern` with `_` for each class, such as `[,]`, which is how a suspect character is written on purpose.
fn outside_classes(pattern: &str) -> String {
    let mut parts = pattern.split('[');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |bare, part| {
        bare + "_" + part.split_once(']').map_or(part, |(_, after)| after)
    })
}

/// Whether a backslash in `pattern` is a Windows separator. It is one unless it escapes a pair of
/// brackets, a leading `#` or `!`, or a space.
fn has_separating_backslash(pattern: &str) -> bool {
    let rest = pattern
        .strip_prefix("\\#")
        .or(pattern.strip_prefix("\\!"))
        .unwrap_or(pattern);
    let is_paired =
        |open: &str, close: &str| rest.matches(open).count() == rest.matches(close).count();
    rest.split('\\')
        .skip(1)
        .any(|after| !after.starts_with(['[', ']', '{', '}', ' ']))
        || !is_paired("\\[", "\\]")
        || !is_paired("\\{", "\\}")
}

/// Whether `bare` looks like several patterns. A comma belongs only between braces, as in
/// `*.{pem,key}`.
fn has_several_patterns(bare: &str) -> bool {
    let is_in_braces =
        |at: usize| bare[..at].matches('{').count() > bare[..at].matches('}').count();
    bare.contains([';', '|'])
        || bare.contains(", ")
        || bare.match_indices(',').any(|(at, _)| !is_in_braces(at))
}

/// Whether `bare` names a variable, such as `$HOME`, `${home}` or `%USERPROFILE%`. `$id.tsx` does
/// not count, since that is a usual name for a route.
fn has_variable(bare: &str) -> bool {
    let starts_variable =
        |after: &str| after.starts_with(|c: char| c.is_ascii_uppercase() || "{(".contains(c));
    bare.split('$').skip(1).any(starts_variable)
        || bare
            .split('/')
            .any(|name| name.len() > 2 && name.starts_with('%') && name.ends_with('%'))
}
