//! How a text file is saved: its encoding and its byte order mark. Only a mark or the caller says what the encoding is.

use std::io;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use toolcell_sdk::prelude::*;

pub const BOM: &str = "\u{feff}";

/// The encoding that a tool's argument names, if it names one.
pub type Named = Option<&'static Encoding>;

pub fn encoding(label: Option<String>) -> Result<Named> {
    let Some(label) = label.filter(|label| !label.is_empty()) else {
        return Ok(None);
    };
    // People write `utf-16-le`, `shift-jis` and `latin_1` too.
    let spellings = [
        label.clone(),
        label.replace('_', "-"),
        label.replace(['-', '_'], ""),
        label.to_lowercase().replace("16-", "16"),
    ];
    let known = |label: &String| Encoding::for_label_no_replacement(label.as_bytes());
    match spellings.iter().find_map(known) {
        Some(encoding) => Ok(Some(encoding)),
        None => bail!(
            "the encoding {label:.40?} is not known; give a name such as utf-8, utf-16le, windows-1252, shift_jis or gbk"
        ),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Form {
    pub encoding: &'static Encoding,
    pub has_mark: bool,
}

impl Form {
    /// The form of a file that begins with `start`. Its mark wins over the encoding that is `named`.
    pub fn of(start: &[u8], named: Named) -> Self {
        let marked = Encoding::for_bom(start).map(|(encoding, _)| encoding);
        Self {
            encoding: marked.or(named).unwrap_or(UTF_8),
            has_mark: marked.is_some(),
        }
    }

    /// The form for a new file. UTF-16 gets a mark, without which it could not be told from binary data.
    pub fn new(encoding: &'static Encoding) -> Self {
        let has_mark = [UTF_16LE, UTF_16BE].contains(&encoding);
        Self { encoding, has_mark }
    }

    pub fn encode(self, text: &str) -> io::Result<Vec<u8>> {
        let mark = if self.has_mark { BOM } else { "" };
        let units = mark.encode_utf16().chain(text.encode_utf16());
        if self.encoding == UTF_16LE {
            return Ok(units.flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Ok(units.flat_map(u16::to_be_bytes).collect());
        }
        let (bytes, _, has_lost) = self.encoding.encode(text);
        let is_lost = |character: &char| self.encoding.encode(&character.to_string()).2;
        match text.chars().filter(|_| has_lost).find(is_lost) {
            Some(lost) => Err(io::Error::other(format!(
                "{} has no {lost:?}",
                self.encoding.name()
            ))),
            None => Ok([mark.as_bytes(), &bytes].concat()),
        }
    }
}
