//! Reading, writing and listing, straight over WASI. Through libc, each directory entry would cost the host
//! a stat, and each file a stream and several more calls.

use std::io::{self, BufRead, Read};
use std::path::Path;

use common::disk::{io_error, top};
use common::show;
use encoding_rs::{Decoder, DecoderResult, UTF_8};
pub use wasip2::filesystem::types::DescriptorType as Kind;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DirectoryEntry, ErrorCode, OpenFlags, PathFlags,
};

use crate::form::{Form, Named};

const CHUNK_BYTES: u64 = 128 << 10;
/// No UTF-8 has this byte. It stands for bytes that are not valid in their own encoding.
const INVALID: u8 = 0xff;

/// What is in a directory.
#[derive(Default)]
pub struct Listing {
    pub entries: Vec<DirectoryEntry>,
    /// How many more there are, whose names are not UTF-8. WASI has no way to name or open them.
    unnamed: usize,
}

impl Listing {
    /// Why some entries are missing, if any are.
    pub fn gap(&self) -> Option<io::Error> {
        let names = show::counted(self.unnamed, "name that is", "names that are")?;
        Some(io::Error::other(format!("it holds {names} not UTF-8")))
    }
}

/// Creates the file, or replaces all that it holds.
pub fn write(absolute: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = absolute.to_string_lossy();
    let file = top()?.open_at(
        PathFlags::SYMLINK_FOLLOW,
        path.trim_start_matches('/'),
        OpenFlags::CREATE | OpenFlags::TRUNCATE,
        DescriptorFlags::WRITE,
    );
    let (file, mut written) = (file.map_err(io_error)?, 0);
    while written < bytes.len() {
        let chunk = &bytes[written..bytes.len().min(written + CHUNK_BYTES as usize)];
        written += file.write(chunk, written as u64).map_err(io_error)? as usize;
    }
    Ok(())
}

/// An open file or directory.
pub struct Handle(Descriptor);

impl Handle {
    pub fn open(absolute: &Path) -> io::Result<Self> {
        let top = top()?;
        match absolute.to_string_lossy().trim_start_matches('/') {
            // The host takes `.` for the project, so `/` has to be reached from there.
            "" => Self(top).open_below(&"../".repeat(show::reach().root.iter().count())),
            path => Self(top).open_with(path, PathFlags::SYMLINK_FOLLOW),
        }
    }

    pub fn open_below(&self, path: &str) -> io::Result<Self> {
        self.open_with(path, PathFlags::empty())
    }

    fn open_with(&self, path: &str, flags: PathFlags) -> io::Result<Self> {
        let opened = self
            .0
            .open_at(flags, path, OpenFlags::empty(), DescriptorFlags::READ);
        opened.map(Self).map_err(io_error)
    }

    pub fn is_directory(&self) -> bool {
        self.0.get_type() == Ok(Kind::Directory)
    }

    /// What tells this file from others, by whichever path it was opened.
    pub fn identity(&self) -> io::Result<(u64, u64)> {
        let hash = self.0.metadata_hash().map_err(io_error)?;
        Ok((hash.upper, hash.lower))
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.0.stat().map_err(io_error)?.size)
    }

    pub fn size_of(&self, name: &str) -> io::Result<u64> {
        Ok(self
            .0
            .stat_at(PathFlags::empty(), name)
            .map_err(io_error)?
            .size)
    }

    /// The host sorts them by name, and leaves out those that the call may not see.
    pub fn list(&self) -> io::Result<Listing> {
        let stream = self.0.read_directory().map_err(io_error)?;
        let mut listing = Listing::default();
        loop {
            match stream.read_directory_entry() {
                Ok(Some(entry)) => listing.entries.push(entry),
                Ok(None) => return Ok(listing),
                Err(ErrorCode::IllegalByteSequence) => listing.unnamed += 1,
                Err(code) => return Err(io_error(code)),
            }
        }
    }

    /// Reads from the start.
    pub fn reader(&self) -> Reader<'_> {
        Reader {
            file: &self.0,
            chunk: Vec::new(),
            used: 0,
            offset: 0,
            ended: false,
            form: Form::new(UTF_8),
            decoder: None,
        }
    }

    /// Reads from the start as UTF-8, whatever the file is saved as. Only UTF-8's own byte order mark is kept.
    pub fn text(&self, named: Named) -> io::Result<Reader<'_>> {
        let mut reader = self.reader();
        reader.form = Form::of(reader.start()?, named);
        if reader.form.encoding != UTF_8 {
            reader.decoder = Some(reader.form.encoding.new_decoder_with_bom_removal());
            reader.decode_chunk();
        }
        Ok(reader)
    }

    pub fn read_all(&self, most_bytes: usize) -> io::Result<Vec<u8>> {
        self.reader().read_all(most_bytes)
    }
}

pub struct Reader<'a> {
    file: &'a Descriptor,
    chunk: Vec<u8>,
    used: usize,
    offset: u64,
    ended: bool,
    pub form: Form,
    decoder: Option<Decoder>,
}

impl Reader<'_> {
    /// The next bytes, which stay unread.
    pub fn start(&mut self) -> io::Result<&[u8]> {
        self.fill_buf()
    }

    /// Whether the file is known to have just `count` more bytes.
    pub fn ends_after(&self, count: usize) -> bool {
        self.ended && self.used + count == self.chunk.len()
    }

    fn decode_chunk(&mut self) {
        let Some(decoder) = &mut self.decoder else {
            return;
        };
        let saved = std::mem::take(&mut self.chunk);
        let mut rest = &saved[..];
        let mut piece = [0; 4096];
        loop {
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(rest, &mut piece, self.ended);
            self.chunk.extend_from_slice(&piece[..written]);
            rest = &rest[read..];
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => self.chunk.push(INVALID),
            }
        }
    }

    pub fn read_all(&mut self, most_bytes: usize) -> io::Result<Vec<u8>> {
        let bytes = self.read_up_to(most_bytes + 1)?;
        if bytes.len() > most_bytes {
            return Err(io::Error::other(format!(
                "it is larger than {most_bytes} bytes"
            )));
        }
        Ok(bytes)
    }

    pub fn read_up_to(&mut self, most_bytes: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < most_bytes && !self.fill_buf()?.is_empty() {
            let count = (self.chunk.len() - self.used).min(most_bytes - bytes.len());
            bytes.extend_from_slice(&self.chunk[self.used..][..count]);
            self.consume(count);
        }
        Ok(bytes)
    }
}

impl BufRead for Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.used == self.chunk.len() && !self.ended {
            let (chunk, ended) = self.file.read(CHUNK_BYTES, self.offset).map_err(io_error)?;
            self.chunk = chunk;
            self.ended = ended;
            self.offset += self.chunk.len() as u64;
            self.used = 0;
            self.decode_chunk();
        }
        Ok(&self.chunk[self.used..])
    }

    fn consume(&mut self, count: usize) {
        self.used += count;
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
