//! What a line is, for every tool: it ends in LF, CRLF or CR alone.

use std::io::{self, BufRead};

use memchr::{memchr, memchr_iter, memchr2, memchr2_iter};

use crate::disk::Reader;

/// The position after each line ending.
pub fn ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr2_iter(b'\n', b'\r', bytes)
        .filter(|at| !bytes[*at..].starts_with(b"\r\n"))
        .map(|at| at + 1)
}

pub fn count_ends(bytes: &[u8]) -> u64 {
    match memchr(b'\r', bytes) {
        None => memchr_iter(b'\n', bytes).count() as u64,
        Some(_) => ends(bytes).count() as u64,
    }
}

/// Gives `sink` the next line and its ending, in pieces, and stops early after `most_bytes`. Returns how many
/// bytes it gave.
pub fn next(reader: &mut Reader, most_bytes: u64, mut sink: impl FnMut(&[u8])) -> io::Result<u64> {
    let mut given = 0;
    loop {
        let chunk = reader.fill_buf()?;
        let chunk = &chunk[..(most_bytes - given).min(chunk.len() as u64) as usize];
        let piece = memchr2(b'\n', b'\r', chunk).map_or(chunk, |at| &chunk[..=at]);
        let length = piece.len();
        let last = piece.last().copied();
        sink(piece);
        reader.consume(length);
        given += length as u64;
        match last {
            Some(b'\r') if given < most_bytes && reader.fill_buf()?.starts_with(b"\n") => {}
            Some(b'\r' | b'\n') | None => return Ok(given),
            Some(_) => {}
        }
    }
}
