//! `read_file`. Whatever the file's size, at most one page or one image is in memory.

use std::io::{self, BufRead};
use std::path::Path;

use toolcell_sdk::prelude::*;

use crate::digest::Digest;
use crate::disk::{Handle, Reader};
use crate::lines;
use crate::page::PAGE_BYTES;
use crate::show::Attempt;

/// The largest image that still fits the default `output` limit once it is in base64.
const MAX_IMAGE_BYTES: usize = 3_000_000;
const SNIFFED_BYTES: usize = 8 << 10;

pub struct Range {
    start_line: i32,
    line_count: Option<u32>,
    skip_bytes: u64,
    digest: Option<String>,
}

impl Range {
    pub fn new(
        start_line: Option<i32>,
        line_count: Option<u32>,
        skip_bytes: Option<u32>,
        digest: Option<String>,
    ) -> Result<Self> {
        if line_count == Some(0) {
            bail!("line_count must be at least 1");
        }
        Ok(Self {
            start_line: start_line.unwrap_or(1),
            line_count,
            skip_bytes: skip_bytes.unwrap_or(0).into(),
            digest,
        })
    }
}

pub fn read(path: &Path, range: &Range) -> Result<Content> {
    Handle::open(path)
        .and_then(|file| content(&file, range))
        .attempt("read", path)
}

fn content(file: &Handle, range: &Range) -> io::Result<Content> {
    let mut reader = file.reader();
    let start = reader.fill_buf()?;
    if let Some(mime_type) = image_type(start) {
        return Ok(Content::new().image(Image::new(file.read_all(MAX_IMAGE_BYTES)?, mime_type)));
    }
    require_text(start)?;
    let first_line = match range.start_line {
        line @ 0.. => u64::from(line.unsigned_abs()).max(1),
        line => {
            skip_lines(&mut file.reader(), u64::MAX, |_| {})?
                .saturating_sub(line.unsigned_abs().into())
                + 1
        }
    };
    let mut digest = Digest::default();
    let lines = skip_lines(&mut reader, first_line - 1, |piece| digest.add(piece))?;
    let mut line_ended = false;
    let skipped = lines::next(&mut reader, range.skip_bytes, |piece| {
        digest.add(piece);
        line_ended |= matches!(piece.last(), Some(b'\r' | b'\n'));
    })?;
    digest.require(range.digest.as_deref())?;
    if first_line > 1 && skipped == 0 && reader.fill_buf()?.is_empty() {
        return Err(io::Error::other(format!(
            "start_line is {first_line}, but it ends at line {lines}"
        )));
    }
    if skipped < range.skip_bytes || line_ended {
        return Err(io::Error::other(format!(
            "skip_bytes is past the end of line {first_line}"
        )));
    }
    if skipped > 0
        && reader
            .fill_buf()?
            .first()
            .is_some_and(|byte| continues_character(*byte))
    {
        return Err(io::Error::other("skip_bytes falls inside a character"));
    }
    Ok(Content::new().text(page(&mut reader, first_line, range, digest)?))
}

fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        // Text can begin as these two do, but it has no zero byte.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if start.contains(&0) => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] if start.contains(&0) => Some("image/webp"),
        _ => None,
    }
}

pub fn is_utf16(start: &[u8]) -> bool {
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

/// Judges a file by its first bytes.
pub fn require_text(start: &[u8]) -> io::Result<()> {
    if is_utf16(start) {
        Err(io::Error::other(
            "it is UTF-16, and has to be saved as UTF-8",
        ))
    } else if start[..start.len().min(SNIFFED_BYTES)].contains(&0) {
        Err(io::Error::other("it is a binary file"))
    } else {
        Ok(())
    }
}

pub fn utf8(bytes: Vec<u8>, first_line: u64) -> io::Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let line =
            first_line + lines::count_ends(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        io::Error::other(format!(
            "line {line} is not UTF-8; the file is binary or has to be saved as UTF-8"
        ))
    })
}

/// Gives the number of lines that were there to skip.
fn skip_lines(reader: &mut Reader, count: u64, mut sink: impl FnMut(&[u8])) -> io::Result<u64> {
    let mut skipped = 0;
    while skipped < count && lines::next(reader, u64::MAX, &mut sink)? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

fn continues_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// `digest` is of all that comes before the page.
fn page(
    reader: &mut Reader,
    first_line: u64,
    range: &Range,
    mut digest: Digest,
) -> io::Result<String> {
    let mut bytes = reader.read_up_to(PAGE_BYTES + 1)?;
    let line_ends = || lines::ends(&bytes).take_while(|end| *end <= PAGE_BYTES);
    // A cut splits neither a character nor a CRLF.
    let can_cut = |end: &usize| !continues_character(bytes[*end]) && bytes[end - 1] != b'\r';
    let end = match range
        .line_count
        .and_then(|count| line_ends().nth(count as usize - 1))
    {
        Some(end) => end,
        None if bytes.len() <= PAGE_BYTES => bytes.len(),
        None => line_ends()
            .last()
            .or_else(|| (PAGE_BYTES - 3..=PAGE_BYTES).rfind(can_cut))
            .unwrap_or(PAGE_BYTES),
    };
    if end == bytes.len() {
        return utf8(bytes, first_line);
    }
    bytes.truncate(end);
    digest.add(&bytes);
    let digest = digest.text();
    let note = match first_line + lines::count_ends(&bytes) {
        next if next > first_line => {
            format!(
                "[Lines {first_line}-{}. Continue with start_line={next}, digest={digest}.]",
                next - 1
            )
        }
        line => format!(
            "\n[Line {line} is cut. Continue with start_line={line}, skip_bytes={}, digest={digest}.]",
            range.skip_bytes + end as u64
        ),
    };
    Ok(utf8(bytes, first_line)? + &note)
}
