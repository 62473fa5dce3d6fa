//! Files that the binary holds.

use std::path::Path;
use std::{fs, io};

/// Each file's relative path, and its text.
pub type Files = &'static [(&'static str, &'static str)];

/// Writes `files` below `directory`, and the folders that they are in.
pub fn write<'a>(
    directory: &Path,
    files: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> io::Result<()> {
    files.into_iter().try_for_each(|(path, text)| {
        let path = directory.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)
    })
}
