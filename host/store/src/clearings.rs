//! Carries `flow:clear` to a project's running stdio servers: the command writes a new name, and they notice.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use toolcell_core::{Error, new_id};

use crate::{Home, files};

pub struct Clearings(PathBuf);

impl Clearings {
    pub fn new(home: &Home, root: &Path) -> Self {
        Self(home.of_project("flows/cleared", root))
    }

    pub fn clear(&self) -> Result<(), Error> {
        files::write_atomically(&self.0, new_id().as_bytes())
    }

    /// The name of the latest, which is empty before the first. None if it cannot be read, which must not pass for a new one.
    pub fn latest(&self) -> Option<String> {
        match std::fs::read_to_string(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Some(String::new()),
            read => read.ok(),
        }
    }
}
