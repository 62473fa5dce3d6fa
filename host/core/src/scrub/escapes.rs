//! Reads one escaped character, as URLs, HTML, JSON and string literals write them.
//!
//! Escapers differ in which characters they escape and how, and nothing says which one wrote a text. So a
//! place in a text has several readings, and all of them are offered.

/// The bytes that can begin an escape. A form writes a space as `+`.
pub(super) const OPENERS: [u8; 4] = *b"\\%&+";
/// No escape is longer, unless it is padded with more zeros than any escaper writes.
const MAX_ESCAPE_BYTES: usize = 40;

/// Each name that HTML has for an ASCII character.
#[rustfmt::skip]
const NAMES: [(&str, u8); 41] = [
    ("amp", b'&'), ("lt", b'<'), ("gt", b'>'), ("quot", b'"'), ("apos", b'\''), ("tab", b'\t'),
    ("newline", b'\n'), ("excl", b'!'), ("num", b'#'), ("dollar", b'$'), ("percnt", b'%'), ("lpar", b'('),
    ("rpar", b')'), ("ast", b'*'), ("midast", b'*'), ("plus", b'+'), ("comma", b','), ("period", b'.'),
    ("sol", b'/'), ("colon", b':'), ("semi", b';'), ("equals", b'='), ("quest", b'?'), ("commat", b'@'),
    ("lsqb", b'['), ("lbrack", b'['), ("bsol", b'\\'), ("rsqb", b']'), ("rbrack", b']'), ("hat", b'^'),
    ("lowbar", b'_'), ("underbar", b'_'), ("grave", b'`'), ("diacriticalgrave", b'`'), ("lcub", b'{'),
    ("lbrace", b'{'), ("verbar", b'|'), ("vert", b'|'), ("verticalline", b'|'), ("rcub", b'}'),
    ("rbrace", b'}'),
];
/// This many of the first entries of [`NAMES`] are valid HTML without their semicolon.
const OLD_NAMES: usize = 4;

/// What a piece of text stands for.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// One byte as it is.
    Byte(u8),
    /// An escaped character. Up to U+00FF it may also be one byte of a character, as in `%C3%A9`.
    Character(char),
    /// One of HTML's two thousand names for other characters. It is taken for any that is not ASCII.
    Named,
}

impl Meaning {
    /// The lengths of the starts of `wanted` that this can stand for, in either letter case.
    pub(super) fn lengths_in(self, wanted: &[u8]) -> [Option<usize>; 2] {
        let begins = |bytes: &[u8]| {
            wanted
                .get(..bytes.len())
                .filter(|start| start.eq_ignore_ascii_case(bytes))
                .map(<[u8]>::len)
        };
        match self {
            Self::Byte(byte) => [begins(&[byte]), None],
            Self::Character(character) => [
                begins(character.encode_utf8(&mut [0; 4]).as_bytes()),
                u8::try_from(character)
                    .ok()
                    .and_then(|byte| begins(&[byte])),
            ],
            // The first byte of a longer character in UTF-8 starts with a one for each of its bytes.
            Self::Named => [
                wanted
                    .first()
                    .map(|byte| byte.leading_ones() as usize)
                    .filter(|length| *length > 1),
                None,
            ],
        }
    }
}

/// A meaning, and how many bytes of the text spell it.
pub(super) type Reading = (Meaning, usize);

/// The ways to read the start of `text`: as it is, as an escape, and as an escape that was escaped again.
pub(super) fn readings(text: &[u8]) -> [Option<Reading>; 3] {
    let once = escape(text);
    let opens_another = once
        .and_then(|(meaning, _)| ascii(meaning))
        .is_some_and(|byte| OPENERS.contains(&byte));
    let twice = if opens_another {
        escape_within_escapes(text)
    } else {
        None
    };
    [
        text.first().map(|byte| (Meaning::Byte(*byte), 1)),
        once,
        twice,
    ]
}

fn ascii(meaning: Meaning) -> Option<u8> {
    match meaning {
        Meaning::Character(character) if character.is_ascii() => Some(character as u8),
        _ => None,
    }
}

/// Reads `\u0026amp;` or `%252F`, which is what one format inside another gives.
fn escape_within_escapes(text: &[u8]) -> Option<Reading> {
    let mut inner = [0; MAX_ESCAPE_BYTES];
    let mut ends = [0; MAX_ESCAPE_BYTES];
    let mut count = 0;
    let mut at = 0;
    while count < MAX_ESCAPE_BYTES && at < text.len() {
        let outer =
            escape(&text[at..]).and_then(|(meaning, length)| Some((ascii(meaning)?, length)));
        let (byte, length) = outer.unwrap_or((text[at], 1));
        at += length;
        inner[count] = byte;
        ends[count] = at;
        count += 1;
    }
    let (meaning, length) = escape(&inner[..count])?;
    Some((meaning, ends[length - 1]))
}

