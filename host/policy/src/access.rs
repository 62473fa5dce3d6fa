//! Reading and writing, and the one test of whether one file access is within another.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toolcell_core::Capability;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    /// Writing, which implies reading.
    Write,
}

impl From<Access> for Capability {
    fn from(access: Access) -> Self {
        match access {
            Access::Read => Self::Read,
            Access::Write => Self::Write,
        }
    }
}

/// Whether an access to one real path includes an access to another. It knows nothing of protections: for a
/// grant, an approval or a ceiling, [`crate::PathList`] adds those. A bound only narrows, and needs none.
pub fn path_covers((held, top): (Access, &Path), (wanted, path): (Access, &Path)) -> bool {
    held >= wanted && path.starts_with(top)
}
