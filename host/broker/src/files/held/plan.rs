//! Reduces an overlay to the renames that would apply it, and checks that they may still be made:
//! no file has changed since the call saw it, and the grant still allows each.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use toolcell_core::{Cause, Change, ChangeKind, Denial};
use toolcell_policy::{Access, Authority};

use super::overlay::{Draft, Node, Overlay};
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Stat, Tree};

/// What is put at a path.
pub enum Source {
    Directory,
    /// The existing file or directory at this origin.
    Moved(PathBuf),
    Draft {
        file: PathBuf,
        /// The file that the draft replaces.
        origin: Option<PathBuf>,
        /// Whether it takes that file's owner, mode and attributes.
        inherits: bool,
    },
}

/// A commit in two steps. First each origin in `vacated` is moved out of its place, the deepest
/// first. Then each path in `placed` gets its new content.
#[derive(Default)]
pub struct Plan {
    pub vacated: BTreeSet<PathBuf>,
    pub placed: BTreeMap<PathBuf, Source>,
}

/// One of a plan's changes.
pub struct Item<'a> {
    pub kind: ChangeKind,
    pub path: &'a Path,
    pub is_directory: bool,
    /// What it deletes, replaces or moves.
    pub origin: Option<&'a Path>,
    /// The file that has the new contents.
    pub draft: Option<&'a Path>,
}

impl Item<'_> {
    pub fn change(&self) -> Change {
        let mut change = Change::new(self.kind, self.path.to_string_lossy());
        change.directory = self.is_directory;
        let from = self.origin.filter(|_| self.kind == ChangeKind::Move);
        change.from = from.map(|origin| origin.to_string_lossy().into());
        change
    }
}

/// Whether `source` is a new directory, and someone else has already made one at `path`.
fn is_made_by_another(
    vacated: &BTreeSet<PathBuf>,
    overlay: &Overlay,
    path: &Path,
    source: &Source,
) -> bool {
    let is_made = |there: PathBuf| {
        !vacated.contains(&there) && Disk.peek(&there).is_ok_and(|kind| kind == Kind::Directory)
    };
    matches!(source, Source::Directory) && overlay.underneath(path).is_some_and(is_made)
}

impl Plan {
    pub fn new(overlay: &mut Overlay) -> Self {
        let mut plan = Self {
            vacated: overlay.removed.keys().cloned().collect(),
            ..Self::default()
        };
        for (path, node) in overlay.nodes.iter() {
            let underneath = overlay.underneath(path);
            let source = match node {
                Node::Gone => continue,
                Node::Directory(_) => Source::Directory,
                Node::File(Draft {
                    file,
                    origin,
                    was_written,
                    is_save,
                }) if was_written.load(Ordering::Relaxed) => {
                    plan.vacated.extend(origin.clone());
                    let replaced = underneath.filter(|old| {
                        overlay.removed.contains_key(old) && overlay.was(old, Kind::File)
                    });
                    Source::Draft {
                        file: file.clone(),
                        origin: origin.clone().or(replaced),
                        inherits: origin.is_some() || *is_save,
                    }
                }
                Node::Existing(origin)
                | Node::File(Draft {
                    origin: Some(origin),
                    ..
                }) if underneath.as_ref() != Some(origin) => {
                    plan.vacated.insert(origin.clone());
                    Source::Moved(origin.clone())
                }
                Node::Existing(_) | Node::File(_) => continue,
            };
            plan.placed.insert(path.clone(), source);
        }
        // Two calls that each make the directory for their own file are not in conflict.
        plan.placed.retain(|path, source| {
            let is_shared = is_made_by_another(&plan.vacated, overlay, path, source);
            !(is_shared && overlay.nodes.remove(path).is_some())
        });
        plan
    }

    /// The deletions, deepest first, then what is put in place, and last the times that are set.
    pub fn items<'a>(&'a self, overlay: &'a Overlay) -> Vec<Item<'a>> {
        let item = |kind, path: &'a PathBuf, origin: Option<&'a PathBuf>| Item {
            kind,
            path,
            is_directory: origin.is_some_and(|origin| overlay.was(origin, Kind::Directory)),
            origin: origin.map(PathBuf::as_path),
            draft: None,
        };
        let placed = self.placed.iter().map(|(path, source)| match source {
            Source::Directory => Item {
                is_directory: true,
                ..item(ChangeKind::Create, path, None)
            },
            Source::Moved(origin) => item(ChangeKind::Move, path, Some(origin)),
            Source::Draft { file, origin, .. } => {
                let kind = match origin {
                    None => ChangeKind::Create,
                    Some(_) if *origin == overlay.underneath(path) => ChangeKind::Modify,
                    Some(_) => ChangeKind::Move,
                };
                Item {
                    draft: Some(file),
                    ..item(kind, path, origin.as_ref())
                }
            }
        });
        let placed = Vec::from_iter(placed);
        let lives_on: HashSet<_> = placed.iter().filter_map(|item| item.origin).collect();
        let deleted = (self.vacated.iter().rev())
            .filter(|origin| !lives_on.contains(origin.as_path()))
            .map(|origin| item(ChangeKind::Delete, origin, Some(origin)));
        let touched = overlay
            .times
            .keys()
            .map(|path| item(ChangeKind::Touch, path, None));
        deleted.chain(placed).chain(touched).collect()
    }

    /// Whether a directory that this would make has appeared since. A new plan leaves that one out.
    pub fn is_outdated(&self, overlay: &Overlay) -> bool {
        (self.placed.iter())
            .any(|(path, source)| is_made_by_another(&self.vacated, overlay, path, source))
    }

