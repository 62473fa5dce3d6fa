//! Applies a call's changes, all or none.
//!
//! New files are first written under holding names beside their places, so every later step is a rename within one
//! file system, wherever toolcell's data is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use toolcell_core::policy::{Authority, HOLDING_PREFIX};
use toolcell_core::{Change, ErrorKind, ToolError, text};

use super::journal::{Journal, Move, MoveKind, Scratch};
use super::overlay::Overlay;
use super::plan::{Plan, Source, conflict};
use super::{HeldWrites, preview};
use crate::Record;
use crate::fs::disk::{self, Disk};
use crate::fs::tree::{Kind, OpenOptions, Stat, Tree};

/// Stores the call's state, in one transaction with this commit's id.
pub type StateCommit<'a> = &'a dyn Fn(&str) -> Result<(), ToolError>;

fn failed(path: &Path) -> impl Fn(io::Error) -> ToolError {
    move |error| {
        if disk::is_missing(&error) || error.kind() == io::ErrorKind::AlreadyExists {
            return conflict(path);
        }
        let mut failure = ToolError::failed(format!(
            "nothing was changed, as {} could not be written: {error}",
            path.display()
        ));
        if matches!(
            error.kind(),
            io::ErrorKind::PermissionDenied | io::ErrorKind::ResourceBusy | io::ErrorKind::CrossesDevices
        ) {
            failure.hint = Some("for a file that cannot be replaced by a new one, the user can set `writes = \"direct\"` on the plugin".into());
        }
        failure
    }
}

fn uncertain(problem: impl std::fmt::Display) -> ToolError {
    ToolError::new(ErrorKind::Uncertain, format!("the call's changes may be half applied: {problem}"))
        .with_hint("the next start or commit finishes or undoes them")
}

impl HeldWrites {
    /// `authority` is the plugin's grant as it is now. It blocks, and returns what was changed.
    pub fn commit(
        mut self,
        authority: &Authority,
        state: Option<StateCommit<'_>>,
        record: &Record,
    ) -> Result<Vec<Change>, ToolError> {
        let journals = self.0.journals.clone();
        let _lock = journals.lock()?;
        journals.recover_locked().iter().for_each(|line| tracing::warn!("{}", text::one_line(line)));
        let plan = Plan::new(&mut self.0);
        self.0.scratch().map_err(|error| {
            ToolError::failed(format!("nothing was changed, as there is no room for a journal: {error}"))
        })?;
        let (overlay, Some(scratch)) = (&*self.0, &self.0.scratch) else {
            return Err(ToolError::failed("there is no journal"));
        };
        let root = &authority.files.grant().root;
        let changes = preview::list(&plan, overlay, None).map_err(failed(root))?;
        if let Some(denial) = plan.find_denial(overlay, authority).map_err(failed(root))? {
            let error =
                ToolError::new(ErrorKind::Denied, format!("nothing was changed, since by now {denial}"));
            record.deny(denial);
            return Err(error);
        }

        let mut commit = Commit { plan: &plan, overlay, scratch, journal: Journal::default() };
        commit.journal.with_state = state.is_some();
        let decided = match (commit.apply(), state) {
            (Err(error), _) => Err(error),
            (Ok(()), None) => scratch.mark_done().map_err(failed(scratch.path())),
            (Ok(()), Some(store)) => match store(&scratch.id()) {
                Err(error) if !journals.state.has_commit(&scratch.id()).map_err(uncertain)? => Err(error),
                _ => Ok(()),
            },
        };
        if let Err(error) = decided {
            let kept = scratch
                .undo(&commit.journal)
                .map_err(|undoing| uncertain(format!("{}; then {undoing}", error.message)))?;
            kept.iter().for_each(|line| tracing::warn!("{}", text::one_line(line)));
            return Err(error);
        }
        // The commit stands. What fails now is litter for the next recovery, or a time that stays as it is.
        overlay.times.iter().for_each(|(path, times)| _ = Disk.set_times(path, *times));
        if state.is_none() || scratch.mark_done().is_ok() {
            let _ = scratch.finish(&commit.journal, &journals.state);
        }
        Ok(changes)
    }
}

struct Commit<'a> {
    plan: &'a Plan,
    overlay: &'a Overlay,
    scratch: &'a Scratch,
    journal: Journal,
}

