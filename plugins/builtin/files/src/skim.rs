//! Passes over lines that cannot match, many at a time.
//!
//! It decides nothing about a match. A line that may hold one, or that is not ASCII, is left to be read by itself.

use encoding_rs::Encoding;
use memchr::{memchr, memrchr, memrchr_iter};

use crate::pattern::{Anchors, Pattern};

/// What is known of the bytes that lie ahead in one file.
#[derive(Default)]
pub struct Skimmer {
    /// How many of them are whole lines of ASCII.
    plain: usize,
    /// How many of them are to be read a line at a time.
    suspect: usize,
}

impl Skimmer {
    /// How many bytes can be passed over. `ahead` starts a line, and `context` lines are left before any match.
    pub fn matchless(&mut self, ahead: &[u8], pattern: &mut Pattern, context: usize) -> usize {
        if self.suspect > 0 || pattern.spans_lines || pattern.anchors == Anchors::OfText {
            return 0;
        }
        if self.plain == 0 {
            let ascii = &ahead[..ascii_length(ahead)];
            // In a block, `$` does not match before CR.
            let misses_ends = pattern.anchors == Anchors::OfLines && memchr(b'\r', ascii).is_some();
            match memrchr(b'\n', ascii).filter(|_| !misses_ends) {
                Some(last_end) => self.plain = last_end + 1,
                None => {
                    self.suspect = ascii.len();
                    return 0;
                }
            }
        }
        let block = &ahead[..self.plain];
        let first = (pattern.first_in(block)).unwrap_or(block.len()..block.len());
        self.suspect = first.end;
        let mut earlier_ends = memrchr_iter(b'\n', &block[..first.start]);
        earlier_ends.nth(context).map_or(0, |end| end + 1)
    }

    /// Notes that `bytes` have been read or passed over.
    pub fn advance(&mut self, bytes: usize) {
        self.plain = self.plain.saturating_sub(bytes);
        self.suspect = self.suspect.saturating_sub(bytes);
    }
}

/// How many bytes at the start are ASCII. The libraries take four at a time here, which would be most of a search's time.
fn ascii_length(bytes: &[u8]) -> usize {
    const TOP_BITS: u128 = u128::from_ne_bytes([0x80; 16]);
    let word = u128::from_ne_bytes;
    let mut length = 0;
    for [a, b, c, d] in bytes.as_chunks::<16>().0.as_chunks().0 {
        if (word(*a) | word(*b) | word(*c) | word(*d)) & TOP_BITS != 0 {
            break;
        }
        length += 64;
    }
    length + Encoding::ascii_valid_up_to(&bytes[length..])
}
