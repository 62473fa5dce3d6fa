//! `read_file`. Whatever the file's size, at most one page or one image is in memory.

use std::io::{self, BufRead};
use std::path::Path;

use common::show::Attempt;
use common::{Digest, MAX_IMAGE_BYTES, is_for_program, result_bytes};
use toolcell_sdk::prelude::*;
use toolcell_sdk::{files, result_too_large};

use crate::disk::{Handle, Reader};
use crate::form::{BOM, Form, Named};
use crate::lines;

const DOCUMENTS: &str = "read_document, of builtin:documents,";
const SNIFFED_BYTES: usize = 8 << 10;

pub struct Range {
    start_line: i32,
    line_count: Option<u32>,
    skip_bytes: u64,
    digest: Option<String>,
    pub is_numbered: bool,
    pub most_bytes: usize,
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
            is_numbered: false,
            most_bytes: result_bytes(),
        })
    }
}

pub fn read(path: &Path, range: &Range, encoding: Named) -> Result<Content> {
    let content = || {
        let file = Handle::open(path)?;
        let mut reader = file.text(encoding)?;
        if let Some(mime_type) = image_type(reader.start()?) {
            if is_for_program() {
                return Err(io::Error::other(
                    "it is an image, and a script reads only text",
                ));
            }
            if file.size()? > MAX_IMAGE_BYTES as u64 {
                return Err(io::Error::other(format!(
                    "it is larger than {MAX_IMAGE_BYTES} bytes; {DOCUMENTS} scales an image down"
                )));
            }
            return Ok(Content::new().image(Image::new(file.read_all(MAX_IMAGE_BYTES)?, mime_type)));
        }
        Ok(Content::new().text(part(path, &file, reader, range)?))
    };
    content().attempt("read", path)
}

/// As [`read`], for a file that has to be text.
pub fn text(path: &Path, range: &Range) -> io::Result<String> {
    let file = Handle::open(path)?;
    let mut reader = file.text(None)?;
    if image_type(reader.start()?).is_some() {
        return Err(io::Error::other("it is an image, which read_file shows"));
    }
    part(path, &file, reader, range)
}

fn part(path: &Path, file: &Handle, mut reader: Reader, range: &Range) -> io::Result<String> {
    if let Some(kind) = other_plugins_file(path, reader.start()?) {
        return Err(io::Error::other(kind));
    }
    require_text(reader.start()?)?;
    let first_line = match range.start_line {
        line @ 0.. => u64::from(line.unsigned_abs()).max(1),
        line => {
            skip_lines(
                &mut file.text(Some(reader.form.encoding))?,
                u64::MAX,
                |_| {},
            )?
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
    let (mut text, is_last) = page(&mut reader, first_line, range, digest)?;
    // A script would move the mark along with the text, and writing the file keeps its mark anyway.
    if is_for_program() && first_line == 1 && text.starts_with(BOM) {
        text.drain(..BOM.len());
    }
    // With a digest, the caller has come here through the earlier pages.
    let has_start =
        (first_line == 1 && skipped == 0) || range.digest.as_ref().is_some_and(|it| !it.is_empty());
    files::note_shown(path, has_start && is_last).map(|()| text)
}

/// Says which plugin reads the file, if one of the other built-ins does.
fn other_plugins_file(path: &Path, start: &[u8]) -> Option<String> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_office = ["docx", "docm", "xlsx", "xlsm"]
        .map(Some)
        .contains(&ending.to_str());
    if start.starts_with(b"%PDF-") || (is_office && start.starts_with(b"PK\x03\x04")) {
        return Some(format!("it is a document; {DOCUMENTS} gives its text"));
    }
    let database = "it is a binary file of SQLite; sqlite_query, of builtin:sqlite, reads it";
    start
        .starts_with(b"SQLite format 3\0")
        .then(|| database.into())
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

/// Judges a file by its first bytes. The error's kind is `InvalidData`.
pub fn require_text(start: &[u8]) -> io::Result<()> {
    if memchr::memchr(0, &start[..start.len().min(SNIFFED_BYTES)]).is_some() {
        let problem =
            "it is a binary file, or UTF-16 with no byte order mark, which needs `encoding`";
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    }
    Ok(())
}

/// The text that a reader gave of a file in that `form`.
pub fn utf8(bytes: Vec<u8>, first_line: u64, form: Form) -> io::Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let line =
            first_line + lines::count_ends(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        io::Error::other(format!(
            "line {line} is not {}; the file is binary, or needs its `encoding` named",
            form.encoding.name()
        ))
    })
}

/// Puts its number and a tab before each line.
fn numbered(text: &str, first_line: u64) -> String {
    let mut start = 0;
    let ends = lines::ends(text.as_bytes()).chain([text.len()]);
    let lines = ends.map(|end| &text[std::mem::replace(&mut start, end)..end]);
    let lines = (first_line..)
        .zip(lines)
        .filter(|(_, line)| !line.is_empty());
    lines
        .flat_map(|(number, line)| [format!("{number}\t"), line.into()])
        .collect()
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

/// Gives the page, and whether it is the last. `digest` is of all that comes before it.
fn page(
    reader: &mut Reader,
    first_line: u64,
    range: &Range,
    mut digest: Digest,
) -> io::Result<(String, bool)> {
    let most_bytes = range.most_bytes;
    let mut bytes = reader.read_up_to(most_bytes + 1)?;
    if bytes.len() <= most_bytes && range.line_count.is_none() && !range.is_numbered {
        return Ok((utf8(bytes, first_line, reader.form)?, true));
    }
    let widest_number = format!("{}\t", first_line + most_bytes as u64).len();
    let number_bytes = if range.is_numbered { widest_number } else { 0 };
    let fits = |(earlier, end): &(usize, usize)| end + earlier * number_bytes <= most_bytes;
    // The file's last line may have no ending.
    let whole_lines = lines::ends(&bytes)
        .chain([bytes.len()])
        .enumerate()
        .take_while(fits);
    // A cut splits neither a character nor a CRLF.
    let can_cut = |end: &usize| !continues_character(bytes[*end]) && bytes[end - 1] != b'\r';
    let wanted_lines = range.line_count.unwrap_or(u32::MAX) as usize;
    let last_line = whole_lines.take(wanted_lines).last();
    let end = match last_line {
        Some((_, end)) => end,
        None => (most_bytes.saturating_sub(3).max(1)..=most_bytes)
            .rfind(can_cut)
            .unwrap_or(most_bytes),
    };
    let show = |bytes| -> io::Result<String> {
        let text = utf8(bytes, first_line, reader.form)?;
        Ok(if range.is_numbered {
            numbered(&text, first_line)
        } else {
            text
        })
    };
    if end == bytes.len() {
        return Ok((show(bytes)?, true));
    }
    bytes.truncate(end);
    if is_for_program() {
        return match last_line {
            Some((earlier, _)) if earlier + 1 == wanted_lines => Ok((show(bytes)?, false)),
            _ => Err(io::Error::other(result_too_large().to_string())),
        };
    }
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
    Ok((show(bytes)? + &note, false))
}
