//! Applies a call's changes, all or none.
//!
//! New files are first written under holding names beside their places, so every later step is a rename within one
//! file system, wherever toolcell's data is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use toolcell_core::{Change, ErrorKind, Halt, ToolError, text};
use toolcell_policy::{Authority, HOLDING_PREFIX};
use toolcell_store::files::{self, Lease};

use super::journal::Journal;
use super::moves::{Move, MoveKind};
use super::overlay::Overlay;
use super::plan::{Plan, Source, conflict};
use super::scratch::Scratch;
use super::writes::HeldWrites;
use super::{preview, writers};
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, OpenOptions, Stat, Tree};

/// Stores the call's state, in one transaction with this commit's id.
pub type StateCommit<'a> = &'a dyn Fn(&str) -> Result<(), Halt>;

/// Makes the error for an I/O failure at `path`. A file that has gone or appeared is a conflict.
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
            io::ErrorKind::PermissionDenied
                | io::ErrorKind::ResourceBusy
                | io::ErrorKind::CrossesDevices
                | io::ErrorKind::Unsupported
        ) {
            failure.hint = Some("for a file that cannot be replaced by a new one, the user can set `writes = \"direct\"` on the plugin".into());
        }
        failure
    }
}

fn uncertain(problem: impl std::fmt::Display) -> ToolError {
    ToolError::new(
        ErrorKind::Uncertain,
        format!("the call's changes may be half applied: {problem}"),
    )
    .with_hint("the next start or commit finishes or undoes them")
}

/// The failure of a commit that another program's change kept from being taken back in full.
fn partly_undone(kept: &[String]) -> ToolError {
    let message = format!(
        "the call's changes could not be applied and were undone, but {}",
        kept.join("; ")
    );
    ToolError::new(ErrorKind::Uncertain, message)
        .with_hint("nothing was lost; the user should compare these files")
}

impl HeldWrites {
    /// Applies the writes, and returns what was changed. It blocks.
    ///
    /// `authority` is the plugin's grant at commit time, which may be narrower than when the call
    /// began.
    pub fn commit(
        mut self,
        authority: &Authority,
        state: Option<StateCommit<'_>>,
    ) -> Result<Vec<Change>, Halt> {
        let journals = self.0.journals.clone();
        let _lock = journals.lock()?;
        journals
            .recover_locked()
            .iter()
            .for_each(|line| tracing::warn!("{}", text::one_line(line)));
        let plan = Plan::new(&mut self.0);
        self.0.scratch().map_err(|error| {
            ToolError::failed(format!(
                "nothing was changed, as there is no room for a journal: {error}"
            ))
        })?;
        let overlay = &*self.0;
        let Some(scratch) = &overlay.scratch else {
            return Err(ToolError::failed("there is no journal").into());
        };
        let root = &authority.files.grant().root;
        let changes = preview::list(&plan, overlay, None).map_err(failed(root))?;
        if let Some(denial) = plan.find_denial(overlay, authority).map_err(failed(root))? {
            let error = ToolError::new(
                ErrorKind::Denied,
                format!("nothing was changed, since by now {denial}"),
            );
            return Err(Halt::denied(error, [denial]));
        }

        let mut commit = Commit {
            plan: &plan,
            overlay,
            scratch,
            journal: Journal::default(),
            leases: Vec::new(),
        };
        commit.journal.with_state = state.is_some();
        let decided = match (commit.apply(), state) {
            (Err(error), _) => Err(error.into()),
            (Ok(()), None) => scratch
                .mark_done()
                .map_err(|error| failed(scratch.path())(error).into()),
            (Ok(()), Some(store)) => match store(&scratch.id()) {
                Err(error)
                    if !journals
                        .state
                        .has_commit(&scratch.id())
                        .map_err(uncertain)? =>
                {
                    Err(error)
                }
                _ => Ok(()),
            },
        };
        if let Err(halt) = decided {
            let kept = scratch
                .undo(&commit.journal)
                .map_err(|undoing| uncertain(format!("{}; then {undoing}", halt.error.message)))?;
            return Err(if kept.is_empty() {
                halt
            } else {
                partly_undone(&kept).into()
            });
        }
        // The commit stands. What fails now is litter for the next recovery, or a time that stays as it is.
        overlay
            .times
            .iter()
            .for_each(|(path, times)| _ = Disk.set_times(path, *times));
        if state.is_none() || scratch.mark_done().is_ok() {
            let kept = scratch
                .finish(&commit.journal, &journals.state)
                .unwrap_or_default();
            kept.iter()
                .for_each(|line| tracing::warn!("{}", text::one_line(line)));
        }
        Ok(changes)
    }
}

struct Commit<'a> {
    plan: &'a Plan,
    overlay: &'a Overlay,
    scratch: &'a Scratch,
    journal: Journal,
    /// The leases on the files that are replaced or deleted. They last until the commit is settled,
    /// so that after an undo a waiting writer gets the file that was put back.
    leases: Vec<Lease>,
}

