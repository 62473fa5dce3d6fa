//! An open file, and streams over it. Only regular files open, so their I/O is done in place.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::quota::{Held, Quota};
use super::tree::Contents;
use super::{FileError, Result};

const MAX_CHUNK_BYTES: usize = 256 << 10;

pub struct OpenFile {
    pub contents: Arc<Contents>,
    pub writable: bool,
    pub quota: Arc<Quota>,
    /// Counted until the last stream over it is gone too.
    pub _slot: Held,
}

impl OpenFile {
    pub fn read(&self, length: u64, offset: u64) -> Result<Vec<u8>> {
        let mut buffer = Vec::with_capacity(length.min(MAX_CHUNK_BYTES as u64) as usize);
        rustix::io::pread(self.contents.file(), rustix::buffer::spare_capacity(&mut buffer), offset)?;
        Ok(buffer)
    }

    /// The file, if it was opened for writing.
    pub fn for_writing(&self) -> Result<&File> {
        if !self.writable {
            return Err(Errno::PERM.into());
        }
        self.contents.was_written.store(true, Ordering::Relaxed);
        Ok(self.contents.file())
    }

    /// With no offset, appends. A hole counts as written.
    pub fn write(&self, bytes: &[u8], offset: Option<u64>) -> Result<()> {
        let file = self.for_writing()?;
        let Some(offset) = offset else {
            self.quota.write(bytes.len() as u64)?;
            return append(file, bytes).map_err(|error| self.quota.write_failed(error));
        };
        let size = file.metadata()?.len();
        self.quota.write(offset.saturating_sub(size).saturating_add(bytes.len() as u64))?;
        file.write_all_at(bytes, offset).map_err(|error| self.quota.write_failed(error))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        let file = self.for_writing()?;
        self.quota.write(size.saturating_sub(file.metadata()?.len()))?;
        file.set_len(size).map_err(|error| self.quota.write_failed(error))
    }
}

/// Lets the kernel find the end of the file, so that two appenders never write at one offset.
fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    // The flag cannot stay, because on Linux it would turn a write at an offset into an append too.
    let flags = fcntl_getfl(file)?;
    fcntl_setfl(file, flags | OFlags::APPEND)?;
    let written = file.write_all(bytes);
    fcntl_setfl(file, flags)?;
    written
}

impl From<FileError> for StreamError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Io(error) => Self::LastOperationFailed(error.into()),
            FileError::Limit(limit) => Self::Trap(limit.into()),
        }
    }
}

pub struct Reader {
    pub file: Arc<OpenFile>,
    pub offset: u64,
}

impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = self.file.read(size as u64, self.offset)?;
        if bytes.is_empty() && size > 0 {
            return Err(StreamError::Closed);
        }
        self.offset += bytes.len() as u64;
        Ok(bytes.into())
    }
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

pub struct Writer {
    pub file: Arc<OpenFile>,
    /// None to append.
    pub offset: Option<u64>,
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.file.write(&bytes, self.offset)?;
        self.offset = self.offset.map(|offset| offset.saturating_add(bytes.len() as u64));
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_CHUNK_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}
