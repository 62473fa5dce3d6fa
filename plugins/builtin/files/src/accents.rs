//! `é` is one character, or `e` and then an accent. The two look the same, so they should match.
//!
//! Only joining is done here, and not all of Unicode's normalization, whose tables are ten times the size.

use std::borrow::Cow;

use unicode_normalization::char::compose;

/// The characters of `text` with their accents joined on, and where in `text` each starts.
fn joined_characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, mut letter) = characters.next()?;
        while let Some(&(_, accent)) = characters.peek().filter(|(_, next)| may_join(*next))
            && let Some(both) = compose(letter, accent)
        {
            letter = both;
            characters.next();
        }
        Some((start, letter))
    })
}

fn may_join(character: char) -> bool {
    character >= '\u{300}'
}

/// `text` with each accent joined to its letter. It is borrowed if that changes nothing.
pub fn joined(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || joined_characters(text).count() == text.chars().count() {
        return text.into();
    }
    joined_characters(text)
        .map(|(_, character)| character)
        .collect()
}

/// The place in `text` that `position` in its [`joined`] form came from.
pub fn original_position(text: &str, position: usize) -> usize {
    original_positions(text)(position)
}

/// Does what [`original_position`] does for many positions, which must come in order.
pub fn original_positions(text: &str) -> impl FnMut(usize) -> usize {
    let mut characters = joined_characters(text).peekable();
    let mut passed = 0;
    move |position| {
        while let Some((_, character)) =
            characters.next_if(|(_, next)| passed + next.len_utf8() <= position)
        {
            passed += character.len_utf8();
        }
        characters.peek().map_or(text.len(), |(start, _)| *start)
    }
}
