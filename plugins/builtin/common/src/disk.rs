//! Reads a file at any offset with one call of the host. Through libc, each seek would cost it a new stream.

use std::io::{self, ErrorKind};
use std::path::Path;

use toolcell_sdk::files::{self, Standing};
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorStat, ErrorCode, OpenFlags, PathFlags,
};

/// The host's one open directory, from which every absolute path starts.
pub fn top() -> io::Result<Descriptor> {
    let (top, _) = (preopens::get_directories().pop()).ok_or(ErrorKind::PermissionDenied)?;
    Ok(top)
}

/// The most that the host gives at once.
pub const CHUNK_BYTES: usize = 256 << 10;

/// A file that is open for reading.
pub struct OpenFile(Descriptor);

impl OpenFile {
    pub fn open(absolute: &Path) -> io::Result<Self> {
        let opened = top()?.open_at(
            PathFlags::SYMLINK_FOLLOW,
            absolute.to_string_lossy().trim_start_matches('/'),
            OpenFlags::empty(),
            DescriptorFlags::READ,
        );
        opened.map(Self).map_err(io_error)
    }

    /// Gives None if nothing is there.
    pub fn open_if_there(absolute: &Path) -> io::Result<Option<Self>> {
        let is_missing = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        };
        match Self::open(absolute) {
            // Outside the project, the host may refuse a path by answering that it is not there.
            Err(_) if files::standing(absolute) != Standing::Readable => {
                Err(ErrorKind::PermissionDenied.into())
            }
            Err(error) if is_missing(&error) => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub fn stat(&self) -> io::Result<DescriptorStat> {
        self.0.stat().map_err(io_error)
    }

    /// The `length` bytes from `offset` on, or fewer if the file ends.
    pub fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let read = |done: usize| {
            let read = self.0.read((length - done) as u64, offset + done as u64);
            read.map_err(io_error)
        };
        let (mut bytes, mut has_ended) = read(0)?;
        while bytes.len() < length && !has_ended {
            let more;
            (more, has_ended) = read(bytes.len())?;
            bytes.extend(more);
        }
        Ok(bytes)
    }

    /// All of the file, unless it has more than `most_bytes`.
    pub fn read_all(&self, most_bytes: usize) -> io::Result<Vec<u8>> {
        let size = usize::try_from(self.stat()?.size).unwrap_or(usize::MAX);
        if size > most_bytes {
            let problem = format!("it is larger than {most_bytes} bytes");
            return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
        }
        // With the room made at once, a large file never needs twice its size.
        let mut bytes = Vec::with_capacity(size);
        while bytes.len() < size {
            match self.read_at(bytes.len() as u64, CHUNK_BYTES.min(size - bytes.len()))? {
                chunk if chunk.is_empty() => break,
                chunk => bytes.extend(chunk),
            }
        }
        Ok(bytes)
    }
}

pub fn io_error(code: ErrorCode) -> io::Error {
    match code {
        ErrorCode::Access | ErrorCode::NotPermitted => ErrorKind::PermissionDenied.into(),
        ErrorCode::NoEntry => ErrorKind::NotFound.into(),
        // Reading a directory as if it were a file gives the second.
        ErrorCode::IsDirectory | ErrorCode::BadDescriptor => ErrorKind::IsADirectory.into(),
        ErrorCode::NotDirectory => ErrorKind::NotADirectory.into(),
        ErrorCode::Unsupported => io::Error::other("it is not a regular file or a directory"),
        other => io::Error::other(other.name()),
    }
}
