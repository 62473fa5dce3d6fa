//! Cuts one page from a text. Each page fetches the URL again, so pages fit together only as long as the text
//! before the offset is what it was, which a digest tells.

use siphasher::sip::SipHasher13;
use toolcell_sdk::prelude::*;

use crate::text::MAX_NOTED_URL_BYTES;

/// The most characters that a result can have, with its notes.
pub const MAX_RESULT_CHARACTERS: usize = 105_000;
/// The most characters of text that `limit` can ask for.
const MAX_LIMIT: usize = 100_000;
const DEFAULT_CHARACTERS: usize = 20_000;
/// Clients cut or hide a result of more than about 40 KB. This counts the notes too.
const DEFAULT_BYTES: usize = 36_000;
const CONTINUE_NOTE_BYTES: usize = 100;
/// Two notes with a URL each, the one on the encoding, and the one that says how to continue.
const MAX_NOTES_BYTES: usize = 2 * (MAX_NOTED_URL_BYTES + 100) + 300 + CONTINUE_NOTE_BYTES;

const _: () = assert!(MAX_LIMIT + MAX_NOTES_BYTES <= MAX_RESULT_CHARACTERS);

/// `notes`, and then the page of `text` that starts `offset` characters in.
pub fn cut(
    notes: &str,
    text: &str,
    offset: usize,
    limit: Option<usize>,
    expected_digest: Option<&str>,
) -> Result<String> {
    let skipped = first(text, offset);
    let total = text.chars().count();
    if expected_digest.is_some_and(|expected| !expected.is_empty() && expected != digest(skipped)) {
        bail!(
            "the text before this page has changed since that digest was given, so the pages would not fit \
             together; start again from the first page, with a larger limit if it keeps changing"
        );
    }
    if offset > 0 && offset >= total {
        bail!("offset is {offset}, but the text has {total} characters");
    }
    let rest = &text[skipped.len()..];
    let page = match limit {
        Some(limit) => first(rest, limit.min(MAX_LIMIT)),
        None => {
            let room = DEFAULT_BYTES - CONTINUE_NOTE_BYTES - notes.len();
            first(&rest[..rest.floor_char_boundary(room)], DEFAULT_CHARACTERS)
        }
    };
    if page.len() == rest.len() {
        return Ok(format!("{notes}{page}"));
    }
    let end = offset + page.chars().count();
    let digest = digest(&text[..skipped.len() + page.len()]);
    Ok(format!(
        "{notes}{page}\n[{end} of {total} characters. Continue with offset={end}, digest={digest}.]"
    ))
}

/// What a program gets: all of `text` from `offset` on, or as much as it has asked for, and no note.
pub fn as_asked(text: &str, offset: usize, limit: Option<usize>) -> String {
    let rest = &text[first(text, offset).len()..];
    limit.map_or(rest, |limit| first(rest, limit)).to_owned()
}

fn first(text: &str, characters: usize) -> &str {
    let end = text.char_indices().nth(characters);
    &text[..end.map_or(text.len(), |(at, _)| at)]
}

/// A digest of the text. The letter in front keeps a model from sending it back as a number.
fn digest(text: &str) -> String {
    format!("d{:08x}", SipHasher13::new().hash(text.as_bytes()) as u32)
}