fn escape(text: &[u8]) -> Option<Reading> {
    if !OPENERS.contains(text.first()?) {
        return None;
    }
    let text = &text[..text.len().min(MAX_ESCAPE_BYTES)];
    let (code, length) = match text {
        [b'+', ..] => (b' '.into(), 1),
        [b'\\', b'u' | b'U' | b'x' | b'X', b'{', rest @ ..] => {
            let (code, digits) = number(rest, 16)?;
            (rest.get(digits) == Some(&b'}')).then_some((code, digits + 4))?
        }
        [b'\\', b'U', rest @ ..]
            if let Some(code) = fixed(rest, 8, 16).filter(|code| *code >> 21 == 0) =>
        {
            (code, 10)
        }
        [b'\\' | b'%', b'u' | b'U', ..] => utf16(text)?,
        [b'\\', b'x' | b'X', rest @ ..] => (fixed(rest, 2, 16)?, 4),
        [b'\\', rest @ ..] if let Some(code) = fixed(rest, 3, 8) => (code, 4),
        [b'\\', letter, ..] => (after_backslash(*letter)?.into(), 2),
        [b'%', rest @ ..] => (fixed(rest, 2, 16)?, 3),
        [b'&', b'#', b'x' | b'X', ..] => numeric_reference(text, 3, 16)?,
        [b'&', b'#', ..] => numeric_reference(text, 2, 10)?,
        [b'&', rest @ ..] => return named_reference(rest),
        _ => return None,
    };
    Some((Meaning::Character(char::from_u32(code)?), length))
}

fn after_backslash(letter: u8) -> Option<u8> {
    match letter.to_ascii_lowercase() {
        b'b' => Some(0x08),
        b't' => Some(b'\t'),
        b'n' => Some(b'\n'),
        b'f' => Some(0x0c),
        b'r' => Some(b'\r'),
        other => (other == b' ' || other.is_ascii_punctuation()).then_some(other),
    }
}

/// Reads `\u00e9` or `%u00e9`, or the two of them that a character past U+FFFF takes.
fn utf16(text: &[u8]) -> Option<(u32, usize)> {
    let unit = |at: usize| match text.get(at..)? {
        [b'\\' | b'%', b'u' | b'U', rest @ ..] => u16::try_from(fixed(rest, 4, 16)?).ok(),
        _ => None,
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit))
        .next()?
        .ok()?;
    Some((character.into(), 6 * character.len_utf16()))
}

fn numeric_reference(text: &[u8], digits_start: usize, radix: u32) -> Option<(u32, usize)> {
    let (code, digits) = number(&text[digits_start..], radix)?;
    let end = digits_start + digits;
    Some((code, end + usize::from(text.get(end) == Some(&b';'))))
}

/// Reads an HTML name such as `amp;`. `text` is what follows the ampersand.
fn named_reference(text: &[u8]) -> Option<Reading> {
    let name = &text[..text
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric())
        .count()];
    if !name.is_empty() && text.get(name.len()) == Some(&b';') {
        let known = NAMES
            .iter()
            .find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
        return Some((
            known.map_or(Meaning::Named, |(_, byte)| {
                Meaning::Character((*byte).into())
            }),
            name.len() + 2,
        ));
    }
    NAMES[..OLD_NAMES].iter().find_map(|(known, byte)| {
        let is_there = name
            .get(..known.len())?
            .eq_ignore_ascii_case(known.as_bytes());
        is_there.then_some((Meaning::Character((*byte).into()), known.len() + 1))
    })
}

/// The number that `text` starts with, and how many digits it has.
fn number(text: &[u8], radix: u32) -> Option<(u32, usize)> {
    let digits = text
        .iter()
        .take_while(|byte| char::from(**byte).is_digit(radix))
        .count();
    Some((fixed(text, digits, radix).filter(|_| digits > 0)?, digits))
}

/// The number in the first `digits` bytes of `text`.
fn fixed(text: &[u8], digits: usize, radix: u32) -> Option<u32> {
    let add = |sum: u32, byte: &u8| {
        sum.checked_mul(radix)?
            .checked_add(char::from(*byte).to_digit(radix)?)
    };
    text.get(..digits)?.iter().try_fold(0, add)
}
