//! Reads a project's small text files whole.
//!
//! Only a regular file is opened, since a cloned repository could put a link to a device that never
//! ends in its place.

use std::io;
use std::path::Path;

use toolcell_core::{Error, ProblemKind, text};
use toolcell_store::files::{cannot, read_at_most};

pub const MAX_FILE_BYTES: u64 = 4 << 20;

/// Why a file gave no text.
pub enum Unreadable {
    /// It is not a regular file, or it is larger than the caller allows.
    Unfit,
    /// The system refused, or with [`io::ErrorKind::InvalidData`] the file is not UTF-8.
    Io(io::Error),
}

impl Unreadable {
    /// The error for `file`. `wanted` says what it should have been, such as "a regular file".
    pub fn into_error(self, file: &Path, wanted: &str) -> Error {
        let problem = match self {
            Self::Unfit => format!("is not {wanted}"),
            Self::Io(error) if error.kind() == io::ErrorKind::InvalidData => {
                "is not UTF-8 text; save it again as UTF-8".to_owned()
            }
            Self::Io(error) => return cannot("read", file)(error),
        };
        Error::of_kind(
            ProblemKind::Configuration,
            format!("{} {problem}", file.display()),
        )
    }
}

/// The text of `file` exactly as it was saved, with its byte order mark and its line endings.
pub fn read_as_saved(file: &Path, max_bytes: u64) -> Result<String, Unreadable> {
    let bytes = read_at_most(file, max_bytes).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => Unreadable::Unfit,
        _ => Unreadable::Io(error),
    })?;
    String::from_utf8(bytes).map_err(|error| {
        Unreadable::Io(io::Error::new(
            io::ErrorKind::InvalidData,
            error.utf8_error(),
        ))
    })
}

/// The text of `file` with no byte order mark and with Unix line endings, so that it is the same
/// however an editor saved it.
pub fn read_text(file: &Path) -> Result<String, Error> {
    let saved = read_as_saved(file, MAX_FILE_BYTES)
        .map_err(|why| why.into_error(file, "a regular file of at most 4 MiB"))?;
    Ok(text::without_bom(&saved).replace("\r\n", "\n"))
}
