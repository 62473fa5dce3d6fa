//! A map by path that can go back to how it was at a mark, in time that grows only with what has changed since.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::path::{Path, PathBuf};

pub struct Undoable<V> {
    now: BTreeMap<PathBuf, V>,
    /// For each mark, the oldest first: what each path that has changed since had then.
    marks: Vec<HashMap<PathBuf, Option<V>>>,
}

impl<V> Default for Undoable<V> {
    fn default() -> Self {
        Self {
            now: BTreeMap::new(),
            marks: Vec::new(),
        }
    }
}

/// There is no `DerefMut`, so that no change goes unnoted.
impl<V> Deref for Undoable<V> {
    type Target = BTreeMap<PathBuf, V>;

    fn deref(&self) -> &Self::Target {
        &self.now
    }
}

impl<V: Clone> Undoable<V> {
    pub fn insert(&mut self, path: PathBuf, value: V) {
        if let Some(mark) = self.marks.last_mut() {
            (mark.entry(path.clone())).or_insert_with(|| self.now.get(&path).cloned());
        }
        self.now.insert(path, value);
    }

    pub fn remove(&mut self, path: &Path) -> Option<V> {
        let old = self.now.remove(path)?;
        if let Some(mark) = self.marks.last_mut() {
            let then = mark
                .entry(path.to_owned())
                .or_insert_with(|| Some(old.clone()));
            // What has come and gone since the mark needs no note, however many names it has had.
            if then.is_none() {
                mark.remove(path);
            }
        }
        Some(old)
    }

    pub fn mark(&mut self) {
        self.marks.push(HashMap::new());
    }

    /// Ends the latest mark. The changes since are kept, or else taken back.
    pub fn end_mark(&mut self, keeps: bool) {
        for (path, then) in self.marks.pop().unwrap_or_default() {
            match (keeps, self.marks.last_mut(), then) {
                (true, Some(earlier), then) => _ = earlier.entry(path).or_insert(then),
                (true, None, _) => {}
                (false, _, Some(value)) => _ = self.now.insert(path, value),
                (false, _, None) => _ = self.now.remove(&path),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_a_mark_back_also_takes_back_the_marks_that_were_kept_within_it() {
        let mut map = Undoable::default();
        map.insert("a".into(), 1);
        map.insert("b".into(), 2);
        let before = BTreeMap::clone(&map);
        map.mark();
        map.insert("a".into(), 3);
        map.insert("c".into(), 4);
        map.mark();
        for name in ["a", "b", "c"] {
            map.remove(name.as_ref());
        }
        map.insert("d".into(), 5);
        map.end_mark(true);
        assert_eq!(*map, BTreeMap::from([("d".into(), 5)]));
        map.end_mark(false);
        assert_eq!(*map, before);
    }
}
