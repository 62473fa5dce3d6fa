//! Applies a call's changes, all or none, so that they outlast a kill or a power cut.
//!
//! A commit of one rename needs no journal, and holds the project's locks for no write to the disk. Any other stores
//! its journal once, if it can before it takes the locks, so that it shares that write with the commits beside it.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::Path;

use toolcell_core::{Change, Denial, ErrorKind, Halt, ToolError, text};
use toolcell_policy::Authority;
use toolcell_store::files::Lease;

use super::failure::{conflict, failed, not_durable, partly_undone, uncertain, unwritable_data};
use super::journal::Journal;
use super::kept::Kept;
use super::locks::Patience;
use super::moves::{Move, MoveKind};
use super::overlay::Overlay;
use super::plan::{Item, Plan};
use super::prepare::prepare;
use super::progress::Progress;
use super::recovery::Turn;
use super::steps::steps;
use super::writers;
use super::writes::HeldWrites;
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Tree};
use crate::keeping::{Committed, Keeping};

/// The change of state that goes with a commit.
#[derive(Clone, Copy)]
pub struct StateCommit<'a> {
    /// The project that owns the state.
    pub project: &'a str,
    /// Stores the state, in one transaction with the commit's id.
    pub store: &'a dyn Fn(&str) -> Result<(), Halt>,
}

/// All that a commit needs beside its writes.
#[derive(Clone, Copy)]
pub struct CommitTerms<'a> {
    pub root: &'a Path,
    /// The grant of each plugin that has written, at commit time, which may be narrower than when the call began. One
    /// of them has to allow each change. None for a person's undo.
    pub grants: Option<&'a [Authority]>,
    pub state: Option<StateCommit<'a>>,
    /// None if the history is to keep nothing.
    pub keeping: Option<&'a Keeping>,
}

fn denied(denial: Denial) -> Halt {
    let message = format!("nothing was changed, since by now {denial}");
    Halt::denied(ToolError::new(ErrorKind::Denied, message), [denial])
}

impl HeldWrites {
    /// Applies the writes, and returns what was changed. It blocks.
    ///
    /// The drafts and the old files' space are freed when this is dropped, which the call's reply need not wait for.
    pub fn commit(
        &mut self,
        terms: CommitTerms<'_>,
        patience: &Patience,
    ) -> Result<Committed, Halt> {
        let Self {
            overlay,
            retired,
            own_changes,
        } = self;
        let root = terms.root;
        // Each new plan has a directory fewer to make, so this ends.
        let ended = loop {
            let plan = Plan::new(overlay);
            let log = overlay.journals.log(root).map_err(unwritable_data)?;
            let mut journal = Journal::new(root, terms.state.map(|state| state.project));
            journal.history = terms
                .keeping
                .map(|it| (it.history.name(), it.entry.id.clone()));
            let commit = Commit {
                plan: &plan,
                overlay,
                terms,
                progress: Progress::new(log),
                journal,
                leases: Vec::new(),
            };
            if let Some(ended) = commit.attempt(patience, retired).transpose() {
                break ended;
            }
        };
        overlay.journals.release_closed_log();
        ended.inspect(|_| own_changes.have_taken_effect())
    }
}

struct Commit<'a> {
    plan: &'a Plan,
    overlay: &'a Overlay,
    terms: CommitTerms<'a>,
    progress: Progress,
    journal: Journal,
    /// The leases on the files that are replaced or deleted. They last until the commit is settled,
    /// so that after an undo a waiting writer gets the file that was put back.
    leases: Vec<Lease>,
}

