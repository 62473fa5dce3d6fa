//! Reads and sets a file's permission bits, for which WASI has no operation.

use rustix::io::Errno;

use super::error::Result;
use super::locate::Base;
use super::operations::Files;
use super::tree::Kind;
use super::view::Intent;
use toolcell_policy::Access;

/// The set-user-id, set-group-id and sticky bits lie outside these, and no tool sets them.
const PERMISSIONS: u32 = 0o777;
const WRITABLE_BY_ALL: u32 = 0o002;
const ALL_FOR_THE_OWNER: u32 = 0o700;

impl Files {
    pub fn permissions(&self, path: &str) -> Result<u32> {
        let found = self.view.locate(&Base::Preopen, path, true, Intent::Look)?;
        self.require(
            &found.real,
            found.kind == Some(Kind::Directory),
            Access::Read,
        )?;
        Ok(self.view.tree.stat(&found.real)?.mode & PERMISSIONS)
    }

    /// Sets them, but never makes anything writable by all that was not.
    pub fn set_permissions(&mut self, path: &str, wanted: u32) -> Result<()> {
        let found = self
            .view
            .locate(&Base::Preopen, path, true, Intent::Change)?;
        let path = &found.real;
        let before = self.view.tree.stat(path)?;
        let mut mode = wanted & PERMISSIONS & (before.mode | !WRITABLE_BY_ALL);
        match before.kind {
            Kind::File => self.own_changes.note(path),
            Kind::Directory => {
                // A directory's mode may be all that keeps other users from a protected file in it.
                (self.view.tree).list(path, &mut |_, _| Err(Errno::NOTEMPTY.into()))?;
                // Without these, the commit could neither fill it nor take it back.
                mode |= ALL_FOR_THE_OWNER;
            }
            Kind::Link | Kind::Special => return Err(Errno::NOTSUP.into()),
        }
        let done = self.view.tree.set_mode(path, mode);
        self.record_change(done, &[path])
    }
}
