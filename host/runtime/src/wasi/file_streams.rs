//! WASI's streams over one of the broker's open files. They are always ready, since only regular files open.

use std::sync::Arc;

use bytes::Bytes;
use toolcell_broker::files::{FileError, MAX_CHUNK_BYTES, OpenFile};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

fn stream_error(error: FileError) -> StreamError {
    match error {
        FileError::Io(error) => StreamError::LastOperationFailed(error.into()),
        FileError::Limit(limit) => StreamError::Trap(limit.into()),
    }
}

pub struct Reader {
    pub file: Arc<OpenFile>,
    pub offset: u64,
}

impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = self
            .file
            .read(size as u64, self.offset)
            .map_err(stream_error)?;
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
    /// Where the next write goes, or None to append.
    pub offset: Option<u64>,
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.file.write(&bytes, self.offset).map_err(stream_error)?;
        self.offset = self
            .offset
            .map(|offset| offset.saturating_add(bytes.len() as u64));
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
