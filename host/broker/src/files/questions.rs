//! What a tool may ask about files without opening them.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;
use toolcell_core::Cause;
use toolcell_policy::{Access, git_settings};

use super::disk;
use super::error::Result;
use super::locate::{Base, MAX_PATH_BYTES};
use super::operations::Files;
use super::tree::{OpenOptions, Stat};
use super::view::Intent;

const MAX_GIT_CONFIG_BYTES: u64 = 4 << 20;

impl Files {
    /// Why a file at `path` could not be read, if that is so. Only the name is judged, so that the answer tells
    /// nothing of what is on the disk.
    pub fn obstacle_to_reading(&self, path: &str) -> Option<Cause> {
        self.readable_by_name(path).err()
    }

    /// The absolute form of `path`, if a file of that name could be read.
    fn readable_by_name(&self, path: &str) -> std::result::Result<PathBuf, Cause> {
        let files = &self.view.authority.files;
        let is_plain = path.len() <= MAX_PATH_BYTES
            && !path.contains('\0')
            && (Path::new(path).components()).all(|name| name != Component::ParentDir);
        if !is_plain {
            return Err(Cause::Protected);
        }
        let joined = files.grant().root.join(path);
        let path = PathBuf::from_iter(joined.components());
        files.check(&path, false, Access::Read).map(|()| path)
    }

    /// Counts as a read of the file at `path`, which the tool shows from elsewhere, such as git's history.
    pub fn note_read_elsewhere(&self, path: &str) {
        if let Ok(path) = self.readable_by_name(path) {
            self.note_read(&path);
        }
    }

    /// The visible entries of a directory, with their metadata. One that is deleted meanwhile is left out.
    pub fn list_with_stats(&self, path: &str) -> Result<Vec<(OsString, Stat)>> {
        let found = self.view.locate(&Base::Preopen, path, true, Intent::Look)?;
        let directory = found.real;
        let (entries, _memory) = self.visible_entries(&directory)?;
        let names = entries.into_iter().map(|(name, _)| name);
        Ok(self.view.tree.stat_each(&directory, names.collect())?)
    }

    /// The harmless settings of the git directory at `path`. Its `config` stays closed, since a remote's URL may hold a token.
    pub fn git_settings(&self, path: &str) -> Result<Vec<(String, String)>> {
        let directory = self.view.locate(&Base::Preopen, path, true, Intent::Look)?;
        self.require(&directory.real, true, Access::Read)?;
        let config = directory.real.join("config");
        // This asks about all but the protection of its name.
        if !(self.view.authority.files).can_be_granted(&config, Access::Read) {
            return Err(self.refuse(Access::Read, &config, Cause::DenyRule));
        }
        let file = match disk::open_file(&config, OpenOptions::default()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        let mut bytes = Vec::new();
        if file.take(MAX_GIT_CONFIG_BYTES).read_to_end(&mut bytes)? as u64 == MAX_GIT_CONFIG_BYTES {
            return Err(Errno::FBIG.into());
        }
        Ok(git_settings::harmless(&String::from_utf8_lossy(&bytes)))
    }
}
