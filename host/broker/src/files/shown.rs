//! Keeps a conversation from overwriting a file that another program has changed since it was shown.
//!
//! Only a tool knows whether it shows a file or replaces one unseen, so it says when it does.

use toolcell_core::{ErrorKind, ToolError};

use super::error::{FileError, Result};
use super::locate::Base;
use super::operations::Files;
use super::view::Intent;

impl Files {
    /// Notes that the call's result shows the file at `path`. A part of it does not show what has changed elsewhere.
    pub fn note_shown(&self, path: &str, is_whole: bool) -> Result<()> {
        if self.own_changes.shown.is_some() {
            // The file has nearly always just been opened under this very name.
            let real = match &self.own_changes.last_read {
                Some((opened, _)) if opened.as_os_str() == path => opened.clone(),
                _ => (self.view.locate(&Base::Preopen, path, true, Intent::Look)?).real,
            };
            match &self.view.shared {
                // What a script reads, the model has not seen.
                Some(shared) if shared.is_inner && is_whole => shared.note_read_whole(real),
                Some(shared) if shared.is_inner => {}
                _ if is_whole || !self.own_changes.is_outdated(&real) => {
                    self.own_changes.show_as_read(&real);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends the call as a conflict if the file at `path` has changed since it was shown.
    pub fn begin_replacing(&mut self, path: &str) -> Result<()> {
        if self.own_changes.shown.is_none() {
            return Ok(());
        }
        let found = match (self.view).locate(&Base::Preopen, path, true, Intent::Change) {
            // A missing directory holds nothing to replace.
            Err(FileError::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => {
                return Ok(());
            }
            found => found?,
        };
        if self.own_changes.is_outdated(&found.real) {
            if (self.view.shared.as_ref()).is_some_and(|it| it.has_read_whole(&found.real)) {
                return Ok(());
            }
            let message = format!(
                "something else has changed {} since it was read or written here",
                found.real.display()
            );
            let conflict = ToolError::new(ErrorKind::Conflict, message).with_hint(
                "that change stays; read the file again, to its end, before you replace it",
            );
            return Err(FileError::Limit(self.view.ledger.pass_limit(conflict)));
        }
        self.own_changes.replacing = Some(found.real);
        Ok(())
    }
}
