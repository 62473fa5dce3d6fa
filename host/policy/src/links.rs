//! The other names of a place. A rule about a link's name also covers the place that the link leads to,
//! since other programs reach that place by the name.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::by_path::{AtPath, ByPath};
use crate::{Access, OffLimits};

/// How many links, one inside another's target, a name may pass through.
const MAX_HOPS: usize = 4;
/// How many names are followed further at each hop. Links that lead to each other's directories
/// would multiply them without end.
const MAX_NAMES_TO_FOLLOW: usize = 64;

/// Tells which links there are now.
pub trait FindLinks: Debug + Send + Sync {
    fn links(&self) -> Arc<Links>;
}

/// Links, by the place that each leads to.
#[derive(Debug, Default)]
pub struct Links {
    by_target: ByPath<Link>,
    /// The same links, by each further link on their way. Replacing one of those would change where
    /// they lead.
    by_waypoint: HashMap<PathBuf, Vec<PathBuf>>,
    /// What is closed by the other projects that the same search came upon, if there are any.
    pub closed_by_other_projects: Option<OffLimits>,
}

#[derive(Debug)]
struct Link {
    name: PathBuf,
    target: PathBuf,
}

impl AtPath for Link {
    fn path(&self) -> &Path {
        &self.target
    }
}

impl Links {
    pub fn add(&mut self, link: &Path, target: PathBuf, waypoints: Vec<PathBuf>) {
        let name = link.to_owned();
        self.by_target.push(Link { name, target });
        for waypoint in waypoints.into_iter().filter(|waypoint| waypoint != link) {
            self.by_waypoint
                .entry(waypoint)
                .or_default()
                .push(link.to_owned());
        }
    }

    /// The names by which another program would see an `access` to the real path `path`.
    pub(crate) fn names_of(&self, path: &Path, access: Access) -> Vec<PathBuf> {
        if self.by_target.is_empty() {
            return Vec::new();
        }
        let mut names = self.one_hop_from(path);
        if access == Access::Write {
            names.extend(self.by_waypoint.get(path).into_iter().flatten().cloned());
        }
        let mut followed = 0;
        for _ in 1..MAX_HOPS {
            let newest = names[followed..].iter().take(MAX_NAMES_TO_FOLLOW);
            let further: Vec<_> = newest.flat_map(|name| self.one_hop_from(name)).collect();
            followed = names.len();
            names.extend(further);
        }
        names
    }

    fn one_hop_from(&self, path: &Path) -> Vec<PathBuf> {
        let through = |Link { name, target }: &Link| {
            let below = path.components().skip(target.components().count());
            name.components().chain(below).collect()
        };
        self.by_target.above(path).map(through).collect()
    }
}
