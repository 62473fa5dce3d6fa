//! The ways in which a commit fails, each with what its caller should know.

use std::io;
use std::path::Path;

use toolcell_core::{ErrorKind, ToolError};

use crate::files::disk;

pub fn conflict(path: &Path) -> ToolError {
    ToolError::new(
        ErrorKind::Conflict,
        format!(
            "something else changed {} while the call ran",
            path.display()
        ),
    )
    .with_hint(
        "that change stays, and this call changed nothing; read it again and repeat the call",
    )
}

/// Makes the error for an I/O failure at `path`. A file that has gone or appeared is a conflict.
pub fn failed(path: &Path) -> impl Fn(io::Error) -> ToolError {
    move |error| {
        if disk::is_missing(&error) || error.kind() == io::ErrorKind::AlreadyExists {
            return conflict(path);
        }
        let mut failure = ToolError::failed(format!(
            "nothing was changed, as {} could not be written: {error}",
            path.display()
        ));
        if matches!(
            error.kind(),
            io::ErrorKind::PermissionDenied
                | io::ErrorKind::ResourceBusy
                | io::ErrorKind::CrossesDevices
                | io::ErrorKind::Unsupported
        ) {
            failure.hint = Some("for a file that cannot be replaced by a new one, the user can set `writes = \"direct\"` on the plugin".into());
        }
        failure
    }
}

pub fn unwritable_data(error: io::Error) -> ToolError {
    ToolError::failed(format!(
        "nothing was changed, as toolcell's data cannot be written: {error}"
    ))
}

pub fn uncertain(problem: impl std::fmt::Display) -> ToolError {
    ToolError::new(
        ErrorKind::Uncertain,
        format!("the call's changes may be half applied: {problem}"),
    )
    .with_hint("the next start or commit finishes or undoes them")
}

/// The failure of a commit that another program's change kept from being taken back in full.
pub fn partly_undone(kept: &[String]) -> ToolError {
    let message = format!(
        "the call's changes could not be applied and were undone, but {}",
        kept.join("; ")
    );
    ToolError::new(ErrorKind::Uncertain, message)
        .with_hint("nothing was lost; the user should compare these files")
}

/// The failure of a commit that was made, and that the disk then did not confirm.
pub fn not_durable(error: io::Error) -> ToolError {
    let message = format!("the change was made, but may not outlast a power cut: {error}");
    ToolError::new(ErrorKind::Uncertain, message).with_hint("the user should check the disk")
}
