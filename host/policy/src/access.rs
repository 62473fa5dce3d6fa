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
    held >= wanted && is_within(path, top)
}

/// The same as `path.starts_with(top)`. A listing asks that several times for each entry, so the
/// usual cases are answered from the bytes, without parsing either path.
pub(crate) fn is_within(path: &Path, top: &Path) -> bool {
    let [ours, theirs] = [path, top].map(|path| path.as_os_str().as_encoded_bytes());
    let shared = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
    let is_in_a_name = |byte: &u8| !b"/.".contains(byte);
    match (ours.get(shared), theirs.get(shared)) {
        (None | Some(b'/'), None) => true,
        (Some(a), Some(b)) if is_in_a_name(a) && is_in_a_name(b) => false,
        _ => path.starts_with(top),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_within_agrees_with_the_standard_library_on_every_short_path() {
        let mut paths = vec![String::new()];
        for shorter in 0..341 {
            paths.extend(['/', '.', 'a', 'b'].map(|next| format!("{}{next}", paths[shorter])));
        }
        for path in paths.iter().map(Path::new) {
            for top in paths.iter().map(Path::new) {
                assert_eq!(
                    is_within(path, top),
                    path.starts_with(top),
                    "{path:?} {top:?}"
                );
            }
        }
    }
}