impl Commit<'_> {
    fn apply(&mut self) -> Result<(), ToolError> {
        let Self { plan, overlay, scratch, journal } = self;
        let (id, mut count) = (scratch.id(), 0);
        let mut holding = |path: &Path| {
            count += 1;
            plan.anchor(path).join(format!("{HOLDING_PREFIX}{id}-{count}"))
        };
        let held: HashMap<&PathBuf, PathBuf> =
            plan.vacated.iter().map(|origin| (origin, holding(origin))).collect();
        let mut discarded: HashSet<&PathBuf> = held.values().collect();
        let mut placed_from = Vec::new();
        for (path, source) in &plan.placed {
            placed_from.push(match source {
                Source::Moved(origin) => held[origin].clone(),
                _ => holding(path),
            });
        }
        journal.prepared = placed_from.iter().filter(|from| !discarded.remove(from)).cloned().collect();
        journal.discarded = discarded.into_iter().cloned().collect();
        scratch.write(journal).map_err(failed(scratch.path()))?;

        let met = |origin: &Path| overlay.met(origin).ok_or_else(|| conflict(origin));
        let mut moves = Vec::new();
        for origin in plan.vacated.iter().rev() {
            moves.push(Move::new(MoveKind::Vacate, origin.clone(), held[origin].clone(), met(origin)?));
        }
        for ((path, source), from) in plan.placed.iter().zip(placed_from) {
            let (kind, stat) = match source {
                Source::Moved(origin) => (MoveKind::Place, Ok(met(origin)?)),
                Source::Directory => {
                    (MoveKind::PlaceNew, Disk.create_dir(&from).and_then(|()| Disk.stat(&from)))
                }
                Source::Draft { file, origin } => {
                    (MoveKind::PlaceNew, prepare(file, &from, origin.as_deref().map(met).transpose()?))
                }
            };
            let mut step = Move::new(kind, from, path.clone(), stat.map_err(failed(path))?);
            if let Source::Draft { origin: Some(origin), .. } = source {
                step.backup = held.get(origin).cloned();
            }
            moves.push(step);
        }
        journal.moves = moves;
        scratch.write(journal).map_err(failed(scratch.path()))?;

        // As late as can be, since other programs do not take our lock.
        if let Some(path) = plan.find_conflict(overlay).map_err(failed(scratch.path()))? {
            return Err(conflict(&path));
        }
        self.rename_all()
    }

    fn rename_all(&self) -> Result<(), ToolError> {
        let (mut linked, mut directories) = (HashSet::new(), BTreeSet::new());
        let user = rustix::process::geteuid().as_raw();
        let discarded: HashSet<_> = self.journal.discarded.iter().collect();
        for Move { from, to, kind, .. } in &self.journal.moves {
            // A file that is only replaced keeps its name until then, so that no reader finds it missing.
            let is_replaced = *kind == MoveKind::Vacate
                && discarded.contains(to)
                && from.parent() == to.parent()
                // In a sticky directory, a link to another user's file could not be removed again.
                && self.overlay.met(from).is_some_and(|met| met.kind == Kind::File && met.owner.0 == user)
                && matches!(self.plan.placed.get(from), Some(Source::Draft { .. }));
            if is_replaced && disk::hard_link(from, to).is_ok() {
                linked.insert(from);
            } else if linked.contains(to) {
                Disk.rename(from, to).map_err(failed(to))?;
            } else {
                disk::rename_new(from, to).map_err(failed(if *kind == MoveKind::Vacate {
                    from
                } else {
                    to
                }))?;
            }
            directories.extend(to.parent());
        }
        // Some file systems cannot sync a directory.
        directories
            .into_iter()
            .for_each(|directory| _ = File::open(directory).and_then(|directory| directory.sync_all()));
        Ok(())
    }
}

/// Writes a draft out under its holding name, with the mode and owner of the file that it succeeds.
fn prepare(draft: &Path, holding: &Path, succeeds: Option<Stat>) -> io::Result<Stat> {
    let mut draft = File::open(draft)?;
    let mut file = disk::open_file(
        holding,
        OpenOptions { write: true, create: true, exclusive: true, truncate: false },
    )?;
    if let Some(Stat { mode, owner: (user, group), .. }) = succeeds {
        // Only root can give a file away.
        let _ = std::os::unix::fs::fchown(&file, Some(user), Some(group))
            .or_else(|_| std::os::unix::fs::fchown(&file, None, Some(group)));
        // Writing to a file takes its set-id bits away too.
        file.set_permissions(Permissions::from_mode(mode & 0o1777))?;
    }
    let times = draft.metadata()?;
    io::copy(&mut draft, &mut file)?;
    file.set_times(
        std::fs::FileTimes::new().set_accessed(times.accessed()?).set_modified(times.modified()?),
    )?;
    file.sync_all()?;
    disk::stat_of(&file)
}
