//! Helpers for text that comes from a plugin, a model or a file.
//!
//! What is escaped here cannot move a terminal's cursor, reorder a line or hide anything from the
//! reader.

use std::borrow::Cow;
use std::ops::{Index, RangeFrom};

/// The byte order mark, which some editors and shells put in front of UTF-8 text.
pub const BOM: &str = "\u{feff}";

/// A string or bytes without the byte order marks at the start. There may be several, since a
/// program that does not know the mark keeps it and adds its own.
pub fn without_bom<T>(text: &T) -> &T::Output
where
    T: AsRef<[u8]> + Index<RangeFrom<usize>> + ?Sized,
{
    let marks = text
        .as_ref()
        .chunks(BOM.len())
        .take_while(|chunk| *chunk == BOM.as_bytes());
    &text[marks.count() * BOM.len()..]
}

/// Whether a character is invisible, or changes how its neighbours are shown.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
            | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// Text for one line of a terminal or log: hidden characters and line breaks become escapes.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, |_, c| is_hidden(c))
}

/// As [`one_line`], but line breaks and tabs are kept, and so are the joiners that some scripts and emoji need.
pub fn multi_line(text: &str) -> Cow<'_, str> {
    let is_unsafe = |before: char, c: char| match c {
        '\n' | '\t' => false,
        '\u{200c}' | '\u{200d}' => before.is_ascii() || is_hidden(before),
        _ => is_hidden(c),
    };
    if text.contains("\r\n") {
        return Cow::Owned(escape(&text.replace("\r\n", "\n"), is_unsafe).into_owned());
    }
    escape(text, is_unsafe)
}

/// Escapes each character that `is_unsafe` picks. It is given the previous character and then the
/// one in question.
fn escape(text: &str, is_unsafe: impl Fn(char, char) -> bool) -> Cow<'_, str> {
    let pairs = || std::iter::once(' ').chain(text.chars()).zip(text.chars());
    if !pairs().any(|(before, c)| is_unsafe(before, c)) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for (before, c) in pairs() {
        if is_unsafe(before, c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// JSON escapes only the ASCII controls. Escaping the other hidden characters leaves its value the same.
pub fn escape_in_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\u{7f}') {
        return Cow::Borrowed(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && is_hidden(c) {
            escaped.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// The first `max_bytes` of `text`, with `…` where it was cut.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(max_bytes)]))
}

/// A number of bytes as people read it, such as `64.0 MiB`.
pub fn size(bytes: u64) -> impl std::fmt::Display {
    bytesize::ByteSize(bytes).display().iec()
}

/// Whether git has left conflict markers in `text`, which explains why a file does not parse.
pub fn has_merge_conflict(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("<<<<<<< "))
}

/// The candidate that `wanted` most likely meant, ignoring case and separators.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    best_match(wanted, candidates).map(|(_, name)| name)
}

/// As [`nearest`], but only if it is alike enough for a model to take it on trust.
pub fn misspelt<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    best_match(wanted, candidates)
        .filter(|(closeness, _)| *closeness >= 0.9)
        .map(|(_, name)| name)
}

/// The candidate that is most like `wanted`, with its closeness from 0 to 2.
fn best_match<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<(f64, &'a str)> {
    let plain = |name: &str| -> String {
        name.chars()
            .filter(|c| c.is_alphanumeric())
            .take(128)
            .flat_map(char::to_lowercase)
            .collect()
    };
    let wanted = plain(wanted);
    let closeness = |name: &str| {
        let name = plain(name);
        strsim::normalized_damerau_levenshtein(&wanted, &name)
            + strsim::sorensen_dice(&wanted, &name)
    };
    candidates
        .into_iter()
        .map(|name| (closeness(name), name))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
}

/// What to do about a `line` of TOML or JSON that does not parse, if it shows a usual cause.
pub fn syntax_advice(line: &str) -> Option<&'static str> {
    if line.contains(['\0', '\u{fffd}']) {
        Some("save it again as UTF-8")
    } else if line.contains(['\u{a0}', '\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
        Some("the line has a no-break space or a curly quote, so type it again with plain ones")
    } else if line.contains('\\') {
        Some("if that backslash is in a path, separate directories with `/`")
    } else if line.starts_with("```") {
        Some("remove the Markdown fence")
    } else {
        None
    }
}

/// One word for a POSIX shell, or nothing if it could not be shown faithfully.
pub fn shell_word(word: &str) -> Option<Cow<'_, str>> {
    if word.chars().any(is_hidden) {
        return None;
    }
    shlex::try_quote(word).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_become_escapes() {
        assert_eq!(one_line("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
        assert_eq!(
            multi_line("👩\u{200d}👧 a\u{200d}"),
            "👩\u{200d}👧 a\\u{200d}"
        );
        assert_eq!(multi_line("a\r\n\tb\rc"), "a\n\tb\\rc");
    }

    #[test]
    fn escaped_json_has_the_same_value_and_nothing_hidden() {
        let value = "é\\\u{9b}2J\u{202e}\u{e0041}\x1b\x7f";
        let json = serde_json::to_string(value).unwrap();
        let escaped = escape_in_json(&json);
        assert!(!escaped.chars().any(is_hidden), "{escaped:?}");
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), value);
    }

    #[test]
    fn shortening_keeps_characters_whole() {
        assert_eq!(shorten("aéé", 2), "a…");
        assert_eq!(shorten("aé", 3), "aé");
    }

    #[test]
    fn the_nearest_name_ignores_case_and_separators() {
        assert_eq!(
            nearest("ReadFile", ["write_file", "read_file", "read_files"]),
            Some("read_file")
        );
        assert_eq!(nearest("x", []), None);
        let meant = |name| misspelt(name, ["delete_file", "read_file"]);
        assert_eq!(
            ["Read", "functions.read_file", "read_file</arg_value>"].map(meant),
            [Some("read_file"); 3]
        );
        assert_eq!(["run_shell", "rm", ""].map(meant), [None; 3]);
    }

    #[test]
    fn only_leading_byte_order_marks_are_dropped() {
        assert_eq!(without_bom("\u{feff}\u{feff}é\u{feff}"), "é\u{feff}");
        assert_eq!(without_bom(&b"\xef\xbb\xbf\xff"[..]), b"\xff");
        assert_eq!(without_bom(&b"\xef\xbb"[..]), b"\xef\xbb");
        assert_eq!(without_bom(""), "");
    }

    #[test]
    fn shell_words_stay_text() {
        assert_eq!(shell_word("a $(b)").as_deref(), Some("'a $(b)'"));
        assert_eq!(shell_word("a\nb"), None);
    }
}
