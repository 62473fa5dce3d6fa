//! Decides what a call may read and write.
//!
//! Off-limits files and `deny` patterns win over every grant, and they hold under each name that a
//! path has through links. Confining a call can only take access away.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::Cause;

use crate::access::is_within;
use crate::paths::shared_with;
use crate::{
    Access, AtPath, ByPath, DenyRules, FindLinks, Links, OffLimits, PathEntry, is_protected,
    path_covers,
};

/// An entry of `read` or `write`, with the way to it.
#[derive(Clone, Debug, PartialEq)]
pub struct GrantedPath {
    pub entry: PathEntry,
    /// The absolute path as it was written, which may pass through links.
    pub named: PathBuf,
    /// The links between `named` and the entry's real path.
    pub links: Vec<PathBuf>,
}

impl std::ops::Deref for GrantedPath {
    type Target = PathEntry;

    fn deref(&self) -> &PathEntry {
        &self.entry
    }
}

impl AtPath for GrantedPath {
    fn path(&self) -> &Path {
        &self.real
    }
}

/// Where a call finds its scratch directory. Nothing on the disk shows there.
pub const SCRATCH_DIRECTORY: &str = "/.toolcell-scratch";

/// The operator's file grant for one plugin.
#[derive(Clone, Debug, Default)]
pub struct FileGrant {
    pub root: PathBuf,
    pub paths: ByPath<GrantedPath>,
    /// Entries that wait for approval.
    pub untrusted: ByPath<GrantedPath>,
    pub deny: DenyRules,
    pub off_limits: Arc<OffLimits>,
    /// The links in and around the granted paths. None where no path is granted.
    pub links: Option<Arc<dyn FindLinks>>,
    /// Whether each call has a scratch directory, which needs no grant.
    pub has_scratch: bool,
    /// Each absolute path at which a WASI command expects something, and the real path that it stands for. What is
    /// reached by such a name is judged under its real one.
    pub mounts: Vec<(PathBuf, PathBuf)>,
}

impl FileGrant {
    /// Whether the grant allows `access` to `path`. `aliases` are the names by which the caller
    /// came to it through links.
    fn check(
        &self,
        path: &Path,
        aliases: &[PathBuf],
        is_dir: bool,
        access: Access,
    ) -> Result<(), Cause> {
        // Loading a plugin asks about the root, and should not have to wait for a search.
        let links = self
            .links
            .as_ref()
            .filter(|_| !is_within(&self.root, path))
            .map(|search| search.links());
        let others = self.other_names(links.as_deref(), path, aliases, access);
        let names = || {
            [path]
                .into_iter()
                .chain(others.iter().map(PathBuf::as_path))
        };
        let elsewhere = links
            .as_ref()
            .and_then(|links| links.closed_by_other_projects.as_ref());
        if names().any(|name| self.off_limits.covers(name, access))
            || elsewhere.is_some_and(|closed| closed.covers(path, access))
        {
            return Err(Cause::Protected);
        }
        if names().any(|name| self.is_denied(name, is_dir)) {
            return Err(Cause::DenyRule);
        }
        let opens = |granted: &GrantedPath| {
            let reads = (self.paths.above(path))
                .chain(self.untrusted.above(path))
                .filter(|read| read.access == Access::Read);
            granted.opens(path, access, reads.map(|read| &read.entry.real))
                && others
                    .iter()
                    .all(|name| !is_protected(name, self.exempt_part(name, path, granted), access))
        };
        if self.paths.above(path).any(opens) {
            Ok(())
        } else if self.untrusted.above(path).any(opens) {
            Err(Cause::Untrusted)
        } else if names().any(|name| is_protected(name, shared_with(&self.root, name), access)) {
            Err(Cause::Protected)
        } else {
            Err(Cause::NotGranted)
        }
    }

    /// Whether the grant allows `access` to `path`, however a call may be narrowed.
    pub fn allows(&self, path: &Path, is_dir: bool, access: Access) -> bool {
        self.check(path, &[], is_dir, access).is_ok()
    }

    /// The name that a grant must have to lift the protection of `path`, if any would. `grantable` is the nearest path
    /// that a grant could name.
    pub(crate) fn name_that_lifts(
        &self,
        path: &Path,
        grantable: &Path,
        access: Access,
    ) -> Option<PathBuf> {
        let links = self.links.as_ref().map(|search| search.links());
        let elsewhere = (links.as_ref()).and_then(|it| it.closed_by_other_projects.as_ref());
        if self.allows(path, false, access) || elsewhere.is_some_and(|it| it.covers(path, access)) {
            return None;
        }
        let entry = PathEntry::new(access, grantable.to_owned(), &[], &self.root);
        if entry.lifts.is_some() && entry.opens(path, access, std::iter::empty()) {
            return entry.lifts;
        }
        (self.protected_name_of(path, access)).filter(|_| grantable == path)
    }

