//! Reads a log: back from its newest record, or onwards from where a reader left off. A damaged line loses only its
//! own record.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use toolcell_core::{AuditRecord, Error};

use super::segments;
use super::sieve::Sieve;
use crate::files::{self, cannot};

/// How far a reader has come. It starts before the oldest record.
#[derive(Default)]
pub struct Cursor {
    /// The order of the last numbered file that it has passed.
    passed: Option<i64>,
    /// The inode of the file after that, and the offset at which reading stopped.
    at: Option<(u64, u64)>,
    pub damaged: usize,
}

/// The files that a cursor has yet to pass, as they were at one moment.
pub(super) struct Unread {
    /// The numbered ones, oldest first.
    older: Vec<PathBuf>,
    /// The newest, which is open since it may be given a number at any time, and its length.
    newest: Option<(File, u64)>,
    start: Option<(u64, u64)>,
}

fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

impl Unread {
    /// Moves `cursor` to the end of the log in `directory`.
    pub fn take(directory: &Path, cursor: &mut Cursor, sieve: &Sieve) -> Result<Self, Error> {
        let failed = cannot("read", directory);
        let mut unread = Self {
            older: Vec::new(),
            newest: None,
            start: cursor.at.take(),
        };
        if !directory.try_exists().map_err(failed)? {
            return Ok(unread);
        }
        let _lock = files::lock(&directory.join("lock"))?;
        for segment in segments::list(directory).map_err(failed)? {
            // A file's time comes from a coarser clock than a record's.
            let end = segment.end() + std::time::Duration::from_secs(2);
            if Some(segment.order) > cursor.passed && sieve.since.is_none_or(|since| since <= end) {
                unread.older.push(segment.path);
            }
            cursor.passed = cursor.passed.max(Some(segment.order));
        }
        if let Some(file) = open_if_there(&segments::newest(directory)).map_err(failed)? {
            let metadata = file.metadata().map_err(failed)?;
            cursor.at = Some((metadata.ino(), metadata.len()));
            unread.newest = Some((file, metadata.len()));
        }
        Ok(unread)
    }

    /// Hands over each record that passes `sieve`, until `each` has had enough. Gives how many lines were damaged.
    pub fn read(
        self,
        is_backwards: bool,
        sieve: &Sieve,
        mut each: impl FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> io::Result<usize> {
        // A numbered file may be thinned away at any time.
        let older =
            (self.older.iter()).map(|path| Ok(open_if_there(path)?.map(|file| (file, u64::MAX))));
        let mut files = older.chain([io::Result::Ok(self.newest)]);
        let (mut bytes, mut damaged) = (Vec::new(), 0);
        while let Some(opened) = if is_backwards {
            files.next_back()
        } else {
            files.next()
        } {
            let Some((mut file, length)) = opened? else {
                continue;
            };
            let inode = file.metadata()?.ino();
            let start = self
                .start
                .filter(|(of, _)| *of == inode)
                .map_or(0, |(_, offset)| offset);
            file.seek(io::SeekFrom::Start(start))?;
            bytes.clear();
            file.take(length.saturating_sub(start))
                .read_to_end(&mut bytes)?;

            let mut lines = Vec::from_iter(lines(&bytes).filter(|line| sieve.passes(line)));
            if is_backwards {
                lines.reverse();
            }
            for line in lines {
                match serde_json::from_slice(line).map(&mut each) {
                    Ok(ControlFlow::Break(())) => return Ok(damaged),
                    Ok(ControlFlow::Continue(())) => {}
                    Err(_) => damaged += 1,
                }
            }
        }
        Ok(damaged)
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]);
    let lines = ends.map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end]);
    lines.filter(|line| !line.is_empty())
}
