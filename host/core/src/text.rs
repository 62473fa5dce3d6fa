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

/// As [`is_hidden`], but for one joiner after a character that is not ASCII. Emoji and scripts such
/// as Persian are misspelt without it.
fn is_hidden_after(before: char, c: char) -> bool {
    match c {
        '\u{200c}' | '\u{200d}' => before.is_ascii() || is_hidden(before),
        _ => is_hidden(c),
    }
}

/// Each character of `text`, after the one before it.
fn pairs(text: &str) -> impl Iterator<Item = (char, char)> {
    std::iter::once(' ').chain(text.chars()).zip(text.chars())
}

/// The characters that [`one_line`] escapes.
pub fn hidden_in(text: &str) -> impl Iterator<Item = char> {
    pairs(text).filter_map(|(before, c)| is_hidden_after(before, c).then_some(c))
}

/// Text for one line of a terminal or log: hidden characters and line breaks become escapes. The
/// joiners that some scripts and emoji need are kept.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden_after)
}

/// As [`one_line`], but line breaks and tabs are kept.
pub fn multi_line(text: &str) -> Cow<'_, str> {
    let is_unsafe = |before: char, c: char| !matches!(c, '\n' | '\t') && is_hidden_after(before, c);
    if text.contains("\r\n") {
        return Cow::Owned(escape(&text.replace("\r\n", "\n"), is_unsafe).into_owned());
    }
    escape(text, is_unsafe)
}

/// Escapes each character that `is_unsafe` picks. It is given the previous character and then the
/// one in question.
fn escape(text: &str, is_unsafe: impl Fn(char, char) -> bool) -> Cow<'_, str> {
    if !pairs(text).any(|(before, c)| is_unsafe(before, c)) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for (before, c) in pairs(text) {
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
    if json.bytes().fold(0, u8::max) <= b'~' {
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

/// The candidate that `wanted` most likely meant, ignoring case and separators. It is `None` unless
/// one is close, since a model takes a suggestion on trust.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| -> String {
        name.chars()
            .filter(|c| c.is_alphanumeric())
            .take(128)
            .flat_map(char::to_lowercase)
            .collect()
    };
    let wanted = plain(wanted);
    let if_close = |candidate: &'a str| {
        let name = plain(candidate);
        let by_edits = strsim::normalized_damerau_levenshtein(&wanted, &name);
        let closeness = by_edits + strsim::sorensen_dice(&wanted, &name);
        // One slip in a short name can leave it with no pair of letters in common.
        let is_one_slip = by_edits >= 0.5 && strsim::damerau_levenshtein(&wanted, &name) == 1;
        (closeness >= 0.9 || is_one_slip).then_some((closeness, candidate))
    };
    candidates
        .into_iter()
        .filter_map(if_close)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}

/// What to say of a name that is not among `known`: the one that is close, or else which there are.
pub fn suggestion<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known = Vec::from_iter(known);
    match nearest(wanted, known.iter().copied()) {
        Some(name) => format!("did you mean `{}`?", one_line(name)),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!(
            "choose from: {}",
            one_line(&shorten(&known.join(", "), 2000))
        ),
    }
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

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A client's name, with the subject who signed in as it.
pub fn caller(client: &str, subject: Option<&str>) -> String {
    subject.map_or_else(
        || client.to_owned(),
        |subject| format!("{client} ({subject})"),
    )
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
        let meant = |name| nearest(name, ["delete_file", "read_file"]);
        assert_eq!(
            ["Read", "functions.read_file", "read_file</arg_value>"].map(meant),
            [Some("read_file"); 3]
        );
        assert_eq!(["run_shell", "rm", ""].map(meant), [None; 3]);
        assert_eq!(nearest("evn", ["env", "pin"]), Some("env"));
        assert_eq!(nearest("x", ["y"]), None);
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