impl<'a> Commit<'a> {
    /// Gives None, with nothing changed, if the plan has become outdated.
    fn attempt(
        mut self,
        patience: &Patience,
        retired: &mut Vec<Lease>,
    ) -> Result<Option<Committed>, Halt> {
        let denial = |grants| self.plan.find_denial(self.overlay, grants);
        if let Some(denial) = self.terms.grants.and_then(denial) {
            return Err(denied(denial));
        }
        let items = self.plan.items(self.overlay);
        let changes = Vec::from_iter(items.iter().map(Item::change));
        let ready = self
            .write_down(&items, &changes)
            .and_then(|()| self.take_turn(patience));
        let turn = match ready {
            Ok(Some(turn)) => turn,
            not_ready => {
                // What this fails to delete is still noted, for the next recovery.
                let _ = self.progress.withdraw(&self.journal);
                return not_ready.map(|_| None);
            }
        };
        match self.make_moves() {
            Ok(()) => self.decide()?,
            Err(error) => return Err(self.undo(error.into())),
        }
        // The commit stands. What fails now is litter for the next recovery, or a time that stays as it is.
        for (path, times) in self.overlay.times.iter() {
            let _ = Disk.set_times(path, *times);
        }
        drop(turn);
        self.finish()?;
        *retired = self.leases;
        // Deleting the holding names in a directory has changed its times again.
        for (path, times) in self.overlay.times.iter() {
            if Disk.peek(path).is_ok_and(|kind| kind == Kind::Directory) {
                let _ = Disk.set_times(path, *times);
            }
        }
        Ok(Some(Committed {
            changes,
            not_kept: self.progress.not_kept.take(),
        }))
    }