    /// The origin and the new path, if all that this does is to move one file or directory.
    pub fn only_move(&self) -> Option<(&Path, &Path)> {
        match self.placed.first_key_value() {
            Some((path, Source::Moved(origin))) if self.placed.len() + self.vacated.len() == 2 => {
                Some((origin, path))
            }
            _ => None,
        }
    }

    /// The nearest directory above `path` that the plan leaves where it is.
    pub fn anchor<'a>(&self, path: &'a Path) -> &'a Path {
        let moving = path
            .ancestors()
            .filter(|above| self.vacated.contains(*above) || self.placed.contains_key(*above));
        moving.last().and_then(Path::parent).unwrap_or(path)
    }

    /// Finds a path that something else has changed since the call first saw it.
    pub fn find_conflict(&self, overlay: &Overlay) -> io::Result<Option<PathBuf>> {
        if let Some(origin) = &overlay.appeared {
            return Ok(Some(origin.clone()));
        }
        for (origin, met) in overlay
            .seen
            .iter()
            .filter_map(|(origin, met)| Some((origin, (*met)?)))
        {
            let is_same = |now: Stat| match met.kind {
                Kind::Directory => now.identity == met.identity,
                _ => {
                    Stat {
                        accessed: met.accessed,
                        ..now
                    } == met
                }
            };
            if !disk::stat_if_there(origin)?.is_some_and(is_same) {
                return Ok(Some(origin.clone()));
            }
        }
        for directory in overlay
            .removed
            .keys()
            .filter(|origin| overlay.was(origin, Kind::Directory))
        {
            let mut stray = None;
            Disk.list(directory, &mut |name, _| {
                stray = stray
                    .take()
                    .or(Some(directory.join(name)).filter(|entry| !self.vacated.contains(entry)));
                Ok(())
            })?;
            if stray.is_some() {
                return Ok(stray);
            }
        }
        for there in self
            .placed
            .keys()
            .filter_map(|path| overlay.underneath(path))
        {
            if !self.vacated.contains(&there) && disk::stat_if_there(&there)?.is_some() {
                return Ok(Some(there));
            }
        }
        Ok(None)
    }

    /// Finds a path in the plan that none of `grants` allows writing.
    pub fn find_denial(&self, overlay: &Overlay, grants: &[Authority]) -> Option<Denial> {
        let vacated = self
            .vacated
            .iter()
            // The directory with which these go is among the others.
            .filter(|origin| !overlay.swept.contains_key(*origin))
            .map(|origin| (origin, overlay.was(origin, Kind::Directory)));
        let placed = (self.placed.keys().chain(overlay.times.keys())).map(|path| {
            (
                path,
                overlay.peek(path).is_ok_and(|kind| kind == Kind::Directory),
            )
        });
        vacated
            .chain(placed)
            .find_map(|(path, is_dir)| refused_by_all(grants, |it| write_denial(it, path, is_dir)))
    }

    /// Does the same for all that is in the moved directories, since they may have gained entries.
    pub fn find_denial_in_moved(
        &self,
        overlay: &Overlay,
        grants: &[Authority],
    ) -> io::Result<Option<Denial>> {
        let moved = self
            .placed
            .iter()
            .filter_map(|(path, source)| match source {
                Source::Moved(origin) if overlay.was(origin, Kind::Directory) => {
                    Some((origin.clone(), path.clone()))
                }
                _ => None,
            });
        for (origin, path) in moved {
            let stays_level = origin.parent() == path.parent();
            let mut pending = vec![(origin, path)];
            let mut denial = None;
            while let Some((from, to)) = pending.pop() {
                Disk.list(&from, &mut |name, kind| {
                    let from = from.join(&name);
                    let to = to.join(&name);
                    let is_dir = kind == Kind::Directory;
                    if denial.is_none() && !self.vacated.contains(&from) {
                        let moves_link = kind == Kind::Link && !stays_level;
                        denial = refused_by_all(grants, |authority| {
                            if moves_link {
                                return Some(refusal(authority, &from, Cause::Protected));
                            }
                            let (end, cause) =
                                authority.files.check_carried(&from, &to, is_dir).err()?;
                            Some(refusal(authority, end, cause))
                        });
                        pending.extend(is_dir.then_some((from, to)));
                    }
                    Ok(())
                })?;
            }
            if denial.is_some() {
                return Ok(denial);
            }
        }
        Ok(None)
    }
}

/// The last grant's denial, if each of them has one.
fn refused_by_all(
    grants: &[Authority],
    denial: impl Fn(&Authority) -> Option<Denial>,
) -> Option<Denial> {
    grants.iter().map(denial).collect::<Option<Vec<_>>>()?.pop()
}

fn refusal(authority: &Authority, path: &Path, cause: Cause) -> Denial {
    authority.file_denial(Access::Write, path, Some(path), cause)
}

fn write_denial(authority: &Authority, path: &Path, is_dir: bool) -> Option<Denial> {
    let cause = authority.files.check(path, is_dir, Access::Write).err()?;
    Some(refusal(authority, path, cause))
}

impl Overlay {
    /// The metadata that `origin` had when the call first saw it.
    pub(super) fn first_seen(&self, origin: &Path) -> Option<Stat> {
        *self.seen.get(origin)?
    }

    pub(super) fn was(&self, origin: &Path, kind: Kind) -> bool {
        self.first_seen(origin).is_some_and(|met| met.kind == kind)
    }
}
