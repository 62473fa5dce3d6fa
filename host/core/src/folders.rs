//! Sums up any number of paths by their folders, in a fixed amount of room.

use std::collections::BTreeMap;

const MAX_FOLDERS: usize = 32;

/// The folders that some paths lie in. Whenever they become too many, the deepest give way to those above them.
#[derive(Clone, Debug, Default)]
pub struct Folders {
    /// Each folder, and whether a path lies further down in it.
    folders: BTreeMap<String, bool>,
    /// How many names a folder's path may have, once that had to be limited.
    max_depth: Option<usize>,
}

impl Folders {
    pub fn add(&mut self, path: &str) {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.insert(folder, false);
    }

    pub fn extend(&mut self, other: Self) {
        for (folder, is_further_down) in other.folders {
            self.insert(&folder, is_further_down);
        }
    }

    fn insert(&mut self, folder: &str, is_further_down: bool) {
        let cut = (self.max_depth).and_then(|depth| folder.match_indices('/').nth(depth));
        let is_further_down = is_further_down || cut.is_some();
        let folder = cut.map_or(folder, |(at, _)| &folder[..at]);
        match self.folders.get_mut(folder) {
            Some(known) => *known |= is_further_down,
            None => _ = self.folders.insert(folder.to_owned(), is_further_down),
        }
        if self.folders.len() > MAX_FOLDERS {
            let deepest = self.folders.keys().map(|it| it.matches('/').count()).max();
            let shallower = Self {
                folders: BTreeMap::new(),
                max_depth: deepest.map(|depth| depth.saturating_sub(1)),
            };
            let all = std::mem::replace(self, shallower);
            self.extend(all);
        }
    }

    /// `FOLDER/*` for paths in that very folder, and `FOLDER/**` for paths anywhere below it.
    pub fn patterns(&self) -> Vec<String> {
        let pattern = |(folder, is_further_down): (&String, &bool)| {
            format!("{folder}/{}", if *is_further_down { "**" } else { "*" })
        };
        self.folders.iter().map(pattern).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_stays_covered_and_only_crowded_levels_are_given_up() {
        let mut folders = Folders::default();
        folders.add("/p/wit/plugin.wit");
        folders.add("/p/README.md");
        assert_eq!(folders.patterns(), ["/p/*", "/p/wit/*"]);
        (0..1000).for_each(|number| folders.add(&format!("/p/src/{number}/a/b.rs")));
        assert_eq!(folders.patterns(), ["/p/*", "/p/src/**", "/p/wit/*"]);
        (0..1000).for_each(|number| folders.add(&format!("/{number}/a")));
        assert_eq!(folders.patterns(), ["/**"]);
    }
}
