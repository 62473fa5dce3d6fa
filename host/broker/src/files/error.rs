//! How a file operation fails.

use std::io;

use toolcell_core::ToolError;

/// An error that the guest sees, or a limit that ends it.
#[derive(Debug)]
pub enum FileError {
    Io(io::Error),
    Limit(ToolError),
}

pub type Result<T> = std::result::Result<T, FileError>;

impl<E: Into<io::Error>> From<E> for FileError {
    fn from(error: E) -> Self {
        Self::Io(error.into())
    }
}