impl Commit<'_> {
    /// Prepares the new files, journals the moves, checks for conflicts, and makes the moves. If it
    /// fails, the caller undoes the journal.
    fn apply(&mut self) -> Result<(), ToolError> {
        let Self {
            plan,
            overlay,
            scratch,
            journal,
            leases,
        } = self;
        let id = scratch.id();
        let mut count = 0;
        let mut holding = |path: &Path| {
            count += 1;
            plan.anchor(path)
                .join(format!("{HOLDING_PREFIX}{id}-{count}"))
        };
        let held: HashMap<&PathBuf, PathBuf> = plan
            .vacated
            .iter()
            .map(|origin| (origin, holding(origin)))
            .collect();
        let mut discarded: HashSet<&PathBuf> = held.values().collect();
        let mut placed_from = Vec::new();
        for (path, source) in &plan.placed {
            placed_from.push(match source {
                Source::Moved(origin) => held[origin].clone(),
                _ => holding(path),
            });
        }
        journal.prepared = placed_from
            .iter()
            .filter(|from| !discarded.remove(from))
            .cloned()
            .collect();
        journal.discarded = discarded.into_iter().cloned().collect();
        scratch.write(journal).map_err(failed(scratch.path()))?;

        let met = |origin: &Path| overlay.first_seen(origin).ok_or_else(|| conflict(origin));
        let mut moves = Vec::new();
        for origin in plan.vacated.iter().rev() {
            moves.push(Move::new(
                MoveKind::Vacate,
                origin.clone(),
                held[origin].clone(),
                met(origin)?,
            ));
        }
        for ((path, source), from) in plan.placed.iter().zip(placed_from) {
            let (kind, stat) = match source {
                Source::Moved(origin) => (MoveKind::Place, Ok(met(origin)?)),
                Source::Directory => (
                    MoveKind::PlaceNew,
                    Disk.create_dir(&from).and_then(|()| Disk.stat(&from)),
                ),
                Source::Draft { file, origin } => {
                    (MoveKind::PlaceNew, prepare(file, &from, origin.as_deref()))
                }
            };
            let mut step = Move::new(kind, from, path.clone(), stat.map_err(failed(path))?);
            if let Source::Draft {
                origin: Some(origin),
                ..
            } = source
            {
                step.backup = held.get(origin).cloned();
            }
            moves.push(step);
        }
        journal.moves = moves;
        scratch.write(journal).map_err(failed(scratch.path()))?;

        let discarded_files = journal
            .discards()
            .filter(|step| overlay.was(&step.from, Kind::File));
        *leases = writers::hold_off(discarded_files.map(|step| step.from.as_path()))?;
        if let Some(path) = plan
            .find_conflict(overlay)
            .map_err(failed(scratch.path()))?
        {
            return Err(conflict(&path));
        }
        self.rename_all()?;
        // Another program may have come between that check and a rename.
        for step in self.journal.discards() {
            if step.is_disturbed_at(&step.to).map_err(failed(&step.from))? {
                return Err(conflict(&step.from));
            }
        }
        Ok(())
    }

    fn rename_all(&self) -> Result<(), ToolError> {
        let replacements = self.journal.replacements();
        let mut directories = BTreeSet::new();
        for Move { from, to, kind, .. } in &self.journal.moves {
            match (kind, replacements.get(to.as_path())) {
                // A file that is only replaced keeps its name until then, so that no reader finds it missing.
                (MoveKind::Vacate, _) if replacements.contains_key(from.as_path()) => {}
                (MoveKind::Vacate, _) => disk::rename_new(from, to).map_err(failed(from))?,
                (_, Some(replaced)) => replace(from, to, &replaced.to).map_err(failed(to))?,
                (_, None) => disk::rename_new(from, to).map_err(failed(to))?,
            }
            directories.extend(to.parent());
        }
        // Some file systems cannot sync a directory.
        directories
            .into_iter()
            .for_each(|directory| _ = Disk.sync_dir(directory));
        Ok(())
    }
}

/// Puts the file `new` at `path`, and leaves whatever was there at that moment under the name `holding`.
fn replace(new: &Path, path: &Path, holding: &Path) -> io::Result<()> {
    if disk::exchange(new, path)? {
        return disk::rename_new(new, holding);
    }
    // In a sticky directory, a link to another user's file could not be removed again.
    let is_ours = Disk.stat(path)?.owner.0 == rustix::process::geteuid().as_raw();
    if is_ours && disk::hard_link(path, holding).is_ok() {
        return Disk.rename(new, path);
    }
    disk::rename_new(path, holding)?;
    disk::rename_new(new, path)
}

/// Copies a draft to its holding name. If it `succeeds` an old file, it takes that file's owner,
/// mode and attributes.
fn prepare(draft: &Path, holding: &Path, succeeds: Option<&Path>) -> io::Result<Stat> {
    let mut draft = File::open(draft)?;
    let mut file = match succeeds {
        Some(old) => {
            let file = disk::create_private(holding)?;
            files::inherit(&disk::open_file(old, OpenOptions::default())?, &file)?;
            file
        }
        None => disk::open_file(
            holding,
            OpenOptions {
                write: true,
                create: true,
                exclusive: true,
                truncate: false,
            },
        )?,
    };
    let times = draft.metadata()?;
    io::copy(&mut draft, &mut file)?;
    file.set_times(
        std::fs::FileTimes::new()
            .set_accessed(times.accessed()?)
            .set_modified(times.modified()?),
    )?;
    file.sync_all()?;
    disk::stat_of(&file)
}
