//! An open file, whose every write is charged to the call. Only regular files open, so their I/O is done in place.

use std::fs::{File, FileTimes};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;

use super::disk;
use super::error::Result;
use super::quota::{Charge, Quota};
use super::tree::Contents;
use super::tree::{Stat, Times};

/// The most that one read gives, whatever length is asked for.
pub const MAX_CHUNK_BYTES: usize = 256 << 10;

pub struct OpenFile {
    pub(super) contents: Arc<Contents>,
    pub(super) writable: bool,
    pub(super) quota: Arc<Quota>,
    /// Counts the file as open until its last descriptor and stream are dropped.
    pub(super) _slot: Charge,
}

impl OpenFile {
    pub fn read(&self, length: u64, offset: u64) -> Result<Vec<u8>> {
        let mut buffer = Vec::with_capacity(length.min(MAX_CHUNK_BYTES as u64) as usize);
        rustix::io::pread(
            self.contents.file(),
            rustix::buffer::spare_capacity(&mut buffer),
            offset,
        )?;
        Ok(buffer)
    }

    /// Whether a read has reached the end. One that stops short just at the file's size has, which saves the next read.
    pub fn has_ended(&self, offset: u64, asked: u64, got: usize) -> bool {
        let size = self.contents.as_opened.map(|stat| stat.size);
        let is_short = (got as u64) < asked.min(MAX_CHUNK_BYTES as u64);
        is_short && (got == 0 || size == offset.checked_add(got as u64))
    }

    pub fn stat(&self) -> Result<Stat> {
        Ok(disk::stat_of(self.contents.file())?)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.contents.file().sync_all()?)
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Fails unless the file was opened for writing. From then on it counts as written.
    pub fn begin_writing(&self) -> Result<()> {
        self.for_writing().map(drop)
    }

    pub fn set_times(&self, (accessed, modified): Times) -> Result<()> {
        let times = accessed
            .into_iter()
            .fold(FileTimes::new(), FileTimes::set_accessed);
        let times = modified.into_iter().fold(times, FileTimes::set_modified);
        Ok(self.for_writing()?.set_times(times)?)
    }

    /// The file, if it was opened for writing.
    fn for_writing(&self) -> Result<&File> {
        if !self.writable {
            return Err(Errno::PERM.into());
        }
        self.contents.was_written.store(true, Ordering::Relaxed);
        Ok(self.contents.file())
    }

    /// Writes at `offset`, or appends if there is none. A hole before the offset counts against the
    /// disk limit too.
    pub fn write(&self, bytes: &[u8], offset: Option<u64>) -> Result<()> {
        let file = self.for_writing()?;
        let Some(offset) = offset else {
            self.quota.write(bytes.len() as u64)?;
            return append(file, bytes).map_err(|error| self.quota.write_failed(error));
        };
        let size = file.metadata()?.len();
        self.quota.write(
            offset
                .saturating_sub(size)
                .saturating_add(bytes.len() as u64),
        )?;
        file.write_all_at(bytes, offset)
            .map_err(|error| self.quota.write_failed(error))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        let file = self.for_writing()?;
        self.quota
            .write(size.saturating_sub(file.metadata()?.len()))?;
        file.set_len(size)
            .map_err(|error| self.quota.write_failed(error))
    }
}

/// Appends, and lets the kernel find the end of the file, so that two appenders never write at one
/// offset.
fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    // The flag cannot stay, because on Linux it would turn a write at an offset into an append too.
    let flags = fcntl_getfl(file)?;
    fcntl_setfl(file, flags | OFlags::APPEND)?;
    let written = file.write_all(bytes);
    fcntl_setfl(file, flags)?;
    written
}
