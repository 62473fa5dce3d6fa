//! Stops a direct write before it replaces or removes a file, while the rule across calls wants a person's yes to that.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::disk;
use super::error::Result;
use super::tree::{Kind, Stat};

#[derive(Default)]
pub struct Losses {
    pub need_approval: bool,
    /// The device and inode of each file that the run has made. Nothing is lost with those.
    own: HashSet<(u64, u64)>,
    /// The file at which the latest operation has stopped.
    pub stopped_at: Option<PathBuf>,
}

impl Losses {
    pub fn new(need_approval: bool) -> Self {
        Self {
            need_approval,
            ..Self::default()
        }
    }

    pub fn note_created(&mut self, path: &Path) {
        if self.need_approval {
            self.own
                .extend(disk::glance(path).map(|found| found.identity));
        }
    }

    /// Fails if what is at `path` may not be lost yet. An operation asks this before it changes anything.
    pub fn check(&mut self, path: &Path) -> Result<()> {
        let is_precious = |found: Stat| {
            found.kind != Kind::Directory && found.size > 0 && !self.own.contains(&found.identity)
        };
        if self.need_approval && disk::stat_if_there(path)?.is_some_and(is_precious) {
            self.stopped_at = Some(path.to_owned());
            return Err(Errno::ACCESS.into());
        }
        Ok(())
    }
}
