//! The file tree as one call sees it: with its own drafts laid over the disk, and without what is closed to it.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use toolcell_core::Cause;
use toolcell_policy::{Access, Authority};

use super::disk::Disk;
use super::error::{FileError, Result};
use super::held::Overlay;
use super::resolve::grantable;
use super::scratch_directory::WithScratch;
use super::shared::SharedDrafts;
use super::tree::Tree;
use crate::Ledger;

/// What an operation does to the path.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    /// Reads it, or passes through it on the way to a grant.
    Look,
    Change,
    MakeDirectory,
}

/// The tree that a call's operations act on.
pub enum Layer {
    /// The disk itself, for a call that only reads or whose writes take effect at once.
    Disk(Disk),
    Drafts(Box<Overlay>),
    /// The drafts of the call's transaction.
    Shared(SharedDrafts),
    WithScratch(Box<WithScratch<Layer>>),
}

impl Layer {
    /// The call's drafts of real files, if its writes are held back.
    pub fn into_drafts(self) -> Option<Box<Overlay>> {
        match self {
            Self::Disk(_) | Self::Shared(_) => None,
            Self::Drafts(overlay) => Some(overlay),
            Self::WithScratch(both) => both.rest.into_drafts(),
        }
    }
}

impl Deref for Layer {
    type Target = dyn Tree;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Disk(disk) => disk,
            Self::Drafts(overlay) => &**overlay,
            Self::Shared(drafts) => drafts,
            Self::WithScratch(both) => &**both,
        }
    }
}

impl DerefMut for Layer {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Disk(disk) => disk,
            Self::Drafts(overlay) => &mut **overlay,
            Self::Shared(drafts) => drafts,
            Self::WithScratch(both) => &mut **both,
        }
    }
}

pub struct View {
    pub authority: Arc<Authority>,
    pub ledger: Arc<Ledger>,
    pub tree: Layer,
    /// None outside a transaction.
    pub shared: Option<SharedDrafts>,
}

impl View {
    pub(super) fn in_project(&self, path: impl AsRef<Path>) -> bool {
        self.tree
            .peek(&self.authority.files.grant().root.join(path))
            .is_ok()
    }

    /// Checks that the tool may see `path`. It may see what it can read, and also each directory
    /// above a granted path, so that it can pass through.
    pub(super) fn visible(&self, path: &Path, is_dir: bool) -> std::result::Result<(), Cause> {
        let files = &self.authority.files;
        files.check(path, is_dir, Access::Read).or_else(|cause| {
            if files.leads_to_grant(path) {
                Ok(())
            } else {
                Err(cause)
            }
        })
    }

    /// Ends a call that writes directly, if its transaction holds back a change at `path`. `lists` counts what is in it.
    pub(super) fn check_is_current(&self, path: &Path, intent: Intent, lists: bool) -> Result<()> {
        let Some(shared) = (self.shared.as_ref()).filter(|_| self.authority.writes_directly())
        else {
            return Ok(());
        };
        (shared.check_is_on_disk(path, intent == Intent::Change, lists))
            .map_err(|conflict| FileError::Limit(self.ledger.pass_limit(conflict)))
    }

    pub(super) fn deny(&self, access: Access, path: &Path, cause: Cause) {
        let grantable = grantable(&*self.tree, path, access);
        self.ledger
            .deny(self.authority.file_denial(access, path, grantable, cause));
    }
}
