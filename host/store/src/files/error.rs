//! The error for a file operation that has failed.

use std::io;
use std::path::Path;

use toolcell_core::Error;

/// For `map_err`: "cannot `action` `path`: cause".
pub fn cannot<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + Copy + 'a {
    move |error| {
        Error::io(
            format!("cannot {action} {}: {error}", path.display()),
            error,
        )
    }
}
