//! Reads a whole file within a limit, which holds even if the file grows or is swapped meanwhile.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use toolcell_core::text;

/// The contents of the regular file at `path`. Anything else, and a file of more than `limit` bytes, fails with
/// [`ErrorKind::FileTooLarge`].
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, metadata) = open_at_most(path, limit)?;
    read_within(&file, metadata.len(), limit)
}

/// Opens what [`read_at_most`] would read.
pub fn open_at_most(path: &Path, limit: u64) -> io::Result<(File, Metadata)> {
    let checked = |metadata: Metadata| {
        let fits = metadata.is_file() && metadata.len() <= limit;
        fits.then_some(metadata).ok_or_else(|| unfit(limit))
    };
    // Merely opening a device can have an effect, so the path is looked at first.
    checked(fs::metadata(path)?)?;
    // A pipe that has taken the file's place since must not make this wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = checked(file.metadata()?)?;
    Ok((file, metadata))
}

fn read_within(reader: impl Read, expected: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(usize::try_from(expected).unwrap_or_default());
    reader
        .take(limit.saturating_add(1))
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(unfit(limit));
    }
    Ok(bytes)
}

fn unfit(limit: u64) -> io::Error {
    let problem = format!("it is not a regular file of at most {}", text::size(limit));
    io::Error::new(ErrorKind::FileTooLarge, problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_grows_while_it_is_read_is_held_to_the_limit() {
        let error = read_within(io::repeat(b'x'), 10, 1024).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::FileTooLarge);
        let grown = read_within(io::repeat(b'x').take(1024), 10, 1024).unwrap();
        assert_eq!(grown.len(), 1024);
    }
}