    fn root(&self) -> &'a Path {
        self.terms.root
    }

    /// Prepares the new files, and writes the commit down: in the log, and then in the history.
    fn write_down(&mut self, items: &[Item<'_>], changes: &[Change]) -> Result<(), Halt> {
        let (plan, overlay) = (self.plan, self.overlay);
        prepare(plan, overlay, &mut self.progress, &mut self.journal)?;
        // While a commit waits for the locks, another may move the same file to the same place. A recovery would take
        // that move for this one's, so a journal with such moves is put in force only under the locks.
        let written = if self.journal.is_one_step() || self.journal.moves_existing() {
            self.progress.note(&self.journal)
        } else {
            self.progress.begin(&self.journal)
        };
        written.map_err(unwritable_data)?;

        if let Some(keeping) = self.terms.keeping {
            let (steps, old_files) = steps(items, overlay, &self.journal);
            // An undo replaces files too, and must not be the one thing that loses them.
            let is_required = overlay.is_undo || (keeping.is_required && old_files.bytes > 0);
            match keeping.add(changes, &steps, old_files) {
                Ok(()) => {
                    self.progress.kept =
                        Some(Kept::new(keeping.history.clone(), keeping.entry.id.clone()))
                }
                Err(why) if is_required => {
                    return Err(unwritable_data(io::Error::other(why)).into());
                }
                Err(why) => self.progress.not_kept = Some(why),
            }
        }
        Ok(())
    }

    /// Takes the locks, and checks that nothing has changed. Gives None if the plan has become outdated.
    fn take_turn(&mut self, patience: &Patience) -> Result<Option<Turn<'a>>, Halt> {
        let (plan, overlay) = (self.plan, self.overlay);

        let turn = overlay.journals.lock(&self.journal, patience)?;
        if plan.is_outdated(overlay) {
            return Ok(None);
        }
        let denial = self.terms.grants.map_or(Ok(None), |grants| {
            plan.find_denial_in_moved(overlay, grants)
        });
        if let Some(denial) = denial.map_err(failed(self.root()))? {
            return Err(denied(denial));
        }
        let discarded = self.journal.discards().map(|step| step.from.as_path());
        self.leases = writers::hold_off(discarded.filter(|path| overlay.was(path, Kind::File)))?;
        if let Some(path) = plan.find_conflict(overlay).map_err(failed(self.root()))? {
            return Err(conflict(&path).into());
        }
        // After this a commit cannot be cancelled: the caller would be told "cancelled" about changes that were made.
        patience.check_not_cancelled()?;
        if !self.journal.is_one_step() {
            self.progress
                .begin(&self.journal)
                .map_err(unwritable_data)?;
        }
        Ok(Some(turn))
    }

    fn make_moves(&mut self) -> Result<(), ToolError> {
        let Self {
            journal, progress, ..
        } = self;
        let replacements = journal.replacements();
        for Move { from, to, kind, .. } in &journal.moves {
            match (kind, replacements.get(to.as_path())) {
                (MoveKind::Carried, _) => {}
                // A file that is only replaced keeps its name until then, so that no reader finds it missing.
                (MoveKind::Vacate, _) if replacements.contains_key(from.as_path()) => {}
                (MoveKind::Vacate, _) => disk::rename_new(from, to).map_err(failed(from))?,
                (_, None) => disk::rename_new(from, to).map_err(failed(to))?,
                (_, Some(replaced)) if disk::exchange(from, to).map_err(failed(to))? => {
                    disk::rename_new(from, &replaced.to).map_err(failed(to))?;
                }
                (_, Some(replaced)) => {
                    // Where names cannot be exchanged, even one file takes two steps.
                    progress.begin(journal).map_err(unwritable_data)?;
                    replace_in_steps(from, to, &replaced.to).map_err(failed(to))?;
                }
            }
        }
        if progress.is_journalled() {
            self.sync_directories().map_err(failed(self.root()))?;
        }
        self.check_discarded()
    }

    /// Fails if another program has come between the check for conflicts and a rename.
    fn check_discarded(&self) -> Result<(), ToolError> {
        let discarded = self.journal.discarded.iter();
        let discarded: HashSet<_> = discarded.map(|path| path.as_os_str()).collect();
        let is_discarded = |entry: &Path| discarded.contains(entry.as_os_str());
        for step in self.journal.moves.iter().filter(|it| is_discarded(&it.to)) {
            let is_disturbed = step.is_disturbed_at(&step.to, is_discarded);
            match is_disturbed.map_err(failed(&step.from))? {
                true if writers::has_writer(&step.to) => return Err(writers::in_use(&step.from)),
                true => return Err(conflict(&step.from)),
                false => {}
            }
        }
        Ok(())
    }

    fn sync_directories(&self) -> io::Result<()> {
        let mut directories: BTreeSet<_> = self.journal.directories();
        directories.extend(self.plan.placed.keys().filter_map(|path| path.parent()));
        directories
            .into_iter()
            .try_for_each(|directory| match Disk.sync_dir(directory) {
                // A directory that may be written and not read cannot be opened for this.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
                synced => synced,
            })
    }

    /// Takes the step after which a recovery would finish the commit, or else undoes it.
    fn decide(&mut self) -> Result<(), Halt> {
        let (id, states) = (self.progress.id(), &self.overlay.journals.state);
        let decided = match self.terms.state {
            Some(state) => match (state.store)(id) {
                Err(halt)
                    if !(states.has_commit(Some(state.project), id)).map_err(uncertain)? =>
                {
                    Err(halt)
                }
                _ => Ok(()),
            },
            None if self.progress.is_journalled() => {
                let marked = self.progress.mark_done();
                marked.map_err(|error| unwritable_data(error).into())
            }
            None => Ok(()),
        };
        decided.map_err(|halt| self.undo(halt))
    }

    /// Takes the moves back, and gives the failure to report.
    fn undo(&mut self, cause: Halt) -> Halt {
        match self.progress.undo(&self.journal) {
            Ok(kept) if kept.is_empty() => cause,
            Ok(kept) => partly_undone(&kept).into(),
            Err(error) => uncertain(format!("{}; then {error}", cause.error.message)).into(),
        }
    }

    /// Keeps or deletes the old files. A commit with no journal becomes durable here.
    fn finish(&mut self) -> Result<(), ToolError> {
        if self.terms.state.is_none() || self.progress.mark_done().is_ok() {
            let states = &self.overlay.journals.state;
            let kept = self.progress.finish(&self.journal, states);
            for line in kept.unwrap_or_default() {
                tracing::warn!("{}", text::one_line(&line));
            }
        }
        if self.progress.is_journalled() {
            return Ok(());
        }
        self.sync_directories().map_err(not_durable)
    }
}

/// Puts the file `new` at `path`, and leaves whatever was there at that moment under the name `holding`.
fn replace_in_steps(new: &Path, path: &Path, holding: &Path) -> io::Result<()> {
    // In a sticky directory, a link to another user's file could not be removed again.
    let is_ours = Disk.stat(path)?.owner.0 == rustix::process::geteuid().as_raw();
    if is_ours && disk::hard_link(path, holding).is_ok() {
        return Disk.rename(new, path);
    }
    disk::rename_new(path, holding)?;
    disk::rename_new(new, path)
}
