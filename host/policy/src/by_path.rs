//! A list that finds its entries above or below a path without looking at the others.
//!
//! A grant may have thousands of paths. Every operation is checked against it, and so is each of its own paths.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::Access;
use crate::access::is_within;

/// What belongs to one real path.
pub trait AtPath {
    fn path(&self) -> &Path;
}

impl AtPath for PathBuf {
    fn path(&self) -> &Path {
        self
    }
}

impl AtPath for (Access, PathBuf) {
    fn path(&self) -> &Path {
        &self.1
    }
}

/// A list, in the order in which it was written.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ByPath<T> {
    entries: Vec<T>,
    /// The entries by path, so that all that lies below one comes straight after it. Made on first use.
    #[serde(skip)]
    sorted: OnceLock<Vec<Node>>,
}

#[derive(Clone, Copy)]
struct Node {
    /// The place in `entries`.
    entry: usize,
    /// The place in `sorted` of the nearest earlier entry that is at or above this one.
    parent: Option<usize>,
}

impl<T> ByPath<T> {
    pub fn push(&mut self, entry: T) {
        self.extend([entry]);
    }
}

impl<T: AtPath> ByPath<T> {
    /// The entries at or above `path`, the nearest first.
    pub fn above(&self, path: &Path) -> impl Iterator<Item = &T> + use<'_, T> {
        self.places_above(path).map(|entry| &self.entries[entry])
    }

    /// The entries at or below `path`, sorted by path.
    pub fn below(&self, path: &Path) -> impl Iterator<Item = &T> {
        self.places_below(path).map(|entry| &self.entries[entry])
    }

    /// The entries at, above or below `path`, as they were written.
    pub(crate) fn around(&self, path: &Path) -> impl Iterator<Item = &T> + use<'_, T> {
        let mut places = Vec::from_iter(self.places_above(path).chain(self.places_below(path)));
        places.sort_unstable();
        places.dedup();
        places.into_iter().map(|entry| &self.entries[entry])
    }

    /// The first entry as they were written that is at or above `path`, and `is_wanted`.
    pub(crate) fn first_above(&self, path: &Path, is_wanted: impl Fn(&T) -> bool) -> Option<&T> {
        let wanted = self
            .places_above(path)
            .filter(|entry| is_wanted(&self.entries[*entry]));
        wanted.min().map(|entry| &self.entries[entry])
    }

    fn places_above(&self, path: &Path) -> impl Iterator<Item = usize> + use<'_, T> {
        let sorted = self.sorted();
        // Most lists have one entry, and ordering two paths costs more than all the rest.
        let end = match sorted.len() {
            1 => 1,
            _ => sorted.partition_point(|node| self.path_of(node) <= path),
        };
        let nearest = self.nearest_above(&sorted[..end], path);
        std::iter::successors(nearest, |at| sorted[*at].parent).map(|at| sorted[at].entry)
    }

    fn places_below(&self, path: &Path) -> impl Iterator<Item = usize> {
        let sorted = self.sorted();
        let start = match sorted.len() {
            1 => 0,
            _ => sorted.partition_point(|node| self.path_of(node) < path),
        };
        let below = sorted[start..]
            .iter()
            .take_while(move |node| is_within(self.path_of(node), path));
        below.map(|node| node.entry)
    }

    /// The last of `earlier` that is at or above `path`. It is the very last, or else lies above that one.
    fn nearest_above(&self, earlier: &[Node], path: &Path) -> Option<usize> {
        std::iter::successors(earlier.len().checked_sub(1), |at| earlier[*at].parent)
            .find(|at| is_within(path, self.path_of(&earlier[*at])))
    }

    fn path_of(&self, node: &Node) -> &Path {
        self.entries[node.entry].path()
    }

    fn sorted(&self) -> &[Node] {
        self.sorted.get_or_init(|| {
            let mut order = Vec::from_iter(0..self.entries.len());
            order.sort_by_key(|entry| self.entries[*entry].path());
            let mut sorted = Vec::with_capacity(order.len());
            for entry in order {
                let parent = self.nearest_above(&sorted, self.entries[entry].path());
                sorted.push(Node { entry, parent });
            }
            sorted
        })
    }
}

impl<T> Default for ByPath<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for ByPath<T> {
    fn from(entries: Vec<T>) -> Self {
        Self {
            entries,
            sorted: OnceLock::new(),
        }
    }
}

impl<T> FromIterator<T> for ByPath<T> {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        Vec::from_iter(entries).into()
    }
}

impl<T> Extend<T> for ByPath<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, entries: I) {
        self.sorted.take();
        self.entries.extend(entries);
    }
}

impl<T> Deref for ByPath<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries
    }
}

impl<T> IntoIterator for ByPath<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a ByPath<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.iter()
    }
}

impl<T: PartialEq> PartialEq for ByPath<T> {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for ByPath<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.entries.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Some of these names sort before a slash, and some after.
    fn path() -> impl Strategy<Value = PathBuf> {
        let name = prop::sample::select(&["a", "a-", "a.b", "ab", "."][..]);
        vec(name, 0..4).prop_map(|names| format!("/{}", names.join("/")).into())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_index_finds_what_a_scan_does_as_entries_are_added(entries in vec(path(), 0..24), path in path()) {
            let mut list = ByPath::default();
            for entry in entries {
                list.push(entry);
                let scan = |keep: &dyn Fn(&Path) -> bool| Vec::from_iter(list.iter().filter(|entry| keep(entry)));
                let mut above = scan(&|entry| path.starts_with(entry));
                let mut below = scan(&|entry| entry.starts_with(&path));
                prop_assert_eq!(list.first_above(&path, |_| true), above.first().copied());
                above.sort_by(|a, b| b.cmp(a));
                below.sort();
                prop_assert_eq!(Vec::from_iter(list.above(&path)), above);
                prop_assert_eq!(Vec::from_iter(list.below(&path)), below);
                let around = scan(&|entry| entry.starts_with(&path) || path.starts_with(entry));
                prop_assert_eq!(Vec::from_iter(list.around(&path)), around);
            }
        }
    }
}
