//! Turns a tool's path into a real one, and checks it against the call's authority.
//!
//! The check covers the path's end, each link on the way, and each directory that it leaves by
//! `..`. It comes before any other error, so a tool cannot learn whether a closed file exists.

use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;
use toolcell_core::Cause;
use toolcell_policy::Access;

use super::directories::OpenDirectory;
use super::error::{FileError, Result};
use super::meaning::Meaning;
use super::resolve::{Resolved, below_root, resolve};
use super::tree::Kind;
use super::view::{Intent, View};

pub(super) const MAX_PATH_BYTES: usize = 4096;

/// The directory that a guest's path starts from.
#[derive(Clone, Debug)]
pub enum Base {
    /// `/`, under which a path may be relative to the project or absolute on the host.
    Preopen,
    Directory(Arc<OpenDirectory>),
}

impl View {
    /// Resolves `path` from `base`, and fails unless the authority allows `intent` there.
    pub(super) fn locate(
        &self,
        base: &Base,
        path: &str,
        follow: bool,
        intent: Intent,
    ) -> Result<Resolved> {
        if path.is_empty() {
            return Err(Errno::NOENT.into());
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(Errno::NAMETOOLONG.into());
        }
        if path.contains('\0') {
            return Err(Errno::INVAL.into());
        }
        let root = &self.authority.files.grant().root;
        let (opened, absolute, mounted);
        let (start, path, outside) = match base {
            Base::Directory(_) if path.starts_with('/') => return Err(Errno::PERM.into()),
            Base::Directory(directory) => {
                opened = directory.path().ok_or(Errno::NOENT)?;
                (opened.as_path(), Path::new(path), None)
            }
            Base::Preopen => {
                let path = Path::new(path.trim_start_matches('/'));
                absolute = Path::new("/").join(path);
                match self.meaning(path, &absolute, intent) {
                    Meaning::Absolute => match below_root(root, &absolute) {
                        Some(rest) => (root.as_path(), rest, None),
                        None => (Path::new("/"), path, None),
                    },
                    Meaning::Relative => match self.mounted(&absolute) {
                        Some(real) => {
                            mounted = real;
                            (Path::new("/"), mounted.as_path(), Some(&absolute))
                        }
                        None => (root.as_path(), path, Some(&absolute)),
                    },
                    Meaning::Ambiguous => {
                        self.ledger.note_shortage(self.ambiguity(path));
                        return Err(Errno::ACCESS.into());
                    }
                }
            }
        };
        let found = resolve(&*self.tree, start, path, follow);
        let verdict = self.judge(&found, intent);
        let noted = found.kind.is_none()
            && outside.is_some_and(|absolute| self.note_outside(absolute, intent, &found));
        if verdict.is_ok() && found.kind.is_none() && !noted {
            self.ledger.note_allowed();
        }
        if verdict.is_ok() {
            self.check_is_current(&found.real, intent, false)?;
        }
        match (verdict, found.broken) {
            (Err((path, access, cause)), _) => {
                if !noted {
                    self.deny(access, path, cause);
                }
                Err(Errno::ACCESS.into())
            }
            (Ok(()), Some(broken)) => Err(broken.into()),
            (Ok(()), None) if intent != Intent::Look && self.authority.direct_writes => {
                let noted = self.ledger.before_direct_write();
                noted.map(|()| found).map_err(FileError::Limit)
            }
            (Ok(()), None) => Ok(found),
        }
    }

    /// Notes a denial for the host's path `absolute`, if the tool probably meant that and not the
    /// missing path in the project. The tool learns nothing from this, but its caller gets a denial
    /// that it can act on. Returns whether one was noted.
    fn note_outside(&self, absolute: &Path, intent: Intent, found: &Resolved) -> bool {
        let path = absolute.strip_prefix("/").unwrap_or(absolute);
        let Some(first) = path.iter().next() else {
            return false;
        };
        if found.broken.is_none() || self.in_project(first) {
            return false;
        }
        let meant = resolve(&*self.tree, Path::new("/"), absolute, true);
        let is_deep = |there: &Path| there.iter().count() > 2 && self.tree.peek(there).is_ok();
        let plausible = meant.kind.is_some()
            || (intent != Intent::Look && meant.broken.is_none() && path.iter().count() > 2)
            || (intent != Intent::Look && meant.real.ancestors().any(is_deep));
        match self.judge(&meant, intent) {
            Err((path, access, cause)) if plausible => self.deny(access, path, cause),
            _ => return false,
        }
        true
    }

    /// Checks a resolved path. A refusal names the path that is closed, which may be a link or a
    /// directory on the way.
    fn judge<'a>(
        &self,
        found: &'a Resolved,
        intent: Intent,
    ) -> std::result::Result<(), (&'a Path, Access, Cause)> {
        let files = &self.authority.files;
        if let Some(path) = (self.authority).before_hidden_link(&found.links, &found.aliases) {
            let access = match intent {
                Intent::Look => Access::Read,
                Intent::Change | Intent::MakeDirectory => Access::Write,
            };
            return Err((path, access, Cause::Narrowed));
        }
        let is_dir = found.kind == Some(Kind::Directory);
        let (access, verdict) = match intent {
            Intent::Look => (Access::Read, self.visible(&found.real, is_dir)),
            Intent::Change => (
                Access::Write,
                files.check(&found.real, is_dir, Access::Write),
            ),
            // Making what is already there only fails, as programs that make every parent expect.
            Intent::MakeDirectory if is_dir && self.visible(&found.real, true).is_ok() => {
                (Access::Read, Ok(()))
            }
            Intent::MakeDirectory => (Access::Write, files.check_new_directory(&found.real)),
        };
        verdict.map_err(|cause| (found.real.as_path(), access, cause))?;
        if let Some(cause) = files.closed_by_alias(&found.real, &found.aliases, is_dir, access) {
            return Err((&found.real, access, cause));
        }
        for link in &found.links {
            files
                .may_follow(link)
                .map_err(|cause| (link.as_path(), Access::Read, cause))?;
        }
        for directory in found
            .left
            .iter()
            .filter(|directory| !files.grant().root.starts_with(directory))
        {
            self.visible(directory, true)
                .map_err(|cause| (directory.as_path(), Access::Read, cause))?;
        }
        Ok(())
    }
}
