//! The operations on a whole directory. They cover its hidden entries too, which is why a tool cannot do them itself.

use std::path::{Path, PathBuf};

use rustix::io::Errno;
use toolcell_core::{Capability, Cause, Denial};
use toolcell_policy::Access;

use super::error::Result;
use super::locate::Base;
use super::operations::Files;
use super::tree::Kind;
use super::view::Intent;

/// How much a deleted directory held. Links count as files.
#[derive(Default)]
pub struct Removed {
    pub files: u64,
    pub bytes: u64,
}

impl Files {
    /// Everything below `top`, as paths from there. A directory comes before what is in it.
    fn all_below(&self, top: &Path) -> Result<Vec<(PathBuf, Kind)>> {
        let mut found = Vec::new();
        let mut pending = vec![PathBuf::new()];
        // Keeping the charges bounds the whole walk.
        let mut charges = Vec::new();
        while let Some(below) = pending.pop() {
            let directory: PathBuf = top.join(&below).components().collect();
            let (entries, memory) = self.entries(&directory)?;
            charges.push(memory);
            for (name, kind) in entries {
                let entry = below.join(name);
                pending.extend((kind == Kind::Directory).then(|| entry.clone()));
                found.push((entry, kind));
            }
        }
        Ok(found)
    }

    fn require_nothing_off_limits(&self, directory: &Path) -> Result<()> {
        if (self.view.authority.files.grant().off_limits).lies_below(directory) {
            return Err(self.refuse(Access::Write, directory, Cause::Protected));
        }
        Ok(())
    }

    /// Checks the move of a directory. Gives one of its entries that the call could not write, if any goes along.
    pub(super) fn check_move(
        &mut self,
        from: &Path,
        to: &Path,
    ) -> Result<Option<(PathBuf, Cause)>> {
        self.require_nothing_off_limits(from)?;
        self.require_nothing_off_limits(to)?;
        self.require(to, true, Access::Write)?;
        let authority = self.view.authority.clone();
        let files = &authority.files;
        let stays_level = from.parent() == to.parent();
        let mut closed = None;
        for (entry, kind) in self.all_below(from)? {
            let (from, to, is_dir) = (from.join(&entry), to.join(entry), kind == Kind::Directory);
            // A relative link would lead elsewhere from another level.
            if kind == Kind::Link && !stays_level {
                let link = Denial::new(Capability::Write, from.to_string_lossy(), Cause::Protected);
                (self.view.ledger).deny(link.because("a link cannot move to another level"));
                return Err(Errno::ACCESS.into());
            }
            let carried = files.check_carried(&from, &to, is_dir);
            carried.map_err(|(end, cause)| self.refuse(Access::Write, end, cause))?;
            self.note_move(&from, &to, is_dir)?;
            if closed.is_none() {
                closed = (files.check(&from, is_dir, Access::Write).err()).map(|why| (from, why));
            }
        }
        Ok(closed)
    }

    /// Deletes a directory and all that is in it. Everything is checked before anything is deleted.
    pub fn remove_tree(&mut self, path: &str) -> Result<Removed> {
        let path = path.trim_end_matches('/');
        let top = self
            .view
            .locate(&Base::Preopen, path, false, Intent::Change)?;
        match top.kind {
            Some(Kind::Directory) => self.require_nothing_off_limits(&top.real)?,
            Some(_) => return Err(Errno::NOTDIR.into()),
            None => return Err(Errno::NOENT.into()),
        }
        let mut entries = vec![(top.real.clone(), Kind::Directory)];
        for (entry, kind) in self.all_below(&top.real)? {
            let (path, files) = (top.real.join(entry), &self.view.authority.files);
            match files.check(&path, kind == Kind::Directory, Access::Write) {
                Ok(()) => {}
                Err(cause) if files.may_sweep(&path, cause) => self.view.tree.note_swept(&path),
                Err(cause) => return Err(self.refuse(Access::Write, &path, cause)),
            }
            self.check_loss(&path)?;
            entries.push((path, kind));
        }
        let mut removed = Removed::default();
        for (path, kind) in entries.iter().rev() {
            if *kind == Kind::Directory {
                let done = self.view.tree.remove_dir(path);
                self.record_change(done, &[path])?;
                self.directories.note_removed(path);
                continue;
            }
            removed.files += 1;
            removed.bytes = (removed.bytes).saturating_add(self.view.tree.stat(path)?.size);
            let done = self.view.tree.remove_file(path);
            self.record_change(done, &[path])?;
        }
        Ok(removed)
    }
}