    /// The names, other than itself, under which rules apply to the real path `path`.
    fn other_names(
        &self,
        links: Option<&Links>,
        path: &Path,
        aliases: &[PathBuf],
        access: Access,
    ) -> Vec<PathBuf> {
        let mut names = links
            .map(|links| links.names_of(path, access))
            .unwrap_or_default();
        names.extend(aliases.iter().filter(|it| self.is_near(it)).cloned());
        names
    }

    /// Whether `name` lies in the project or in a granted path. One from further out, such as through a linked home
    /// directory, only spells the way here.
    pub(crate) fn is_near(&self, name: &Path) -> bool {
        is_within(name, &self.root) || self.paths.above(name).next().is_some()
    }

    /// Whether a granted path was named through the link at `path`.
    pub(crate) fn names_link(&self, path: &Path) -> bool {
        (self.paths.iter()).any(|granted| granted.links.iter().any(|link| link == path))
    }

    /// The start of `name`, another name of `path`, in which `granted` has lifted any protection.
    fn exempt_part<'a>(&'a self, name: &'a Path, path: &Path, granted: &'a PathEntry) -> &'a Path {
        // An entry that opens a place by one protected name opens it under the others too.
        if granted.lifts.is_some()
            && let Ok(below) = path.strip_prefix(&granted.real)
            && name.ends_with(below)
            && let Some(top) = name.ancestors().nth(below.iter().count())
        {
            return top;
        }
        shared_with(&self.root, name)
    }

    /// Whether a `deny` pattern matches `path`, under its real name or under the name of a granted
    /// link that leads to it.
    fn is_denied(&self, path: &Path, is_dir: bool) -> bool {
        let linked = self
            .paths
            .above(path)
            .filter(|granted| !granted.links.is_empty());
        // A grant of the project, or of a path in it, may be spelled through a linked home directory.
        let mut aliases = linked
            .filter(|granted| is_within(&granted.named, &self.root) || !is_within(path, &self.root))
            .filter_map(|granted| Some(granted.named.join(path.strip_prefix(&granted.real).ok()?)));
        self.deny.covers(path, is_dir) || aliases.any(|alias| self.deny.covers(&alias, is_dir))
    }

    /// A protected name, other than its own, by which the real path `path` is reached.
    pub fn protected_name_of(&self, path: &Path, access: Access) -> Option<PathBuf> {
        let mut names = self
            .links
            .as_ref()?
            .links()
            .names_of(path, access)
            .into_iter();
        names.find(|name| is_protected(name, shared_with(&self.root, name), access))
    }

    /// Why no call could use `granted`, if that is so.
    pub fn futility(&self, granted: &PathEntry, is_dir: bool) -> Option<Cause> {
        let verdict = self.check(&granted.real, &[], is_dir, granted.access);
        verdict
            .err()
            .filter(|cause| matches!(cause, Cause::Protected | Cause::DenyRule))
    }
}

/// Paths to which a call is confined, within its grant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope(pub ByPath<(Access, PathBuf)>);

impl Scope {
    pub(crate) fn allows(&self, path: &Path, access: Access) -> bool {
        self.0
            .above(path)
            .any(|(allowed, top)| path_covers((*allowed, top), (access, path)))
    }

    fn intersection(&self, other: &Self) -> Self {
        let pairs = (self.0.iter())
            .flat_map(|ours| other.0.around(&ours.1).map(move |theirs| (ours, theirs)));
        let common = pairs.map(|((access, ours), (their_access, theirs))| {
            let deeper = if is_within(ours, theirs) {
                ours
            } else {
                theirs
            };
            (*access.min(their_access), deeper.clone())
        });
        Self(common.collect())
    }
}

/// One call's authority over files.
#[derive(Clone, Debug)]
pub struct FileAuthority {
    grant: Arc<FileGrant>,
    bounds: Vec<(Cause, Scope)>,
    reach: Scope,
}

impl FileAuthority {
    pub fn new(grant: Arc<FileGrant>) -> Self {
        let reach = Scope(
            grant
                .paths
                .iter()
                .map(|granted| (granted.access, granted.real.clone()))
                .collect(),
        );
        Self {
            grant,
            bounds: Vec::new(),
            reach,
        }
    }

    /// Confines the call to `scope`. What that leaves out is refused with `cause`.
    pub fn confine(&mut self, cause: Cause, scope: Scope) {
        self.reach = self.reach.intersection(&scope);
        self.bounds.push((cause, scope));
    }

    pub fn grant(&self) -> &FileGrant {
        &self.grant
    }

    /// The tops of what is left of the grant. Protections and deny rules still hold within them.
    pub fn reach(&self) -> &ByPath<(Access, PathBuf)> {
        &self.reach.0
    }

