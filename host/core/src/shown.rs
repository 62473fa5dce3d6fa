//! Remembers which version of each file a conversation was shown, so that it does not overwrite one that it never saw.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::path::Path;

use parking_lot::Mutex;

/// The latest this many files are always remembered, and never more than twice as many.
const GENERATION: usize = 50_000;

#[derive(Default)]
pub struct ShownFiles {
    hasher: RandomState,
    /// From a path's hash to its version's, the newer generation first.
    generations: Mutex<[HashMap<u64, u64>; 2]>,
}

impl ShownFiles {
    pub fn note(&self, path: &Path, version: impl Hash) {
        let [newer, older] = &mut *self.generations.lock();
        if newer.len() >= GENERATION {
            *older = std::mem::take(newer);
        }
        newer.insert(self.hasher.hash_one(path), self.hasher.hash_one(version));
    }

    /// Whether `version` is the one that was shown. None if the file has not been shown.
    pub fn is_current(&self, path: &Path, version: impl Hash) -> Option<bool> {
        let key = self.hasher.hash_one(path);
        let generations = self.generations.lock();
        let shown = generations.iter().find_map(|files| files.get(&key))?;
        Some(*shown == self.hasher.hash_one(version))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_of_long_ago_are_forgotten() {
        let shown = ShownFiles::default();
        for number in 0..=2 * GENERATION {
            shown.note(Path::new(&number.to_string()), 1);
        }
        let oldest_kept = GENERATION.to_string();
        assert_eq!(shown.is_current(Path::new("0"), 1), None);
        assert_eq!(shown.is_current(Path::new(&oldest_kept), 1), Some(true));
        assert_eq!(shown.is_current(Path::new(&oldest_kept), 2), Some(false));
    }
}
