//! Decides what may go along when a whole directory is moved or deleted, though the call could not write it by itself.

use std::path::Path;

use toolcell_core::Cause;

use crate::paths::shared_with;
use crate::protected::fold;
use crate::{Access, FileAuthority, holds_history};

/// What a package manager fills, and can fill again.
const DEPENDENCIES: &str = "node_modules";

impl FileAuthority {
    /// Whether an entry of a moved directory may go from `from` to `to`. It may if it is writable at both, or closed
    /// alike at both, so that no move frees or plants a protected file. A refusal names the end that is closed.
    pub fn check_carried<'a>(
        &self,
        from: &'a Path,
        to: &'a Path,
        is_dir: bool,
    ) -> Result<(), (&'a Path, Cause)> {
        let [here, there] = [from, to].map(|end| self.check(end, is_dir, Access::Write));
        let (end, cause) = match (here, there) {
            (Ok(()), Ok(())) => return Ok(()),
            (Err(cause), _) => (from, cause),
            (_, Err(cause)) => (to, cause),
        };
        let standing = |end| {
            (
                self.check(end, is_dir, Access::Read),
                self.is_disposable(end),
            )
        };
        let off_limits = &self.grant().off_limits;
        let is_tied = |end| off_limits.covers(end, Access::Read) || off_limits.is_lifted(end);
        let is_alike = matches!(cause, Cause::Protected | Cause::DenyRule)
            && here == there
            && standing(from) == standing(to)
            && !(is_tied(from) || is_tied(to));
        if is_alike { Ok(()) } else { Err((end, cause)) }
    }

    /// Whether `path`, which is closed to writing for `cause`, may be deleted with a directory above it.
    pub fn may_sweep(&self, path: &Path, cause: Cause) -> bool {
        matches!(cause, Cause::Protected | Cause::DenyRule) && self.is_disposable(path)
    }

    /// Whether `path` is part of an installed package. A repository there may hold work that exists nowhere else.
    fn is_disposable(&self, path: &Path) -> bool {
        let grant = self.grant();
        let below = (path.strip_prefix(shared_with(&grant.root, path))).unwrap_or(path);
        below.iter().rev().skip(1).any(|name| name == DEPENDENCIES)
            && !fold(below).split('/').any(|name| name == ".git")
            && !holds_history(below)
            && !grant.off_limits.covers(path, Access::Read)
    }
}