    /// The paths of [`Self::reach`] that allow `access`, sorted and each once.
    pub fn tops(&self, access: Access) -> Vec<&Path> {
        let held = self.reach().iter().filter(|(held, _)| *held >= access);
        held.map(|(_, path)| path.as_path())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Whether `path` is this call's scratch directory, or is in it.
    pub fn is_scratch(&self, path: &Path) -> bool {
        self.grant.has_scratch && path.starts_with(SCRATCH_DIRECTORY)
    }

    pub fn check(&self, path: &Path, is_dir: bool, access: Access) -> Result<(), Cause> {
        if self.is_scratch(path) {
            let changes_its_top = access == Access::Write && path == Path::new(SCRATCH_DIRECTORY);
            return (!changes_its_top).then_some(()).ok_or(Cause::Protected);
        }
        let granted = self.grant.check(path, &[], is_dir, access);
        if matches!(granted, Err(Cause::Protected | Cause::DenyRule)) {
            return granted;
        }
        // A bound comes before a missing grant, since granting more would not help.
        match self
            .bounds
            .iter()
            .find(|(_, scope)| !scope.allows(path, access))
        {
            Some((cause, _)) => Err(*cause),
            None => granted,
        }
    }

    /// The rule that closes `path` under one of the `aliases` by which it was reached through links, if any does.
    pub fn closed_by_alias(
        &self,
        path: &Path,
        aliases: &[PathBuf],
        is_dir: bool,
        access: Access,
    ) -> Option<Cause> {
        if aliases.is_empty() || self.grant.check(path, &[], is_dir, access).is_err() {
            return None;
        }
        self.grant.check(path, aliases, is_dir, access).err()
    }

    /// Whether `path` lies above something that the call may reach, and so can be passed through.
    pub fn leads_to_grant(&self, path: &Path) -> bool {
        self.reach()
            .below(path)
            .any(|(_, top)| top != path && self.check(top, true, Access::Read).is_ok())
    }

    /// As `check`, but a call that is confined to a path may also make the directories above it.
    pub fn check_new_directory(&self, path: &Path) -> Result<(), Cause> {
        if self
            .reach()
            .below(path)
            .any(|(access, _)| *access == Access::Write)
        {
            return self.grant.check(path, &[], true, Access::Write);
        }
        self.check(path, true, Access::Write)
    }

    /// Whether the link at `path` may be followed. Where it leads is checked by itself.
    pub fn may_follow(&self, path: &Path) -> Result<(), Cause> {
        if self.grant.names_link(path) {
            return Ok(());
        }
        self.grant.check(path, &[], true, Access::Read)
    }

    /// Whether a grant that named `path` would open it.
    pub fn can_be_granted(&self, path: &Path, access: Access) -> bool {
        !self.grant.off_limits.covers(path, access)
            && !self.grant.is_denied(path, false)
            && self
                .bounds
                .iter()
                .all(|(_, scope)| scope.allows(path, access))
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Read, Write};
    use super::*;

    fn authority(paths: &[(Access, &str)]) -> FileAuthority {
        let granted = |(access, path): &(Access, &str)| GrantedPath {
            entry: PathEntry::new(*access, path.into(), &[], Path::new("/p")),
            named: path.into(),
            links: vec![],
        };
        let anchors = crate::Anchors {
            root: Path::new("/p"),
            home: None,
            real: &Path::to_owned,
        };
        let deny = DenyRules::new(&["*.db".into()], &anchors).unwrap();
        FileAuthority::new(Arc::new(FileGrant {
            root: "/p".into(),
            paths: paths.iter().map(granted).collect(),
            deny,
            ..FileGrant::default()
        }))
    }

    #[test]
    fn each_refusal_has_its_cause() {
        let files = authority(&[
            (Read, "/p"),
            (Write, "/p/out"),
            (Read, "/p/a/.env"),
            (Write, "/p/.git"),
        ]);
        for (path, access, expected) in [
            ("/p/a", Read, Ok(())),
            ("/p/a", Write, Err(Cause::NotGranted)),
            ("/p/out/a", Write, Ok(())),
            ("/p/outer", Write, Err(Cause::NotGranted)),
            ("/p/out/a.db", Read, Err(Cause::DenyRule)),
            ("/p/.env", Read, Err(Cause::Protected)),
            ("/p/a/.env", Read, Ok(())),
            ("/p/.git/HEAD", Write, Ok(())),
            ("/p/.git/config", Read, Err(Cause::Protected)),
            ("/p/out/Toolcell.toml", Write, Err(Cause::Protected)),
            ("/proc/self", Read, Err(Cause::Protected)),
        ] {
            assert_eq!(
                files.check(Path::new(path), false, access),
                expected,
                "{path} {access:?}"
            );
        }
    }

    #[test]
    fn a_bound_never_widens() {
        let mut files = authority(&[(Read, "/p")]);
        files.confine(
            Cause::Narrowed,
            Scope(vec![(Write, "/p/a/b".into()), (Read, "/q".into())].into()),
        );
        assert_eq!(files.reach()[..], [(Read, "/p/a/b".into())]);
        assert_eq!(
            files.check(Path::new("/p/c"), false, Read),
            Err(Cause::Narrowed)
        );
        assert!(files.leads_to_grant(Path::new("/p/a")) && !files.leads_to_grant(Path::new("/q")));
    }
}
